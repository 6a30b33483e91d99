/* Algebra on the graph. Small constants are folded already, as they are built. */
#include "base/arith.h"
#include "passes/passes.h"

#include <math.h>

static bool is_map(const Prim *node, Op op)
{
    return node->kind == PRIM_MAP && node->op == op;
}

/* Scaling a weight by an infinity would change which sums become NaN. */
static bool is_finite_constant(const Prim *node)
{
    while (prim_is_view(node) && !node->view->guard_count)
        node = node->inputs[0];
    bool finite = node->kind == PRIM_CONSTANT;
    for (int64_t i = 0; finite && i < shape_count(&node->shape); i++)
        finite = isfinite(scalar_load(node->type, node->data, i).f);
    return finite;
}

/* `a` without the axes along which it is broadcast, which may have free extents. */
static Prim *core_of(Ir *ir, Prim *a)
{
    return ir_narrow(ir, a, a->facts.varies);
}

/* product * factor with the factor inside the weights, or NULL. `product` is a contraction, perhaps reshaped
 * and with a bias added. `old` is the same in the old graph, where nothing else may read it. */
static Prim *scale_product(Ir *ir, const Prim *old, Prim *product, Prim *factor, const int *readers)
{
    if (readers[old->id] != 1 || old->kind != product->kind)
        return NULL;
    const Origin *origin = ir->origin;
    Prim *scaled = NULL;
    if (is_map(product, OP_ADD) && !is_map(product->inputs[0], OP_ADD) &&
        is_finite_constant(product->inputs[1])) {
        Prim *inner = scale_product(ir, old->inputs[0], product->inputs[0], factor, readers);
        ir->origin = product->provenance.origin;
        scaled = inner ? ir_map(ir, OP_ADD, inner, ir_map(ir, OP_MUL, product->inputs[1], factor, NULL), NULL)
                       : NULL;
    } else if (prim_is_view(product) && product->view->inverse && product->inputs[0]->kind == PRIM_CONTRACT) {
        Prim *source = product->inputs[0];
        factor = ir_view(ir, factor, &source->shape, &(View){.index = *product->view->inverse});
        Prim *inner = scale_product(ir, old->inputs[0], source, factor, readers);
        scaled = inner ? ir_rebuild(ir, product, &inner) : NULL;
    } else if (product->kind == PRIM_CONTRACT && !prim_multiplies_bytes(product)) {
        Prim *weights = product->inputs[1];
        if (!core_of(ir, weights)->facts.fixed || factor->facts.varies & ~weights->facts.varies)
            return NULL;
        factor =
            ir_view(ir, factor, &weights->shape, &(View){.index = ir_coordinates(ir->exprs, &factor->shape)});
        Prim *operands[] = {product->inputs[0], ir_map(ir, OP_MUL, weights, factor, NULL)};
        scaled = ir_rebuild(ir, product, operands);
    }
    ir->origin = origin;
    return scaled;
}

/* Exporters scale both the queries and the keys, which would copy a whole cache for each token. The queries
 * can take both factors, and one that is at most 1 overflows nothing. */
static Prim *spare_cache(Ir *ir, const Prim *node, Prim *const *inputs)
{
    const Prim *view = inputs[SECOND];
    if (node->type != FUSECL_FLOAT32 || !prim_is_view(view) || view->view->guard_count ||
        !is_map(view->inputs[0], OP_MUL))
        return NULL;
    Prim *keys = view->inputs[0]->inputs[0];
    Scalar factor;
    if (!prim_is_literal(view->inputs[0]->inputs[1], &factor) || !(factor.f >= 0x1p-10 && factor.f <= 1) ||
        !prim_is_cache(prim_is_view(keys) ? keys->inputs[0] : keys))
        return NULL;
    Prim *queries = inputs[FIRST], *scale = ir_fill(ir, queries->type, &queries->shape, factor);
    return ir_rebuild(ir, node,
                      (Prim *[]){ir_map(ir, OP_MUL, queries, scale, NULL), ir_rebuild(ir, view, &keys)});
}

/* A product with a vector has no axis for a tile's lanes, but as a reduction its lanes run along the sum. */
static Prim *product_as_reduction(Ir *ir, const Prim *node, Prim *const *inputs)
{
    unsigned kept = (1u << node->shape.rank) - 1;
    if (inputs[1]->facts.varies & kept || inputs[0]->shape.rank != node->shape.rank + 1 ||
        node->type == FUSECL_FLOAT16 || prim_multiplies_bytes(node))
        return NULL;
    return ir_reduce(ir, OP_ADD, ir_map(ir, OP_MUL, inputs[0], inputs[1], NULL), ~kept);
}

static Prim *split_long_row(Ir *ir, const Prim *node, Prim *row)
{
    enum { PART = 1 << 12 };
    Exprs *x = ir->exprs;
    int axis = node->shape.rank;
    Expr length = row->shape.dims[axis];
    bool may_well_be_long = length->symbolic && expr_typical(length) > MAX_ROW / 8; /* which spares a guard */
    if (axis + 2 > MAX_RANK || node->type == FUSECL_FLOAT16 ||
        (!may_well_be_long && size_at_most(length, MAX_ROW)))
        return NULL;
    Shape parts = row->shape;
    parts.dims[axis] = expr_div(x, row->shape.dims[axis], expr_int(x, PART));
    parts.dims[parts.rank++] = expr_int(x, PART);
    Index index = ir_coordinates(x, &parts);
    index.at[axis] = expr_flatten(x, 2, parts.dims + axis, index.at + axis);
    index.at[axis + 1] = NULL;
    Prim *partial = ir_reduce(ir, node->op, ir_view(ir, row, &parts, &(View){.index = index}), 2u << axis);

    Expr covered = expr_scale(x, parts.dims[axis], PART);
    Prim *rest = ir_slice(ir, row, axis, covered, 1, expr_sub(x, row->shape.dims[axis], covered));
    return ir_map(ir, node->op, ir_reduce(ir, node->op, partial, 1u << axis),
                  ir_reduce(ir, node->op, rest, 1u << axis), NULL);
}

static Prim *fold(Ir *ir, const Prim *node, Prim *const *inputs, const Rewrite *rewrite)
{
    if (is_map(node, OP_MUL) && node->type == FUSECL_FLOAT32 && inputs[1]->facts.varies &&
        !node->facts.fixed &&
        (double)core_of(ir, inputs[1])->facts.held_bytes < 4 * shape_typical(&node->shape) &&
        is_finite_constant(inputs[1]))
        return scale_product(ir, node->inputs[0], inputs[0], inputs[1], rewrite->readers);
    if (node->kind == PRIM_CONTRACT) {
        Prim *reduction = product_as_reduction(ir, node, inputs);
        return reduction ? reduction : spare_cache(ir, node, inputs);
    }
    return node->kind == PRIM_REDUCE ? split_long_row(ir, node, inputs[0]) : NULL;
}

Ir *fold_graph(const Ir *ir)
{
    return rewrite_graph(ir, fold, NULL, NULL);
}
