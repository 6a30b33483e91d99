/* A small loop is one kernel, since a launch would take longer than a pass. Its groups run in turn, as those
 * of a chain do, in one work-item on a CPU and in one work-group on a GPU.
 *
 * Work-groups cannot wait for one another, so there are several only where the loop falls into *rows* that
 * never meet, such as the samples of a batch. An axis has such rows if every element that the kernel writes
 * belongs to one position on it, and each group touches only the elements of the position that it is at. */
#include "base/arith.h"
#include "passes/passes.h"

#include <math.h>

typedef VEC(Group *) Groups;

typedef struct Rows {
    Exprs *x;
    Expr extent;
    Expr *strides; /* by buffer: an element belongs to row (address / stride) mod extent. NULL until it is
                      written. */
} Rows;

/* ---- Finding rows ---- */

static Expr address_in_frame(Exprs *x, const Group *group, const Index *index, const Place *place,
                             bool is_in_frame)
{
    Index at = group->contraction && !is_in_frame ? index_substitute(x, index, group->inverse) : *index;
    return expr_substitute(x, place->address, at.at, MAX_RANK);
}

static Expr stride_along(Exprs *x, Expr address, int axis)
{
    Expr at[MAX_RANK] = {0};
    at[axis] = expr_int(x, 1);
    Expr second = expr_substitute(x, address, at, MAX_RANK);
    at[axis] = expr_int(x, 0);
    return expr_sub(x, second, expr_substitute(x, address, at, MAX_RANK));
}

static bool stays_in_row(const Rows *rows, Expr address, Expr stride, int axis)
{
    return !stride->vars && stride->lo >= 0 && stride->hi > 0 &&
           expr_mod(rows->x, expr_div(rows->x, address, stride), rows->extent) ==
               expr_var(rows->x, axis, rows->extent);
}

/* Whether the rows run along this axis of the group's frame. If so, it notes how they lie in what it writes.
 */
static bool take_axis(const Rows *rows, const Group *group, int axis)
{
    bool fits = group_free_axes(group) >> axis & 1 && group->block.dims[axis] == rows->extent &&
                expr_is(group->origin.at[axis], 0) && schedule_vectors(&group->schedule).axis != axis;
    for (const Load *load = group->loads.at; fits && load < group->loads.at + group->loads.count; load++) {
        Expr stride = rows->strides[load->place.buffer->id];
        fits =
            !stride ||
            stays_in_row(rows, address_in_frame(rows->x, group, &load->index, &load->place, load->in_product),
                         stride, axis);
    }
    for (int noting = 0; noting < 2; noting++)
        for (const Store *store = group->stores.at; fits && store < group->stores.at + group->stores.count;
             store++) {
            Expr address = address_in_frame(rows->x, group, &store->index, &store->place, false);
            Expr *known = &rows->strides[store->place.buffer->id];
            Expr stride = *known ? *known : stride_along(rows->x, address, axis);
            fits = stays_in_row(rows, address, stride, axis);
            *known = noting ? stride : *known;
        }
    return fits;
}

/* For each group, the axis that has the same rows as this one of the first; or NULL. */
static const int *follow_rows(Exprs *x, Arena *scratch, const Plan *plan, const Groups *groups,
                              int first_axis)
{
    Rows rows = {x, groups->at[0]->block.dims[first_axis], NEW_ARRAY(scratch, Expr, plan->buffers.count)};
    int *axes = NEW_ARRAY(scratch, int, groups->count);
    for (int g = 0; g < groups->count; g++) {
        int tried = 0, tries = g ? MAX_RANK : 1;
        while (tried < tries && !take_axis(&rows, groups->at[g], axes[g] = (first_axis + tried) % MAX_RANK))
            tried++;
        if (tried == tries)
            return NULL;
    }
    return axes;
}

/* ---- Blocks of rows ---- */

/* A core's rows share their loads of the weights. Blocks must not overlap, so they divide the axis exactly.
 */
static int64_t rows_per_block(const Traits *traits, Expr extent, double other_blocks)
{
    if (extent->symbolic || !traits->chains)
        return 1;
    int64_t size =
        (int64_t)fmax(fmin(other_blocks * (double)extent->constant / (double)traits->threads, 4), 1);
    while (extent->constant % size)
        size--;
    return size;
}

/* The last axis is left to the vectors. With `pairs`, a free axis has blocks of two, and the launch is only
 * for sizes that allow those and still have a block for each core. */
static void cut_rows(Exprs *x, const Traits *traits, const Plan *plan, Launch *launch, bool pairs)
{
    Arena *scratch = arena_child(plan->arena);
    Groups groups = {launch->groups.at, launch->groups.count, 0};
    const int *axes[MAX_RANK] = {0};
    Shape counts = {.rank = (int)max64(groups.at[0]->block.rank - 1, 0)};
    double blocks = 1;
    for (int axis = 0; axis < counts.rank; axis++) {
        Expr extent = groups.at[0]->block.dims[axis];
        counts.dims[axis] = expr_int(x, 1);
        axes[axis] = follow_rows(x, scratch, plan, &groups, axis);
        if (!axes[axis])
            continue;
        bool is_paired = pairs && extent->symbolic && !launch->only_if;
        int64_t size = is_paired ? 2 : rows_per_block(traits, extent, blocks);
        if (is_paired)
            launch->only_if = expr_scale(x, expr_mod(x, extent, expr_int(x, size)), -1);
        counts.dims[axis] = expr_div(x, extent, expr_int(x, size));
        blocks *= (double)expr_typical(counts.dims[axis]);
        schedule_add(plan->arena, &launch->cut, CHOICE_BLOCK, axis, size);
        for (int g = 0; g < groups.count; g++)
            groups.at[g]->block.dims[axes[axis][g]] = expr_int(x, size);
    }
    Expr number[MAX_RANK];
    launch->blocks = shape_volume(x, &counts);
    if (launch->only_if)
        launch->only_if = expr_min(x, launch->only_if, expr_offset(x, launch->blocks, -traits->threads));
    expr_unflatten(x, counts.rank, counts.dims, expr_var(x, BLOCK_VAR, launch->blocks), number);
    for (int axis = 0; axis < counts.rank; axis++)
        for (int g = 0; axes[axis] && g < groups.count; g++) {
            Group *group = groups.at[g];
            group->origin.at[axes[axis][g]] = expr_mul(x, number[axis], group->block.dims[axes[axis][g]]);
        }
    arena_free(scratch);
}

/* ---- Whether it pays ---- */

/* The operations of one pass, over all blocks. */
static double count_work(const Launch *launch)
{
    double work = 0;
    for (int g = 0; g < launch->groups.count; g++) {
        const Group *group = launch->groups.at[g];
        work += group->is_looped ? shape_typical(&group->space) : 0;
        for (int i = 0; i < group->members.count; i++) {
            const Prim *node = group->members.at[i];
            if (!node->facts.known &&
                (node->kind == PRIM_CONTRACT || node->kind == PRIM_REDUCE || node->kind == PRIM_MAP))
                work += shape_typical(&node->inputs[0]->shape);
        }
    }
    return work;
}

static int count_distinct_buffers(const Plan *plan, const Launch *launch)
{
    int count = 0;
    bool *seen = NEW_ARRAY(plan->arena, bool, plan->buffers.count);
    for (int g = 0; g < launch->groups.count; g++) {
        const Group *group = launch->groups.at[g];
        for (int i = 0; i < group->loads.count + group->stores.count; i++) {
            int id = (i < group->loads.count ? group->loads.at[i].place
                                             : group->stores.at[i - group->loads.count].place)
                         .buffer->id;
            count += !seen[id];
            seen[id] = true;
        }
    }
    return count;
}

/* Whether its products read more weights than a core's nearest cache holds. */
static bool streams_weights(const Launch *launch)
{
    enum { NEAR_BYTES = 64 << 10 };
    int64_t bytes = 0;
    for (int g = 0; g < launch->groups.count; g++)
        for (int i = 0; i < launch->groups.at[g]->loads.count; i++) {
            const Load *load = &launch->groups.at[g]->loads.at[i];
            bytes += load->in_product && load->place.buffer->kind == BUFFER_WEIGHT
                         ? buffer_bytes(load->place.buffer)
                         : 0;
        }
    return bytes > NEAR_BYTES;
}

bool join_loop(const Fusing *fusing, const Traits *traits, const Plan *plan, Repeat *repeat,
               Launches *launches)
{
    enum {
        MAX_GROUPS = 32,
        MAX_ROW_WORK = 1 << 19, /* beyond that, all the cores win back what their launches cost */
        LAUNCH_WORK = 1 << 26,  /* a GPU's watchdog stops a launch that takes seconds */
        PASS_OVERHEAD = 1 << 13,
    };
    Exprs *x = fusing->ir->exprs;
    Launches kept = {0};
    Launch joined = {.repeat = repeat};
    int size = 0;
    bool repeats = false;
    for (const Launch *launch = launches->at; launch < launches->at + launches->count; launch++) {
        if (launch->at_load) {
            PUSH(plan->arena, kept, *launch);
            continue;
        }
        if (!launch->groups.count)
            return false;
        for (int g = 0; g < launch->groups.count; g++) {
            repeats |= launch->groups.at[g]->is_looped = launch->repeat == repeat;
            size += launch->groups.at[g]->size;
            PUSH(plan->arena, joined.groups, launch->groups.at[g]);
        }
    }
    if (!joined.groups.at || !repeats || joined.groups.count > MAX_GROUPS || size > MAX_GROUP_SIZE ||
        count_distinct_buffers(plan, &joined) > fusing->max_buffers)
        return false;

    Launch paired = joined;
    paired.groups.at = NEW_ARRAY(plan->arena, Group *, joined.groups.count);
    for (int g = 0; g < joined.groups.count; g++)
        paired.groups.at[g] = group_copy(plan->arena, joined.groups.at[g]);
    cut_rows(x, traits, plan, &joined, false);
    double work = count_work(&joined), rows = (double)expr_typical(joined.blocks);
    for (int i = 0; i < joined.cut.choices.count; i++)
        rows *= (double)joined.cut.choices.at[i].amount;
    if (work > MAX_ROW_WORK * rows)
        return false;
    for (int g = 0; g < joined.groups.count && !traits->chains; g++)
        if (shape_is_free(&joined.groups.at[g]->block)) /* it could be too much for one work-group */
            return false;
    if (traits->team > 1)
        schedule_add(plan->arena, &joined.cut, CHOICE_GROUP, ANY_AXIS, traits->team);
    if (!traits->chains) {
        int64_t each = (int64_t)(work / (double)expr_typical(joined.blocks)) + PASS_OVERHEAD;
        repeat->stride = expr_offset(
            x, expr_div(x, expr_int(x, LAUNCH_WORK / each), expr_max(x, joined.blocks, expr_int(x, 1))), 1);
    }
    if (traits->chains && streams_weights(&joined))
        cut_rows(x, traits, plan, &paired, true);
    if (paired.only_if) {
        joined.only_if = condition_not(x, paired.only_if);
        PUSH(plan->arena, kept, paired);
    }
    repeat->is_kernel = true;
    PUSH(plan->arena, kept, joined);
    *launches = kept;
    return true;
}
