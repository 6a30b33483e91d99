/* What every kind of device has in common: the axes of a contraction's tile, and the choice among its
 * candidates. */
#include "ir/group.h"
#include "schedule/policy.h"

#include <math.h>
#include <stdlib.h>

const char *family_name(Family family)
{
    static const char *const NAMES[FAMILY_COUNT] = {"cpu", "mali", "adreno", "intel", "amd"};
    return NAMES[family];
}

Schedule schedule_for(const Target *target)
{
    return (target->family == FAMILY_CPU ? cpu_schedule : gpu_schedule)(target);
}

/* ---- Axes ---- */

/* Vectors run along an axis of the second operand, and best along one on which the first stays the same. */
static void choose_lanes(const Prim *node, const Schedule *schedule, Tile *tile)
{
    int best = 0;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        Expr extent = node->shape.dims[axis];
        int merit = typical_lanes(schedule, extent) * (node->inputs[0]->varies >> axis & 1 ? 1 : 3);
        if (node->inputs[1]->varies >> axis & 1 && merit >= best) {
            best = merit;
            tile->lane_axis = axis;
            tile->lanes = schedule_lanes(schedule, extent);
        }
    }
}

enum { MAX_TAPS = 7 };

/* How far a position moves for a step along an axis, or 1 if it does not. */
static double rate_of(Expr position, int axis)
{
    int64_t at[MAX_RANK] = {0}, start = expr_evaluate(position, at);
    at[axis] = 1;
    return fmax(fabs((double)(expr_evaluate(position, at) - start)), 1);
}

/* The summed axis that slides a window of the first operand along `axis`, or -1. */
static int window_axis(const Prim *node, int axis, int *stride)
{
    const Prim *image = node->inputs[0];
    for (int source = 0; prim_is_view(image) && source < image->inputs[0]->shape.rank; source++) {
        Expr position = image->view->index.at[source];
        for (int summed = node->shape.rank; summed < image->shape.rank; summed++)
            if (position->vars >> axis & position->vars >> summed & 1) {
                *stride = (int)fmin(fmax(rate_of(position, axis) / rate_of(position, summed), 1), MAX_TAPS);
                return summed;
            }
    }
    return -1;
}

void choose_rows(const Prim *node, bool along_lines, Tile *tile)
{
    const Prim *a = node->inputs[0];
    unsigned axes = a->varies & ~node->inputs[1]->varies & ((1u << node->shape.rank) - 1);
    tile->row_axes = axes;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        int window = along_lines && axes >> axis & 1 ? window_axis(node, axis, &tile->stride) : -1;
        if (window >= 0) {
            tile->row_axes = 1u << axis;
            tile->unrolled_axis = a->shape.dims[window]->hi <= MAX_TAPS ? window : -1;
        }
    }
    for (int axis = node->shape.rank; axis < a->shape.rank; axis++)
        if (axis != tile->unrolled_axis && !expr_is(a->shape.dims[axis], 1))
            tile->channel_axis = axis;
}

double typical_extent(const Shape *shape, unsigned axes)
{
    double extent = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        if (axes >> axis & 1)
            extent *= (double)expr_typical(shape->dims[axis]);
    return extent;
}

double count_lane_tiles(const Shape *shape, const Tile *tile)
{
    return ceil(typical_extent(shape, lane_bit(tile)) / (tile->lanes * tile->vectors));
}

double count_row_tiles(const Shape *shape, const Tile *tile)
{
    return ceil(typical_extent(shape, tile->row_axes) / tile->rows) *
           typical_extent(shape, ~(tile->row_axes | lane_bit(tile)));
}

static const Prim *source_of(const Prim *operand)
{
    while (prim_is_view(operand))
        operand = operand->inputs[0];
    return operand;
}

double source_elements(const Prim *operand)
{
    return shape_typical(&source_of(operand)->shape);
}

/* ---- The choice ---- */

static uint32_t code_of(const Tile *tile)
{
    return (uint32_t)(tile->rows | tile->vectors << 8 | (tile->team - 1) << 16 | tile->staged << 24);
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
                             target->half_precision,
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

static Tile choose_tile(Arena *arena, const Prim *node, const Target *target, const Tuner *tuner)
{
    Schedule schedule = schedule_for(target);
    Tile tile = {.lane_axis = -1,
                 .lanes = 1,
                 .unrolled_axis = -1,
                 .stride = 1,
                 .channel_axis = -1,
                 .depth = 1,
                 .team = 1};
    choose_lanes(node, &schedule, &tile);
    tile.key = key_of(node, target, &tile);
    Candidates candidates = (target->family == FAMILY_CPU ? cpu_tiles : gpu_tiles)(arena, node, target, tile);

    const Prim *weight = source_of(node->inputs[1]);
    Table *widths = tuner && weight->known ? tuner->widths : NULL;
    const int *packed = widths ? table_find(widths, weight->hash, NULL, NULL) : NULL;
    for (int i = 0; packed && i < candidates.count; i++)
        candidates.at[i].cost *= *packed == candidates.at[i].tile.vectors ? 1 : 1e3;
    tile = choose_among(arena, candidates.at, candidates.count, tuner);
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
