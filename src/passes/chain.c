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

typedef struct Use {
    const Prim *node;
    int stores, last_read;
    bool mixed; /* it holds several nodes, or is read through another than the one that was stored */
} Use;

typedef struct Chainer {
    Arena *arena;
    Exprs *x;
    const Fusing *fusing;
    const Traits *traits;
    const Tuner *tuner;
    Plan *plan;
    Launches launches;
    const Use *uses;
    Expr few_tokens; /* NULL, or the condition of chains that are made for one token */
} Chainer;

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

/* A coordinate of which each position on an axis has a run to itself. Runs are mostly of one, but heads that
 * share their keys are listed as 3 * group + member. */
typedef struct Runs {
    int axis; /* of the group's frame, which work-items may divide; or -1 */
    int64_t length;
} Runs;

static Runs runs_of(Exprs *x, const Group *group, Expr coordinate)
{
    for (int axis = 0; axis < group_frame(group)->rank; axis++) {
        Expr own = expr_var(x, axis, group_frame(group)->dims[axis]);
        if (!(group_free_axes(group) >> axis & 1) || !(coordinate->vars & own->vars))
            continue;
        int64_t length = expr_stride(coordinate, axis);
        Expr rest = expr_sub(x, coordinate, expr_scale(x, own, length));
        if (!(rest->vars & own->vars) && !rest->symbolic && !rest->lo && rest->hi == length - 1)
            return (Runs){axis, length};
    }
    return (Runs){-1, 0};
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
        Runs runs = runs_of(c->x, writer, written->at[d]);
        int axis = runs.axis;
        if (axis < 0 || !(read->at[d]->vars & var_bit(reach.axis)))
            continue;
        Expr extent = group_frame(writer)->dims[axis],
             own = expr_var(c->x, reach.axis, frame->dims[reach.axis]);
        const Span *span = reach.span;
        if (read->at[d] == own && expr_scale(c->x, extent, runs.length) == frame->dims[reach.axis]) {
            if (runs.length == 1)
                return (Reach){axis, span};
            if (span && span->stride == runs.length && !span->lo && span->hi == runs.length - 1)
                return (Reach){axis, span->within};
        }
        Expr coordinate = without_clamp(c->x, read->at[d], extent);
        int64_t stride = expr_stride(coordinate, reach.axis);
        Expr rest = expr_sub(c->x, coordinate, expr_scale(c->x, own, stride));
        if (runs.length == 1 && stride > 0 && !(rest->vars & own->vars) && !coordinate->symbolic &&
            !extent->symbolic)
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
static bool follow_stores(const Chainer *c, const Chain *chain, Link *link)
{
    bool found = false;
    for (int s = 0; s < link->group->stores.count; s++) {
        const Store *store = &link->group->stores.at[s];
        Index written = in_frame(c->x, link->group, &store->index);
        for (const Link *reader = chain->links; reader < link; reader++)
            for (int i = 0; i < reader->group->loads.count; i++)
                if (reader->group->loads.at[i].place.buffer == store->place.buffer) {
                    add_need(c, link, c->uses[store->place.buffer->id].mixed ? NULL : &written, reader,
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
static bool prepend(const Chainer *c, Chain *chain, Group *group, int last)
{
    Link *link = &chain->links[chain->count++];
    *link = (Link){.group = group, .vector_axis = vector_axis(c->x, group)};
    for (int axis = 0; axis < MAX_RANK; axis++)
        link->reach[axis] = group_free_axes(group) >> axis & 1 ? (Reach){.axis = axis} : WHOLE;
    for (int s = 0; s < group->stores.count; s++) {
        const Buffer *buffer = group->stores.at[s].place.buffer;
        const Use *use = &c->uses[buffer->id];
        if (buffer->kind == BUFFER_ACTIVATION && !use->mixed && use->last_read <= last)
            link->inner_stores |= 1u << s;
    }
    return chain->count == 1 || follow_stores(c, chain, link) || follow_sibling(c, link);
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

static Range widen(Exprs *x, Range block, Expr extent, const Span *span)
{
    if (!span)
        return block;
    Range reader = widen(x, block, extent, span->within);
    return fit(x, expr_offset(x, expr_scale(x, reader.start, span->stride), span->lo),
               expr_int(x, span_size(span, block.size->constant, extent)), span->extent);
}

/* Blocks are numbered in row-major order. But a few tokens are neighbours, and so meet their weights in the
 * cache. */
static void cut_blocks(const Chainer *c, const Chain *chain, Launch *launch)
{
    Exprs *x = c->x;
    const Schedule *cut = &launch->cut;
    const Shape *frame = group_frame(chain->links->group);
    Expr counts[MAX_RANK], total = expr_int(x, 1), number[MAX_RANK];
    for (int i = 0; i < frame->rank; i++) {
        int axis = c->few_tokens ? frame->rank - 1 - i : i;
        const Choice *block = schedule_find(cut, CHOICE_BLOCK, axis);
        counts[i] = block ? expr_ceil_div(x, frame->dims[axis], block->amount) : expr_int(x, 1);
        total = expr_mul(x, total, counts[i]);
    }
    expr_unflatten(x, frame->rank, counts, expr_var(x, BLOCK_VAR, total), number);
    for (int i = 0; i < cut->choices.count; i++) {
        int axis = cut->choices.at[i].axes.at[0];
        int64_t size = cut->choices.at[i].amount;
        Expr own = number[c->few_tokens ? frame->rank - 1 - axis : axis];
        Range block = fit(x, expr_scale(x, own, size), expr_int(x, size), frame->dims[axis]);
        if (!expr_reaches(frame->dims[axis], block.size->constant))
            launch->condition =
                condition_and(x, launch->condition, expr_sub(x, frame->dims[axis], block.size));
        for (const Link *link = chain->links; link < chain->links + chain->count; link++) {
            const Reach *reach = &link->reach[axis];
            if (reach->axis < 0)
                continue;
            Range range = widen(x, block, frame->dims[axis], reach->span);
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
        Runs runs = runs_of(c->x, group, written.at[d]);
        if (runs.axis >= 0) {
            shape.dims[d] = expr_scale(c->x, group->block.dims[runs.axis], runs.length);
            within.at[d] =
                expr_sub(c->x, within.at[d], expr_scale(c->x, group->origin.at[runs.axis], runs.length));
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
    Launch launch = {.cut = choose_cut(c, chain), .condition = c->few_tokens, .has_few_rows = c->few_tokens};
    for (int i = 0; i < chain->count; i++) {
        PUSH(c->arena, launch.unchained, first[i]);
        chain->links[i].group = group_copy(c->arena, chain->links[i].group);
    }
    cut_blocks(c, chain, &launch);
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

/* A long plan will be run by convoys, whose cores stay awake between steps. */
static double launch_cycles(const Chainer *c)
{
    enum { ASLEEP = 50000, AWAKE = 10000, LONG_PLAN = 32 };
    return c->traits->convoys && c->launches.count >= LONG_PLAN ? AWAKE : ASLEEP;
}

/* Of the chains that end with launch `start + last`, the one after which the time since `start` is least. */
static Chain best_ending(const Chainer *c, const Chain *before, int start, int last)
{
    Chain chain = {.has_few_rows = c->few_tokens, .launch = launch_cycles(c)},
          best = {.count = 1, .cycles = last ? before[last - 1].cycles : 0};
    int buffers = 0, size = 0;
    for (int first = last; first >= 0 && chain.count < MAX_LINKS; first--) {
        Group *group = lone_group(&c->launches.at[start + first]);
        if (!group)
            break;
        buffers += count_buffers(group);
        size += group->size;
        if ((first < last && (buffers > c->fusing->max_buffers || size > MAX_GROUP_SIZE)) ||
            !prepend(c, &chain, group, start + last))
            break;
        chain.cycles = first == last ? cycles_apart(group, c->traits, chain.launch)
                                     : try_cuts(&chain, c->traits, NULL, NULL);
        chain.cycles += first ? before[first - 1].cycles : 0;
        if (first == last || chain.cycles < best.cycles)
            best = chain;
    }
    return best;
}

static Launches chain_range(const Chainer *c, int start, int count)
{
    Arena *scratch = arena_child(c->arena);
    Chain *best = NEW_ARRAY(scratch, Chain, count);
    for (int last = 0; last < count; last++)
        best[last] = best_ending(c, best, start, last);

    Launch *made = NEW_ARRAY(scratch, Launch, count);
    int first = count;
    for (int last = count - 1; last >= 0; last -= best[last].count) {
        const Launch *own = &c->launches.at[start + last + 1 - best[last].count];
        made[--first] = best[last].count > 1 ? build_chain(c, &best[last], own) : *own;
    }
    Launches chained = {0};
    for (int i = first; i < count; i++)
        PUSH(c->arena, chained, made[i]);
    arena_free(scratch);
    return chained;
}

/* A language model mostly runs on one token. Its launches then cost as much as their work, and a block does
 * well to repeat a whole norm. So it has chains for that size, and within each of those, chains for the usual
 * sizes. */
static Launches chain_for_tokens(Chainer *c)
{
    int64_t *typical = NEW_ARRAY(c->arena, int64_t, c->x->dims.count);
    c->few_tokens = size_for_one_token(c->x, c->plan, typical);
    exprs_swap_typical(c->x, typical);
    Launches chained = chain_range(c, 0, c->launches.count);
    exprs_swap_typical(c->x, typical);
    c->few_tokens = NULL;
    for (int i = 0, start = 0; i < chained.count; i++) {
        Launch *launch = &chained.at[i];
        Launches usual = chain_range(c, start, launch->unchained.count);
        start += (int)max64(launch->unchained.count, 1);
        launch->unchained.at = usual.at;
        launch->unchained.count = launch->unchained.capacity = usual.count;
    }
    return chained;
}

Launches chain_launches(const Fusing *fusing, const Traits *traits, const Tuner *tuner, Plan *plan,
                        Launches launches)
{
    Chainer c = {fusing->ir->arena, fusing->ir->exprs, fusing, traits, tuner, .plan = plan};
    c.launches = plan->growths.count ? launches : join_stretches(fusing, launches);
    c.uses = find_uses(c.arena, plan, &c.launches);
    return plan->growths.count ? chain_for_tokens(&c) : chain_range(&c, 0, c.launches.count);
}
