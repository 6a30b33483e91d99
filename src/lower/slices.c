/* Cutting, joining and padding. */
#include "lower/operator.h"

/* The lesser of two. Where they are equal now, either will do, and the guard is the one likelier to last. */
static Expr lesser(Expr a, Expr b)
{
    return (a->symbolic || a->typical <= b->typical ? !size_below(b, a) : size_below(a, b)) ? a : b;
}

/* A bound of a slice, counted from the front. One that is beyond every tensor comes back as -1 or the extent.
 */
static Expr slice_bound(Lowering *l, Expr bound, Expr extent)
{
    if (bound->lo >= INT32_MAX && size_at_most(extent, bound->lo))
        return extent;
    if (bound->hi <= -INT32_MAX && size_at_most(extent, ~bound->hi))
        return number(l, -1);
    return size_negative(bound) ? expr_add(l->x, bound, extent) : bound;
}

/* The first position of a slice, and how far it reaches from there. */
typedef struct Span {
    Expr first, length;
} Span;

/* Guards say which bounds are clamped, so the span is as simple as they are. */
static Span guarded_span(Lowering *l, Expr start, Expr end, Expr extent, bool forwards)
{
    Expr zero = number(l, 0), lowest = number(l, forwards ? 0 : -1), highest = expr_add(l->x, extent, lowest);
    start = lesser(size_negative(start) ? zero : start, highest);
    end = size_below(end, lowest) ? lowest : lesser(end, highest);
    Expr length = forwards ? expr_sub(l->x, end, start) : expr_sub(l->x, start, end);
    return (Span){start, size_negative(length) ? zero : length};
}

/* The same, at every size. */
static Span clamped_span(Lowering *l, Expr start, Expr end, Expr extent, bool forwards)
{
    Exprs *x = l->x;
    Expr last = expr_offset(x, extent, -1);
    if (!forwards) {
        start = expr_min(x, start, last) == last ? last : expr_clamp(x, start, extent);
        return (Span){start, size_or_zero(expr_sub(x, start, expr_max(x, end, number(l, -1))))};
    }
    Expr reach = expr_min(x, end, extent), length = expr_min(x, reach, expr_sub(x, reach, start));
    return (Span){size_or_zero(start), size_or_zero(length)};
}

/* Constant bounds often lie beyond a short tensor, as those of a sliding window do. Bounds that are computed
 * seldom do, and one element is worth a guard, since it makes the result's extent a constant. */
static Value slice_axis(Lowering *l, Value x, int axis, Expr start, Expr end, int64_t step)
{
    if (!step)
        invalid(l, "a step is zero");
    Expr extent = dim_of(x, axis);
    bool is_computed = start->symbolic || end->symbolic;
    start = slice_bound(l, start, extent);
    end = slice_bound(l, end, extent);
    bool is_single = expr_is(expr_sub(l->x, end, start), step > 0 ? 1 : -1);
    Span span = (is_computed || is_single ? guarded_span : clamped_span)(l, start, end, extent, step > 0);
    if (step >= extent->hi || step <= -extent->hi)
        return ir_slice(l->ir, x, axis, span.first, 1, expr_min(l->x, span.length, number(l, 1)));
    return ir_slice(l->ir, x, axis, span.first, step, expr_ceil_div(l->x, span.length, imaxabs(step)));
}

static Value strided_slice(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    Extents starts = required_extents(l, node, "starts", 1), ends = required_extents(l, node, "ends", 2);
    Extents steps = extents(l, node, "steps", 4);
    if (ends.count != starts.count || (steps.given && steps.count != starts.count))
        invalid(l, "'starts', 'ends' and 'steps' must be equally long");
    const int *axes = axis_list(l, extents(l, node, "axes", 3), starts.count, rank_of(x));
    for (int i = 0; i < starts.count; i++)
        x = slice_axis(l, x, axes[i], starts.at[i], ends.at[i], steps.given ? size_fix(steps.at[i]) : 1);
    return x;
}

static Value split(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0), first = NULL;
    int axis = attr_axis(l, node, 0, rank_of(x)), count = node->outputs.count;
    Extents sizes = extents(l, node, "split", 1);
    if ((sizes.count ? sizes.count : attr_int(l, node, "num_outputs", count)) != count)
        invalid(l, "the number of parts is not that of its %d outputs", count);
    Expr start = number(l, 0), share = expr_ceil_div(l->x, dim_of(x, axis), count);
    for (int k = 0; k < count; k++) {
        Expr left = expr_sub(l->x, dim_of(x, axis), start);
        Expr size = sizes.count ? sizes.at[k] : k == count - 1 ? left : lesser(share, left);
        if (size_negative(size) || size_below(left, size) || (k == count - 1 && !size_equal(size, left)))
            invalid(l, "the parts do not add up to axis %d of %s", axis, describe(l, x));
        Value part = ir_slice(l->ir, x, axis, start, 1, size);
        if (k)
            set_output(l, node, k, part);
        else
            first = part;
        start = expr_add(l->x, start, size);
    }
    return first;
}

static Value concat(Lowering *l, const Node *node)
{
    Value *pieces = NEW_ARRAY(l->arena, Value, node->inputs.count);
    for (int k = 0; k < node->inputs.count; k++)
        pieces[k] = input(l, node, k);
    return ir_concat(l->ir, pieces, node->inputs.count, attr_axis(l, node, 1, rank_of(input(l, node, 0))));
}

/* ---- Padding ---- */

typedef enum PadMode { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_WRAP } PadMode;

/* Where a position outside the extent takes its value from. */
static Expr pad_source(Lowering *l, PadMode mode, Expr at, Expr extent)
{
    if (mode == PAD_CONSTANT)
        return at;
    if (size_is(extent, 0))
        invalid(l, "an empty axis can be padded only with a constant");
    if (mode == PAD_EDGE)
        return expr_clamp(l->x, at, extent);
    if (mode == PAD_WRAP)
        return expr_mod(l->x, at, extent);
    Expr period = expr_max(l->x, expr_offset(l->x, expr_scale(l->x, extent, 2), -2), number(l, 1));
    Expr phase = expr_mod(l->x, at, period);
    return expr_min(l->x, phase, expr_sub(l->x, period, phase));
}

static Value padded_with(Lowering *l, Value x, const Shape *shape, const Index *index, Value fill)
{
    Scalar literal;
    if (fill->type == x->type && prim_is_literal(fill, &literal))
        return ir_padded_view(l->ir, x, shape, index, literal);
    Value inside =
        ir_padded_view(l->ir, broadcast_like(l, scalar(l, FUSECL_BOOL, 1), x), shape, index, (Scalar){0});
    return where(l, inside, ir_padded_view(l->ir, x, shape, index, (Scalar){0}), fill);
}

/* Applies the negative pads of one axis, and makes them zero. */
static Value cropped(Lowering *l, Value x, int axis, Expr *before, Expr *after)
{
    Expr start = number(l, 0), count = dim_of(x, axis);
    if (size_negative(*before)) {
        start = expr_scale(l->x, *before, -1);
        count = expr_add(l->x, count, *before);
        *before = number(l, 0);
    }
    if (size_negative(*after)) {
        count = expr_add(l->x, count, *after);
        *after = number(l, 0);
    }
    if (size_negative(count))
        invalid(l, "the pads remove more than all of axis %d of %s", axis, describe(l, x));
    return ir_slice(l->ir, x, axis, start, 1, count);
}

static Value pad(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    PadMode mode = (PadMode)attr_choice(l, node, "mode", "constant edge reflect wrap");
    Extents pads = required_extents(l, node, "pads", 1), named = extents(l, node, "axes", 3);
    int count = named.given ? named.count : rank_of(x);
    if (pads.count != 2 * count)
        invalid(l, "it has %d pads, but needs %d", pads.count, 2 * count);
    const int *axes = axis_list(l, named, count, rank_of(x));
    Shape shape = x->shape;
    Index index = ir_coordinates(l->x, &shape);
    for (int i = 0; i < count; i++) {
        int axis = axes[i];
        Expr before = pads.at[i], after = pads.at[count + i];
        Expr size = shape.dims[axis] = expr_add(l->x, expr_add(l->x, before, after), dim_of(x, axis));
        if (size_negative(size))
            invalid(l, "the pads remove more than all of axis %d of %s", axis, describe(l, x));
        if (expr_is(size, 0))
            continue;
        x = mode == PAD_CONSTANT ? x : cropped(l, x, axis, &before, &after);
        Expr at = expr_sub(l->x, expr_var(l->x, axis, size), before);
        index.at[axis] =
            !expr_is(before, 0) || !expr_is(after, 0) ? pad_source(l, mode, at, dim_of(x, axis)) : at;
    }
    if (mode != PAD_CONSTANT)
        return ir_view(l->ir, x, &shape, &(View){.index = index});
    Value fill =
        has_input(node, 2) ? scalar_input(l, node, 2) : scalar_like(l, x, attr_float(l, node, "value", 0));
    return padded_with(l, x, &shape, &index, fill);
}

static Value center_crop_pad(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    Extents named = extents(l, node, "axes", -1);
    Shape sizes = shape_from(l, required_extents(l, node, "shape", 1)), shape = x->shape;
    const int *axes = axis_list(l, named, sizes.rank, rank_of(x));
    Index index = ir_coordinates(l->x, &shape);
    for (int i = 0; i < sizes.rank; i++) {
        Expr excess = expr_sub(l->x, dim_of(x, axes[i]), sizes.dims[i]);
        Expr cropped = expr_div(l->x, size_or_zero(excess), number(l, 2));
        Expr padded = expr_div(l->x, size_or_zero(expr_scale(l->x, excess, -1)), number(l, 2));
        Expr start = expr_sub(l->x, cropped, padded);
        shape.dims[axes[i]] = sizes.dims[i];
        index.at[axes[i]] = expr_add(l->x, start, expr_var(l->x, axes[i], sizes.dims[i]));
    }
    return ir_padded_view(l->ir, x, &shape, &index, (Scalar){0});
}

static const Operator ROWS[] = {
    {"CenterCropPad", 18, 2, 2, "axes", center_crop_pad, .types = AS_GIVEN},
    {"Concat", 1, 1, MANY, "axis", concat, .types = AS_GIVEN},
    {"Pad", 2, 1, 1, "mode pads value", pad, .types = AS_GIVEN},
    {"Pad", 11, 2, 4, "mode", pad, .types = AS_GIVEN},
    {"Slice", 1, 1, 1, "axes starts ends", strided_slice, .types = AS_GIVEN},
    {"Slice", 10, 3, 5, "", strided_slice, .types = AS_GIVEN},
    {"Split", 2, 1, 2, "axis split num_outputs", split, .types = AS_GIVEN},
    {0},
};

const OperatorFamily SLICE_OPERATORS = {"Cutting, joining and padding", ROWS};
