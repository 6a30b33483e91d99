/* Convolutions, pools and sums as ONNX Runtime's optimisers rewrite them. */
#include "lower/activation.h"
#include "lower/twin.h"
#include "lower/window.h"

static Value biased_convolution(Lowering *l, const Node *node, Value x, Value weights)
{
    return twin(l, node, "Conv", (Value[]){x, weights, optional_input(l, node, 2)}, 2 + has_input(node, 2));
}

/* activation(Conv(X, W, B) + Z) */
static Value fused_convolution(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0), y = biased_convolution(l, node, x, input(l, node, 1));
    y = has_input(node, 3) ? add(l, y, broadcast_like(l, input(l, node, 3), y)) : y;
    const char *name = attr_string(l, node, "activation", "");
    if (!*name)
        return y;
    Activation f = activation_named(l, name);
    const Attribute *given = attr(l, node, "activation_params", ATTRIBUTE_FLOATS);
    if ((given ? given->count : 0) < f.parameter_count)
        invalid(l, "'activation_params' must have %d values for %s", f.parameter_count, name);
    for (int k = 0; given && k < f.parameter_count; k++)
        *(k ? &f.beta : &f.alpha) = given->floats[k];
    return activate(l, f, y);
}

static Value channels_first(Lowering *l, const Node *node, int k)
{
    Value x = ranked_input(l, node, k, 3, MAX_RANK);
    return move_axis(l, x, rank_of(x) - 1, 1);
}

static Value convolution_with_channels_last(Lowering *l, const Node *node)
{
    Value x = channels_first(l, node, 0), weights = channels_first(l, node, 1);
    return move_axis(l, biased_convolution(l, node, x, weights), 1, rank_of(x) - 1);
}

static Value pool_with_channels_last(Lowering *l, const Node *node)
{
    Value x = channels_first(l, node, 0);
    return move_axis(l, twin(l, node, "MaxPool", &x, 1), 1, rank_of(x) - 1);
}

/* X + bias + skip */
static Value biased_sum(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    x = add(l, x, broadcast_like(l, input(l, node, 1), x));
    return add(l, x, broadcast_like(l, input(l, node, 2), x));
}

static const Operator ROWS[] = {
    {"com.microsoft::BiasAdd", 1, 3, 3, "", biased_sum, .types = FLOATS},
    {"com.microsoft::FusedConv", 1, 2, 4, CONVOLUTION "activation activation_params", fused_convolution,
     .types = FLOATS},
    {"com.microsoft::NhwcConv", 1, 2, 3, CONVOLUTION, convolution_with_channels_last, .types = FLOATS},
    {"com.microsoft::NhwcMaxPool", 1, 1, 1, "auto_pad ceil_mode dilations kernel_shape pads strides",
     pool_with_channels_last, .types = AS_GIVEN},
    {0},
};

const OperatorFamily FUSED_OPERATORS = {"Rewritten convolutions, pools and sums", ROWS};
