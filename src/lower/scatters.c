/* Writing at positions that are data. Updates of one place apply in order. */
#include "ir/opaque.h"
#include "lower/window.h"

/* A flat position, built up an axis at a time. */
static Value with_axis(Lowering *l, Value flat, Value indices, Expr extent)
{
    return add(l, mul(l, flat, extent_value(l, extent, FUSECL_INT64)), indices);
}

/* Of each element and its updates. Integers are summed as int64, and rounded down. */
static Value scattered_mean(Lowering *l, Value rows, Value targets, Value updates)
{
    Type type = type_is_float(rows->type) ? widened(l, rows)->type : FUSECL_INT64;
    Value one = scalar(l, type, 1);
    Value sum = ir_scatter(l->ir, OP_ADD, cast(l, rows, type), targets, cast(l, updates, type));
    Value count = ir_scatter(l->ir, OP_ADD, ir_broadcast(l->ir, one, SHAPE(dim_of(rows, 0), number(l, 1))),
                             targets, broadcast_like(l, one, insert_axes(l, targets, 1u << 1)));
    Value y = divide(l, sum, count);
    if (!type_is_float(type))
        y = sub(l, y, cast(l, less(l, sum, mul(l, y, count)), type));
    return cast(l, y, rows->type);
}

/* The first `depth` axes of `x` number its rows. */
static Value scatter_rows(Lowering *l, const Node *node, Value x, int depth, Value targets, Value updates)
{
    static const Op REDUCTIONS[] = {OP_SELECT, OP_ADD, OP_MUL, OP_MAX, OP_MIN, OP_DIV};
    Op op = REDUCTIONS[attr_choice(l, node, "reduction", "none add mul max min mean")];
    if (updates->type != x->type)
        invalid(l, "%s cannot update %s", describe(l, updates), describe(l, x));
    Expr width = volume(l, x, axis_range(depth, rank_of(x)));
    targets = cast(l, clamp(l, flattened(l, targets), -1, INT32_MAX), FUSECL_INT32);
    Value rows = reshape(l, x, SHAPE(volume(l, x, axis_range(0, depth)), width));
    updates = reshape(l, updates, SHAPE(dim_of(targets, 0), width));
    rows = op == OP_DIV ? scattered_mean(l, rows, targets, updates)
                        : ir_scatter(l->ir, op, rows, targets, updates);
    return reshape(l, rows, &x->shape);
}

static Value scatter_elements(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0), indices = index_input(l, node, 1), flat = scalar(l, FUSECL_INT64, 0);
    int axis = attr_axis(l, node, 0, rank_of(x));
    check_element_indices(l, x, axis, indices);
    indices = checked_index(l, indices, dim_of(x, axis));
    for (int i = 0; i < rank_of(x); i++)
        flat = with_axis(l, flat, i == axis ? indices : positions(l, &indices->shape, i), dim_of(x, i));
    return scatter_rows(l, node, x, rank_of(x), flat,
                        shaped(l, input(l, node, 2), &indices->shape, "'updates'"));
}

static Value scatter_nd(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0), tuples = index_input(l, node, 1);
    int last = rank_of(tuples) - 1;
    if (last < 0 || size_of(tuples, last) > rank_of(x))
        invalid(l, "the indices %s do not fit %s", describe(l, tuples), describe(l, x));
    int depth = (int)size_of(tuples, last);
    Shape shape = {0};
    append_dims(l, &shape, tuples, 0, last);
    Value flat = ir_fill(l->ir, FUSECL_INT64, &shape, (Scalar){0});
    for (int axis = 0; axis < depth; axis++)
        flat = with_axis(l, flat, checked_index(l, pick(l, tuples, last, axis), dim_of(x, axis)),
                         dim_of(x, axis));
    append_dims(l, &shape, x, depth, rank_of(x));
    return scatter_rows(l, node, x, depth, flat, shaped(l, input(l, node, 2), &shape, "'updates'"));
}

/* The updates are one range in each sample, so each element can tell its own. */
static Value tensor_scatter(Lowering *l, const Node *node)
{
    Value cache = input(l, node, 0), update = ranked_input(l, node, 1, rank_of(cache), rank_of(cache));
    int axis = attr_axis(l, node, -2, rank_of(cache));
    if (!axis || size_below(dim_of(cache, axis), dim_of(update, axis)))
        invalid(l, "%s cannot update %s along axis %d", describe(l, update), describe(l, cache), axis);
    Shape shape = cache->shape;
    shape.dims[axis] = dim_of(update, axis);
    update = shaped(l, update, &shape, "'update'");
    if (shape_is_empty(&shape) || size_is(shape.dims[axis], 0))
        return cache;
    Value at = positions(l, &cache->shape, axis), length = dim_value(l, cache, axis);
    bool circular = attr_choice(l, node, "mode", "linear circular");
    if (has_input(node, 2)) {
        Value starts = along_axis(l, index_input(l, node, 2), cache, 0);
        Expr room = expr_sub(l->x, dim_of(cache, axis), dim_of(update, axis));
        at = sub(l, at, circular ? starts : checked_count(l, starts, room));
    }
    if (circular)
        at = from_front(l, ir_map(l->ir, OP_REM, at, length, NULL), dim_of(cache, axis));
    Value inside = both(l, invert(l, is_negative(l, at)), less(l, at, dim_value(l, update, axis)));
    return where(l, inside, take(l, update, axis, at), cache);
}

/* The indices are flat positions in the result, as MaxPool gives them for an input of that shape. */
static Value max_unpool(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0), indices = shaped(l, index_input(l, node, 1), &x->shape, "'I'");
    Window window = window_read(l, node, x, NULL);
    Shape shape = x->shape;
    for (int i = 0; i < window.rank; i++) {
        Expr last = expr_offset(l->x, dim_of(x, 2 + i), -1), taps = number(l, window.axes[i].taps);
        shape.dims[2 + i] =
            expr_sub(l->x, window_source(l, &window.axes[i], last, taps), window.axes[i].after);
    }
    if (has_input(node, 2))
        shape = shape_from(l, required_extents(l, node, "output_shape", 2));
    indices = checked_position(l, indices, shape_volume(l->x, &shape));
    return scatter_rows(l, node, ir_broadcast(l->ir, scalar_like(l, x, 0), &shape), shape.rank, indices, x);
}

static const Operator ROWS[] = {
    {"MaxUnpool", 9, 2, 3, "kernel_shape pads strides", max_unpool, .types = AS_GIVEN},
    {"Scatter", 9, 3, 3, "axis", scatter_elements, .types = AS_GIVEN},
    {"ScatterElements", 11, 3, 3, "axis reduction", scatter_elements, .types = AS_GIVEN},
    {"ScatterND", 11, 3, 3, "reduction", scatter_nd, .types = AS_GIVEN},
    {"TensorScatter", 24, 2, 3, "axis mode", tensor_scatter, .types = AS_GIVEN},
    {0},
};

const OperatorFamily SCATTER_OPERATORS = {"Scatters", ROWS};
