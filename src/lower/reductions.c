/* Reduce*, ArgMax and ArgMin. */
#include "lower/operator.h"

enum { SUM, PRODUCT, LEAST, GREATEST, MEAN, L1, L2, SUM_SQUARE, LOG_SUM, LOG_SUM_EXP };

/* The peak is taken out first, unless it is infinite. */
static Value log_sum_exp(Lowering *l, Value x, unsigned axes)
{
    Value peak = reduce(l, OP_MAX, x, axes);
    peak = where(l, less(l, magnitude(l, peak), scalar_like(l, x, INFINITY)), peak, scalar_like(l, x, 0));
    return add(l, logarithm(l, reduce(l, OP_ADD, exponential(l, sub(l, x, peak)), axes)), peak);
}

/* Rounded towards zero. Integers of 64 bits have no wider sum, so quotients and remainders are summed apart.
 */
static Value integer_mean(Lowering *l, Value x, unsigned axes)
{
    if (fusecl_type_bits(x->type) < 64)
        return cast(l, mean(l, cast(l, x, FUSECL_INT64), axes), x->type);
    Value count = extent_value(l, volume(l, x, axes), x->type), zero = scalar_like(l, x, 0);
    Value rest = reduce(l, OP_ADD, ir_map(l->ir, OP_REM, x, count, NULL), axes);
    Value whole = add(l, reduce(l, OP_ADD, divide(l, x, count), axes), divide(l, rest, count));
    rest = ir_map(l->ir, OP_REM, rest, count, NULL);
    Value too_high = both(l, less(l, zero, whole), is_negative(l, rest));
    Value too_low = both(l, is_negative(l, whole), less(l, zero, rest));
    return add(l, sub(l, whole, cast(l, too_high, x->type)), cast(l, too_low, x->type));
}

static Value reduced(Lowering *l, int kind, Value x, unsigned axes)
{
    if (!type_is_float(x->type) && (kind == L2 || kind == LOG_SUM || kind == LOG_SUM_EXP))
        return cast(l, reduced(l, kind, cast(l, x, FUSECL_FLOAT64), axes), x->type);
    switch (kind) {
    case SUM: return reduce(l, OP_ADD, x, axes);
    case PRODUCT: return reduce(l, OP_MUL, x, axes);
    case LEAST: return reduce(l, OP_MIN, x, axes);
    case GREATEST: return reduce(l, OP_MAX, x, axes);
    case MEAN: return (type_is_float(x->type) ? mean : integer_mean)(l, x, axes);
    case L1: return reduce(l, OP_ADD, magnitude(l, x), axes);
    case L2: return square_root(l, reduce(l, OP_ADD, mul(l, x, x), axes));
    case SUM_SQUARE: return reduce(l, OP_ADD, mul(l, x, x), axes);
    case LOG_SUM: return logarithm(l, reduce(l, OP_ADD, x, axes));
    default: return log_sum_exp(l, x, axes);
    }
}

static Value reduction(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    unsigned axes = axis_set(l, extents(l, node, "axes", 1), rank_of(x));
    if (!axes && !attr_int(l, node, "noop_with_empty_axes", 0))
        axes = axis_range(0, rank_of(x));
    Value result = reduced(l, l->row->variant, x, axes);
    return attr_int(l, node, "keepdims", 1) ? result : remove_axes(l, result, axes);
}

static Value arg_extreme(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    int axis = attr_axis(l, node, 0, rank_of(x));
    Value result =
        position_of_extreme(l, (Op)l->row->variant, x, axis, attr_int(l, node, "select_last_index", 0));
    return attr_int(l, node, "keepdims", 1) ? result : remove_axes(l, result, 1u << axis);
}

#define REDUCTION(name, kind)                                                                    \
    {                                                                                            \
        name, 1, 1, 2, "axes keepdims noop_with_empty_axes", reduction, WIDENED, .variant = kind \
    }

static const Operator ROWS[] = {
    {"ArgMax", 1, 1, 1, "axis keepdims select_last_index", arg_extreme, WIDENED, .variant = OP_MAX},
    {"ArgMin", 1, 1, 1, "axis keepdims select_last_index", arg_extreme, WIDENED, .variant = OP_MIN},
    REDUCTION("ReduceL1", L1),
    REDUCTION("ReduceL2", L2),
    REDUCTION("ReduceLogSum", LOG_SUM),
    REDUCTION("ReduceLogSumExp", LOG_SUM_EXP),
    REDUCTION("ReduceMax", GREATEST),
    REDUCTION("ReduceMean", MEAN),
    REDUCTION("ReduceMin", LEAST),
    REDUCTION("ReduceProd", PRODUCT),
    REDUCTION("ReduceSum", SUM),
    REDUCTION("ReduceSumSquare", SUM_SQUARE),
    {0},
};

const OperatorFamily REDUCTION_OPERATORS = {"Reductions", ROWS};
