/* Resize, one axis at a time. Where a result lies in the input is worked out as a fraction of integers, since
 * a device's division is inexact, and a position that is off by a little can be off by a whole pixel. */
#include "lower/sample.h"

enum { EARLY = 1 }; /* Upsample, and Resize before opset 11 */

typedef enum Mode { NEAREST, LINEAR, CUBIC } Mode;
typedef enum Mapping { HALF_PIXEL, SYMMETRIC, PYTORCH, CORNERS, ASYMMETRIC, TF_HALF_PIXEL, CROP } Mapping;

typedef struct Fraction {
    Expr over, under;
} Fraction;

typedef struct Stretch {
    int axis;
    Expr size;
    Fraction scale;
    double start, end; /* of the crop, as shares of the input */
} Stretch;

static double fraction_value(Fraction f)
{
    return (double)size_fix(f.over) / (double)size_fix(f.under);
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

static Fraction ratio(Lowering *l, Expr over, Expr under)
{
    if (over->symbolic || under->symbolic)
        return (Fraction){over, under};
    int64_t a = size_fix(over), b = size_fix(under);
    for (int64_t rest; b; a = b, b = rest)
        rest = a % b;
    return (Fraction){number(l, size_fix(over) / a), number(l, size_fix(under) / a)};
}

/* ---- Positions ---- */

static Fraction cropped_position(Lowering *l, const Stretch *s, Expr last, Expr i)
{
    enum { ONE = 1 << 22 };
    Exprs *x = l->x;
    int64_t start = llround(s->start * ONE), end = llround(s->end * ONE);
    if (size_fix(s->size) == 1)
        return (Fraction){expr_scale(x, last, start + end), number(l, 2 * ONE)};
    Expr steps = expr_offset(x, s->size, -1);
    Expr share = expr_add(x, expr_scale(x, steps, start), expr_scale(x, i, end - start));
    return (Fraction){expr_mul(x, last, share), expr_scale(x, steps, ONE)};
}

/* Of result `i`, in an input of this extent. */
static Fraction source_position(Lowering *l, Mapping mapping, const Stretch *s, Expr extent, Expr i)
{
    Exprs *x = l->x;
    Expr p = s->scale.over, q = s->scale.under, last = expr_offset(x, extent, -1);
    Expr centre = expr_mul(x, expr_offset(x, expr_scale(x, i, 2), 1), q), twice = expr_scale(x, p, 2);
    if (size_fix(s->size) == 1 && (mapping == PYTORCH || mapping == CORNERS))
        return (Fraction){number(l, 0), number(l, 1)};
    switch (mapping) {
    case CROP: return cropped_position(l, s, last, i);
    case CORNERS: return (Fraction){expr_mul(x, i, last), expr_offset(x, s->size, -1)};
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
        way = fraction_value(s->scale) < 1 ? UP : DOWN;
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
    if (size_of(x, axis) > FEW)
        return ir_reduce(l->ir, OP_ADD, x, 1u << axis);
    Value sum = pick(l, x, axis, 0);
    for (int tap = 1; tap < size_of(x, axis); tap++)
        sum = add(l, sum, pick(l, x, axis, tap));
    return sum;
}

/* With antialiasing, the filter widens as the image shrinks. */
static Value filtered(Lowering *l, const Node *node, Mode mode, const Stretch *s, Value x, Fraction at)
{
    double narrowing = attr_int(l, node, "antialias", 0) ? fmin(fraction_value(s->scale), 1) : 1;
    int64_t reach = (int64_t)ceil((mode == CUBIC ? 2 : 1) / narrowing);
    Shape space = x->shape;
    space.dims[s->axis] = s->size;
    append_dim(l, &space, number(l, 2 * reach));
    Expr step = expr_offset(l->x, expr_var(l->x, rank_of(x), number(l, 2 * reach)), 1 - reach);
    Expr pixel = expr_add(l->x, expr_div(l->x, at.over, at.under), step);

    Value part = cast(l, iota(l, &space, expr_mod(l->x, at.over, at.under)), x->type);
    part = divide(l, part, extent_value(l, at.under, x->type));
    Value distance = times(l, magnitude(l, sub(l, cast(l, iota(l, &space, step), x->type), part)), narrowing);
    Value weights = mode == CUBIC ? cubic_weight(l, distance, attr_float(l, node, "cubic_coeff_a", -0.75f))
                                  : linear_weight(l, distance);
    bool excludes = attr_int(l, node, "exclude_outside", 0);
    if (excludes)
        weights = where(l, is_inside(l, &space, (Fraction){pixel, number(l, 1)}, dim_of(x, s->axis)), weights,
                        scalar_like(l, x, 0));
    if (excludes || narrowing < 1)
        weights = divide(l, weights, reduce(l, OP_ADD, weights, 1u << rank_of(x)));
    return sum_of_taps(l, weighted(l, pixels_at(l, x, &space, s->axis, pixel), weights));
}

/* ---- The operator ---- */

static const double *scales_of(Lowering *l, const Node *node, int count)
{
    int k = l->row->variant == EARLY ? 1 : 2;
    const Attribute *listed = attr(l, node, "scales", ATTRIBUTE_FLOATS);
    if (!listed)
        return known_numbers(l, node, k, "scales", count);
    if (listed->count != count)
        invalid(l, "it has %d scales for %d axes", listed->count, count);
    double *scales = NEW_ARRAY(l->arena, double, count);
    for (int i = 0; i < count; i++)
        scales[i] = listed->floats[i];
    return scales;
}

static void stretch_by_scales(Lowering *l, const Node *node, Value x, Stretch *stretches, int count)
{
    const double *scales = scales_of(l, node, count);
    for (Stretch *s = stretches; s < stretches + count; s++) {
        s->scale = simplest_fraction(l, scales[s - stretches]);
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
        s->scale = size_fix(extent) && size_fix(extent) != size_fix(s->size)
                       ? ratio(l, s->size, extent)
                       : (Fraction){number(l, 1), number(l, 1)};
        if (!common.over || (fraction_value(s->scale) < fraction_value(common)) == (policy == NOT_LARGER))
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
        if (size_fix(s->size) == size_fix(extent) && fraction_value(s->scale) == 1 && s->start == 0 &&
            s->end == 1)
            continue;
        if (saturating_mul(size_fix(s->size), size_fix(extent)) > (mapping == CROP ? 1LL << 32 : 1LL << 56))
            unsupported(l, "axis %d of %s is too long to resize exactly", s->axis, describe(l, x));
        Shape shape = x->shape;
        shape.dims[s->axis] = s->size;
        if (!shape_has_elements(&shape)) {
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
    if (inside && shape_fix_count(&x->shape))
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
