/* GPUs. A work-item has one small tile, and takes four channels at a time. Its neighbours have the
 * neighbouring pixels and the same weights, so that every load is either contiguous over the work-group or
 * the same for all of it.
 *
 * The table follows what TensorFlow Lite's GPU delegate, MNN and CLBlast use on each family. */
#include "base/arith.h"
#include "schedule/policy.h"

#include <math.h>

enum { LANES = 4 };

typedef struct Policy {
    int group_size;
    int threads;   /* the work-items that keep one compute unit busy */
    int registers; /* the vectors that a work-item can hold without crowding out others */
    int max_rows, max_vectors;
    int local_bytes; /* likewise, for a work-group */
    int min_team;
    int broadcast; /* the cost, in multiply-adds, of a load that is the same for a whole work-group */
    bool stages;   /* local memory is faster than that; on phones it is only a part of the cache */
    bool images;   /* the texture cache is the only first-level one */
} Policy;

static const Policy POLICIES[FAMILY_COUNT] = {
    [FAMILY_MALI] = {32, 256, 16, 4, 2, 1 << 10, 1, 2},
    [FAMILY_ADRENO] = {64, 768, 16, 4, 2, 2 << 10, 4, 2, .images = true},
    [FAMILY_INTEL] = {32, 56, 16, 2, 4, 4 << 10, 8, 3, .stages = true},
    [FAMILY_AMD] = {64, 256, 28, 4, 4, 8 << 10, 8, 3, .stages = true},
};

Schedule gpu_schedule(const Target *target)
{
    const Policy *policy = &POLICIES[target->family];
    int group_size = policy->group_size;
    while (group_size > 2 && group_size > target->max_group_size)
        group_size /= 2;
    return (Schedule){.lanes = LANES,
                      .group_size = group_size,
                      .threads = policy->threads * max64(target->compute_units, 1),
                      .local_bytes = group_size > target->max_group_size
                                         ? 0
                                         : min64(policy->local_bytes, target->local_bytes),
                      .min_items = 1,
                      .blocked = true,
                      .min_team = policy->min_team,
                      .max_texels = policy->images ? target->max_texels : 0};
}

typedef struct Problem {
    const Prim *node;
    const Policy *policy;
    Schedule schedule;
    int vector_bytes;
    double channels, positions; /* on the innermost summed axis, and on those outside it */
} Problem;

static bool fits(const Problem *p, const Tile *tile)
{
    double sums = tile->rows * tile->vectors, taps = count_taps(p->node, tile);
    double registers = sums + taps * tile->vectors + (taps > 1 ? 1 : tile->rows) + 2;
    double local = tile->team > 1 ? sums * p->schedule.group_size : tile->staged * tile->vectors;
    return (sums == 1 || registers * p->vector_bytes <= 16 * p->policy->registers) &&
           local * p->vector_bytes <= (double)p->schedule.local_bytes;
}

/* In multiply-adds of vectors. Until the device is full, the time is that of one work-item, so tiles shrink
 * and teams grow; after that, it is that of them all. */
static double tile_cost(const Problem *p, const Tile *tile)
{
    enum { LOAD = 4, LOCAL = 1, BARRIER = 16, LOOP = 2 };
    const Shape *shape = &p->node->shape;
    double group = p->schedule.group_size, taps = count_taps(p->node, tile),
           sums = tile->rows * tile->vectors;
    double pixels =
        count_pixels(p->node, tile) * (p->node->inputs[0]->varies & lane_bit(tile) ? tile->vectors : 1);
    double weights = taps * tile->vectors * tile->depth;
    double turn = tile->rows * weights + LOAD * pixels + LOOP;
    if (tile->staged)
        turn += LOCAL * weights + (2 * BARRIER + LOAD * ceil(tile->staged * tile->vectors / group)) *
                                      tile->depth / tile->staged;
    else
        turn += tile->team > 1 ? LOAD * (weights + pixels / 2) : p->policy->broadcast * weights;
    double item = turn * p->positions * ceil(p->channels / tile->depth / tile->team) + 2 * LOAD * sums +
                  (tile->team > 1 ? BARRIER + 2 * LOCAL * tile->team * sums : 0);

    double batches = typical_extent(shape, p->node->inputs[1]->varies & ~lane_bit(tile));
    double sharing = count_row_tiles(shape, tile) / batches;
    sharing = tile->staged ? ceil(sharing / group) * group : sharing * tile->team;
    return item * fmax(1, sharing * batches * count_lane_tiles(shape, tile) / (double)p->schedule.threads);
}

/* The channels that a work-group would stage at a time, or 0. */
static int staged_channels(const Problem *p, const Tile *tile)
{
    int channels = p->policy->stages && tile->depth > 1 && tile->unrolled_axis < 0 ? 8 * LANES : 0;
    while (channels && (int64_t)p->channels % channels)
        channels = channels > 2 * LANES ? channels / 2 : 0;
    return channels;
}

static void add_ways_to_share(Arena *arena, const Problem *p, Tile tile, Candidates *candidates)
{
    enum { MIN_TURNS = 4 };
    for (tile.team = 1; tile.team == 1 || (tile.team <= p->schedule.group_size &&
                                           MIN_TURNS * tile.team * tile.depth <= p->channels);
         tile.team *= 2)
        if (fits(p, &tile))
            PUSH(arena, *candidates, (Candidate){tile, tile_cost(p, &tile)});
    tile.team = 1;
    tile.staged = staged_channels(p, &tile);
    if (tile.staged && fits(p, &tile))
        PUSH(arena, *candidates, (Candidate){tile, tile_cost(p, &tile)});
}

Candidates gpu_tiles(Arena *arena, const Prim *node, const Target *target, Tile tile)
{
    const Prim *a = node->inputs[0];
    Problem p = {.node = node,
                 .policy = &POLICIES[target->family],
                 .schedule = gpu_schedule(target),
                 .vector_bytes = fusecl_type_bits(node->type) > 32 ? 32 : 16,
                 .channels = 1};
    bool depthwise = a->varies & lane_bit(&tile);
    choose_rows(node, depthwise, &tile);
    tile.spread = tile.unrolled_axis < 0;
    tile.lanes_outside = true;
    if (tile.channel_axis >= 0) {
        Expr channels = a->shape.dims[tile.channel_axis];
        p.channels = (double)expr_typical(channels);
        tile.depth = !depthwise && !channels->symbolic && channels->value % LANES == 0 ? LANES : 1;
    }
    p.positions =
        shape_typical(&a->shape) / shape_typical(&node->shape) / p.channels / count_taps(node, &tile);
    /* Two activations, such as queries and keys, could overflow where one and a weight would not. */
    tile.half_products = target->half_precision && target->has_float16 && tile.depth > 1 &&
                         node->inputs[1]->known &&
                         (node->type == FUSECL_FLOAT32 || node->type == FUSECL_FLOAT16);

    Candidates candidates = {0};
    int max_vectors = depthwise ? 1 : p.policy->max_vectors; /* its vectors would share nothing */
    for (tile.vectors = 1; tile.vectors <= max_vectors; tile.vectors++)
        for (tile.rows = 1; tile.rows <= p.policy->max_rows; tile.rows++)
            add_ways_to_share(arena, &p, tile, &candidates);
    return candidates;
}
