/* Operators whose results depend on the order of elements, or on how many there are of some kind. */
#include "lower/order.h"

#include "ir/opaque.h"

/* ---- Running totals ---- */

/* Each element reduces the start of its own block, and adds the running total of the blocks before. That is
 * about BLOCK operations for an element, and two kernels for each power of BLOCK in the length. They fuse and
 * fold, unlike the hand-written ones, but only those serve every length. */
Value running(Lowering *l, Op op, Value x)
{
    enum { BLOCK = 16 };
    int axis = rank_of(x) - 1;
    if (dim_of(x, axis)->hi < 2 || shape_is_empty(&x->shape))
        return x;
    if (dim_of(x, axis)->symbolic)
        return ir_running(l->ir, op, x);
    Expr block = number(l, BLOCK);
    Scalar identity = scalar_identity(op, x->type);
    Shape space = x->shape;
    append_dim(l, &space, block);
    Index own = ir_coordinates(l->x, &space), index = ir_coordinates(l->x, &x->shape);
    Expr back = own.at[axis + 1], guard = expr_sub(l->x, expr_mod(l->x, own.at[axis], block), back);
    index.at[axis] = expr_sub(l->x, own.at[axis], back);
    View starts = {.index = index, .guards = &guard, .guard_count = 1, .fill = identity};
    Value within = ir_reduce(l->ir, op, ir_view(l->ir, x, &space, &starts), 2u << axis);
    if (size_at_most(dim_of(x, axis), BLOCK))
        return within;

    Expr blocks = expr_div(l->x, expr_offset(l->x, dim_of(x, axis), -1), block);
    Value totals = running(l, op, ir_slice(l->ir, within, axis, number(l, BLOCK - 1), BLOCK, blocks));
    index.at[axis] = expr_offset(l->x, expr_div(l->x, own.at[axis], block), -1);
    return ir_map(l->ir, op, ir_padded_view(l->ir, totals, &x->shape, &index, identity), within, NULL);
}

static Value backwards(Lowering *l, Value x, int axis)
{
    return ir_slice(l->ir, x, axis, expr_offset(l->x, dim_of(x, axis), -1), -1, dim_of(x, axis));
}

static Value cumulative(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    Op op = (Op)l->row->variant;
    int axis = checked_axis(l, size_fix(known_extent(l, node, 1, "axis")), rank_of(x)), last = rank_of(x) - 1;
    bool reverse = attr_int(l, node, "reverse", 0);
    x = move_axis(l, reverse ? backwards(l, x, axis) : x, axis, last);
    if (attr_int(l, node, "exclusive", 0)) {
        Index previous = ir_coordinates(l->x, &x->shape);
        previous.at[last] = expr_offset(l->x, previous.at[last], -1);
        x = ir_padded_view(l->ir, x, &x->shape, &previous, scalar_identity(op, x->type));
    }
    x = move_axis(l, running(l, op, x), last, axis);
    return reverse ? backwards(l, x, axis) : x;
}

static Value cumulative_log_sum(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    int axis = attr_axis(l, node, 0, rank_of(x)), last = rank_of(x) - 1;
    return move_axis(l, ir_running(l->ir, OP_LOG, move_axis(l, x, axis, last)), last, axis);
}

/* ---- Sorting ---- */

/* Signed integers in the order of `x`, in which all zeros are equal, and so are all NaNs. */
static Value sort_keys(Lowering *l, Value x)
{
    Type type = fusecl_type_bits(x->type) == 64 ? FUSECL_INT64 : FUSECL_INT32;
    Value highest = scalar(l, type, INFINITY);
    if (x->type == FUSECL_UINT32 || x->type == FUSECL_UINT64)
        return add(l, cast(l, x, type), invert(l, highest));
    if (!type_is_float(x->type))
        return cast(l, x, type);
    Value bits = bitcast(l, widened(l, x), type), size = both(l, bits, highest);
    return where(l, is_nan(l, x), highest, where(l, is_negative(l, bits), negate(l, size), size));
}

Value sorted_positions(Lowering *l, Value x, Expr count, bool greatest)
{
    return ir_sort(l->ir, greatest ? invert(l, sort_keys(l, x)) : sort_keys(l, x), count);
}

static Value top_k(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    int axis = attr_axis(l, node, -1, rank_of(x)), last = rank_of(x) - 1;
    Expr k = node->opset < 10 ? number(l, attr_count(l, node, "k", 0)) : known_extent(l, node, 1, "K");
    if (size_negative(k) || size_below(dim_of(x, axis), k))
        invalid(l, "K is %" PRId64 ", outside axis %d of %s", k->present, axis, describe(l, x));
    Value order = sorted_positions(l, move_axis(l, x, axis, last), k, attr_int(l, node, "largest", 1));
    order = cast(l, move_axis(l, order, last, axis), FUSECL_INT64);
    set_output(l, node, 1, order);
    return take(l, x, axis, order);
}

/* ---- Selecting ---- */

static Value counting(Lowering *l, Expr count)
{
    return cast(l, ir_iota(l->ir, SHAPE(count), expr_var(l->x, 0, count)), FUSECL_INT32);
}

/* The k-th is where the running count first passes k. The count is a free dimension of all that follows. */
Value true_positions(Lowering *l, Value mask)
{
    Value flags = cast(l, flattened(l, mask), FUSECL_INT32);
    if (!size_at_most(dim_of(flags, 0), INT32_MAX))
        unsupported(l, "%s is past the limit of %d elements", describe(l, mask), INT32_MAX);
    Value counts = ir_stored(l->ir, running(l, OP_ADD, flags));
    PUSH(l->arena, l->held, counts);
    Expr total = lower_read_extent(l, ir_reduce(l->ir, OP_ADD, flags, 1), 0);
    l->held.count--;
    Value bounds = plus(l, counting(l, total), 1);
    return cast(l, ir_count_below(l->ir, counts, bounds), FUSECL_INT64);
}

static Value coordinate(Lowering *l, Value flat, Value x, int axis)
{
    Value inner = extent_value(l, volume(l, x, axis_range(axis + 1, rank_of(x))), flat->type);
    return ir_map(l->ir, OP_REM, divide(l, flat, inner), extent_value(l, dim_of(x, axis), flat->type), NULL);
}

static Value non_zero(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0), coordinates[MAX_RANK];
    x = rank_of(x) ? x : flattened(l, x);
    Value flat = true_positions(l, cast(l, x, FUSECL_BOOL));
    for (int axis = 0; axis < rank_of(x); axis++)
        coordinates[axis] = coordinate(l, flat, x, axis);
    return stack(l, coordinates, rank_of(x), 0);
}

/* The slices of `x` along an axis that a vector names. */
static Value take_slices(Lowering *l, Value x, int axis, Value vector)
{
    return take(l, x, axis, insert_axes(l, vector, axis_range(0, rank_of(x)) & ~(1u << axis)));
}

static Value compress(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0), condition = ranked_input(l, node, 1, 1, 1);
    x = node_attribute(node, "axis") ? x : flattened(l, x);
    int axis = attr_axis(l, node, 0, rank_of(x));
    Expr count = expr_min(l->x, dim_of(condition, 0), dim_of(x, axis));
    condition = ir_slice(l->ir, condition, 0, number(l, 0), 1, count);
    return take_slices(l, x, axis, true_positions(l, cast(l, condition, FUSECL_BOOL)));
}

/* The order that sorts the rows of a matrix as words: a stable sort by each column, from the last. */
static Value row_order(Lowering *l, Value keys)
{
    Value order = counting(l, dim_of(keys, 0));
    for (int64_t column = size_of(keys, 1) - 1; column >= 0; column--) {
        lower_count_work(l, 1);
        Value by = take(l, pick_at(l, keys, 1, step_number(l, column)), 0, order);
        order = ir_stored(l->ir, take(l, order, 0, ir_sort(l->ir, by, dim_of(keys, 0))));
    }
    return order;
}

static Value inverse_order(Lowering *l, Value order)
{
    return ir_sort(l->ir, order, dim_of(order, 0));
}

/* Sorting brings equal slices together in runs, each led by the first of them. */
static Value unique(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    x = node_attribute(node, "axis") ? x : flattened(l, x);
    int axis = attr_axis(l, node, 0, rank_of(x));
    Expr count = dim_of(x, axis);
    Value keys =
        sort_keys(l, reshape(l, move_axis(l, x, axis, 0), SHAPE(count, volume(l, x, ~(1u << axis)))));
    Value order = row_order(l, keys), sorted = take_slices(l, keys, 0, order), at = counting(l, count);
    Value differs = invert(l, equal(l, sorted, take_slices(l, sorted, 0, plus(l, at, -1))));
    Value leads = either(l, ir_reduce(l->ir, OP_MAX, differs, 1u << 1), equal(l, at, scalar_like(l, at, 0)));
    Value starts = true_positions(l, leads), first = take(l, order, 0, starts);

    Value runs = running(l, OP_ADD, cast(l, leads, FUSECL_INT32));
    Value ends = ir_count_below(l->ir, runs, plus(l, counting(l, dim_of(starts, 0)), 2));
    Value sizes = sub(l, cast(l, ends, FUSECL_INT64), starts);
    Value inverse = plus(l, take(l, runs, 0, inverse_order(l, order)), -1);
    if (!attr_int(l, node, "sorted", 1)) {
        Value appearance = inverse_order(l, first);
        first = take(l, first, 0, appearance);
        sizes = take(l, sizes, 0, appearance);
        inverse = take(l, inverse_order(l, appearance), 0, inverse);
    }
    set_output(l, node, 1, cast(l, first, FUSECL_INT64));
    set_output(l, node, 2, cast(l, inverse, FUSECL_INT64));
    set_output(l, node, 3, sizes);
    return take_slices(l, x, axis, first);
}

/* ---- Non-maximum suppression ---- */

static Value box_corners(Lowering *l, const Node *node, Value boxes)
{
    Value one = slice(l, boxes, 2, 0, 2), other = slice(l, boxes, 2, 2, 2), half = times(l, other, 0.5);
    if (attr_int(l, node, "center_point_box", 0))
        return ir_concat(l->ir, (Value[]){sub(l, one, half), add(l, one, half)}, 2, 2);
    return ir_concat(l->ir, (Value[]){minimum(l, one, other), maximum(l, one, other)}, 2, 2);
}

static Value suppress(Lowering *l, const Node *node)
{
    Value scores = ranked_input(l, node, 1, 3, 3);
    Expr count = dim_of(scores, 2),
         limit = has_input(node, 2) ? known_extent(l, node, 2, "max_output_boxes_per_class") : number(l, 0);
    Value boxes = shaped(l, cast(l, input(l, node, 0), FUSECL_FLOAT32),
                         SHAPE(dim_of(scores, 0), count, number(l, 4)), "'boxes'");
    if (limit->hi <= 0 || shape_is_empty(&scores->shape))
        return ir_constant(l->ir, FUSECL_INT64, SHAPE(number(l, 0), number(l, 3)), NULL);
    limit = expr_min(l->x, size_or_zero(limit), count);

    Value passes = invert(l, is_nan(l, scores));
    if (has_input(node, 4))
        passes = less(l, scalar_input(l, node, 4), scores);
    Value order =
        sorted_positions(l, where(l, passes, scores, scalar_like(l, scores, -INFINITY)), count, true);
    order = where(l, take(l, passes, 2, order), order, scalar_like(l, order, -1));
    Value threshold = has_input(node, 3) ? scalar_input(l, node, 3) : scalar_like(l, boxes, 0);
    Value kept =
        ir_suppress(l->ir, box_corners(l, node, boxes), order, cast(l, threshold, boxes->type), limit);

    PUSH(l->arena, l->held, kept);
    Value flat = true_positions(l, invert(l, is_negative(l, kept)));
    l->held.count--;
    Value box = cast(l, take(l, flattened(l, kept), 0, flat), FUSECL_INT64);
    return stack(l, (Value[]){coordinate(l, flat, kept, 0), coordinate(l, flat, kept, 1), box}, 3, 1);
}

static const Operator ROWS[] = {
    {"Compress", 9, 2, 2, "axis", compress, .types = AS_GIVEN},
    {"CumProd", 26, 2, 2, "exclusive reverse", cumulative, WIDENED, .variant = OP_MUL},
    {"CumSum", 11, 2, 2, "exclusive reverse", cumulative, WIDENED, .variant = OP_ADD},
    {"LogCumSumExp", 29, 1, 1, "axis", cumulative_log_sum, .types = FLOATS},
    {"NonMaxSuppression", 10, 2, 5, "center_point_box", suppress, .types = FLOATS},
    {"NonZero", 9, 1, 1, "", non_zero, .types = AS_GIVEN},
    {"TopK", 1, 1, 1, "axis k", top_k, .types = AS_GIVEN},
    {"TopK", 10, 2, 2, "axis largest sorted", top_k, .types = AS_GIVEN},
    {"Unique", 11, 1, 1, "axis sorted", unique, .types = AS_GIVEN},
    {0},
};

const OperatorFamily ORDER_OPERATORS = {"Running totals, sorting and selecting", ROWS};
