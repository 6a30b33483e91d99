#include "schedule/schedule.h"

#include "base/arith.h"
#include "ir/group.h"

#include <math.h>
#include <stdlib.h>

typedef struct Policy {
    const char *name;
    int group_size;
    int threads;   /* the work-items that keep one compute unit busy */
    int registers; /* the vectors that a work-item can hold */
    int max_rows, max_vectors;
} Policy;

/* The GPU rows are one generic schedule, at the tile and work-group sizes that each family is known to like.
 */
static const Policy POLICIES[FAMILY_COUNT] = {
    [FAMILY_CPU] = {"cpu", 1, 1, 16, 14, 4},         [FAMILY_MALI] = {"mali", 32, 256, 12, 4, 2},
    [FAMILY_ADRENO] = {"adreno", 64, 768, 14, 4, 2}, [FAMILY_INTEL] = {"intel", 32, 56, 16, 4, 4},
    [FAMILY_AMD] = {"amd", 64, 256, 20, 4, 4},
};

const char *family_name(Family family)
{
    return POLICIES[family].name;
}

Schedule schedule_for(const Target *target)
{
    if (target->family != FAMILY_CPU)
        return (Schedule){.lanes = 4, .group_size = POLICIES[target->family].group_size, .min_items = 1};
    int lanes = 1;
    while (lanes < 16 && 2 * lanes <= target->vector_width)
        lanes *= 2;
    return (Schedule){.lanes = lanes,
                      .group_size = 1,
                      .item_work = 20000,
                      .min_items = 16 * (int64_t)target->compute_units,
                      .cores = (int)max64(target->compute_units, 1),
                      .cache_bytes = min64(target->local_bytes * 3 / 4, 1 << 20),
                      .winograd = true,
                      .prefetch = true,
                      .direct_access = true,
                      .wide_registers = lanes == 16};
}

/* ---- Contractions ---- */

/* Vectors run along an axis of the second operand, and best along one on which the first stays the same. */
static void choose_lanes(const Prim *node, const Schedule *schedule, Tile *tile)
{
    int best = 0;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        int lanes = schedule_lanes(schedule, node->shape.dims[axis]);
        int merit = node->inputs[0]->varies >> axis & 1 ? lanes : 3 * lanes;
        if (node->inputs[1]->varies >> axis & 1 && merit >= best) {
            best = merit;
            tile->lane_axis = axis;
            tile->lanes = lanes;
        }
    }
}

/* The summed axis that slides a window of the first operand along `axis`, or -1. */
static int window_axis(const Prim *node, int axis)
{
    const Prim *image = node->inputs[0];
    for (int source = 0; prim_is_view(image) && source < image->inputs[0]->shape.rank; source++) {
        uint64_t vars = image->view->index.at[source]->vars;
        for (int summed = node->shape.rank; summed < image->shape.rank; summed++)
            if (vars >> axis & vars >> summed & 1)
                return summed;
    }
    return -1;
}

/* Rows share the second operand. Under a window they stay within one line of the image, where neighbours
 * share their loads and only the ends can touch the padding. */
static void choose_rows(const Prim *node, Tile *tile)
{
    enum { MAX_TAPS = 7 };
    const Prim *a = node->inputs[0];
    unsigned axes = a->varies & ~node->inputs[1]->varies & ((1u << node->shape.rank) - 1);
    tile->row_axes = axes;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        int window = axes >> axis & 1 ? window_axis(node, axis) : -1;
        if (window >= 0) {
            tile->row_axes = 1u << axis;
            tile->unrolled_axis = a->shape.dims[window]->hi <= MAX_TAPS ? window : -1;
        }
    }
    for (int axis = node->shape.rank; axis < a->shape.rank; axis++)
        if (axis != tile->unrolled_axis && !expr_is(a->shape.dims[axis], 1))
            tile->channel_axis = axis;
}

static double typical_extent(const Shape *shape, unsigned axes)
{
    double extent = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        if (axes >> axis & 1)
            extent *= (double)expr_typical(shape->dims[axis]);
    return extent;
}

/* The time that the device takes over one step of the sum, in multiply-adds; infinite if the tile spills. */
static double tile_cost(const Prim *node, const Shape *shape, const Tile *tile, int registers, double threads)
{
    enum { IN_FLIGHT = 8 }; /* independent multiply-adds that it takes to hide their latency */
    const Prim *a = node->inputs[0];
    unsigned lane_axis = tile->lane_axis < 0 ? 0 : 1u << tile->lane_axis;
    double taps = tile->unrolled_axis < 0 ? 1 : (double)a->shape.dims[tile->unrolled_axis]->value;
    double sums = tile->rows * tile->vectors, weights = taps * tile->vectors;
    double per_pixel = a->varies & lane_axis ? tile->vectors : 1;
    if (sums > 1 && sums + weights + taps * per_pixel > registers)
        return INFINITY;

    /* Weights stream in from a farther cache than the first operand, which the tile's neighbours just read.
     */
    double loads = (tile->rows + taps - 1) * per_pixel + 2 * weights;
    double step = fmax(taps * fmax(sums, IN_FLIGHT), loads) + loads / 3 + 1;
    double tiles = ceil(typical_extent(shape, tile->row_axes) / tile->rows) *
                   ceil(typical_extent(shape, lane_axis) / (tile->lanes * tile->vectors)) *
                   typical_extent(shape, ~(tile->row_axes | lane_axis));
    return step * ceil(tiles / threads);
}

static const Prim *source_of(const Prim *operand)
{
    while (prim_is_view(operand))
        operand = operand->inputs[0];
    return operand;
}

static double source_elements(const Prim *operand)
{
    return shape_typical(&source_of(operand)->shape);
}

typedef struct Candidate {
    Tile tile;
    double cost;
} Candidate;

static uint32_t code_of(const Tile *tile)
{
    return (uint32_t)(tile->rows | tile->vectors << 8);
}

static int by_cost(const void *a, const void *b)
{
    const Candidate *p = a, *q = b;
    return p->cost != q->cost ? (p->cost < q->cost ? -1 : 1) : (int)(code_of(&p->tile) - code_of(&q->tile));
}

static uint64_t key_of(const Prim *node, const Target *target, const Tile *tile)
{
    const Shape *space = &node->inputs[0]->shape;
    const int64_t facts[] = {target->family,
                             tile->lanes,
                             node->type,
                             node->shape.rank,
                             node->inputs[0]->varies,
                             node->inputs[1]->varies,
                             (int64_t)source_elements(node->inputs[0])};
    uint64_t key = hash_bytes(0, facts, sizeof facts);
    for (int axis = 0; axis < space->rank; axis++)
        key = hash_mix(key, (uint64_t)expr_typical(space->dims[axis]));
    return key;
}

static Tile choose_among(Arena *arena, Candidate *candidates, int count, const Tuner *tuner)
{
    qsort(candidates, (size_t)count, sizeof *candidates, by_cost);
    uint32_t *codes = NEW_ARRAY(arena, uint32_t, count);
    for (int i = 0; i < count; i++)
        codes[i] = code_of(&candidates[i].tile);
    uint32_t chosen =
        tuner && tuner->choose ? tuner->choose(tuner->user, candidates->tile.key, codes, count) : codes[0];
    while (--count && codes[count] != chosen)
        ;
    return candidates[count].tile;
}

static int count_registers(const Prim *node, const Target *target)
{
    return POLICIES[target->family].registers * (schedule_for(target).wide_registers ? 2 : 1) /
           (fusecl_type_bits(node->type) > 32 ? 2 : 1);
}

static Tile choose_tile(Arena *arena, const Prim *node, const Target *target, const Tuner *tuner)
{
    const Policy *policy = &POLICIES[target->family];
    Schedule schedule = schedule_for(target);
    Tile tile = {.lane_axis = -1, .lanes = 1, .unrolled_axis = -1, .channel_axis = -1};
    choose_lanes(node, &schedule, &tile);
    choose_rows(node, &tile);
    /* The larger operand goes in the outer loop, to cross the memory bus once. GPUs want adjacent stores. */
    tile.lanes_outside =
        target->family == FAMILY_CPU && source_elements(node->inputs[1]) > source_elements(node->inputs[0]);

    int registers = count_registers(node, target);
    double threads = (double)policy->threads * (double)max64(target->compute_units, 1);
    tile.key = key_of(node, target, &tile);
    const Prim *weight = source_of(node->inputs[1]);
    Table *widths = tuner && weight->known ? tuner->widths : NULL;
    const int *packed = widths ? table_find(widths, weight->hash, NULL, NULL) : NULL;
    Candidate *candidates = NEW_ARRAY(arena, Candidate, policy->max_vectors * policy->max_rows);
    int count = 0;
    for (tile.vectors = 1; tile.vectors <= policy->max_vectors; tile.vectors++)
        for (tile.rows = 1; tile.rows <= policy->max_rows; tile.rows++) {
            double cost = tile_cost(node, &node->shape, &tile, registers, threads);
            if (isfinite(cost))
                candidates[count++] =
                    (Candidate){tile, packed && *packed != tile.vectors ? 1e3 * cost : cost};
        }
    tile = choose_among(arena, candidates, count, tuner);
    if (widths && !packed)
        table_add(tuner->arena, widths, weight->hash, COPY_ARRAY(tuner->arena, int, &tile.vectors, 1));
    return tile;
}

/* Vectors run along the channels, which a convolution and its transforms have third from last, and weights
 * last. */
static Tile transform_tile(const Prim *node, const Target *target)
{
    Schedule schedule = schedule_for(target);
    int axis = node->shape.rank - (node->known ? 1 : 3);
    return (Tile){
        .lane_axis = axis, .lanes = schedule_lanes(&schedule, node->shape.dims[axis]), .vectors = 1};
}

void schedule_contractions(Ir *ir, const Target *target, const Tuner *tuner)
{
    for (int id = 0; id < ir->nodes.count; id++) {
        Prim *node = ir->nodes.at[id];
        if (node->kind == PRIM_CONTRACT) {
            Arena *scratch = arena_child(ir->arena);
            Tile tile =
                node->transform ? transform_tile(node, target) : choose_tile(scratch, node, target, tuner);
            arena_free(scratch);
            node->tile = COPY_ARRAY(ir->arena, Tile, &tile, 1);
        }
    }
}

/* The part of an operand's elements that the block reads. */
static double part_read(const Prim *operand, const Group *group)
{
    return source_elements(operand) * typical_extent(&group->block, operand->varies) /
           typical_extent(group_frame(group), operand->varies);
}

void schedule_block(Arena *arena, Group *group, const Target *target)
{
    const Prim *node = group->contraction;
    if (node->transform)
        return;
    Tile tile = *group->tile, *best = COPY_ARRAY(arena, Tile, &tile, 1);
    tile.lanes_outside = part_read(node->inputs[1], group) > part_read(node->inputs[0], group);
    double least = INFINITY;
    for (tile.rows = 1; tile.rows <= POLICIES[target->family].max_rows; tile.rows++) {
        double cost = tile_cost(node, &group->block, &tile, count_registers(node, target), 1);
        if (cost < least) {
            least = cost;
            *best = tile;
        }
    }
    group->tile = best;
}
