/* Matrix products and determinants. */
#include "lower/activation.h"

static Value matrix_product(Lowering *l, const Node *node)
{
    Value a = input(l, node, 0), b = input(l, node, 1);
    return matmul(l, a, b);
}

static Value matrix_input(Lowering *l, const Node *node, int k, const char *transposed)
{
    bool any_rank = !k && node->opset >= 29;
    Value x = ranked_input(l, node, k, any_rank ? 1 : 2, any_rank ? MAX_RANK : 2);
    int last = rank_of(x) - 1;
    return last && attr_int(l, node, transposed, 0) ? swap_axes(l, x, last - 1, last) : x;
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

/* The activation's own attributes follow it, with a prefix. Selu's second is gamma. */
static Value activated_gemm(Lowering *l, const Node *node)
{
    Activation f = activation_named(l, attr_string(l, node, "activation", ""));
    f.alpha = attr_float(l, node, "activation_alpha", (float)f.alpha);
    f.beta = attr_float(l, node, "activation_gamma", attr_float(l, node, "activation_beta", (float)f.beta));
    return activate(l, f, gemm(l, node));
}

/* `batch` says that the rows are on the first axis, before those of the batch. A vector is never turned. */
static Value turned_input(Lowering *l, const Node *node, int k, const char *batch, const char *transposed)
{
    Value x = input(l, node, k);
    int last = rank_of(x) - 1;
    if (last < 1)
        return x;
    x = attr_int(l, node, batch, 0) ? move_axis(l, x, 0, last - 1) : x;
    return attr_int(l, node, transposed, 0) ? swap_axes(l, x, last - 1, last) : x;
}

static Value turned_product(Lowering *l, const Node *node)
{
    Value a = turned_input(l, node, 0, "transBatchA", "transA");
    Value b = turned_input(l, node, 1, "transBatchB", "transB");
    return scaled_by(l, node, matmul(l, a, b), "alpha");
}

static Value product_and_gelu(Lowering *l, const Node *node)
{
    Value y = matrix_product(l, node);
    return gelu(l, has_input(node, 2) ? add(l, y, broadcast_like(l, input(l, node, 2), y)) : y, true);
}

/* Every row meets every group's matrix in one product, and the results that it asks for are picked from that.
 */
static Value chosen_products(Lowering *l, const Node *node)
{
    Value x = ranked_input(l, node, 0, 2, 2), weights = ranked_input(l, node, 1, 3, 3);
    check_dim(l, ranked_input(l, node, 2, 2, 2), 0, dim_of(x, 0), "'group_indices'");
    Value y = swap_axes(
        l, matmul(l, x, attr_int(l, node, "transB", 0) ? swap_axes(l, weights, 1, 2) : weights), 0, 1);
    if (has_input(node, 3))
        y = add(l, y, shaped(l, input(l, node, 3), SHAPE(dim_of(y, 1), dim_of(y, 2)), "the bias"));
    return take(l, y, 1, insert_axes(l, checked_position(l, index_input(l, node, 2), dim_of(y, 1)), 1u << 2));
}

/* Gaussian elimination with partial pivoting: a step for each column, over [matrix, row, column]. */
static Value determinant(Lowering *l, const Node *node)
{
    Value x = ranked_input(l, node, 0, 2, MAX_RANK), zero = scalar_like(l, x, 0);
    int last = rank_of(x) - 1;
    check_dim(l, x, last - 1, dim_of(x, last), "the input");
    Value a = reshape(l, x, SHAPE(volume(l, x, axis_range(0, last - 1)), dim_of(x, last), dim_of(x, last)));
    Value row = positions(l, &a->shape, 1), product = scalar_like(l, x, 1);
    lower_count_work(l, 4 * size_of(x, last));
    for (int64_t step = 0; step < size_of(x, last); step++) {
        Expr k = step_number(l, step), one = number(l, 1);
        Value here = extent_value(l, k, FUSECL_INT64),
              column = magnitude(l, ir_slice(l->ir, a, 2, k, 1, one));
        column = where(l, less(l, row, here), scalar_like(l, x, -1), column);
        Value best = position_of_extreme(l, OP_MAX, column, 1, false);
        a = take(l, a, 1, where(l, equal(l, row, here), best, where(l, equal(l, row, best), here, row)));
        Value leading = ir_slice(l->ir, a, 1, k, 1, one), pivot = ir_slice(l->ir, leading, 2, k, 1, one);
        Value factor =
            where(l, equal(l, pivot, zero), zero, divide(l, ir_slice(l->ir, a, 2, k, 1, one), pivot));
        product = ir_stored(l->ir, mul(l, product, where(l, equal(l, best, here), pivot, negate(l, pivot))));
        a = ir_stored(l->ir, sub(l, a, mul(l, factor, leading)));
    }
    Shape shape = {0};
    append_dims(l, &shape, x, 0, last - 1);
    return size_of(x, last) ? reshape(l, product, &shape) : ir_broadcast(l->ir, product, &shape);
}

static const Operator ROWS[] = {
    {"Det", 11, 1, 1, "", determinant, .types = FLOATS},
    {"Gemm", 1, 2, 3, "alpha beta transA transB broadcast", gemm, .types = WIDENED},
    {"GroupedMatMul", 29, 3, 4, "transB", chosen_products, .types = FLOATS},
    {"MatMul", 1, 2, 2, "", matrix_product, .types = WIDENED},
    {"com.microsoft::FusedGemm", 1, 2, 3,
     "activation activation_alpha activation_beta activation_gamma alpha beta transA transB", activated_gemm,
     .types = FLOATS},
    {"com.microsoft::FusedMatMul", 1, 2, 2, "alpha transA transB transBatchA transBatchB", turned_product,
     .types = FLOATS},
    {"com.microsoft::GemmFastGelu", 1, 2, 3, "", product_and_gelu, .types = FLOATS},
    {"com.microsoft::TransposeMatMul", 1, 2, 2, "alpha transA transB", turned_product, .types = FLOATS},
    {0},
};

const OperatorFamily PRODUCT_OPERATORS = {"Matrices", ROWS};
