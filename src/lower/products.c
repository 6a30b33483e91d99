/* Matrix products. */
#include "lower/operator.h"

static Value matrix_product(Lowering *l, const Node *node)
{
    Value a = input(l, node, 0), b = input(l, node, 1);
    return matmul(l, a, b);
}

static Value matrix_input(Lowering *l, const Node *node, int k, const char *transposed)
{
    Value x = ranked_input(l, node, k, 2, 2);
    return attr_int(l, node, transposed, 0) ? swap_axes(l, x, 0, 1) : x;
}

static Value scaled_by(Lowering *l, const Node *node, Value x, const char *name)
{
    double factor = attr_float(l, node, name, 1);
    if (!type_is_float(x->type) && factor != floor(factor))
        unsupported(l, "'%s' must be a whole number for integer matrices", name);
    return times(l, x, factor);
}

/* alpha * A * B + beta * C */
static Value gemm(Lowering *l, const Node *node)
{
    Value a = matrix_input(l, node, 0, "transA"), b = matrix_input(l, node, 1, "transB");
    Value y = scaled_by(l, node, matmul(l, a, b), "alpha");
    if (!has_input(node, 2) || attr_float(l, node, "beta", 1) == 0)
        return y;
    return add(l, y, broadcast_like(l, scaled_by(l, node, input(l, node, 2), "beta"), y));
}

static const Operator ROWS[] = {
    {"Gemm", 1, 2, 3, "alpha beta transA transB broadcast", gemm, .types = WIDENED},
    {"MatMul", 1, 2, 2, "", matrix_product, .types = WIDENED},
    {0},
};

const OperatorFamily PRODUCT_OPERATORS = {"Matrix products", ROWS};
