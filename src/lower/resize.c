/* Resize, one axis at a time. Where a result lies in the input is worked out as a fraction of integers, since
 * a device's division is inexact, and a position that is off by a little can be off by a whole pixel. */
#include "lower/sample.h"

enum { EARLY = 1 }; /* Upsample, and Resize before opset 11 */

typedef enum Mode { NEAREST, LINEAR, CUBIC } Mode;
typedef enum Mapping { HALF_PIXEL, SYMMETRIC, PYTORCH, CORNERS, ASYMMETRIC, TF_HALF_PIXEL, CROP } Mapping;

typedef struct Stretch {
    int axis;
    Expr size;
    Fraction scale;
    double start, end; /* of the crop, as shares of the input */
} Stretch;

static bool is_less(Lowering *l, Fraction a, Fraction b)
{
    return size_below(expr_mul(l->x, a.over, b.under), expr_mul(l->x, b.over, a.under));
}

static Value fraction_value(Lowering *l, Value over, Expr under)
{
    return divide(l, over, extent_value(l, under, over->type));
}

/* The first convergent that rounds to `value`: what was meant, such as 3/5 for 0.6f. */
static Fraction simplest_fraction(Lowering *l, double value)
{
    if (!(value >= 0x1p-20 && value <= 0x1p20))
        invalid(l, "a scale is %g, outside 2^-20 to 2^20", value);
    int exponent;
    int64_t a = (int64_t)ldexp(frexp(value, &exponent), 24), b = (int64_t)1 << (24 - exponent);
    int64_t over = 1, under = 0, last_over = 0, last_under = 1;
    while (b && (!under || (float)((double)over / (double)under) != (float)value)) {
        int64_t rest = a % b, next_over = a / b * over + last_over, next_under = a / b * under + last_under;
        last_over = over, over = next_over;
        last_under = under, under = next_under;
        a = b, b = rest;
    }
    return (Fraction){number(l, over), number(l, under)};
}

/* In lowest terms, if it is the same at every size. */
static Fraction ratio(Lowering *l, Expr over, Expr under)
{
    if (over == under || expr_is(under, 0))
        return (Fraction){number(l, 1), number(l, 1)};
    int64_t p = expr_typical(over), q = expr_typical(under), common = gcd(p, q);
    Fraction lowest = {number(l, p / common), number(l, q / common)};
    bool is_constant = expr_mul(l->x, over, lowest.under) == expr_mul(l->x, under, lowest.over);
    return is_constant ? lowest : (Fraction){over, under};
}

/* ---- Positions ---- */

/* 0 for a result of one pixel, and 1 for a longer one. */
static Expr has_steps(Lowering *l, const Stretch *s)
{
    return expr_reaches(s->size, 2) ? number(l, 1)
                                    : expr_min(l->x, expr_offset(l->x, s->size, -1), number(l, 1));
}

static Expr steps_of(Lowering *l, const Stretch *s)
{
    return expr_max(l->x, expr_offset(l->x, s->size, -1), number(l, 1));
}

static Fraction cropped_position(Lowering *l, const Stretch *s, Expr last, Expr i)
{
    enum { ONE = 1 << 22 };
    Exprs *x = l->x;
    int64_t start = llround(s->start * ONE), end = llround(s->end * ONE);
    Expr halves = expr_add(x, expr_scale(x, i, 2), expr_sub(x, number(l, 1), has_steps(l, s)));
    Expr share = expr_add(x, expr_scale(x, steps_of(l, s), 2 * start), expr_scale(x, halves, end - start));
    return (Fraction){expr_mul(x, last, share), expr_scale(x, steps_of(l, s), 2 * ONE)};
}

/* Of result `i`, in an input of this extent. */
static Fraction source_position(Lowering *l, Mapping mapping, const Stretch *s, Expr extent, Expr i)
{
    Exprs *x = l->x;
    Expr p = s->scale.over, q = s->scale.under, last = expr_offset(x, extent, -1);
    Expr centre = expr_mul(x, expr_offset(x, expr_scale(x, i, 2), 1), q), twice = expr_scale(x, p, 2);
    switch (mapping) {
    case CROP: return cropped_position(l, s, last, i);
    case CORNERS: return (Fraction){expr_mul(x, i, last), steps_of(l, s)};
    case PYTORCH: return (Fraction){expr_mul(x, expr_sub(x, centre, p), has_steps(l, s)), twice};
    case ASYMMETRIC: return (Fraction){expr_mul(x, i, q), p};
    case TF_HALF_PIXEL: return (Fraction){centre, twice};
    case SYMMETRIC:
        return (Fraction){expr_add(x, centre, expr_sub(x, expr_mul(x, last, p), expr_mul(x, s->size, q))),
                          twice};
    default: return (Fraction){expr_sub(x, centre, p), twice};
    }
}

static Expr nearest_pixel(Lowering *l, const Node *node, const Stretch *s, Fraction at)
{
    enum {
        HALF_DOWN,
        HALF_UP,
        DOWN,
        UP
    } way = attr_choice(l, node, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil");
    if (l->row->variant == EARLY)
        way = size_below(s->scale.over, s->scale.under) ? UP : DOWN;
    Expr twice = expr_scale(l->x, at.under, 2), halves = number(l, way == UP ? 2 : way != DOWN);
    Expr shifted = expr_add(l->x, expr_scale(l->x, at.over, 2), expr_mul(l->x, halves, at.under));
    return expr_div(l->x, expr_offset(l->x, shifted, -(way == HALF_DOWN || way == UP)), twice);
}

static Value pixels_at(Lowering *l, Value x, const Shape *shape, int axis, Expr pixel)
{
    View view = {.index = ir_coordinates(l->x, shape)};
    view.index.at[axis] = expr_clamp(l->x, pixel, dim_of(x, axis));
    if (shape->rank > rank_of(x))
        view.index.at[rank_of(x)] = NULL;
    return ir_view(l->ir, x, shape, &view);
}

/* Whether a position, counted in parts of a pixel, is within the pixels from first to last. */
static Value is_inside(Lowering *l, const Shape *shape, Fraction at, Expr extent)
{
    Value position = iota(l, shape, at.over);
    Value end = extent_value(l, expr_mul(l->x, expr_offset(l->x, extent, -1), at.under), FUSECL_INT64);
    return both(l, invert(l, is_negative(l, position)), at_most(l, position, end));
}

/* ---- Filters ---- */

/* A few taps are spelled out, so that the axes fuse. */
static Value sum_of_taps(Lowering *l, Value x)
{
    enum { FEW = 4 };
    int axis = rank_of(x) - 1;
    if (dim_of(x, axis)->symbolic || size_of(x, axis) > FEW)
        return ir_reduce(l->ir, OP_ADD, x, 1u << axis);
    Value sum = pick(l, x, axis, 0);
    for (int tap = 1; tap < size_of(x, axis); tap++)
        sum = add(l, sum, pick(l, x, axis, tap));
    return sum;
}

/* With antialiasing, the filter widens as the image shrinks. */
static Value filtered(Lowering *l, const Node *node, Mode mode, const Stretch *s, Value x, Fraction at)
{
    Exprs *e = l->x;
    Expr p = s->scale.over, q = s->scale.under, reach = number(l, mode == CUBIC ? 2 : 1);
    bool widens = attr_int(l, node, "antialias", 0) && !expr_never_negative(e, expr_sub(e, p, q));
    if (widens)
        reach = expr_max(e, reach, expr_div(e, expr_add(e, expr_mul(e, reach, q), expr_offset(e, p, -1)), p));
    Shape space = x->shape;
    space.dims[s->axis] = s->size;
    append_dim(l, &space, expr_scale(e, reach, 2));
    Expr step = expr_sub(e, expr_var(e, rank_of(x), space.dims[rank_of(x)]), expr_offset(e, reach, -1));
    Expr pixel = expr_add(e, expr_div(e, at.over, at.under), step);

    Value part =
        fraction_value(l, cast(l, iota(l, &space, expr_mod(e, at.over, at.under)), x->type), at.under);
    Value distance = magnitude(l, sub(l, cast(l, iota(l, &space, step), x->type), part));
    if (widens)
        distance = mul(l, distance, fraction_value(l, extent_value(l, expr_min(e, p, q), x->type), q));
    Value weights = mode == CUBIC ? cubic_weight(l, distance, attr_float(l, node, "cubic_coeff_a", -0.75f))
                                  : linear_weight(l, distance);
    bool excludes = attr_int(l, node, "exclude_outside", 0);
    if (excludes)
        weights = where(l, is_inside(l, &space, (Fraction){pixel, number(l, 1)}, dim_of(x, s->axis)), weights,
                        scalar_like(l, x, 0));
    if (excludes || widens)
        weights = divide(l, weights, reduce(l, OP_ADD, weights, 1u << rank_of(x)));
    return sum_of_taps(l, weighted(l, pixels_at(l, x, &space, s->axis, pixel), weights));
}

/* ---- The operator ---- */

static int scales_input(const Lowering *l)
{
    return l->row->variant == EARLY ? 1 : 2;
}

static const double *scales_of(Lowering *l, const Node *node, int count)
{
    const Attribute *listed = attr(l, node, "scales", ATTRIBUTE_FLOATS);
    if (!listed)
        return known_numbers(l, node, scales_input(l), "scales", count);
    if (listed->count != count)
        invalid(l, "it has %d scales for %d axes", listed->count, count);
    double *scales = NEW_ARRAY(l->arena, double, count);
    for (int i = 0; i < count; i++)
        scales[i] = listed->floats[i];
    return scales;
}

/* Older opsets have no 'sizes', so exporters divide one shape by another. */
static bool scale_by_shapes(Lowering *l, const Node *node, Stretch *stretches, int count)
{
    Value scales = has_input(node, scales_input(l)) ? raw_input(l, node, scales_input(l)) : NULL;
    if (!scales || !scales->facts.sized || !shape_identical(&scales->shape, SHAPE(number(l, count))))
        return false;
    for (int i = 0; i < count; i++) {
        Fraction scale = fraction_at(l, scales, i);
        if (!scale.over || !size_at_least(scale.over, 1))
            return false;
        stretches[i].scale = ratio(l, scale.over, scale.under);
    }
    return true;
}

static void stretch_by_scales(Lowering *l, const Node *node, Value x, Stretch *stretches, int count)
{
    const double *scales = scale_by_shapes(l, node, stretches, count) ? NULL : scales_of(l, node, count);
    for (Stretch *s = stretches; s < stretches + count; s++) {
        s->scale = scales ? simplest_fraction(l, scales[s - stretches]) : s->scale;
        s->size = expr_div(l->x, expr_mul(l->x, dim_of(x, s->axis), s->scale.over), s->scale.under);
    }
}

static void stretch_to_sizes(Lowering *l, const Node *node, Value x, Stretch *stretches, int count)
{
    enum {
        STRETCH,
        NOT_LARGER,
        NOT_SMALLER
    } policy = attr_choice(l, node, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    Shape sizes = shape_from(l, required_extents(l, node, "sizes", 3));
    if (sizes.rank != count)
        invalid(l, "it has %d sizes for %d axes", sizes.rank, count);
    Fraction common = {0};
    for (Stretch *s = stretches; s < stretches + count; s++) {
        Expr extent = dim_of(x, s->axis);
        s->size = sizes.dims[s - stretches];
        s->scale = ratio(l, s->size, policy != STRETCH && size_is(extent, 0) ? s->size : extent);
        if (policy != STRETCH && (!common.over || is_less(l, s->scale, common) == (policy == NOT_LARGER)))
            common = s->scale;
    }
    for (Stretch *s = stretches; policy != STRETCH && s < stretches + count; s++) {
        Expr twice = expr_scale(l->x, expr_mul(l->x, dim_of(x, s->axis), common.over), 2);
        s->scale = common;
        s->size = expr_div(l->x, expr_add(l->x, twice, common.under), expr_scale(l->x, common.under, 2));
    }
}

static Stretch *read_stretches(Lowering *l, const Node *node, Mapping mapping, Value x, int *count)
{
    Extents named = extents(l, node, "axes", -1);
    *count = named.given ? named.count : rank_of(x);
    const int *axes = axis_list(l, named, *count, rank_of(x));
    const double *roi = mapping == CROP ? known_numbers(l, node, 1, "roi", 2 * *count) : NULL;
    Stretch *stretches = NEW_ARRAY(l->arena, Stretch, *count);
    for (int i = 0; i < *count; i++) {
        stretches[i] =
            (Stretch){.axis = axes[i], .start = roi ? roi[i] : 0, .end = roi ? roi[*count + i] : 1};
        if (!(fabs(stretches[i].start) <= 16 && fabs(stretches[i].end) <= 16))
            unsupported(l, "'roi' must lie within -16 to 16");
    }
    bool sized = has_input(node, 3) && shape_fix_count(&raw_input(l, node, 3)->shape);
    (sized ? stretch_to_sizes : stretch_by_scales)(l, node, x, stretches, *count);
    return stretches;
}

/* A filter leaves an axis as it is at a scale of 1, so a spatial axis needs no guard. One mapping would shift
 * it, and the batch and the channels, which hardly ever change, are not worth the taps. */
static bool is_unchanged(Mapping mapping, const Stretch *s, Value x)
{
    if (s->start != 0 || s->end != 1)
        return false;
    if (mapping == TF_HALF_PIXEL)
        return size_equal(s->scale.over, s->scale.under);
    if (s->axis < 2 && rank_of(x) > 2)
        return size_agrees(s->scale.over, s->scale.under);
    return s->scale.over == s->scale.under;
}

static Value resize(Lowering *l, const Node *node)
{
    Mode mode = (Mode)attr_choice(l, node, "mode", "nearest linear cubic");
    Mapping mapping = (Mapping)attr_choice(l, node, "coordinate_transformation_mode",
                                           "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners "
                                           "asymmetric tf_half_pixel_for_nn tf_crop_and_resize");
    mapping = l->row->variant == EARLY ? ASYMMETRIC : mapping;
    Value given = input(l, node, 0), inside = NULL;
    Value x = mode == NEAREST || type_is_float(given->type) ? given : cast(l, given, FUSECL_FLOAT32);
    int count;
    const Stretch *stretches = read_stretches(l, node, mapping, x, &count);
    for (const Stretch *s = stretches; s < stretches + count; s++) {
        Expr extent = dim_of(x, s->axis);
        if (is_unchanged(mapping, s, x) && size_equal(s->size, extent))
            continue;
        if (!size_at_most(expr_mul(l->x, s->size, extent), mapping == CROP ? 1LL << 32 : 1LL << 56))
            unsupported(l, "axis %d of %s is too long to resize exactly", s->axis, describe(l, x));
        Shape shape = x->shape;
        shape.dims[s->axis] = s->size;
        if (shape_is_empty(&shape)) {
            x = ir_constant(l->ir, x->type, &shape, NULL);
            continue;
        }
        Fraction at = source_position(l, mapping, s, extent, expr_var(l->x, s->axis, s->size));
        x = mode == NEAREST ? pixels_at(l, x, &shape, s->axis, nearest_pixel(l, node, s, at))
                            : filtered(l, node, mode, s, x, at);
        if (mapping == CROP)
            inside =
                inside ? both(l, inside, is_inside(l, &shape, at, extent)) : is_inside(l, &shape, at, extent);
    }
    if (inside && !shape_is_empty(&x->shape))
        x = where(l, inside, x, scalar_like(l, x, attr_float(l, node, "extrapolation_value", 0)));
    return x->type == given->type ? x : cast(l, round_even(l, x), given->type);
}

static const Operator ROWS[] = {
    {"Resize", 10, 2, 2, "mode", resize, WIDENED, .variant = EARLY},
    {"Resize", 11, 1, 4,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
     "keep_aspect_ratio_policy mode nearest_mode",
     resize, .types = WIDENED},
    {"Upsample", 7, 1, 2, "mode scales", resize, WIDENED, .variant = EARLY},
    {0},
};

const OperatorFamily RESIZE_OPERATORS = {"Resizing", ROWS};
