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

Value convolve(Lowering *l, const Node *node, Value x, Value weights)
{
    Window window = window_over(l, node, x, weights);
    int64_t groups = attr_count(l, node, "group", 1), channels = size_of(weights, 0);
    if (channels % groups || size_of(x, 1) != saturating_mul(size_of(weights, 1), groups))
        invalid(l, "the weights %s do not suit the input %s with group=%" PRId64, describe(l, weights),
                describe(l, x), groups);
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

static const Operator ROWS[] = {
    {"Conv", 1, 2, 3, "auto_pad dilations group kernel_shape pads strides", convolution, .types = FLOATS},
    {0},
};

const OperatorFamily CONVOLUTION_OPERATORS = {"Convolutions", ROWS};
