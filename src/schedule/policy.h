/* What the two kinds of policy, cpu.c and gpu.c, share with schedule.c. */
#ifndef FUSECL_SCHEDULE_POLICY_H
#define FUSECL_SCHEDULE_POLICY_H

#include "schedule/schedule.h"

#include <math.h>

typedef struct Candidate {
    Tile tile;
    double cost;
} Candidate;

typedef VEC(Candidate) Candidates;

Schedule cpu_schedule(const Target *target);
Schedule gpu_schedule(const Target *target);
/* Every way to complete `tile`, which has its axes, that fits the registers. There is at least one. */
Candidates cpu_tiles(Arena *arena, const Prim *node, const Target *target, Tile tile);
Candidates gpu_tiles(Arena *arena, const Prim *node, const Target *target, Tile tile);

/* Gives the tile its rows, and its innermost sum. If `along_lines`, rows under a window stay within one line
 * of the image, where neighbours share their loads and only the ends can touch the padding. */
void choose_rows(const Prim *node, bool along_lines, Tile *tile);
double typical_extent(const Shape *shape, unsigned axes);
/* Along the lanes, and along all the other axes of `shape`. */
double count_lane_tiles(const Shape *shape, const Tile *tile);
double count_row_tiles(const Shape *shape, const Tile *tile);
/* Of the tensor beneath an operand's views. */
double source_elements(const Prim *operand);

static inline unsigned lane_bit(const Tile *tile)
{
    return tile->lane_axis < 0 ? 0 : 1u << tile->lane_axis;
}

static inline double count_taps(const Prim *node, const Tile *tile)
{
    return tile->unrolled_axis < 0 ? 1 : (double)node->inputs[0]->shape.dims[tile->unrolled_axis]->value;
}

/* The positions of the first operand that a tile's rows and taps reach. */
static inline double count_pixels(const Prim *node, const Tile *tile)
{
    double taps = count_taps(node, tile);
    return (tile->rows - 1) * fmin(tile->stride, taps) + taps;
}

#endif
