/* Where a chain pays: a model, in cycles, of cores that share a far memory and each have a cache. A chain
 * saves launches, and the trip to memory of what stays local. It pays for that with cores left idle, with the
 * edges of windows computed twice, and with each core reading all the weights. */
#include "base/arith.h"
#include "passes/chain.h"

#include <math.h>

enum {
    FAR_BYTES = 5,       /* that a core moves in a cycle, from or to memory */
    NEAR_BYTES = 48,     /* and from its own cache */
    HEADROOM = 8,        /* a block of a free size must fit local memory this many times over */
    MAX_BLOCKS = 64,     /* along one axis */
    MAX_FREE_BLOCK = 32, /* along a free dimension, whose last block may nearly repeat the one before */
};

static unsigned cut_axes(const Cut *cut)
{
    return cut->axis < 0 ? 0 : cut->units | 1u << cut->axis;
}

static double node_bytes(const Prim *node)
{
    return shape_typical(&node->shape) * fusecl_type_bits(node->type) / 8;
}

/* Two vector operations in a cycle. */
static double compute_cycles(const Group *group, const Traits *traits)
{
    double operations = 0;
    int lane_axis = schedule_vectors(&group->schedule).axis;
    for (int i = 0; i < group->members.count; i++) {
        const Prim *node = group->members.at[i];
        if (node->kind == PRIM_CONTRACT && !prim_is_seldom_wanted(node))
            operations += shape_typical(&node->inputs[0]->shape) * traits->lanes /
                          (lane_axis < 0 ? 1 : fitting_lanes(traits->lanes, node->shape.dims[lane_axis]));
        else if (node->kind == PRIM_MAP || node->kind == PRIM_REDUCE)
            operations += shape_typical(&node->inputs[0]->shape) * (1 + op_info(node->op)->cost);
    }
    return operations / traits->lanes / 2;
}

static bool is_repeat(const Group *group, int load)
{
    for (int i = 0; i < load; i++)
        if (group->loads.at[i].node == group->loads.at[load].node)
            return true;
    return false;
}

/* A gather reads no more of its table than it yields, and a sum that is skipped reads nothing. */
static double load_bytes(const Group *group, const Load *load)
{
    if (load->in_product && prim_is_seldom_wanted(group->contraction))
        return 0;
    return group->contraction || group->has_rows
               ? node_bytes(load->node)
               : fmin(node_bytes(load->node), 4 * shape_typical(&group->space));
}

double cycles_apart(const Group *group, const Traits *traits, double launch)
{
    double bytes = 0;
    for (int i = 0; i < group->loads.count; i++)
        bytes += is_repeat(group, i) ? 0 : load_bytes(group, &group->loads.at[i]);
    for (int i = 0; i < group->stores.count; i++)
        bytes += node_bytes(group->stores.at[i].node);
    return launch + (compute_cycles(group, traits) + bytes / FAR_BYTES) / (double)traits->threads;
}

/* ---- One block ---- */

/* The ranges of the first block and of the last. */
typedef struct Ends {
    int64_t size, starts[2];
} Ends;

/* A block at an end reaches into the padding, so where there is none between, all ranges are shorter. */
static Ends ends_through(const Span *span, int64_t block, int64_t extent)
{
    if (!span)
        return (Ends){block, {0, extent - block}};
    Ends reader = ends_through(span->within, block, extent), own = {.size = 1};
    int64_t whole = span->stride * (reader.size - 1) + span->hi - span->lo + 1,
            length = span->extent->constant;
    for (int end = 0; end < 2; end++) {
        own.starts[end] = span->stride * reader.starts[end] + span->lo;
        own.size = max64(own.size, min64(own.starts[end] + whole, length) - max64(own.starts[end], 0));
    }
    own.size = min64(extent > 2 * block ? whole : own.size, length);
    for (int end = 0; end < 2; end++)
        own.starts[end] = min64(max64(own.starts[end], 0), length - own.size);
    return own;
}

int64_t span_size(const Span *span, int64_t block, Expr extent)
{
    return ends_through(span, block, expr_typical(extent)).size;
}

/* Lanes need whole tiles, since the weights are packed in tiles. */
static bool may_divide(const Group *group, const Reach *reach, int64_t size)
{
    Vectors vectors = schedule_vectors(&group->schedule);
    if (vectors.axis != reach->axis)
        return true;
    Expr extent = group_frame(group)->dims[reach->axis];
    return !reach->span && !extent->symbolic && size % (vectors.lanes * vectors.count) == 0 &&
           extent->constant % size == 0;
}

/* The part of a link that one block computes. */
typedef struct Share {
    double of_axis[MAX_RANK], whole;
    unsigned fixed; /* the axes on which its size is the same at every size of the model */
    bool is_free;   /* on another, it is not, */
    bool is_long;   /* and is typically more than 1 */
    bool exact;     /* the blocks tile the link */
    bool possible;
} Share;

static Share share_of(const Link *link, const Cut *cut, const Shape *last)
{
    const Shape *frame = group_frame(link->group);
    Share share = {.whole = 1, .exact = true, .possible = true};
    for (int axis = 0; axis < MAX_RANK; axis++)
        share.of_axis[axis] = 1;
    for (int axis = 0; axis < last->rank; axis++) {
        const Reach *reach = &link->reach[axis];
        if (!(cut_axes(cut) >> axis & 1))
            continue;
        bool exact = reach->axis >= 0 && !reach->span && !(share.fixed >> reach->axis & 1);
        share.exact &= exact;
        share.possible &=
            exact || (!last->dims[axis]->symbolic && (reach->axis < 0 || !(share.fixed >> reach->axis & 1)));
        if (reach->axis < 0)
            continue;
        int64_t size = span_size(reach->span, axis == cut->axis ? cut->size : 1, last->dims[axis]);
        share.possible &= size > 0 && may_divide(link->group, reach, size);
        share.fixed |= 1u << reach->axis;
        share.whole *= share.of_axis[reach->axis] =
            (double)size / (double)expr_typical(frame->dims[reach->axis]);
    }
    for (int axis = 0; axis < frame->rank; axis++) {
        bool is_free = frame->dims[axis]->symbolic && !(share.fixed >> axis & 1);
        share.is_free |= is_free;
        share.is_long |= is_free && expr_typical(frame->dims[axis]) > 1;
    }
    return share;
}

static bool is_inner(const Chain *chain, const Buffer *buffer)
{
    for (const Link *link = chain->links; link < chain->links + chain->count; link++)
        for (int s = 0; s < link->group->stores.count; s++)
            if (link->group->stores.at[s].place.buffer == buffer)
                return true;
    return false;
}

static bool is_read_within(const Chain *chain, const Buffer *buffer)
{
    for (const Link *link = chain->links; link < chain->links + chain->count; link++)
        for (int i = 0; i < link->group->loads.count; i++)
            if (link->group->loads.at[i].place.buffer == buffer)
                return true;
    return false;
}

/* The last block may be moved back, and one core must not read memory that another is writing again. */
static bool may_overlap(const Chain *chain)
{
    Expr extent = chain->cut.axis < 0 ? NULL : group_frame(chain->links->group)->dims[chain->cut.axis];
    return extent && chain->cut.size > 1 && (extent->symbolic || extent->constant % chain->cut.size);
}

static double part_read(const Group *group, const Load *load, const Share *share)
{
    uint64_t axes = index_vars(&load->index);
    if (group->contraction && !load->in_product) { /* those are the group's axes, and not the frame's */
        uint64_t own = axes;
        axes = 0;
        for (int axis = 0; axis < group->space.rank; axis++)
            axes |= own >> axis & 1 ? group->inverse->at[axis]->vars : 0;
    }
    double part = 1;
    for (int axis = 0; axis < MAX_RANK; axis++)
        part *= axes >> axis & 1 ? share->of_axis[axis] : 1;
    return part;
}

/* What one core does, in `turns` blocks. */
typedef struct Bill {
    double compute, far, again; /* cycles; bytes from and to memory; bytes that it has read before */
    double kept, local;         /* bytes that its cache must hold for those to be near; local memory */
    bool may_grow;              /* the work in one block depends on a free dimension */
} Bill;

static bool add_link(Bill *bill, const Chain *chain, const Link *link, double turns, const Traits *traits)
{
    const Group *group = link->group;
    Share share = share_of(link, &chain->cut, group_frame(chain->links->group));
    bill->compute += compute_cycles(group, traits) * share.whole * turns;
    for (int i = 0; i < group->loads.count; i++) {
        const Load *load = &group->loads.at[i];
        if (is_repeat(group, i) || is_inner(chain, load->place.buffer))
            continue;
        double all = load_bytes(group, load), each = all * part_read(group, load, &share);
        bill->far += fmin(all, each * turns);
        bill->again += fmax(0, each * turns - all);
        bill->kept += each * turns > all ? all : 0;
    }
    for (int s = 0; s < group->stores.count; s++) {
        const Prim *node = group->stores.at[s].node;
        if (!(link->inner_stores >> s & 1)) {
            bill->far += node_bytes(node) * share.whole * turns;
            share.possible &= share.exact && !(may_overlap(chain) &&
                                               is_read_within(chain, group->stores.at[s].place.buffer));
            continue;
        }
        bill->kept += node_bytes(node) * share.whole;
        bill->local += node_bytes(node) * share.whole * (share.is_free ? HEADROOM : 1);
    }
    bill->may_grow |= chain->has_few_rows ? share.is_long : share.is_free;
    for (int i = 0; i < group->members.count; i++) {
        const Prim *node = group->members.at[i];
        for (int axis = node->shape.rank;
             (node == group->contraction || node->kind == PRIM_REDUCE) && axis < node->inputs[0]->shape.rank;
             axis++)
            bill->may_grow |= node->inputs[0]->shape.dims[axis]->symbolic;
    }
    return share.possible;
}

static double cycles_of(const Chain *chain, const Traits *traits)
{
    const Shape *frame = group_frame(chain->links->group);
    double blocks = 1, sure = 1; /* at the typical sizes, and at the least */
    Bill bill = {0};
    for (int axis = 0; axis < frame->rank; axis++)
        if (cut_axes(&chain->cut) >> axis & 1) {
            double size = axis == chain->cut.axis ? (double)chain->cut.size : 1;
            double count = (double)expr_typical(frame->dims[axis]) / size;
            bool is_long = frame->dims[axis]->symbolic && expr_typical(frame->dims[axis]) > 1;
            blocks *=
                is_long ? count + (1 - 1 / size) / 2 : ceil(count); /* on average, half a block is repeated */
            sure *= is_long ? 1 : ceil(count);
            bill.may_grow |= is_long;
        }
    double turns = ceil(sure / (double)traits->threads) * blocks / sure;
    for (const Link *link = chain->links; link < chain->links + chain->count; link++)
        if (!add_link(&bill, chain, link, turns, traits) || (bill.may_grow && sure < (double)traits->threads))
            return INFINITY;
    if (bill.local > (double)traits->local_bytes)
        return INFINITY;
    double cycles = bill.compute + bill.far / FAR_BYTES +
                    bill.again / (bill.kept <= (double)traits->local_bytes ? NEAR_BYTES : FAR_BYTES);
    /* A core that starts late or runs slowly holds up the rest, by a part of one block. */
    return blocks > 1 ? chain->launch + cycles * (1 + 0.1 / turns) : chain->launch / 2 + cycles;
}

/* ---- The search ---- */

/* Axes before the cut one, such as a batch, give a block for each position, unless vectors run along them. */
static unsigned units_before(const Chain *chain, int end)
{
    unsigned units = group_free_axes(chain->links->group) & ((1u << end) - 1);
    for (int axis = 0; axis < end; axis++)
        for (const Link *link = chain->links; link < chain->links + chain->count; link++)
            if (link->reach[axis].axis >= 0 && link->reach[axis].axis == link->vector_axis)
                units &= ~(1u << axis);
    return units;
}

static bool splits_vectors(const Chain *chain, const Traits *traits)
{
    for (const Link *link = chain->links; link < chain->links + chain->count; link++) {
        const Reach *reach = &link->reach[chain->cut.axis];
        if (reach->axis >= 0 && reach->axis == link->vector_axis && chain->cut.size < traits->lanes)
            return true;
    }
    return false;
}

static void propose(Arena *arena, Candidates *candidates, const Cut *cut, double cycles)
{
    if (!arena || isinf(cycles))
        return;
    Candidate candidate = {.code = (uint32_t)(cut->axis + 1) | (uint32_t)cut->size << 4, .cost = cycles};
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (cut_axes(cut) >> axis & 1)
            schedule_add(arena, &candidate.schedule, CHOICE_BLOCK, axis, axis == cut->axis ? cut->size : 1);
    PUSH(arena, *candidates, candidate);
}

double try_cuts(Chain *chain, const Traits *traits, Arena *arena, Candidates *candidates)
{
    const Group *last = chain->links->group;
    chain->cut = (Cut){.axis = -1};
    double least = cycles_of(chain, traits);
    propose(arena, candidates, &chain->cut, least);
    for (int axis = 0; axis < group_frame(last)->rank; axis++) {
        Expr extent = group_frame(last)->dims[axis];
        chain->cut = (Cut){.axis = axis, .units = units_before(chain, axis)};
        for (int64_t count = 1; group_free_axes(last) >> axis & 1 && count <= MAX_BLOCKS; count++) {
            int64_t size = ceil_div(expr_typical(extent), count);
            if (size == chain->cut.size || (extent->symbolic && size > MAX_FREE_BLOCK))
                continue;
            chain->cut.size = size;
            double cycles = splits_vectors(chain, traits) ? INFINITY : cycles_of(chain, traits);
            propose(arena, candidates, &chain->cut, cycles);
            least = fmin(least, cycles);
        }
    }
    return least;
}
