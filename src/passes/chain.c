/* Chains, for devices whose work-items are whole cores.
 *
 * Fusion stops at a product's operands, and between products and reductions. But such groups can still share
 * a launch if each work-item takes a block of the last one, and first computes what that block needs:
 *
 *     scores[head, 16 queries, all keys] -> softmax of those rows -> result[head, 16 queries, all channels]
 *     expand[lines 6 to 13]              -> depthwise[lines 7 to 12] -> project[lines 7 to 12]
 *
 * What passes between the links then lives in local memory, and the cores do not wait for one another. This
 * file works out from the indices what a block needs. chain_cost.c says where that pays. */
#include "passes/chain.h"

#include "base/arith.h"

#include <math.h>

static const Reach WHOLE = {.axis = -1};

typedef struct Chainer {
    Arena *arena;
    Exprs *x;
    const Fusing *fusing;
    const Traits *traits;
    const Tuner *tuner;
    Plan *plan;
} Chainer;

typedef struct Use {
    const Prim *node;
    int stores, last_read;
    bool mixed; /* it holds several nodes, or is read through another than the one that was stored */
} Use;

static Use *find_uses(Arena *arena, const Plan *plan, const Launches *launches)
{
    Use *uses = NEW_ARRAY(arena, Use, plan->buffers.count);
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

static Reach reach_through(const Chainer *c, int axis, Span span)
{
    return (Reach){axis, COPY_ARRAY(c->arena, Span, &span, 1)};
}

/* `writer` makes a tensor at `written`, and a group with this reach reads it at `read`. */
static Reach follow(const Chainer *c, Reach reach, const Group *reader, const Index *read,
                    const Group *writer, const Index *written)
{
    const Shape *frame = group_frame(reader);
    for (int d = 0; reach.axis >= 0 && d < MAX_RANK && read->at[d]; d++) {
        int axis = free_axis(writer, written->at[d]);
        if (axis < 0 || !(read->at[d]->vars & var_bit(reach.axis)))
            continue;
        Expr extent = group_frame(writer)->dims[axis],
             own = expr_var(c->x, reach.axis, frame->dims[reach.axis]);
        if (read->at[d] == own && extent == frame->dims[reach.axis])
            return (Reach){axis, reach.span};
        Expr coordinate = without_clamp(c->x, read->at[d], extent);
        int64_t stride = expr_stride(coordinate, reach.axis);
        Expr rest = expr_sub(c->x, coordinate, expr_scale(c->x, own, stride));
        if (stride > 0 && !(rest->vars & own->vars) && !coordinate->symbolic && !extent->symbolic)
            return reach_through(c, axis, (Span){reach.span, stride, rest->lo, rest->hi, extent});
    }
    return WHOLE;
}

/* Adds to the link's reach what `reader` needs of it for one load. Where needs differ, it does everything.
 */
static void add_need(const Chainer *c, Link *link, const Index *written, const Link *reader, const Load *load,
                     bool first)
{
    Index read = load_in_frame(c->x, reader->group, load);
    for (int axis = 0; axis < MAX_RANK; axis++) {
        Reach need =
            written ? follow(c, reader->reach[axis], reader->group, &read, link->group, written) : WHOLE;
        Reach *reach = &link->reach[axis];
        *reach = first || (reach->axis == need.axis && reach->span == need.span) ? need : WHOLE;
    }
}

/* Returns whether any link reads what this one stores. */
static bool follow_stores(const Chainer *c, const Chain *chain, Link *link, const Use *uses)
{
    bool found = false;
    for (int s = 0; s < link->group->stores.count; s++) {
        const Store *store = &link->group->stores.at[s];
        Index written = in_frame(c->x, link->group, &store->index);
        for (const Link *reader = chain->links; reader < link; reader++)
            for (int i = 0; i < reader->group->loads.count; i++)
                if (reader->group->loads.at[i].place.buffer == store->place.buffer) {
                    add_need(c, link, uses[store->place.buffer->id].mixed ? NULL : &written, reader,
                             &reader->group->loads.at[i], !found);
                    found = true;
                }
    }
    return found;
}

/* A link that feeds no other, as one of several projections of one tensor, takes the blocks of the next. */
static bool follow_sibling(const Chainer *c, Link *link)
{
    const Group *own = link->group, *next = link[-1].group;
    for (int i = 0; i < own->loads.count; i++)
        for (int j = 0; j < next->loads.count; j++)
            if (own->loads.at[i].node == next->loads.at[j].node && !own->loads.at[i].node->facts.known) {
                Index read = load_in_frame(c->x, own, &own->loads.at[i]);
                add_need(c, link, &read, link - 1, &next->loads.at[j], true);
                return true;
            }
    return false;
}

static int vector_axis(Exprs *x, const Group *group)
{
    if (group->contraction)
        return schedule_vectors(&group->schedule).axis;
    Expr address = expr_substitute(x, group->stores.at->place.address, group->stores.at->index.at, MAX_RANK);
    int axis = group->space.rank - 1;
    while (axis >= 0 && expr_stride(address, axis) != 1)
        axis--;
    return axis;
}

/* Puts a group at the front of a chain that ends with launch `last`. False if it has no business there. */
static bool prepend(const Chainer *c, Chain *chain, Group *group, const Use *uses, int last)
{
    Link *link = &chain->links[chain->count++];
    *link = (Link){.group = group, .vector_axis = vector_axis(c->x, group)};
    for (int axis = 0; axis < MAX_RANK; axis++)
        link->reach[axis] = group_free_axes(group) >> axis & 1 ? (Reach){.axis = axis} : WHOLE;
    for (int s = 0; s < group->stores.count; s++) {
        const Buffer *buffer = group->stores.at[s].place.buffer;
        const Use *use = &uses[buffer->id];
        if (buffer->kind == BUFFER_ACTIVATION && !use->mixed && use->last_read <= last)
            link->inner_stores |= 1u << s;
    }
    return chain->count == 1 || follow_stores(c, chain, link, uses) || follow_sibling(c, link);
}

/* ---- Cutting the groups into blocks ---- */

typedef struct Range {
    Expr start, size;
} Range;

/* A range that would leave its axis is moved back, so that all blocks have one size. The launch runs
 * only where a free axis is long enough for that. */
static Range fit(Exprs *x, Expr start, Expr size, Expr extent)
{
    size = extent->symbolic ? size : expr_min(x, size, extent);
    return (Range){expr_min(x, expr_max(x, start, expr_int(x, 0)), expr_sub(x, extent, size)), size};
}

static Range widen(Exprs *x, Range block, const Span *span)
{
    if (!span)
        return block;
    Range reader = widen(x, block, span->within);
    return fit(
        x, expr_offset(x, expr_scale(x, reader.start, span->stride), span->lo),
        expr_offset(x, expr_scale(x, reader.size, span->stride), span->hi - span->lo + 1 - span->stride),
        span->extent);
}

static void cut_blocks(Exprs *x, const Chain *chain, Launch *launch)
{
    const Schedule *cut = &launch->cut;
    const Shape *frame = group_frame(chain->links->group);
    Shape counts = *frame;
    for (int axis = 0; axis < frame->rank; axis++) {
        const Choice *block = schedule_find(cut, CHOICE_BLOCK, axis);
        counts.dims[axis] = block ? expr_ceil_div(x, frame->dims[axis], block->amount) : expr_int(x, 1);
    }
    Expr total = shape_volume(x, &counts), number[MAX_RANK];
    expr_unflatten(x, counts.rank, counts.dims, expr_var(x, BLOCK_VAR, total), number);
    for (int i = 0; i < cut->choices.count; i++) {
        int axis = cut->choices.at[i].axes.at[0];
        int64_t size = cut->choices.at[i].amount;
        Range block = fit(x, expr_scale(x, number[axis], size), expr_int(x, size), frame->dims[axis]);
        if (!expr_reaches(frame->dims[axis], block.size->constant))
            launch->condition =
                condition_and(x, launch->condition, expr_sub(x, frame->dims[axis], block.size));
        for (const Link *link = chain->links; link < chain->links + chain->count; link++) {
            const Reach *reach = &link->reach[axis];
            if (reach->axis < 0)
                continue;
            Range range = widen(x, block, reach->span);
            link->group->origin.at[reach->axis] = range.start;
            link->group->block.dims[reach->axis] = range.size;
        }
    }
    launch->blocks = total;
}

/* Gives the store a buffer in local memory, which holds the link's block. */
static Buffer *make_local(const Chainer *c, const Chain *chain, const Group *group, Store *store)
{
    Index written = in_frame(c->x, group, &store->index), within = ir_coordinates(c->x, &store->node->shape);
    Shape shape = store->node->shape;
    for (int d = 0; d < shape.rank; d++) {
        int axis = free_axis(group, written.at[d]);
        if (axis >= 0) {
            shape.dims[d] = group->block.dims[axis];
            within.at[d] = expr_sub(c->x, within.at[d], group->origin.at[axis]);
        }
    }
    const Buffer *buffer = store->place.buffer;
    Buffer *local = store->place.buffer = NEW(c->arena, Buffer);
    /* Halves would save no traffic here. */
    *local = (Buffer){BUFFER_LOCAL, c->plan->buffers.count, store->node->type, .shape = shape};
    PUSH(c->arena, c->plan->buffers, local);
    store->place.address = layout_address(c->x, &shape, &within, c->fusing->layouts[store->node->id]);
    for (const Link *reader = chain->links; reader < chain->links + chain->count; reader++)
        for (int i = 0; i < reader->group->loads.count; i++)
            if (reader->group->loads.at[i].place.buffer == buffer)
                reader->group->loads.at[i].place = store->place;
    return local;
}

typedef VEC(Buffer *) Locals;

/* Blocks of a free size share what the others leave, and the launch runs only where they fit. */
static void share_local_memory(const Chainer *c, Launch *launch, Locals locals)
{
    int64_t left = c->traits->local_bytes, sharing = 0;
    for (int i = 0; i < locals.count; i++)
        if (shape_is_free(&locals.at[i]->shape))
            sharing++;
        else
            left -= locals.at[i]->room = buffer_bytes(locals.at[i]);
    for (int i = 0; i < locals.count; i++) {
        Buffer *local = locals.at[i];
        if (!sharing || !shape_is_free(&local->shape))
            continue;
        local->room = max64(left / sharing / 64, 1) * 64;
        Expr spare = expr_sub(c->x, expr_int(c->x, local->room / type_bytes(local->type, 1)),
                              shape_volume(c->x, &local->shape));
        launch->condition = condition_and(c->x, launch->condition, spare);
    }
}

static Schedule choose_cut(const Chainer *c, Chain *chain)
{
    Arena *scratch = arena_child(c->arena);
    Candidates cuts = {0};
    try_cuts(chain, c->traits, scratch, &cuts);
    uint64_t key = hash_mix((uint64_t)c->traits->lanes, (uint64_t)c->traits->threads);
    for (int i = 0; i < chain->count; i++)
        key = hash_mix(key, group_key(chain->links[i].group));
    Schedule cut = tuner_choose(c->tuner, c->arena, key, cuts);
    arena_free(scratch);
    return cut;
}

static Launch build_chain(const Chainer *c, Chain *chain, const Launch *first)
{
    Launch launch = {.cut = choose_cut(c, chain),
                     .unchained = COPY_ARRAY(c->arena, Launch, first, chain->count)};
    for (int i = 0; i < chain->count; i++)
        chain->links[i].group = group_copy(c->arena, chain->links[i].group);
    cut_blocks(c->x, chain, &launch);
    Locals locals = {0};
    for (int i = chain->count - 1; i >= 0; i--) {
        const Link *link = &chain->links[i];
        PUSH(c->arena, launch.groups, link->group);
        for (int s = 0; s < link->group->stores.count; s++)
            if (link->inner_stores >> s & 1)
                PUSH(c->arena, locals, make_local(c, chain, link->group, &link->group->stores.at[s]));
    }
    share_local_memory(c, &launch, locals);
    return launch;
}

/* ---- Choosing the chains ---- */

Group *lone_group(const Launch *launch)
{
    Group *group = launch->groups.count == 1 && !launch->at_load ? launch->groups.at[0] : NULL;
    return group && group->stores.count <= MAX_LINKS ? group : NULL;
}

int count_buffers(const Group *group)
{
    int count = group->stores.count;
    for (int i = 0; i < group->loads.count; i++) {
        int first = 0;
        while (group->loads.at[first].place.buffer != group->loads.at[i].place.buffer)
            first++;
        count += first == i;
    }
    return count;
}

/* Of the chains that end with launch `last`, the one after which the time so far is least. */
static Chain best_ending(const Chainer *c, const Launches *launches, const Use *uses, const Chain *before,
                         int last)
{
    Chain chain = {0}, best = {.count = 1, .cycles = last ? before[last - 1].cycles : 0};
    int buffers = 0, size = 0;
    for (int first = last; first >= 0 && chain.count < MAX_LINKS; first--) {
        Group *group = lone_group(&launches->at[first]);
        if (!group)
            break;
        buffers += count_buffers(group);
        size += group->size;
        if ((first < last && (buffers > c->fusing->max_buffers || size > MAX_GROUP_SIZE)) ||
            !prepend(c, &chain, group, uses, last))
            break;
        chain.cycles =
            first == last ? cycles_apart(group, c->traits) : try_cuts(&chain, c->traits, NULL, NULL);
        chain.cycles += first ? before[first - 1].cycles : 0;
        if (first == last || chain.cycles < best.cycles)
            best = chain;
    }
    return best;
}

Launches chain_launches(const Fusing *fusing, const Traits *traits, const Tuner *tuner, Plan *plan,
                        Launches launches)
{
    const Chainer *c = &(Chainer){fusing->ir->arena, fusing->ir->exprs, fusing, traits, tuner, plan};
    const Use *uses = find_uses(c->arena, plan, &launches);
    Arena *scratch = arena_child(c->arena);
    Chain *best = NEW_ARRAY(scratch, Chain, launches.count);
    for (int last = 0; last < launches.count; last++)
        best[last] = best_ending(c, &launches, uses, best, last);

    int first = launches.count;
    for (int last = launches.count - 1; last >= 0; last -= best[last].count)
        launches.at[--first] = best[last].count > 1
                                   ? build_chain(c, &best[last], &launches.at[last + 1 - best[last].count])
                                   : launches.at[last];
    arena_free(scratch);
    Launches chained = {0};
    for (int i = first; i < launches.count; i++)
        PUSH(c->arena, chained, launches.at[i]);
    return chained;
}
