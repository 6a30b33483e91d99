/* Operators that make values from shapes and positions. */
#include "lower/operator.h"

static int clamped_axis(int64_t axis, int rank)
{
    return (int)min64(max64(axis < 0 ? axis + rank : axis, 0), rank);
}

/* Each entry is an iota, so that a free dimension survives the arithmetic on it. */
static Value dimensions(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0), entries[MAX_RANK];
    int count = 0, end = clamped_axis(attr_int(l, node, "end", rank_of(x)), rank_of(x));
    for (int axis = clamped_axis(attr_int(l, node, "start", 0), rank_of(x)); axis < end; axis++)
        entries[count++] = ir_iota(l->ir, SHAPE(number(l, 1)), dim_of(x, axis));
    return count ? ir_concat(l->ir, entries, count, 0)
                 : ir_constant(l->ir, FUSECL_INT64, SHAPE(number(l, 0)), NULL);
}

static Value element_count(Lowering *l, const Node *node)
{
    return extent_value(l, shape_volume(l->x, &input(l, node, 0)->shape), FUSECL_INT64);
}

static Value constant_of_shape(Lowering *l, const Node *node)
{
    Shape shape = shape_from(l, required_extents(l, node, "shape", 0));
    const Attribute *value = attr(l, node, "value", ATTRIBUTE_TENSOR);
    Value element =
        value ? reshape(l, constant(l, value->tensor), &(Shape){0}) : scalar(l, FUSECL_FLOAT32, 0);
    set_output_codes(l, node, 0, ir_broadcast(l->ir, element, &shape),
                     value ? value->tensor->type : element->type);
    return NULL;
}

/* The length is worked out in float64, which a device may lack, unless a step that is a power of two makes
 * float32 as good. */
static Expr float_range_length(Lowering *l, Value start, Value limit, Value delta)
{
    Scalar step;
    bool is_literal = prim_is_literal(delta, &step);
    if (is_literal && step.f == 0)
        invalid(l, "the range has no end");
    if (!is_literal || fabs(frexp(step.f, &(int){0})) != 0.5)
        for (int i = 0; i < 3; i++) {
            Value *x = (Value *[]){&start, &limit, &delta}[i];
            *x = cast(l, (*x)->facts.known ? *x : lower_read(l, *x), FUSECL_FLOAT64);
        }
    Value count = round_up(l, divide(l, sub(l, limit, start), delta));
    Expr length = extent_at(l, cast(l, maximum(l, count, scalar_like(l, count, 0)), FUSECL_INT64), 0);
    if (expr_is(length, INT64_MAX))
        invalid(l, "the range has no end");
    return length;
}

static Value float_range(Lowering *l, const Node *node)
{
    Value start = scalar_input(l, node, 0), limit = scalar_input(l, node, 1),
          delta = scalar_input(l, node, 2);
    const Shape *shape = SHAPE(float_range_length(l, start, limit, delta));
    return add(l, mul(l, cast(l, positions(l, shape, 0), start->type), delta), start);
}

static Value range(Lowering *l, const Node *node)
{
    Type type = input(l, node, 0)->type;
    if (type_is_float(type))
        return float_range(l, node);
    Expr start = known_extent(l, node, 0, "start"), limit = known_extent(l, node, 1, "limit");
    int64_t delta = max64(size_fix(known_extent(l, node, 2, "delta")), -INT64_MAX);
    if (!delta)
        invalid(l, "the range has no end");
    Expr distance = expr_scale(l->x, expr_sub(l->x, limit, start), delta < 0 ? -1 : 1);
    Expr count = expr_ceil_div(l->x, size_or_zero(distance), imaxabs(delta));
    Expr value = expr_add(l->x, start, expr_scale(l->x, expr_var(l->x, 0, count), delta));
    return cast(l, ir_iota(l->ir, SHAPE(count), value), type);
}

/* Column minus row, over the last two axes: the number of each element's diagonal. */
static Value diagonals(Lowering *l, Value x)
{
    Index own = ir_coordinates(l->x, &x->shape);
    return iota(l, &x->shape, expr_sub(l->x, own.at[rank_of(x) - 1], own.at[rank_of(x) - 2]));
}

static Value eye_like(Lowering *l, const Node *node)
{
    Value x = ranked_input(l, node, 0, 2, 2);
    Value k = extent_value(l, number(l, attr_int(l, node, "k", 0)), FUSECL_INT64);
    Value eye = broadcast_like(l, equal(l, diagonals(l, x), k), x);
    set_output_as(l, node, 0, eye, attr_type(l, node, "dtype", input_type(l, node, 0)));
    return NULL;
}

static Value triangle(Lowering *l, const Node *node)
{
    Value x = ranked_input(l, node, 0, 2, MAX_RANK), diagonal = diagonals(l, x);
    Value k = has_input(node, 1) ? scalar_input(l, node, 1) : scalar(l, FUSECL_INT64, 0);
    Value kept = attr_int(l, node, "upper", 1) ? at_most(l, k, diagonal) : at_most(l, diagonal, k);
    return where(l, kept, x, scalar_like(l, x, 0));
}

static Value one_hot(Lowering *l, const Node *node)
{
    Value indices = cast(l, input(l, node, 0), FUSECL_INT64), values = ranked_input(l, node, 2, 1, 1);
    Expr depth = known_extent(l, node, 1, "depth");
    int axis = attr_axis(l, node, -1, rank_of(indices) + 1);
    check_size(l, values, 0, 2, "'values'");
    indices = insert_axes(l, indices, 1u << axis);
    if (node->opset >= 11)
        indices = from_front(l, indices, depth);
    Shape shape = indices->shape;
    shape.dims[axis] = depth;
    Value hot = equal(l, indices, positions(l, &shape, axis));
    Value y = where(l, hot, pick(l, values, 0, 1), pick(l, values, 0, 0));
    set_output_as(l, node, 0, ir_broadcast(l->ir, y, &shape), input_type(l, node, 2));
    return NULL;
}

static const Operator ROWS[] = {
    {"ConstantOfShape", 9, 1, 1, "value", constant_of_shape, .types = AS_GIVEN},
    {"EyeLike", 9, 1, 1, "dtype k", eye_like, .types = AS_GIVEN},
    {"OneHot", 9, 3, 3, "axis", one_hot, .types = AS_GIVEN},
    {"Range", 11, 3, 3, "stash_type", range, .types = WIDENED},
    {"Shape", 1, 1, 1, "start end", dimensions, .types = AS_GIVEN},
    {"Size", 1, 1, 1, "", element_count, .types = AS_GIVEN},
    {"Trilu", 14, 1, 2, "upper", triangle, .types = AS_GIVEN},
    {0},
};

const OperatorFamily GENERATOR_OPERATORS = {"Shapes and positions as values", ROWS};
