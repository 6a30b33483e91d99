/* Pools: reductions over the taps of the space [batch, channel, position..., tap...]. */
#include "lower/window.h"

typedef struct Pool {
    Window window;
    Shape space;
    Index source;  /* in the input, perhaps outside it */
    unsigned taps; /* the axes to reduce */
} Pool;

static Pool pool_over(Lowering *l, const Node *node, Value x)
{
    Pool pool = {.window = window_over(l, node, x, NULL)};
    int rank = pool.window.rank;
    append_dims(l, &pool.space, x, 0, 2);
    window_append(l, &pool.space, &pool.window);
    pool.taps = axis_range(2 + rank, pool.space.rank);
    Index own = ir_coordinates(l->x, &pool.space);
    pool.source = (Index){{own.at[0], own.at[1]}};
    for (int i = 0; i < rank; i++)
        pool.source.at[2 + i] = window_source(l, &pool.window.axes[i], own.at[2 + i], own.at[2 + rank + i]);
    return pool;
}

static Value taps_of(Lowering *l, const Pool *pool, Op op, Value x)
{
    return ir_padded_view(l->ir, x, &pool->space, &pool->source, scalar_identity(op, x->type));
}

static Value pooled(Lowering *l, const Pool *pool, Op op, Value x)
{
    return ir_reduce(l->ir, op, taps_of(l, pool, op, x), pool->taps);
}

/* The flat position in `x` of the first peak of each window. A NaN is a peak. */
static Value peak_positions(Lowering *l, const Node *node, const Pool *pool, Value x, Value peaks)
{
    Index own = ir_coordinates(l->x, &x->shape);
    Value flat = ir_iota(l->ir, &x->shape, expr_flatten(l->x, rank_of(x), x->shape.dims, own.at));
    Value taps = taps_of(l, pool, OP_MAX, x);
    Value is_peak = either(l, equal(l, taps, insert_axes(l, peaks, pool->taps)), is_nan(l, taps));
    Value candidates = where(l, is_peak, taps_of(l, pool, OP_MIN, flat), scalar(l, FUSECL_INT64, INFINITY));
    Value first = ir_reduce(l->ir, OP_MIN, candidates, pool->taps);
    if (!attr_int(l, node, "storage_order", 0))
        return first;
    Shape turned = x->shape; /* column-major within each channel */
    Index at = own;
    for (int axis = 2; axis < rank_of(x); axis++) {
        turned.dims[axis] = dim_of(x, rank_of(x) + 1 - axis);
        at.at[axis] = own.at[rank_of(x) + 1 - axis];
    }
    Value table = ir_iota(l->ir, &x->shape, expr_flatten(l->x, turned.rank, turned.dims, at.at));
    return reshape(l, take(l, flattened(l, table), 0, flattened(l, first)), &first->shape);
}

static Value max_pool(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    Pool pool = pool_over(l, node, x);
    Value peaks = pooled(l, &pool, OP_MAX, x);
    if (wants_output(l, node, 1))
        set_output(l, node, 1, peak_positions(l, node, &pool, x, peaks));
    return peaks;
}

/* How many taps of the window at `position` lie before `limit`. */
static Expr taps_before(Lowering *l, const WindowAxis *axis, Expr position, Expr limit)
{
    Expr distance = expr_sub(l->x, limit, window_source(l, axis, position, number(l, 0)));
    return expr_clamp(l->x, expr_ceil_div(l->x, distance, axis->dilation), number(l, axis->taps + 1));
}

static Value average_pool(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    Pool pool = pool_over(l, node, x);
    Value sum = pooled(l, &pool, OP_ADD, x), count = NULL;
    bool pads_count = attr_int(l, node, "count_include_pad", 0);
    for (int i = 0; i < pool.window.rank; i++) {
        const WindowAxis *axis = &pool.window.axes[i];
        Expr position = expr_var(l->x, 2 + i, axis->count);
        Expr start = pads_count ? expr_scale(l->x, axis->before, -1) : number(l, 0);
        Expr end = pads_count ? expr_add(l->x, dim_of(x, 2 + i), axis->after) : dim_of(x, 2 + i);
        Expr inside =
            expr_sub(l->x, taps_before(l, axis, position, end), taps_before(l, axis, position, start));
        Value factor = cast(l, iota(l, &sum->shape, inside), x->type);
        count = count ? mul(l, count, factor) : factor;
    }
    return divide(l, sum, count);
}

static Value lp_pool(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    Pool pool = pool_over(l, node, x);
    double p = (double)attr_count(l, node, "p", 2);
    return power(l, pooled(l, &pool, OP_ADD, power(l, magnitude(l, x), p)), 1 / p);
}

static Value global_average_pool(Lowering *l, const Node *node)
{
    Value x = ranked_input(l, node, 0, 2, MAX_RANK);
    return mean(l, x, axis_range(2, rank_of(x)));
}

static Value global_max_pool(Lowering *l, const Node *node)
{
    Value x = ranked_input(l, node, 0, 2, MAX_RANK);
    return reduce(l, OP_MAX, x, axis_range(2, rank_of(x)));
}

static Value global_lp_pool(Lowering *l, const Node *node)
{
    Value x = ranked_input(l, node, 0, 2, MAX_RANK);
    double p = (double)attr_count(l, node, "p", 2);
    return power(l, reduce(l, OP_ADD, power(l, magnitude(l, x), p), axis_range(2, rank_of(x))), 1 / p);
}

#define WINDOW "auto_pad ceil_mode dilations kernel_shape pads strides "

static const Operator ROWS[] = {
    {"AveragePool", 1, 1, 1, WINDOW "count_include_pad", average_pool, .types = FLOATS},
    {"GlobalAveragePool", 1, 1, 1, "", global_average_pool, .types = FLOATS},
    {"GlobalLpPool", 2, 1, 1, "p", global_lp_pool, .types = FLOATS},
    {"GlobalMaxPool", 1, 1, 1, "", global_max_pool, .types = FLOATS},
    {"LpPool", 2, 1, 1, WINDOW "p", lp_pool, .types = FLOATS},
    {"MaxPool", 1, 1, 1, WINDOW "storage_order", max_pool, .types = AS_GIVEN},
    {0},
};

const OperatorFamily POOL_OPERATORS = {"Pools", ROWS};
