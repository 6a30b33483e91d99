/* Chains, for devices whose work-items are whole cores.
 *
 * Fusion stops at a product's operands, and between products and reductions. But such groups can still share
 * a launch if each work-item takes a block of the last one, and first computes what that block needs:
 *
 *     scores[head, 16 queries, all keys] -> softmax of those rows -> result[head, 16 queries, all channels]
 *     expand[lines 6 to 13]              -> depthwise[lines 7 to 12] -> project[lines 7 to 12]
 *
 * What passes between the stages then lives in local memory, and the cores do not wait for one another. This
 * file works out from the indices what a block needs. chain_cost.c says where that pays. */
#include "passes/chain.h"

#include "base/arith.h"

#include <math.h>

static const Reach WHOLE = {.axis = -1};

typedef struct Use {
    const Prim *node;
    int stores, last_read;
    bool mixed; /* it holds several nodes, or is read through another than the one that was stored */
} Use;

static Use *find_uses(Fusion *f, const Launches *launches)
{
    Use *uses = NEW_ARRAY(f->arena, Use, f->plan->buffers.count);
    for (int l = 0; l < launches->count; l++) {
        const Launch *launch = &launches->at[l];
        for (int i = 0; launch->step && i < launch->step->arguments.count; i++)
            uses[launch->step->arguments.at[i].buffer->id].mixed = true;
        for (int g = 0; g < launch->groups.count; g++) {
            const Group *group = launch->groups.at[g];
            for (const Store *store = group->stores.at; store < group->stores.at + group->stores.count;
                 store++) {
                Use *use = &uses[store->place.buffer->id];
                use->mixed |= use->stores++ > 0;
                use->node = store->node;
            }
            for (int i = 0; i < group->loads.count; i++) {
                Use *use = &uses[group->loads.at[i].place.buffer->id];
                use->mixed |= use->stores && use->node != group->loads.at[i].node;
                use->last_read = l;
            }
        }
    }
    return uses;
}

/* ---- What a block needs ---- */

static Index in_frame(Exprs *x, const Group *group, const Index *index)
{
    return group->contraction ? index_substitute(x, index, group->inverse) : *index;
}

static Index load_in_frame(Exprs *x, const Group *group, const Load *load)
{
    return load->in_product ? load->index : in_frame(x, group, &load->index);
}

/* The axis of the group's frame that this coordinate is, if work-items may divide it; else -1. */
static int free_axis(const Group *group, Expr coordinate)
{
    return coordinate->kind == EXPR_VAR && coordinate->id < MAX_RANK &&
                   group_free_axes(group) >> coordinate->id & 1
               ? coordinate->id
               : -1;
}

static Expr without_clamp(Exprs *x, Expr coordinate, Expr extent)
{
    Expr inner = coordinate;
    while (inner->kind == EXPR_MIN || inner->kind == EXPR_MAX)
        inner = inner->a->vars ? inner->a : inner->b;
    return expr_clamp(x, inner, extent) == coordinate ? inner : coordinate;
}

static Reach reach_through(Fusion *f, int axis, Span span)
{
    return (Reach){axis, COPY_ARRAY(f->arena, Span, &span, 1)};
}

/* `writer` makes a tensor at `written`, and a group with this reach reads it at `read`. */
static Reach follow(Fusion *f, Reach reach, const Group *reader, const Index *read, const Group *writer,
                    const Index *written)
{
    const Shape *frame = group_frame(reader);
    const Transform *transform = reader->contraction ? reader->contraction->transform : NULL;
    for (int d = 0; reach.axis >= 0 && d < MAX_RANK && read->at[d]; d++) {
        int axis = free_axis(writer, written->at[d]);
        if (axis < 0 || !(read->at[d]->vars & var_bit(reach.axis)))
            continue;
        Expr extent = group_frame(writer)->dims[axis],
             own = expr_var(f->x, reach.axis, frame->dims[reach.axis]);
        if (read->at[d] == own && extent == frame->dims[reach.axis])
            return (Reach){axis, reach.span};
        if (transform && transform_axes(reader->contraction) >> reach.axis & 1 &&
            read->at[d] == expr_div(f->x, own, expr_int(f->x, transform->outputs)))
            return reach_through(f, axis, (Span){reach.span, 1, 0, 0, extent, transform->outputs});
        Expr coordinate = without_clamp(f->x, read->at[d], extent);
        int64_t stride = expr_stride(f->x, coordinate, reach.axis);
        Expr rest = expr_sub(f->x, coordinate, expr_scale(f->x, own, stride));
        if (stride > 0 && !(rest->vars & own->vars) && !coordinate->symbolic && !extent->symbolic)
            return reach_through(f, axis, (Span){reach.span, stride, rest->lo, rest->hi, extent, 1});
    }
    return WHOLE;
}

/* Adds to the stage's reach what `reader` needs of it for one load. Where needs differ, it does everything.
 */
static void add_need(Fusion *f, Stage *stage, const Index *written, const Stage *reader, const Load *load,
                     bool first)
{
    Index read = load_in_frame(f->x, reader->group, load);
    for (int axis = 0; axis < MAX_RANK; axis++) {
        Reach need =
            written ? follow(f, reader->reach[axis], reader->group, &read, stage->group, written) : WHOLE;
        Reach *reach = &stage->reach[axis];
        *reach = first || (reach->axis == need.axis && reach->span == need.span) ? need : WHOLE;
    }
}

/* Returns whether any stage reads what this one stores. */
static bool follow_stores(Fusion *f, const Chain *chain, Stage *stage, const Use *uses)
{
    bool found = false;
    for (int s = 0; s < stage->group->stores.count; s++) {
        const Store *store = &stage->group->stores.at[s];
        Index written = in_frame(f->x, stage->group, &store->index);
        for (const Stage *reader = chain->stages; reader < stage; reader++)
            for (int i = 0; i < reader->group->loads.count; i++)
                if (reader->group->loads.at[i].place.buffer == store->place.buffer) {
                    add_need(f, stage, uses[store->place.buffer->id].mixed ? NULL : &written, reader,
                             &reader->group->loads.at[i], !found);
                    found = true;
                }
    }
    return found;
}

/* A stage that feeds no other, as one of several projections of one tensor, takes the blocks of the next. */
static bool follow_sibling(Fusion *f, Stage *stage)
{
    const Group *own = stage->group, *next = stage[-1].group;
    for (int i = 0; i < own->loads.count; i++)
        for (int j = 0; j < next->loads.count; j++)
            if (own->loads.at[i].node == next->loads.at[j].node && !own->loads.at[i].node->known) {
                Index read = load_in_frame(f->x, own, &own->loads.at[i]);
                add_need(f, stage, &read, stage - 1, &next->loads.at[j], true);
                return true;
            }
    return false;
}

static int vector_axis(Exprs *x, const Group *group)
{
    if (group->tile)
        return group->tile->lane_axis;
    Expr address = expr_substitute(x, group->stores.at->place.address, group->stores.at->index.at, MAX_RANK);
    int axis = group->space.rank - 1;
    while (axis >= 0 && expr_stride(x, address, axis) != 1)
        axis--;
    return axis;
}

/* Puts a group at the front of a chain that ends with launch `last`. False if it has no business there. */
static bool prepend(Fusion *f, Chain *chain, Group *group, const Use *uses, int last)
{
    Stage *stage = &chain->stages[chain->count++];
    *stage = (Stage){.group = group, .vector_axis = vector_axis(f->x, group)};
    for (int axis = 0; axis < MAX_RANK; axis++)
        stage->reach[axis] = group_free_axes(group) >> axis & 1 ? (Reach){.axis = axis} : WHOLE;
    for (int s = 0; s < group->stores.count; s++) {
        const Buffer *buffer = group->stores.at[s].place.buffer;
        const Use *use = &uses[buffer->id];
        if (buffer->kind == BUFFER_ACTIVATION && !use->mixed && use->last_read <= last)
            stage->inner_stores |= 1u << s;
    }
    return chain->count == 1 || follow_stores(f, chain, stage, uses) || follow_sibling(f, stage);
}

/* ---- Cutting the groups into blocks ---- */

typedef struct Range {
    Expr start, size;
} Range;

/* A range that would leave its axis is moved back, so that all blocks have one size. */
static Range fit(Exprs *x, Expr start, Expr size, Expr extent)
{
    size = expr_min(x, size, extent);
    return (Range){expr_min(x, expr_max(x, start, expr_int(x, 0)), expr_sub(x, extent, size)), size};
}

static Range widen(Exprs *x, Range block, const Span *span)
{
    if (!span)
        return block;
    Range reader = widen(x, block, span->within);
    reader.start = expr_div(x, reader.start, expr_int(x, span->divisor));
    reader.size = expr_div(x, reader.size, expr_int(x, span->divisor));
    return fit(
        x, expr_offset(x, expr_scale(x, reader.start, span->stride), span->lo),
        expr_offset(x, expr_scale(x, reader.size, span->stride), span->hi - span->lo + 1 - span->stride),
        span->extent);
}

/* Returns the number of blocks. */
static Expr cut_blocks(Exprs *x, const Chain *chain)
{
    const Shape *frame = group_frame(chain->stages->group);
    unsigned axes = cut_axes(&chain->cut);
    Shape counts = *frame;
    for (int axis = 0; axis < frame->rank; axis++)
        counts.dims[axis] = axes >> axis & 1 ? expr_ceil_div(x, frame->dims[axis],
                                                             axis == chain->cut.axis ? chain->cut.size : 1)
                                             : expr_int(x, 1);
    Expr total = shape_volume(x, &counts), number[MAX_RANK];
    expr_unflatten(x, counts.rank, counts.dims, expr_var(x, BLOCK_VAR, total), number);
    for (int axis = 0; axis < frame->rank; axis++) {
        int64_t size = axis == chain->cut.axis ? chain->cut.size : 1;
        Range block = fit(x, expr_scale(x, number[axis], size), expr_int(x, size), frame->dims[axis]);
        for (const Stage *stage = chain->stages; axes >> axis & 1 && stage < chain->stages + chain->count;
             stage++) {
            const Reach *reach = &stage->reach[axis];
            if (reach->axis < 0)
                continue;
            Range range = widen(x, block, reach->span);
            stage->group->origin.at[reach->axis] = range.start;
            stage->group->block.dims[reach->axis] = range.size;
        }
    }
    return total;
}

/* Shrinks the store's buffer to the stage's block, and moves it to local memory. */
static void make_local(Fusion *f, const Chain *chain, const Group *group, Store *store, int64_t room)
{
    Index written = in_frame(f->x, group, &store->index), within = ir_coordinates(f->x, &store->node->shape);
    Shape shape = store->node->shape;
    for (int d = 0; d < shape.rank; d++) {
        int axis = free_axis(group, written.at[d]);
        if (axis >= 0) {
            shape.dims[d] = group->block.dims[axis];
            within.at[d] = expr_sub(f->x, within.at[d], group->origin.at[axis]);
        }
    }
    Buffer *buffer = store->place.buffer;
    buffer->kind = BUFFER_LOCAL;
    buffer->type = store->node->type; /* halves would save no traffic here */
    buffer->bytes =
        shape_volume(f->x, &shape)->symbolic ? room : type_bytes(buffer->type, shape_count(&shape));
    store->place.address = layout_address(f->x, &shape, &within, f->layouts[store->node->id]);
    for (const Stage *reader = chain->stages; reader < chain->stages + chain->count; reader++)
        for (int i = 0; i < reader->group->loads.count; i++)
            if (reader->group->loads.at[i].place.buffer == buffer)
                reader->group->loads.at[i].place = store->place;
}

static Launch build_chain(Fusion *f, const Chain *chain)
{
    Launch launch = {.blocks = cut_blocks(f->x, chain)};
    int64_t room = open_ended_room(chain, f->schedule);
    for (int i = chain->count - 1; i >= 0; i--) {
        const Stage *stage = &chain->stages[i];
        PUSH(f->arena, launch.groups, stage->group);
        for (int s = 0; s < stage->group->stores.count; s++)
            if (stage->inner_stores >> s & 1)
                make_local(f, chain, stage->group, &stage->group->stores.at[s], room);
    }
    return launch;
}

/* ---- Choosing the chains ---- */

static Cluster *lone_cluster(const Launch *launch)
{
    Cluster *cluster = launch->groups.count == 1 ? cluster_of(launch->groups.at[0]) : NULL;
    return cluster && !cluster->at_load && cluster->group.stores.count <= MAX_STAGES ? cluster : NULL;
}

/* Of the chains that end with launch `last`, the one after which the time so far is least. */
static Chain best_ending(Fusion *f, const Launches *launches, const Use *uses, const Chain *before, int last)
{
    Chain chain = {0}, best = {.count = 1, .cycles = last ? before[last - 1].cycles : 0};
    int buffers = 0, size = 0;
    for (int first = last; first >= 0 && chain.count < MAX_STAGES; first--) {
        Cluster *cluster = lone_cluster(&launches->at[first]);
        if (!cluster)
            break;
        buffers += cluster->buffers.count;
        size += cluster->group.size;
        if ((first < last && (buffers > f->max_buffers || size > MAX_GROUP_SIZE)) ||
            !prepend(f, &chain, &cluster->group, uses, last))
            break;
        chain.cycles =
            first == last ? cycles_apart(&cluster->group, f->schedule) : choose_cut(&chain, f->schedule);
        chain.cycles += first ? before[first - 1].cycles : 0;
        if (first == last || chain.cycles < best.cycles)
            best = chain;
    }
    return best;
}

Launches chain_launches(Fusion *f, Launches launches)
{
    const Use *uses = find_uses(f, &launches);
    Arena *scratch = arena_child(f->arena);
    Chain *best = NEW_ARRAY(scratch, Chain, launches.count);
    for (int last = 0; last < launches.count; last++)
        best[last] = best_ending(f, &launches, uses, best, last);

    int first = launches.count;
    for (int last = launches.count - 1; last >= 0; last -= best[last].count)
        launches.at[--first] = best[last].count > 1 ? build_chain(f, &best[last]) : launches.at[last];
    arena_free(scratch);
    Launches chained = {0};
    for (int i = first; i < launches.count; i++)
        PUSH(f->arena, chained, launches.at[i]);
    return chained;
}
