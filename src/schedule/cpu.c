/* CPU devices. A work-group is one work-item, which loops over many tiles, each of which fills the registers.
 */
#include "base/arith.h"
#include "ir/group.h"
#include "schedule/policy.h"

#include <math.h>

enum { MAX_ROWS = 14, MAX_VECTORS = 4 };

Schedule cpu_schedule(const Target *target)
{
    int lanes = 1;
    while (lanes < 16 && 2 * lanes <= target->vector_width)
        lanes *= 2;
    return (Schedule){.lanes = lanes,
                      .group_size = 1,
                      .threads = max64(target->compute_units, 1),
                      .local_bytes = min64(target->local_bytes * 3 / 4, 1 << 20),
                      .item_work = 20000,
                      .min_items = 16 * max64(target->compute_units, 1),
                      .chains = target->local_bytes > 0,
                      .winograd = !target->half_precision, /* its sums cancel too much for halves */
                      .prefetch = true,
                      .direct_access = true,
                      .wide_registers = lanes == 16};
}

/* The time that one step of the sum takes over `shape`, in multiply-adds; infinite if the tile spills. */
static double tile_cost(const Prim *node, const Shape *shape, const Tile *tile, const Schedule *schedule,
                        double cores)
{
    enum { IN_FLIGHT = 8 }; /* independent multiply-adds that it takes to hide their latency */
    int registers = (schedule->wide_registers ? 32 : 16) / (fusecl_type_bits(node->type) > 32 ? 2 : 1);
    double taps = count_taps(node, tile), sums = tile->rows * tile->vectors, weights = taps * tile->vectors;
    double per_pixel = node->inputs[0]->varies & lane_bit(tile) ? tile->vectors : 1;
    if (sums > 1 && sums + weights + per_pixel > registers)
        return INFINITY;

    /* Weights stream in from a farther cache than the first operand, which the tile's neighbours just read.
     */
    double loads = count_pixels(node, tile) * per_pixel + 2 * weights;
    double step = fmax(taps * fmax(sums, IN_FLIGHT), loads) + loads / 3 + 1;
    return step * ceil(count_row_tiles(shape, tile) * count_lane_tiles(shape, tile) / cores);
}

/* How many of an operand's elements a pass over `block` reads. */
static double part_read(const Prim *node, int operand, const Shape *block)
{
    unsigned axes = node->inputs[operand]->varies;
    return source_elements(node->inputs[operand]) * typical_extent(block, axes) /
           typical_extent(&node->shape, axes);
}

/* The larger operand goes in the outer loop, to cross the memory bus once. If that leaves the second operand
 * inside, it is cut into blocks that stay in the cache. */
static void order_loops(const Prim *node, const Shape *block, Tile *tile)
{
    enum { CACHE_BYTES = 1 << 19 }; /* a safe part of a core's own */
    double depth = shape_typical(&node->inputs[0]->shape) / shape_typical(&node->shape);
    double fitting =
        floor(CACHE_BYTES / (depth * (double)type_bytes(node->type, (int64_t)tile->lanes * tile->vectors)));
    double tiles = count_lane_tiles(block, tile);
    tile->lanes_outside =
        part_read(node, 1, block) > part_read(node, 0, block) || (tiles > fitting && fitting < 2);
    bool cut = !tile->lanes_outside && tiles > fitting && !block->dims[tile->lane_axis]->symbolic;
    tile->lane_block = cut ? (int)fitting : 0;
    while (tile->lane_block && fmod(tiles, tile->lane_block) != 0)
        tile->lane_block--;
}

Candidates cpu_tiles(Arena *arena, const Prim *node, const Target *target, Tile tile)
{
    Schedule schedule = cpu_schedule(target);
    Candidates candidates = {0};
    choose_rows(node, true, &tile);

    for (tile.vectors = 1; tile.vectors <= MAX_VECTORS; tile.vectors++)
        for (tile.rows = 1; tile.rows <= MAX_ROWS; tile.rows++) {
            double cost = tile_cost(node, &node->shape, &tile, &schedule, (double)schedule.threads);
            order_loops(node, &node->shape, &tile);
            if (isfinite(cost))
                PUSH(arena, candidates, (Candidate){tile, cost});
        }
    return candidates;
}

void schedule_block(Arena *arena, Group *group, const Schedule *schedule)
{
    const Prim *node = group->contraction;
    if (!node || node->transform)
        return;
    Tile tile = *group->tile, *best = COPY_ARRAY(arena, Tile, &tile, 1);
    order_loops(node, &group->block, &tile);
    double least = INFINITY;
    for (tile.rows = 1; tile.rows <= MAX_ROWS; tile.rows++) {
        double cost = tile_cost(node, &group->block, &tile, schedule, 1);
        if (cost < least) {
            least = cost;
            *best = tile;
        }
    }
    group->tile = best;
}
