/* The skeleton for a transform (ir/prim.h). A work-item loads one square, applies the matrix down its columns
 * and then along its rows, and stores the epilogue of each result. The matrix is in the code, and its zeros
 * cost nothing. */
#include "codegen/emitter.h"

#include <math.h>

enum { MAX_SIDE = 8 };

/* One row of the matrix times `terms`. */
static Inst *combine(Kernel *k, const Transform *transform, int row, Inst *const *terms)
{
    const float *factors = transform->matrix + (ptrdiff_t)row * transform->inputs;
    Inst *sum = NULL;
    for (int scaled = 0; scaled < 2; scaled++) /* a multiply-add needs a sum to add to */
        for (int i = 0; i < transform->inputs; i++) {
            if (!factors[i] || scaled != (factors[i] != 1))
                continue;
            Inst *factor =
                emit_literal(k, FUSECL_FLOAT32, (Scalar){.f = sum ? fabsf(factors[i]) : factors[i]});
            const char *text = !sum                     ? "$0 * $1"
                               : fabsf(factors[i]) == 1 ? (factors[i] < 0 ? "$2 - $1" : "$2 + $1")
                                                        : (factors[i] < 0 ? "$2 - $0 * $1" : "$2 + $0 * $1");
            sum = sum || scaled ? emit(k, FUSECL_FLOAT32, text, ARGS(factor, terms[i], sum)) : terms[i];
        }
    return sum;
}

/* Returns the first result of the work-item's square. */
static Index open_squares(Emitter *e, const Prim *node)
{
    Exprs *x = e->x;
    const Shape *block = &e->group->block;
    const Tile *tile = e->group->tile;
    int rank = block->rank, side = node->transform->outputs;
    Expr extents[MAX_RANK + 1], counters[MAX_RANK + 1];
    int steps[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        steps[axis] = transform_axes(node) >> axis & 1 ? side : 1;
        extents[axis] =
            axis == tile->lane_axis ? expr_int(x, 1) : expr_ceil_div(x, block->dims[axis], steps[axis]);
    }
    extents[rank] = expr_ceil_div(x, block->dims[tile->lane_axis], tile->lanes);
    open_nest(e, rank + 1, extents, side * side * (2 * node->transform->inputs + e->group->size), counters);
    counters[tile->lane_axis] = tile_lane_position(x, block->dims[tile->lane_axis], tile->lanes,
                                                   counters[rank], lane_var(e, tile->lanes));
    Index first = e->group->origin;
    for (int axis = 0; axis < rank; axis++)
        first.at[axis] = expr_add(x, first.at[axis], expr_scale(x, counters[axis], steps[axis]));
    return first;
}

/* The last squares may overhang the tensor. */
static void store_result(Emitter *e, const Prim *node, Index index, const int *offsets)
{
    Exprs *x = e->x;
    const Block *outside = e->k->block;
    for (int i = 0; i < 2; i++) {
        Expr *at = &index.at[node->number + i], last = expr_offset(x, node->shape.dims[node->number + i], -1);
        Expr wanted = expr_offset(x, *at, offsets[i]), room = expr_sub(x, last, wanted);
        if (!expr_never_negative(x, room))
            open_branch(e->k, emit_guard(e, room));
        *at = expr_min(x, wanted, last);
    }
    Index position = index_substitute(x, e->group->inverse, &index);
    Writes writes = {0};
    e->values = (Table){0};
    collect_writes(e, &position, &writes);
    emit_writes(e, &writes);
    close_blocks(e->k, outside);
}

void emit_transform(Emitter *e)
{
    const Prim *node = e->group->contraction;
    const Transform *transform = node->transform;
    Index first = open_squares(e, node), index = first;
    Inst *column[MAX_SIDE], *rows[MAX_SIDE][MAX_SIDE];
    for (int j = 0; j < transform->inputs; j++) {
        index.at[node->shape.rank + 1] = expr_int(e->x, j);
        for (int i = 0; i < transform->inputs; i++) {
            index.at[node->shape.rank] = expr_int(e->x, i);
            column[i] = value_at(e, node->inputs[0], &index);
        }
        for (int p = 0; p < transform->outputs; p++)
            rows[p][j] = combine(e->k, transform, p, column);
    }
    for (int p = 0; p < transform->outputs; p++)
        for (int q = 0; q < transform->outputs; q++) {
            e->product = combine(e->k, transform, q, rows[p]);
            store_result(e, node, first, (int[]){p, q});
        }
}
