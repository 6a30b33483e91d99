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

static bool has_linear_index(Value x)
{
    for (int axis = 0; prim_is_view(x) && axis < rank_of(x->inputs[0]); axis++) {
        Expr at = x->view->index.at[axis];
        for (int i = 0; i < at->term_count; i++)
            if (at->terms[i].atom->vars && at->terms[i].atom->kind != EXPR_VAR)
                return false;
        if (at->kind != EXPR_SUM && at->kind != EXPR_VAR)
            return false;
    }
    return true;
}

static Value image_view(Lowering *l, Value x, const Window *window, const Shape *space)
{
    Index own = ir_coordinates(l->x, space),
          index = {{own.at[BATCH], whole_channel(l, space, space->rank - 1)}};
    for (int i = 0; i < window->rank; i++)
        index.at[2 + i] =
            window_source(l, &window->axes[i], own.at[POSITION + i], own.at[POSITION + window->rank + i]);
    /* With one channel the innermost loop is over taps, and would work out a reflection, say, for each. */
    if (size_of(x, 1) == 1 && !has_linear_index(x))
        x = ir_stored(l->ir, x);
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

/* A depthwise filter over the state and then the input. Its few taps are spelled out, so that they fuse. */
static Value causal_convolution(Lowering *l, const Node *node)
{
    Value x = ranked_input(l, node, 0, 3, 3), weights = ranked_input(l, node, 1, 3, 3), y = NULL;
    int64_t taps = max64(size_of(weights, 2), 1), dilation = attr_count(l, node, "dilation", 1);
    weights = shaped(l, weights, SHAPE(dim_of(x, 1), number(l, 1), number(l, taps)), "the weight tensor");
    lower_count_work(l, taps);
    const Shape *state = SHAPE(dim_of(x, 0), dim_of(x, 1), number(l, (taps - 1) * dilation));
    Value past = has_input(node, 3) ? shaped(l, input(l, node, 3), state, "'past_state'")
                                    : ir_broadcast(l->ir, scalar_like(l, x, 0), state);
    Value whole = ir_concat(l->ir, (Value[]){past, x}, 2, 2);
    set_output(l, node, 1, ir_slice(l->ir, whole, 2, dim_of(x, 2), 1, state->dims[2]));
    for (int64_t tap = 0; tap < taps; tap++) {
        Value samples = ir_slice(l->ir, whole, 2, number(l, tap * dilation), 1, dim_of(x, 2));
        Value term = mul(l, samples, pick(l, weights, 2, tap));
        y = y ? add(l, y, term) : term;
    }
    y = with_bias(l, node, y);
    return attr_choice(l, node, "activation", "none silu swish") ? mul(l, y, sigmoid(l, y)) : y;
}

/* ---- Transposed ---- */

/* From [batch, channel, tap..., position...]: each pixel of `image` sums the taps that land on it. Without
 * dilation those lie a stride apart, and no other is looked at. */
static Value overlaid_windows(Lowering *l, Value columns, const Window *window, const Shape *image)
{
    int rank = window->rank;
    Shape space = *image;
    for (const WindowAxis *axis = window->axes; axis < window->axes + rank; axis++)
        append_dim(l, &space, number(l, ceil_div(axis->taps, axis->dilation == 1 ? axis->stride : 1)));
    Index own = ir_coordinates(l->x, &space);
    Expr guards[3 * MAX_SPATIAL];
    View view = {.index = {{own.at[0], own.at[1]}}, .guards = guards};
    for (int i = 0; i < rank; i++) {
        const WindowAxis *axis = &window->axes[i];
        Expr pixel = expr_add(l->x, own.at[2 + i], axis->before), stride = number(l, axis->stride);
        Expr tap = own.at[2 + rank + i], position;
        if (axis->dilation == 1) {
            position = expr_sub(l->x, expr_div(l->x, pixel, stride), tap);
            tap = expr_add(l->x, expr_mod(l->x, pixel, stride), expr_mul(l->x, tap, stride));
            guards[view.guard_count++] = expr_sub(l->x, number(l, axis->taps - 1), tap);
        } else {
            Expr start = expr_sub(l->x, pixel, expr_scale(l->x, tap, axis->dilation));
            position = expr_div(l->x, start, stride);
            guards[view.guard_count++] = expr_scale(l->x, expr_mod(l->x, start, stride), -1);
        }
        guards[view.guard_count++] = position;
        guards[view.guard_count++] =
            expr_sub(l->x, expr_offset(l->x, dim_of(columns, 2 + rank + i), -1), position);
        view.index.at[2 + i] = tap;
        view.index.at[2 + rank + i] = position;
    }
    return ir_reduce(l->ir, OP_ADD, ir_view(l->ir, columns, &space, &view), axis_range(2 + rank, space.rank));
}

/* Every pixel times every tap, and then the sums. */
static Value transposed_by_taps(Lowering *l, Value x, Value weights, const Window *window, int64_t groups)
{
    unsigned spatial = axis_range(2, rank_of(x));
    Expr count = number(l, groups), inputs = number(l, size_of(x, 1) / groups), outputs = dim_of(weights, 1);
    Expr pixels = volume(l, x, spatial), taps = volume(l, weights, spatial);
    Shape image = *SHAPE(dim_of(x, 0), expr_mul(l->x, count, outputs)), columns = image;
    append_dims(l, &columns, weights, 2, rank_of(x));
    append_dims(l, &columns, x, 2, rank_of(x));
    for (int i = 0; i < window->rank; i++)
        append_dim(l, &image, window->axes[i].count);
    x = reshape(l, x, SHAPE(dim_of(x, 0), count, inputs, pixels));
    weights = reshape(l, weights, SHAPE(count, inputs, outputs, taps));
    Value y = ir_contract(l->ir, insert_axes(l, swap_axes(l, x, 2, 3), 1u << 2 | 1u << 3),
                          insert_axes(l, move_axis(l, weights, 1, 3), 1u << 3), 1);
    return overlaid_windows(l, reshape(l, y, &columns), window, &image);
}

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
    if (!size_within(axis->count, 1, MAX_TENSOR_ELEMENTS))
        invalid(l, "the result would have an extent of %" PRId64, axis->count->present);
    if (wanted.count || same)
        window_split_pads(l, axis, size_or_zero(expr_sub(l->x, whole, axis->count)),
                          window->auto_pad == SAME_UPPER);
}

/* The results that are a stride apart use the same taps. So each such phase is a plain convolution with those
 * taps alone, and no product is wasted on the zeros between them. The phases are computed as more channels.
 */
static WindowAxis phase_window(Lowering *l, const WindowAxis *axis)
{
    int64_t taps = axis->taps / axis->stride;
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
    View view = {.index = {{whole_channel(l, space, space->rank - 1), phase.at[rank]}}};
    for (int i = 0; i < rank; i++) {
        int tap_axis = POSITION + rank + i;
        Expr back = expr_sub(l->x, expr_offset(l->x, space->dims[tap_axis], -1), own.at[tap_axis]);
        view.index.at[2 + i] = expr_add(l->x, phase.at[i], expr_scale(l->x, back, window->axes[i].stride));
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

static Value transposed_by_phases(Lowering *l, Value x, Value weights, const Window *window, int64_t groups)
{
    Window phased = *window;
    Shape channels = {0}, apart = *SHAPE(dim_of(x, 0), number(l, groups));
    for (int i = 0; i < window->rank; i++) {
        phased.axes[i] = phase_window(l, &window->axes[i]);
        append_dim(l, &channels, number(l, window->axes[i].stride));
    }
    append_dim(l, &channels, number(l, size_of(weights, 1)));
    Shape space = convolution_space(l, x, &phased, groups, shape_fix_count(&channels));
    for (int i = 0; i < 2 * window->rank + 1; i++)
        append_dim(l, &apart, i < channels.rank ? channels.dims[i] : phased.axes[i - channels.rank].count);
    Value image = image_view(l, x, &phased, &space);
    Value y =
        ir_contract(l->ir, image, phase_filters(l, weights, window, &space, &channels), window->rank + 1);
    return interleave_phases(l, reshape(l, y, &apart), window);
}

/* Of stored weights, perhaps rearranged, widened or dequantised. `depth` bounds the search. */
static bool is_certainly_finite(Value x, int depth)
{
    if (!type_is_float(x->type))
        return true;
    if (x->kind == PRIM_CONSTANT) {
        int64_t i = shape_fix_count(&x->shape);
        while (i && isfinite(scalar_load(x->type, x->data, i - 1).f))
            i--;
        return !i;
    }
    bool finite = depth && (x->kind == PRIM_MAP ? x->op == OP_CAST || x->op == OP_SUB || x->op == OP_MUL
                                                : prim_is_view(x) && !x->view->guard_count);
    for (int i = 0; finite && i < x->input_count; i++)
        finite = is_certainly_finite(x->inputs[i], depth - 1);
    return finite;
}

/* Zero times infinity is NaN, so no zero may stand in for a tap that a phase lacks, nor for a pixel beyond
 * the border unless the weights are finite. */
static bool suits_phases(const Window *window, Value weights)
{
    for (const WindowAxis *axis = window->axes; axis < window->axes + window->rank; axis++)
        if (axis->dilation > 1 || axis->taps % axis->stride)
            return false;
    return is_certainly_finite(weights, 8);
}

static Value transposed_convolution(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0), weights = input(l, node, 1);
    Window window = window_read(l, node, x, weights);
    int64_t groups = attr_count(l, node, "group", 1);
    if (size_of(x, 1) % groups || size_of(x, 1) != size_of(weights, 0))
        invalid(l, "the weights %s do not suit the input %s with group=%" PRId64, describe(l, weights),
                describe(l, x), groups);
    for (int i = 0; i < window.rank; i++)
        place_transposed(l, node, &window, i, dim_of(x, 2 + i));
    return with_bias(l, node,
                     suits_phases(&window, weights) ? transposed_by_phases(l, x, weights, &window, groups)
                                                    : transposed_by_taps(l, x, weights, &window, groups));
}

/* A tensor that stands for one sample of one channel, with the spatial extents that input k lists. */
static Value spatial_shape(Lowering *l, const Node *node, int k, const char *name)
{
    Shape shape = shape_from(l, required_extents(l, node, name, k));
    return insert_axes(l, ir_fill(l->ir, FUSECL_BOOL, &shape, (Scalar){0}), axis_range(0, 2));
}

static Value columns_to_image(Lowering *l, const Node *node)
{
    Value x = ranked_input(l, node, 0, 3, 3), image = spatial_shape(l, node, 1, "image_shape");
    Value block = spatial_shape(l, node, 2, "block_shape");
    Window window = window_over(l, node, image, block);
    Shape columns = *SHAPE(dim_of(x, 0), expr_div(l->x, dim_of(x, 1), shape_volume(l->x, &block->shape)));
    Shape result = columns;
    append_dims(l, &result, image, 2, rank_of(image));
    append_dims(l, &columns, block, 2, rank_of(block));
    for (int i = 0; i < window.rank; i++)
        append_dim(l, &columns, window.axes[i].count);
    return overlaid_windows(l, reshape(l, x, &columns), &window, &result);
}

static const Operator ROWS[] = {
    {"CausalConvWithState", 27, 2, 4, "activation", causal_convolution, .types = FLOATS},
    {"CausalConvWithState", 29, 2, 4, "activation dilation", causal_convolution, .types = FLOATS},
    {"Col2Im", 18, 3, 3, "dilations pads strides", columns_to_image, .types = WIDENED},
    {"Conv", 1, 2, 3, CONVOLUTION, convolution, .types = FLOATS},
    {"ConvTranspose", 1, 2, 3, CONVOLUTION "output_padding output_shape", transposed_convolution,
     .types = FLOATS},
    {0},
};

const OperatorFamily CONVOLUTION_OPERATORS = {"Convolutions", ROWS};
