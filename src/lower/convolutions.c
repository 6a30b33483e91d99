/* Convolutions, as contractions over the space
 *
 *     [batch, group, output channel in the group, position..., tap..., input channel in the group] */
#include "lower/window.h"

enum { BATCH, GROUP, OUT_CHANNEL, POSITION };

static Shape convolution_space(Lowering *l, Value x, const Window *window, int64_t groups, int64_t outputs)
{
    Shape space = *SHAPE(dim_of(x, 0), number(l, groups), number(l, outputs));
    window_append(l, &space, window);
    append_dim(l, &space, number(l, size_of(x, 1) / groups));
    return space;
}

/* The channel among those of all groups, for the axis that runs within one. */
static Expr whole_channel(Lowering *l, const Shape *space, int axis)
{
    Index own = ir_coordinates(l->x, space);
    return expr_add(l->x, expr_mul(l->x, own.at[GROUP], space->dims[axis]), own.at[axis]);
}

static Value image_view(Lowering *l, Value x, const Window *window, const Shape *space)
{
    Index own = ir_coordinates(l->x, space),
          index = {{own.at[BATCH], whole_channel(l, space, space->rank - 1)}};
    for (int i = 0; i < window->rank; i++)
        index.at[2 + i] =
            window_source(l, &window->axes[i], own.at[POSITION + i], own.at[POSITION + window->rank + i]);
    Shape fixed = x->shape; /* the weights fix the channels, even if the model calls them free */
    fixed.dims[1] = number(l, size_of(x, 1));
    return ir_padded_view(l->ir, reshape(l, x, &fixed), space, &index, (Scalar){0});
}

int64_t convolution_groups(Lowering *l, const Node *node, Value x, Value weights)
{
    int64_t groups = attr_count(l, node, "group", 1);
    if (size_of(weights, 0) % groups || size_of(x, 1) != saturating_mul(size_of(weights, 1), groups))
        invalid(l, "the weights %s do not suit the input %s with group=%" PRId64, describe(l, weights),
                describe(l, x), groups);
    return groups;
}

Value convolve(Lowering *l, const Node *node, Value x, Value weights)
{
    Window window = window_over(l, node, x, weights);
    int64_t groups = convolution_groups(l, node, x, weights), channels = size_of(weights, 0);
    Shape space = convolution_space(l, x, &window, groups, channels / groups);
    Shape result = *SHAPE(dim_of(x, 0), number(l, channels));
    Index own = ir_coordinates(l->x, &space);
    View filter = {.index = {{whole_channel(l, &space, OUT_CHANNEL), own.at[space.rank - 1]}}};
    for (int i = 0; i < window.rank; i++) {
        filter.index.at[2 + i] = own.at[POSITION + window.rank + i];
        append_dim(l, &result, window.axes[i].count);
    }
    Value image = image_view(l, x, &window, &space);
    return reshape(l, ir_contract(l->ir, image, ir_view(l->ir, weights, &space, &filter), window.rank + 1),
                   &result);
}

static Value with_bias(Lowering *l, const Node *node, Value y)
{
    return has_input(node, 2) ? add(l, y, along_axis(l, input(l, node, 2), y, 1)) : y;
}

static Value convolution(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0), weights = input(l, node, 1);
    return with_bias(l, node, convolve(l, node, x, weights));
}

/* ---- Transposed ---- */

/* Sets `count` to the extent of the result, and `before` to what is cropped from its start. */
static void place_transposed(Lowering *l, const Node *node, Window *window, int i, Expr extent)
{
    WindowAxis *axis = &window->axes[i];
    Extents wanted = extents(l, node, "output_shape", -1);
    if (wanted.count && wanted.count != window->rank && wanted.count != 2 + window->rank)
        invalid(l, "'output_shape' has %d entries, but needs %d", wanted.count, window->rank);
    int64_t overhang =
        window_span(axis) - axis->stride + window_entry(l, node, "output_padding", i, window->rank, 0);
    Expr stretched = expr_scale(l->x, extent, axis->stride), whole = expr_offset(l->x, stretched, overhang);
    bool same = window->auto_pad == SAME_UPPER || window->auto_pad == SAME_LOWER;
    axis->count = wanted.count ? wanted.at[wanted.count - window->rank + i]
                  : same       ? stretched
                               : expr_sub(l->x, whole, expr_add(l->x, axis->before, axis->after));
    if (axis->count->value < 1 || axis->count->value > MAX_TENSOR_ELEMENTS)
        invalid(l, "the result would have an extent of %" PRId64, axis->count->value);
    if (wanted.count || same)
        window_split_pads(
            l, axis, whole->value > axis->count->value ? expr_sub(l->x, whole, axis->count) : number(l, 0),
            window->auto_pad == SAME_UPPER);
}

/* The results that are a stride apart use the same taps. So each such phase is a plain convolution with those
 * taps alone, and no product is wasted on the zeros between them. The phases are computed as more channels.
 */
static WindowAxis phase_window(Lowering *l, const WindowAxis *axis)
{
    int64_t taps = ceil_div(window_span(axis), axis->stride);
    Expr skipped = expr_div(l->x, axis->before, number(l, axis->stride));
    Expr end = expr_ceil_div(l->x, expr_add(l->x, axis->before, axis->count), axis->stride);
    return (WindowAxis){taps, 1, 1, expr_sub(l->x, number(l, taps - 1), skipped),
                        .count = expr_sub(l->x, end, skipped)};
}

/* `channels` has the phase on each axis, and last the output channel. */
static Value phase_filters(Lowering *l, Value weights, const Window *window, const Shape *space,
                           const Shape *channels)
{
    int rank = window->rank;
    Index own = ir_coordinates(l->x, space), phase = {0};
    expr_unflatten(l->x, rank + 1, channels->dims, own.at[OUT_CHANNEL], phase.at);
    Expr guards[2 * MAX_SPATIAL];
    View view = {.index = {{whole_channel(l, space, space->rank - 1), phase.at[rank]}}, .guards = guards};
    for (int i = 0; i < rank; i++) {
        const WindowAxis *axis = &window->axes[i];
        int tap_axis = POSITION + rank + i;
        Expr back = expr_sub(l->x, expr_offset(l->x, space->dims[tap_axis], -1), own.at[tap_axis]);
        Expr offset = expr_add(l->x, phase.at[i], expr_scale(l->x, back, axis->stride));
        view.index.at[2 + i] = expr_div(l->x, offset, number(l, axis->dilation));
        guards[view.guard_count++] = expr_sub(l->x, number(l, window_span(axis) - 1), offset);
        guards[view.guard_count++] = expr_scale(l->x, expr_mod(l->x, offset, number(l, axis->dilation)), -1);
    }
    return ir_view(l->ir, weights, space, &view);
}

/* From [batch, group, phase..., channel, position...]. */
static Value interleave_phases(Lowering *l, Value y, const Window *window)
{
    int rank = window->rank, order[MAX_RANK] = {BATCH, GROUP, 2 + rank};
    Shape shape = *SHAPE(dim_of(y, BATCH), expr_mul(l->x, dim_of(y, GROUP), dim_of(y, 2 + rank)));
    for (int i = 0; i < rank; i++) {
        order[3 + 2 * i] = 3 + rank + i;
        order[4 + 2 * i] = 2 + i;
        append_dim(l, &shape, expr_scale(l->x, dim_of(y, 3 + rank + i), window->axes[i].stride));
    }
    y = reshape(l, transpose(l, y, order), &shape);
    for (int i = 0; i < rank; i++) {
        const WindowAxis *axis = &window->axes[i];
        y = ir_slice(l->ir, y, 2 + i, expr_mod(l->x, axis->before, number(l, axis->stride)), 1, axis->count);
    }
    return y;
}

static Value transposed_convolution(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0), weights = input(l, node, 1);
    Window window = window_read(l, node, x, weights), phased = window;
    int64_t groups = attr_count(l, node, "group", 1);
    if (size_of(x, 1) % groups || size_of(x, 1) != size_of(weights, 0))
        invalid(l, "the weights %s do not suit the input %s with group=%" PRId64, describe(l, weights),
                describe(l, x), groups);
    Shape channels = {0}, apart = *SHAPE(dim_of(x, 0), number(l, groups));
    for (int i = 0; i < window.rank; i++) {
        place_transposed(l, node, &window, i, dim_of(x, 2 + i));
        phased.axes[i] = phase_window(l, &window.axes[i]);
        append_dim(l, &channels, number(l, window.axes[i].stride));
    }
    append_dim(l, &channels, number(l, size_of(weights, 1)));
    Shape space = convolution_space(l, x, &phased, groups, shape_count(&channels));
    for (int i = 0; i < 2 * window.rank + 1; i++)
        append_dim(l, &apart, i < channels.rank ? channels.dims[i] : phased.axes[i - channels.rank].count);
    Value image = image_view(l, x, &phased, &space);
    Value y =
        ir_contract(l->ir, image, phase_filters(l, weights, &window, &space, &channels), window.rank + 1);
    return with_bias(l, node, interleave_phases(l, reshape(l, y, &apart), &window));
}

/* A tensor that stands for one sample of one channel, with the spatial extents that input k lists. */
static Value spatial_shape(Lowering *l, const Node *node, int k, const char *name)
{
    Shape shape = shape_from(l, required_extents(l, node, name, k));
    return insert_axes(l, ir_fill(l->ir, FUSECL_BOOL, &shape, (Scalar){0}), axis_range(0, 2));
}

/* Each pixel sums, over the taps, the window that puts that tap on it. */
static Value columns_to_image(Lowering *l, const Node *node)
{
    Value x = ranked_input(l, node, 0, 3, 3), image = spatial_shape(l, node, 1, "image_shape");
    Value block = spatial_shape(l, node, 2, "block_shape");
    Window window = window_over(l, node, image, block);
    int rank = window.rank;
    Shape columns = *SHAPE(dim_of(x, 0), expr_div(l->x, dim_of(x, 1), shape_volume(l->x, &block->shape)));
    Shape space = columns;
    append_dims(l, &space, image, 2, 2 + rank);
    append_dims(l, &space, block, 2, 2 + rank);
    append_dims(l, &columns, block, 2, 2 + rank);
    Index own = ir_coordinates(l->x, &space);
    Expr guards[3 * MAX_SPATIAL];
    View view = {.index = {{own.at[0], own.at[1]}}, .guards = guards};
    for (int i = 0; i < rank; i++) {
        const WindowAxis *axis = &window.axes[i];
        Expr tap = view.index.at[2 + i] = own.at[2 + rank + i], stride = number(l, axis->stride);
        Expr start = expr_sub(l->x, own.at[2 + i], window_source(l, axis, number(l, 0), tap));
        Expr position = view.index.at[2 + rank + i] = expr_div(l->x, start, stride);
        guards[view.guard_count++] = start;
        guards[view.guard_count++] = expr_scale(l->x, expr_mod(l->x, start, stride), -1);
        guards[view.guard_count++] = expr_sub(l->x, expr_offset(l->x, axis->count, -1), position);
        append_dim(l, &columns, axis->count);
    }
    x = ir_view(l->ir, reshape(l, x, &columns), &space, &view);
    return ir_reduce(l->ir, OP_ADD, x, axis_range(2 + rank, space.rank));
}

static const Operator ROWS[] = {
    {"Col2Im", 18, 3, 3, "dilations pads strides", columns_to_image, .types = WIDENED},
    {"Conv", 1, 2, 3, CONVOLUTION, convolution, .types = FLOATS},
    {"ConvTranspose", 1, 2, 3, CONVOLUTION "output_padding output_shape", transposed_convolution,
     .types = FLOATS},
    {0},
};

const OperatorFamily CONVOLUTION_OPERATORS = {"Convolutions", ROWS};
