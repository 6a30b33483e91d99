#include "lower/operator.h"

enum { MAX_MULTIPLIED_POWER = 16 };

/* ---- Shapes ---- */

void check_rank(Lowering *l, int rank)
{
    if (rank > MAX_RANK)
        unsupported(l, "it needs %d axes, past the limit of %d", rank, MAX_RANK);
}

void append_dim(Lowering *l, Shape *shape, Expr dim)
{
    check_rank(l, shape->rank + 1);
    shape->dims[shape->rank++] = dim;
}

void append_dims(Lowering *l, Shape *shape, Value x, int first, int end)
{
    for (int axis = first; axis < end; axis++)
        append_dim(l, shape, dim_of(x, axis));
}

Expr volume(Lowering *l, Value x, unsigned axes)
{
    Expr product = number(l, 1);
    for (int axis = 0; axis < rank_of(x); axis++)
        if (axes >> axis & 1)
            product = expr_mul(l->x, product, dim_of(x, axis));
    return product;
}

/* ---- Constants ---- */

Value scalar(Lowering *l, Type type, double value)
{
    return ir_scalar(l->ir, type, scalar_of(type, value));
}

Value scalar_like(Lowering *l, Value x, double value)
{
    return scalar(l, x->type, value);
}

Value extent_value(Lowering *l, Expr extent, Type type)
{
    return cast(l, ir_iota(l->ir, &(Shape){0}, extent), type);
}

Value dim_value(Lowering *l, Value x, int axis)
{
    return extent_value(l, dim_of(x, axis), FUSECL_INT64);
}

Value iota(Lowering *l, const Shape *shape, Expr value)
{
    Shape used = *shape;
    for (int axis = 0; axis < used.rank; axis++)
        if (!(value->vars & var_bit(axis)) && !expr_is(used.dims[axis], 0))
            used.dims[axis] = number(l, 1);
    return ir_iota(l->ir, &used, value);
}

Value positions(Lowering *l, const Shape *shape, int axis)
{
    return iota(l, shape, expr_var(l->x, axis, shape->dims[axis]));
}

/* ---- Maps ---- */

Value widened(Lowering *l, Value x)
{
    return x->type == FUSECL_FLOAT16 ? cast(l, x, FUSECL_FLOAT32) : x;
}

Value plus(Lowering *l, Value x, double amount)
{
    return amount == 0 ? x : add(l, x, scalar_like(l, x, amount));
}

Value times(Lowering *l, Value x, double factor)
{
    return factor == 1 ? x : mul(l, x, scalar_like(l, x, factor));
}

Value clamp(Lowering *l, Value x, double lowest, double highest)
{
    x = maximum(l, x, scalar_like(l, x, lowest));
    return minimum(l, x, scalar_like(l, x, highest));
}

Value reciprocal(Lowering *l, Value x)
{
    return divide(l, scalar_like(l, x, 1), x);
}

Value is_negative(Lowering *l, Value x)
{
    return less(l, x, scalar_like(l, x, 0));
}

Value is_nan(Lowering *l, Value x)
{
    return invert(l, equal(l, x, x));
}

Value from_front(Lowering *l, Value indices, Expr extent)
{
    return where(l, is_negative(l, indices), add(l, indices, extent_value(l, extent, FUSECL_INT64)), indices);
}

Value power(Lowering *l, Value x, double exponent)
{
    if (exponent == 0.5)
        return square_root(l, x);
    if (fabs(exponent) > MAX_MULTIPLIED_POWER || exponent != floor(exponent))
        return ir_map(l->ir, OP_POW, x, scalar_like(l, x, exponent), NULL);
    if (exponent < 0)
        return reciprocal(l, power(l, x, -exponent));
    if (exponent < 2)
        return exponent == 1 ? x : broadcast_like(l, scalar_like(l, x, 1), x);
    Value root = power(l, x, floor(exponent / 2)), square = mul(l, root, root);
    return (int)exponent % 2 ? mul(l, square, x) : square;
}

/* ---- Views ---- */

Value insert_axes(Lowering *l, Value x, unsigned axes)
{
    Shape shape = {0};
    for (int axis = 0, source = 0; source < rank_of(x) || axes >> axis; axis++)
        append_dim(l, &shape, axes >> axis & 1 ? number(l, 1) : dim_of(x, source++));
    return reshape(l, x, &shape);
}

Value remove_axes(Lowering *l, Value x, unsigned axes)
{
    Shape shape = {0};
    for (int axis = 0; axis < rank_of(x); axis++)
        if (axes >> axis & 1)
            check_size(l, x, axis, 1, "the input");
        else
            append_dim(l, &shape, dim_of(x, axis));
    return reshape(l, x, &shape);
}

Value swap_axes(Lowering *l, Value x, int one, int other)
{
    int order[MAX_RANK];
    for (int axis = 0; axis < MAX_RANK; axis++)
        order[axis] = axis == one ? other : axis == other ? one : axis;
    return transpose(l, x, order);
}

Value move_axis(Lowering *l, Value x, int from, int to)
{
    int order[MAX_RANK];
    for (int axis = 0, other = 0; axis < MAX_RANK; axis++) {
        other += other == from;
        order[axis] = axis == to ? from : other++;
    }
    return transpose(l, x, order);
}

Value flattened(Lowering *l, Value x)
{
    return reshape(l, x, SHAPE(shape_volume(l->x, &x->shape)));
}

Value slice(Lowering *l, Value x, int axis, int64_t start, int64_t count)
{
    return ir_slice(l->ir, x, axis, number(l, start), 1, number(l, count));
}

Value pick(Lowering *l, Value x, int axis, int64_t position)
{
    return pick_at(l, x, axis, number(l, position));
}

Value pick_at(Lowering *l, Value x, int axis, Expr position)
{
    return remove_axes(l, ir_slice(l->ir, x, axis, position, 1, number(l, 1)), 1u << axis);
}

/* A piece that is written straight into its place has that place in its kernel's text. So that many pieces
 * share their kernels, they are stored, and then joined a few at a time. */
Value stack(Lowering *l, const Value *pieces, int count, int axis)
{
    enum { FEW = 8 };
    Value *level = NEW_ARRAY(l->arena, Value, count);
    for (int i = 0; i < count; i++)
        level[i] = insert_axes(l, count > FEW ? ir_stored(l->ir, pieces[i]) : pieces[i], 1u << axis);
    for (; count > FEW; count = (int)ceil_div(count, FEW))
        for (int i = 0; i < count; i += FEW)
            level[i / FEW] = ir_stored(l->ir, ir_concat(l->ir, level + i, (int)min64(FEW, count - i), axis));
    return ir_concat(l->ir, level, count, axis);
}

Value along_axis(Lowering *l, Value vector, Value like, int axis)
{
    if (rank_of(vector) != 1 || !size_equal(dim_of(vector, 0), dim_of(like, axis)))
        invalid(l, "%s must be a vector with one element for each along axis %d of %s", describe(l, vector),
                axis, describe(l, like));
    return insert_axes(l, vector, axis_range(1, rank_of(like) - axis));
}

Value take(Lowering *l, Value x, int axis, Value indices)
{
    Shape shape = x->shape;
    shape.dims[axis] = dim_of(indices, axis);
    Index index = ir_coordinates(l->x, &shape);
    index.at[axis] = ir_gathered(l->ir, 0, dim_of(x, axis));
    return ir_gather(l->ir, x, &shape, &index, &indices, 1);
}

/* ---- Reductions and products ---- */

Value reduce(Lowering *l, Op op, Value x, unsigned axes)
{
    return insert_axes(l, ir_reduce(l->ir, op, x, axes), axes);
}

Value mean(Lowering *l, Value x, unsigned axes)
{
    Value sum = reduce(l, OP_ADD, x, axes);
    return divide(l, sum, extent_value(l, volume(l, x, axes), x->type));
}

Value position_of_extreme(Lowering *l, Op op, Value x, int axis, bool last)
{
    if (size_is(dim_of(x, axis), 0))
        invalid(l, "%s is empty along axis %d", describe(l, x), axis);
    Value found = equal(l, x, reduce(l, op, x, 1u << axis));
    if (type_is_float(x->type))
        found = either(l, found, is_nan(l, x));
    Type type = size_at_most(dim_of(x, axis), INT32_MAX) ? FUSECL_INT32 : FUSECL_INT64;
    Value position = cast(l, positions(l, &x->shape, axis), type);
    Value candidates = where(l, found, position, scalar(l, type, last ? 0 : INFINITY));
    return cast(l, reduce(l, last ? OP_MAX : OP_MIN, candidates, 1u << axis), FUSECL_INT64);
}

Value softmax(Lowering *l, Value x, unsigned axes)
{
    Value weights = exponential(l, sub(l, x, reduce(l, OP_MAX, x, axes)));
    return mul(l, weights, reciprocal(l, reduce(l, OP_ADD, weights, axes)));
}

Value log_softmax(Lowering *l, Value x, unsigned axes)
{
    Value shifted = sub(l, x, reduce(l, OP_MAX, x, axes));
    return sub(l, shifted, logarithm(l, reduce(l, OP_ADD, exponential(l, shifted), axes)));
}

/* Over the space [batch..., m, n, k]. */
Value matmul(Lowering *l, Value a, Value b)
{
    bool a_is_vector = rank_of(a) == 1, b_is_vector = rank_of(b) == 1;
    if (!rank_of(a) || !rank_of(b) ||
        !size_equal(dim_of(a, rank_of(a) - 1), dim_of(b, b_is_vector ? 0 : rank_of(b) - 2)))
        invalid(l, "cannot multiply %s by %s", describe(l, a), describe(l, b));
    a = a_is_vector ? insert_axes(l, a, 1) : a;
    b = b_is_vector ? insert_axes(l, b, 1) : swap_axes(l, b, rank_of(b) - 2, rank_of(b) - 1);
    a = insert_axes(l, a, 1u << (rank_of(a) - 1));
    b = insert_axes(l, b, 1u << (rank_of(b) - 2));
    Value product = ir_contract(l->ir, a, b, 1);
    return remove_axes(l, product, (a_is_vector + 2u * b_is_vector) << (rank_of(product) - 2));
}
