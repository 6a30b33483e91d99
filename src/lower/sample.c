/* Reading an image between its pixels, at positions that are data. */
#include "lower/sample.h"

#include "lower/window.h"

typedef enum Filter { LINEAR, NEAREST, CUBIC } Filter;
typedef enum Border { ZEROS, EDGE, REFLECTED } Border;

/* The image is [batch, channel, spatial...]. Positions are in pixels, and broadcast to `shape`. */
typedef struct Sampler {
    Value image;
    const Shape *shape;
    Expr batch, channel; /* over the coordinates of `shape` */
    Value chosen;        /* or NULL; else the batch is this data */
    Value at[MAX_SPATIAL];
    Filter filter;
    Border border;
    bool corners; /* reflect at the centres of the outer pixels, not at their edges */
    Op combine;   /* the weighted pixels */
} Sampler;

Value linear_weight(Lowering *l, Value distance)
{
    return maximum(l, sub(l, scalar_like(l, distance, 1), distance), scalar_like(l, distance, 0));
}

Value cubic_weight(Lowering *l, Value d, double a)
{
    Value near = plus(l, mul(l, mul(l, d, d), plus(l, times(l, d, a + 2), -a - 3)), 1);
    Value far = times(l, plus(l, mul(l, d, plus(l, mul(l, d, plus(l, d, -5)), 8)), -4), a);
    far = where(l, less(l, d, scalar_like(l, d, 2)), far, scalar_like(l, d, 0));
    return where(l, less(l, d, scalar_like(l, d, 1)), near, far);
}

Value weighted(Lowering *l, Value pixels, Value weights)
{
    Value zero = scalar_like(l, weights, 0);
    return where(l, equal(l, weights, zero), zero, mul(l, pixels, weights));
}

static Value real_dim(Lowering *l, Value x, int axis)
{
    return extent_value(l, dim_of(x, axis), x->type);
}

static Value reflected(Lowering *l, const Sampler *s, int axis, Value at)
{
    double margin = s->corners ? 0 : 0.5;
    Value span = plus(l, real_dim(l, s->image, 2 + axis), 2 * margin - 1);
    Value period = maximum(l, times(l, span, 2), scalar_like(l, span, 1)); /* one pixel may span nothing */
    Value phase = ir_map(l->ir, OP_REM, magnitude(l, plus(l, at, margin)), period, NULL);
    return plus(l, sub(l, span, magnitude(l, sub(l, phase, span))), -margin);
}

static Value pixel_at(Lowering *l, const Sampler *s, const Value *pixel)
{
    int count = rank_of(s->image) - 2;
    Value indices[MAX_SPATIAL + 1];
    Index index = {{s->chosen ? ir_gathered(l->ir, count, dim_of(s->image, 0)) : s->batch, s->channel}};
    for (int axis = 0; axis < count; axis++) {
        indices[axis] = cast(l, pixel[axis], FUSECL_INT32);
        index.at[2 + axis] = ir_gathered(l->ir, axis, dim_of(s->image, 2 + axis));
    }
    indices[count] = s->chosen;
    return ir_gather(l->ir, s->image, s->shape, &index, indices, count + (s->chosen != NULL));
}

/* Interpolates along `axis` and those after it. `pixel` has the positions that are chosen on those before. */
static Value interpolate(Lowering *l, const Sampler *s, int axis, Value *pixel)
{
    if (axis == rank_of(s->image) - 2)
        return pixel_at(l, s, pixel);
    Value at = s->at[axis], base = s->filter == NEAREST ? round_even(l, at) : round_down(l, at), total = NULL;
    int first = s->filter == CUBIC ? -1 : 0, last = s->filter == CUBIC ? 2 : s->filter == LINEAR;
    for (int tap = first; tap <= last; tap++) {
        Value position = plus(l, base, tap), distance = magnitude(l, sub(l, position, at));
        pixel[axis] = s->border == REFLECTED ? reflected(l, s, axis, position) : position;
        Value term = interpolate(l, s, axis + 1, pixel);
        if (s->filter != NEAREST)
            term = weighted(
                l, term, s->filter == CUBIC ? cubic_weight(l, distance, -0.75) : linear_weight(l, distance));
        if (s->border == ZEROS) {
            Value inside = both(l, at_most(l, scalar_like(l, at, 0), position),
                                less(l, position, real_dim(l, s->image, 2 + axis)));
            term = where(l, inside, term, scalar_like(l, term, 0));
        }
        total = total ? ir_map(l->ir, s->combine, total, term, NULL) : term;
    }
    return total;
}

static Value sample(Lowering *l, const Sampler *s)
{
    Value pixel[MAX_SPATIAL] = {0};
    return interpolate(l, s, 0, pixel);
}

static Value real_positions(Lowering *l, const Shape *shape, int axis, Value like)
{
    return cast(l, positions(l, shape, axis), like->type);
}

/* ---- Grids ---- */

static Value grid_sample(Lowering *l, const Node *node)
{
    static const Filter FILTERS[] = {LINEAR, NEAREST, CUBIC, LINEAR, CUBIC};
    Value given = ranked_input(l, node, 0, 3, 2 + MAX_SPATIAL);
    Value x = type_is_float(given->type) ? given : cast(l, given, FUSECL_FLOAT32);
    int rank = rank_of(x);
    Value grid = cast(l, ranked_input(l, node, 1, rank, rank), x->type);
    check_dim(l, grid, 0, dim_of(x, 0), "the grid");
    check_size(l, grid, rank - 1, rank - 2, "the grid");
    Shape shape = *SHAPE(dim_of(x, 0), dim_of(x, 1));
    append_dims(l, &shape, grid, 1, rank - 1);
    Sampler s = {x,
                 &shape,
                 expr_var(l->x, 0, shape.dims[0]),
                 expr_var(l->x, 1, shape.dims[1]),
                 .filter = FILTERS[attr_choice(l, node, "mode", "linear nearest cubic bilinear bicubic")],
                 .border = (Border)attr_choice(l, node, "padding_mode", "zeros border reflection"),
                 .corners = attr_int(l, node, "align_corners", 0),
                 .combine = OP_ADD};
    for (int axis = 0; axis < rank - 2; axis++) {
        Value share = plus(l, insert_axes(l, pick(l, grid, rank - 1, rank - 3 - axis), 1u << 1), 1);
        Value at = mul(l, share, plus(l, real_dim(l, x, 2 + axis), -s.corners));
        at = times(l, plus(l, at, s.corners - 1), 0.5);
        s.at[axis] = s.border == REFLECTED && s.filter == NEAREST ? reflected(l, &s, axis, at) : at;
    }
    return cast(l, sample(l, &s), given->type);
}

static Value affine_grid(Lowering *l, const Node *node)
{
    Shape size = shape_from(l, required_extents(l, node, "size", 1));
    if (size.rank != 4 && size.rank != 5)
        invalid(l, "'size' has %d entries, but needs 4 or 5", size.rank);
    int count = size.rank - 2;
    Value theta =
        shaped(l, input(l, node, 0), SHAPE(size.dims[0], number(l, count), number(l, count + 1)), "'theta'");
    theta = insert_axes(l, theta, axis_range(1, 1 + count));
    Shape shape = *SHAPE(size.dims[0]);
    for (int axis = 0; axis < count; axis++)
        append_dim(l, &shape, size.dims[2 + axis]);
    append_dim(l, &shape, number(l, count));
    bool corners = attr_int(l, node, "align_corners", 0);
    Value grid = pick(l, theta, count + 2, count);
    for (int axis = 1; axis <= count; axis++) {
        Expr steps = expr_max(l->x, expr_offset(l->x, shape.dims[axis], -corners), number(l, 1));
        Value at = plus(l, times(l, real_positions(l, &shape, axis, theta), 2), !corners);
        at = plus(l, divide(l, at, extent_value(l, steps, at->type)), -1);
        grid = add(l, grid, mul(l, at, pick(l, theta, count + 2, count - axis)));
    }
    return ir_broadcast(l->ir, grid, &shape);
}

/* ---- Regions, over [region, channel, row, column, sample row, sample column] ---- */

static Value per_region(Lowering *l, Value vector)
{
    return insert_axes(l, vector, axis_range(1, 6));
}

/* The samples of a bin along an axis differ from region to region. The space has room for the most. */
static Expr most_samples(Lowering *l, Value counts)
{
    Value most = ir_reduce(l->ir, OP_MAX, cast(l, counts, FUSECL_INT32), axis_range(0, rank_of(counts)));
    most = maximum(l, most, scalar_like(l, most, 0)); /* a negative number would not become a dimension */
    Expr count = expr_max(l->x, lower_read_extent(l, most, 0), number(l, 1));
    if (!size_at_most(count, MAX_LIST))
        unsupported(l, "a bin spans more than the limit of %d samples", MAX_LIST);
    return count;
}

static Value roi_align(Lowering *l, const Node *node)
{
    Value x = ranked_input(l, node, 0, 4, 4), boxes = ranked_input(l, node, 1, 2, 2),
          zero = scalar_like(l, x, 0);
    check_size(l, boxes, 1, 4, "'rois'");
    bool centred = node->opset >= 16 &&
                   !attr_choice(l, node, "coordinate_transformation_mode", "half_pixel output_half_pixel");
    boxes = plus(l, times(l, boxes, attr_float(l, node, "spatial_scale", 1)), centred ? -0.5 : 0);
    Shape space = *SHAPE(dim_of(boxes, 0), dim_of(x, 1), number(l, attr_count(l, node, "output_height", 1)),
                         number(l, attr_count(l, node, "output_width", 1)), number(l, 1), number(l, 1));
    Sampler s = {x,
                 &space,
                 .channel = expr_var(l->x, 1, space.dims[1]),
                 .border = EDGE,
                 .chosen = per_region(l, shaped(l, checked_position(l, index_input(l, node, 2), dim_of(x, 0)),
                                                SHAPE(space.dims[0]), "'batch_indices'")),
                 .combine = attr_choice(l, node, "mode", "avg max") ? OP_MAX : OP_ADD};
    int64_t ratio = attr_int(l, node, "sampling_ratio", 0);
    Value taken = scalar(l, FUSECL_BOOL, 1), inside = taken, total = scalar_like(l, x, 1);
    for (int axis = 0; axis < 2; axis++) {
        Value start = per_region(l, pick(l, boxes, 1, 1 - axis)), length = real_dim(l, x, 2 + axis);
        Value side = sub(l, per_region(l, pick(l, boxes, 1, 3 - axis)), start);
        side = centred ? side : maximum(l, side, scalar_like(l, x, 1));
        Value bin = divide(l, side, extent_value(l, space.dims[2 + axis], x->type));
        Value count = ratio > 0 ? scalar_like(l, x, (double)ratio) : maximum(l, round_up(l, bin), zero);
        space.dims[4 + axis] = most_samples(l, count);
        Value step = real_positions(l, &space, 4 + axis, x);
        Value at = add(l, start, mul(l, real_positions(l, &space, 2 + axis, x), bin));
        at = add(l, at, divide(l, mul(l, plus(l, step, 0.5), bin), count));
        taken = both(l, taken, less(l, step, count));
        inside = both(l, inside, both(l, at_most(l, scalar_like(l, x, -1), at), at_most(l, at, length)));
        s.at[axis] = minimum(l, maximum(l, at, zero), plus(l, length, -1));
        total = mul(l, total, count);
    }
    Value samples = where(l, inside, sample(l, &s), zero);
    samples = where(l, taken, samples, ir_scalar(l->ir, x->type, scalar_identity(s.combine, x->type)));
    Value y = reduce(l, s.combine, samples, axis_range(4, 6));
    y = where(l, equal(l, total, zero), zero, s.combine == OP_ADD ? divide(l, y, total) : y);
    return remove_axes(l, y, axis_range(4, 6));
}

/* As C's round, with halves away from zero. */
static Value round_away(Lowering *l, Value x)
{
    Value size = round_down(l, plus(l, magnitude(l, x), 0.5));
    return where(l, is_negative(l, x), negate(l, size), size);
}

static Value max_roi_pool(Lowering *l, const Node *node)
{
    Value x = ranked_input(l, node, 0, 4, 4), regions = ranked_input(l, node, 1, 2, 2),
          zero = scalar_like(l, x, 0);
    check_size(l, regions, 1, 5, "'rois'");
    Value boxes = round_away(l, times(l, regions, attr_float(l, node, "spatial_scale", 1)));
    Shape bins = shape_from(l, required_extents(l, node, "pooled_shape", -1));
    if (bins.rank != 2)
        invalid(l, "'pooled_shape' has %d entries, but needs 2", bins.rank);
    Shape space =
        *SHAPE(dim_of(boxes, 0), dim_of(x, 1), bins.dims[0], bins.dims[1], number(l, 1), number(l, 1));
    Sampler s = {x, &space, .channel = expr_var(l->x, 1, space.dims[1]),
                 .chosen = per_region(
                     l, checked_position(l, cast(l, pick(l, regions, 1, 0), FUSECL_INT64), dim_of(x, 0)))};
    Value taken = scalar(l, FUSECL_BOOL, 1);
    for (int axis = 0; axis < 2; axis++) {
        Value start = per_region(l, pick(l, boxes, 1, 2 - axis)),
              place = real_positions(l, &space, 2 + axis, x);
        Value side = plus(l, maximum(l, sub(l, per_region(l, pick(l, boxes, 1, 4 - axis)), start), zero), 1);
        Value bin = divide(l, side, extent_value(l, bins.dims[axis], x->type));
        Value first = maximum(l, add(l, start, round_down(l, mul(l, place, bin))), zero);
        Value end =
            minimum(l, add(l, start, round_up(l, mul(l, plus(l, place, 1), bin))), real_dim(l, x, 2 + axis));
        space.dims[4 + axis] = most_samples(l, sub(l, end, first));
        s.at[axis] = add(l, first, real_positions(l, &space, 4 + axis, x));
        taken = both(l, taken, less(l, s.at[axis], end));
    }
    Value peaks =
        ir_reduce(l->ir, OP_MAX, where(l, taken, pixel_at(l, &s, s.at), scalar_like(l, x, -INFINITY)),
                  axis_range(4, 6));
    return where(l, ir_reduce(l->ir, OP_MAX, taken, axis_range(4, 6)), peaks, zero);
}

/* ---- Deformed windows ---- */

/* Samples the image over [batch, offset group, channel in it, tap, position...], and multiplies by the
 * weights. */
static Value deformed_convolution(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0), weights = input(l, node, 1);
    Window window = window_over(l, node, x, weights);
    int64_t groups = convolution_groups(l, node, x, weights), shifts = attr_count(l, node, "offset_group", 1);
    if (size_of(x, 1) % shifts)
        invalid(l, "the channels of %s do not make %" PRId64 " offset groups", describe(l, x), shifts);
    Expr taps = volume(l, weights, axis_range(2, rank_of(x))), tap[MAX_SPATIAL];
    Shape space = *SHAPE(dim_of(x, 0), number(l, shifts), number(l, size_of(x, 1) / shifts), taps);
    Shape result = *SHAPE(dim_of(x, 0), dim_of(weights, 0));
    for (int i = 0; i < window.rank; i++) {
        append_dim(l, &space, window.axes[i].count);
        append_dim(l, &result, window.axes[i].count);
    }
    Shape masks = space, given = result;
    masks.dims[2] = number(l, 1);
    given.dims[1] = expr_scale(l->x, taps, shifts * window.rank);
    Value offsets = shaped(l, input(l, node, 2), &given, "'offset'");
    Index own = ir_coordinates(l->x, &space);
    Sampler s = {x, &space, own.at[0], expr_flatten(l->x, 2, space.dims + 1, own.at + 1), .combine = OP_ADD};
    expr_unflatten(l->x, window.rank, weights->shape.dims + 2, own.at[3], tap);
    for (int i = 0; i < window.rank; i++) {
        Value offset = ir_slice(l->ir, offsets, 1, number(l, i), window.rank, expr_scale(l->x, taps, shifts));
        Value base = iota(l, &space, window_source(l, &window.axes[i], own.at[4 + i], tap[i]));
        s.at[i] = add(l, cast(l, base, x->type), reshape(l, offset, &masks));
    }
    Value columns = sample(l, &s);
    given.dims[1] = expr_scale(l->x, taps, shifts);
    if (has_input(node, 4))
        columns = mul(l, columns, reshape(l, shaped(l, input(l, node, 4), &given, "'mask'"), &masks));

    Expr depth = volume(l, weights, ~1u), places = volume(l, columns, ~axis_range(0, 4));
    columns = reshape(l, columns, SHAPE(dim_of(x, 0), number(l, groups), depth, places));
    weights = reshape(l, weights, SHAPE(number(l, groups), number(l, size_of(weights, 0) / groups), depth));
    Value y = reshape(l, matmul(l, weights, columns), &result);
    return has_input(node, 3) ? add(l, y, along_axis(l, input(l, node, 3), y, 1)) : y;
}

static const Operator ROWS[] = {
    {"AffineGrid", 20, 2, 2, "align_corners", affine_grid, .types = FLOATS},
    {"DeformConv", 19, 3, 5, "dilations group kernel_shape offset_group pads strides", deformed_convolution,
     .types = FLOATS},
    {"GridSample", 16, 2, 2, "align_corners mode padding_mode", grid_sample, .types = WIDENED},
    {"MaxRoiPool", 1, 2, 2, "pooled_shape spatial_scale", max_roi_pool, .types = FLOATS},
    {"RoiAlign", 10, 3, 3,
     "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale", roi_align,
     .types = FLOATS},
    {0},
};

const OperatorFamily SAMPLING_OPERATORS = {"Sampling", ROWS};
