/* The row skeleton. A reduction is a loop in the outermost block where its index is known, which is once for
 * each row. If that index is a vector, each lane reduces a row of its own; if not, the lanes share one row.
 * On a GPU, a team of work-items may share it too. */
#include "base/arith.h"
#include "codegen/emitter.h"

enum { MAX_UNROLLED = 16, MAX_UNROLLED_SIZE = 128 };

static Inst *combine(Emitter *e, const Prim *node, Inst *a, Inst *b)
{
    return emit_op(e->k, node->op, node->type, ARGS(a, b));
}

/* Short rows, such as a pool's windows, become straight code whose guards and addresses simplify. */
static Inst *unrolled(Emitter *e, const Prim *node, Index index, int64_t length)
{
    Inst *total = NULL;
    for (int64_t i = 0; i < length; i++) {
        index.at[node->shape.rank] = expr_int(e->x, i);
        Inst *term = value_at(e, node->inputs[0], &index);
        total = total ? combine(e, node, total, term) : term;
    }
    return total;
}

static Inst *across_lanes(Emitter *e, const Prim *node, Inst *total)
{
    while (total->lanes > 1) {
        Inst *low = emit_half(e->k, total, false);
        total = combine(e, node, low, emit_half(e->k, total, true));
    }
    return total;
}

static Inst *looped(Emitter *e, const Prim *node, Index index, Expr length, int rows)
{
    Kernel *k = e->k;
    Exprs *x = e->x;
    int lanes = rows > 1 ? 1 : schedule_lanes(e->schedule, length);
    Inst *identity = emit_literal(k, node->type, scalar_identity(node->op, node->type));
    Inst *total = emit_variable(k, "total", emit_splat(k, identity, rows * lanes));
    const Block *outside = k->block;
    Expr turns = expr_ceil_div(x, length, lanes), vector = open_shared_counter(e, turns, e->team);
    e->longest_sum = max64(e->longest_sum, expr_typical(turns));
    e->sum_bytes += type_bytes(total->type == FUSECL_BOOL ? FUSECL_UINT8 : total->type, rows);
    Expr position = lanes > 1 ? tile_lane_position(x, length, lanes, vector, lane_var(e, lanes)) : vector;
    index.at[node->shape.rank] = position;
    Inst *term = value_at(e, node->inputs[0], &index);

    Expr fresh =
        expr_sub(x, position, expr_scale(x, vector, lanes)); /* the last vector overlaps the one before */
    if (node->op != OP_MIN && node->op != OP_MAX && !expr_never_negative(x, fresh))
        term = emit_op(k, OP_SELECT, node->type, ARGS(emit_guard(e, fresh), term, identity));
    emit_statement(k, "$0 = $1", ARGS(total, combine(e, node, emit_here(k, total), term)));
    close_blocks(k, outside);
    total = lanes > 1 ? across_lanes(e, node, total) : total;
    if (e->team > 1)
        combine_team(e, node->op, node->type, &total, 1);
    return total;
}

Inst *emit_reduction(Emitter *e, const Prim *node, const Index *index)
{
    Block *present = e->k->block, *block = e->top;
    int rows = 1;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        const Inst *coordinate = emit_index(e, index->at[axis]);
        block = coordinate->block->depth > block->depth ? coordinate->block : block;
        rows = (int)max64(rows, coordinate->lanes);
    }
    Expr length = node->inputs[0]->shape.dims[node->shape.rank];
    if (length->hi <= (rows > 1 ? MAX_UNROLLED : 3) && length->hi * e->group->size <= MAX_UNROLLED_SIZE)
        return unrolled(e, node, *index, length->value);
    e->k->block = block;
    Inst *total = looped(e, node, *index, length, rows);
    e->k->block = present;
    return total;
}
