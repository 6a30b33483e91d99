#include "lower/window.h"

int64_t window_entry(Lowering *l, const Node *node, const char *name, int i, int count, int64_t least)
{
    const Attribute *list = attr(l, node, name, ATTRIBUTE_INTS);
    if (!list || !list->count)
        return least;
    if (list->count != count)
        invalid(l, "'%s' has %d entries, but needs %d", name, list->count, count);
    if (list->ints[i] < least || list->ints[i] > INT32_MAX)
        invalid(l, "'%s' has an entry of %" PRId64 ", outside %" PRId64 " to %d", name, list->ints[i], least,
                INT32_MAX);
    return list->ints[i];
}

int64_t window_span(const WindowAxis *axis)
{
    return saturating_add(saturating_mul(axis->taps - 1, axis->dilation), 1);
}

Window window_read(Lowering *l, const Node *node, Value x, Value weights)
{
    Window window = {.rank = rank_of(x) - 2};
    if (window.rank < 1 || window.rank > MAX_SPATIAL)
        unsupported(l, "the input is %s, but must have 1 to %d spatial axes", describe(l, x), MAX_SPATIAL);
    if (weights && rank_of(weights) != rank_of(x))
        invalid(l, "the weights %s and the input %s differ in rank", describe(l, weights), describe(l, x));
    bool has_kernel = extents(l, node, "kernel_shape", -1).count;
    if (!weights && !has_kernel)
        invalid(l, "'kernel_shape' is missing");
    window.auto_pad = (AutoPad)attr_choice(l, node, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID");
    for (int i = 0, rank = window.rank; i < rank; i++) {
        WindowAxis *axis = &window.axes[i];
        bool padded = window.auto_pad == PADS_GIVEN;
        axis->taps = weights && !has_kernel ? max64(size_of(weights, 2 + i), 1)
                                            : window_entry(l, node, "kernel_shape", i, rank, 1);
        if (weights)
            check_size(l, weights, 2 + i, axis->taps, "the weight tensor");
        axis->stride = window_entry(l, node, "strides", i, rank, 1);
        axis->dilation = window_entry(l, node, "dilations", i, rank, 1);
        axis->before = number(l, padded ? window_entry(l, node, "pads", i, 2 * rank, 0) : 0);
        axis->after = number(l, padded ? window_entry(l, node, "pads", rank + i, 2 * rank, 0) : 0);
        if (window_span(axis) > INT32_MAX)
            unsupported(l, "the window spans more than %d elements", INT32_MAX);
    }
    return window;
}

void window_split_pads(Lowering *l, WindowAxis *axis, Expr total, bool more_after)
{
    Expr half = expr_div(l->x, total, number(l, 2)), rest = expr_sub(l->x, total, half);
    axis->before = more_after ? half : rest;
    axis->after = more_after ? rest : half;
}

/* Pads so that there is a window for every `stride` elements. */
static void place_same(Lowering *l, WindowAxis *axis, Expr extent, bool more_after)
{
    axis->count = expr_ceil_div(l->x, extent, axis->stride);
    Expr beyond = expr_mod(l->x, expr_offset(l->x, extent, -1), number(l, axis->stride)); /* the last start */
    Expr total = size_or_zero(expr_sub(l->x, number(l, window_span(axis) - 1), beyond));
    window_split_pads(l, axis, total, more_after);
}

/* With `ceil_mode`, a last window may hang over the end, unless it would start in the padding. */
static void place_padded(Lowering *l, WindowAxis *axis, Expr extent, bool ceil_mode)
{
    Expr end = expr_add(l->x, extent, axis->before);
    Expr room = expr_offset(l->x, expr_add(l->x, end, axis->after), -window_span(axis));
    Expr moves =
        ceil_mode ? expr_ceil_div(l->x, room, axis->stride) : expr_div(l->x, room, number(l, axis->stride));
    if (size_negative(moves))
        invalid(l, "a window of %" PRId64 " does not fit an axis of %" PRId64 " and its pads",
                window_span(axis), extent->present);
    axis->count = expr_offset(l->x, moves, 1);
    if (ceil_mode && axis->after->hi + axis->stride > window_span(axis))
        axis->count =
            expr_min(l->x, axis->count, expr_max(l->x, moves, expr_ceil_div(l->x, end, axis->stride)));
}

Window window_over(Lowering *l, const Node *node, Value x, Value weights)
{
    Window window = window_read(l, node, x, weights);
    for (int i = 0; i < window.rank; i++)
        if (window.auto_pad == SAME_UPPER || window.auto_pad == SAME_LOWER)
            place_same(l, &window.axes[i], dim_of(x, 2 + i), window.auto_pad == SAME_UPPER);
        else
            place_padded(l, &window.axes[i], dim_of(x, 2 + i), attr_int(l, node, "ceil_mode", 0));
    return window;
}

void window_append(Lowering *l, Shape *space, const Window *window)
{
    for (int i = 0; i < window->rank; i++)
        append_dim(l, space, window->axes[i].count);
    for (int i = 0; i < window->rank; i++)
        append_dim(l, space, number(l, window->axes[i].taps));
}

Expr window_source(Lowering *l, const WindowAxis *axis, Expr position, Expr tap)
{
    Expr start = expr_sub(l->x, expr_scale(l->x, position, axis->stride), axis->before);
    return expr_add(l->x, start, expr_scale(l->x, tap, axis->dilation));
}
