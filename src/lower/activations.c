/* Activation functions. */
#include "lower/operator.h"

static Value relu(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    return maximum(l, x, scalar_like(l, x, 0));
}

static Value logistic(Lowering *l, const Node *node)
{
    return sigmoid(l, input(l, node, 0));
}

static Value hyperbolic(Lowering *l, const Node *node)
{
    return hyperbolic_tangent(l, input(l, node, 0));
}

static Value leaky_relu(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    return where(l, is_negative(l, x), times(l, x, attr_float(l, node, "alpha", 0.01f)), x);
}

static Value parametric_relu(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0), slope = input(l, node, 1);
    if (node->opset < 7 && rank_of(x) > 1 && rank_of(slope) == 1 && size_of(slope, 0) > 1)
        slope = along_axis(l, slope, x, 1);
    return where(l, is_negative(l, x), mul(l, x, broadcast_like(l, slope, x)), x);
}

static Value thresholded_relu(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0), alpha = scalar_like(l, x, attr_float(l, node, "alpha", 1));
    return where(l, less(l, alpha, x), x, scalar_like(l, x, 0));
}

/* x < 0 ? alpha * (exp(rate * x) - 1) : x */
static Value exponential_unit(Lowering *l, Value x, double alpha, double rate)
{
    Value curve = ir_map(l->ir, OP_EXPM1, times(l, x, rate), NULL, NULL);
    return where(l, is_negative(l, x), times(l, curve, alpha), x);
}

static Value elu(Lowering *l, const Node *node)
{
    return exponential_unit(l, input(l, node, 0), attr_float(l, node, "alpha", 1), 1);
}

static Value celu(Lowering *l, const Node *node)
{
    double alpha = attr_float(l, node, "alpha", 1);
    return exponential_unit(l, input(l, node, 0), alpha, 1 / alpha);
}

static Value selu(Lowering *l, const Node *node)
{
    Value unit = exponential_unit(l, input(l, node, 0), attr_float(l, node, "alpha", 1.67326319f), 1);
    return times(l, unit, attr_float(l, node, "gamma", 1.05070102f));
}

static Value hard_sigmoid(Lowering *l, const Node *node)
{
    Value scaled = times(l, input(l, node, 0), attr_float(l, node, "alpha", 0.2f));
    return clamp(l, plus(l, scaled, attr_float(l, node, "beta", 0.5f)), 0, 1);
}

static Value hard_swish(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    return mul(l, x, clamp(l, plus(l, times(l, x, 1.0 / 6), 0.5), 0, 1));
}

/* x * sigmoid(alpha * x) */
static Value swish(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    return mul(l, x, sigmoid(l, times(l, x, attr_float(l, node, "alpha", 1))));
}

/* log(1 + exp(x)), in a form that cannot overflow */
static Value softplus(Lowering *l, const Node *node)
{
    Value small = exponential(l, negate(l, magnitude(l, input(l, node, 0))));
    Value tail = ir_map(l->ir, OP_LOG1P, small, NULL, NULL);
    return add(l, relu(l, node), tail);
}

static Value mish(Lowering *l, const Node *node)
{
    return mul(l, input(l, node, 0), hyperbolic_tangent(l, softplus(l, node)));
}

static Value softsign(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    return divide(l, x, plus(l, magnitude(l, x), 1));
}

static Value gelu(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    if (attr_choice(l, node, "approximate", "none tanh")) {
        /* (1 + tanh(y)) / 2 = sigmoid(2y), with y = sqrt(2 / pi) * (x + 0.044715 x^3) */
        Value cubic = add(l, x, times(l, power(l, x, 3), 0.044715));
        return mul(l, x, sigmoid(l, times(l, cubic, 1.5957691216057308)));
    }
    Value error = ir_map(l->ir, OP_ERF, times(l, x, sqrt(0.5)), NULL, NULL);
    return mul(l, times(l, x, 0.5), plus(l, error, 1));
}

static Value shrink(Lowering *l, const Node *node)
{
    Value given = input(l, node, 0), x = type_is_float(given->type) ? given : cast(l, given, FUSECL_FLOAT32);
    double limit = attr_float(l, node, "lambd", 0.5f), bias = attr_float(l, node, "bias", 0);
    Value above = where(l, less(l, scalar_like(l, x, limit), x), plus(l, x, -bias), scalar_like(l, x, 0));
    return cast(l, where(l, less(l, x, scalar_like(l, x, -limit)), plus(l, x, bias), above), given->type);
}

/* ---- Softmax and its kin ---- */

enum { SOFTMAX, LOG_SOFTMAX, HARDMAX };

static Value maximum_along(Lowering *l, Value x, int axis)
{
    if (l->row->variant != HARDMAX)
        return (l->row->variant == SOFTMAX ? softmax : log_softmax)(l, x, 1u << axis);
    Value first = position_of_extreme(l, OP_MAX, x, axis, false);
    return cast(l, equal(l, positions(l, &x->shape, axis), first), x->type);
}

static Value over_one_axis(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    return maximum_along(l, x, attr_axis(l, node, -1, rank_of(x)));
}

static Value over_trailing_axes(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    int axis = attr_axis(l, node, 1, rank_of(x));
    Shape rows = {0};
    append_dims(l, &rows, x, 0, axis);
    append_dim(l, &rows, volume(l, x, axis_range(axis, rank_of(x))));
    return reshape(l, maximum_along(l, reshape(l, x, &rows), axis), &x->shape);
}

static const Operator ROWS[] = {
    {"Celu", 12, 1, 1, "alpha", celu, .types = FLOATS},
    {"Elu", 1, 1, 1, "alpha", elu, .types = FLOATS},
    {"Gelu", 20, 1, 1, "approximate", gelu, .types = FLOATS},
    {"HardSigmoid", 1, 1, 1, "alpha beta", hard_sigmoid, .types = FLOATS},
    {"HardSwish", 14, 1, 1, "", hard_swish, .types = FLOATS},
    {"Hardmax", 1, 1, 1, "axis", over_trailing_axes, FLOATS, .variant = HARDMAX},
    {"Hardmax", 13, 1, 1, "axis", over_one_axis, FLOATS, .variant = HARDMAX},
    {"LeakyRelu", 1, 1, 1, "alpha", leaky_relu, .types = FLOATS},
    {"LogSoftmax", 1, 1, 1, "axis", over_trailing_axes, FLOATS, .variant = LOG_SOFTMAX},
    {"LogSoftmax", 13, 1, 1, "axis", over_one_axis, FLOATS, .variant = LOG_SOFTMAX},
    {"Mish", 18, 1, 1, "", mish, .types = FLOATS},
    {"PRelu", 1, 2, 2, "", parametric_relu, .types = AS_GIVEN},
    {"Relu", 1, 1, 1, "", relu, .types = AS_GIVEN},
    {"Selu", 6, 1, 1, "alpha gamma", selu, .types = FLOATS},
    {"Shrink", 9, 1, 1, "bias lambd", shrink, .types = WIDENED},
    {"Sigmoid", 1, 1, 1, "", logistic, .types = AS_GIVEN},
    {"Softmax", 1, 1, 1, "axis", over_trailing_axes, FLOATS, .variant = SOFTMAX},
    {"Softmax", 13, 1, 1, "axis", over_one_axis, FLOATS, .variant = SOFTMAX},
    {"Softplus", 1, 1, 1, "", softplus, .types = FLOATS},
    {"Softsign", 1, 1, 1, "", softsign, .types = FLOATS},
    {"Swish", 24, 1, 1, "alpha", swish, .types = FLOATS},
    {"Tanh", 1, 1, 1, "", hyperbolic, .types = AS_GIVEN},
    {"ThresholdedRelu", 10, 1, 1, "alpha", thresholded_relu, .types = FLOATS},
    {0},
};

const OperatorFamily ACTIVATION_OPERATORS = {"Activations", ROWS};
