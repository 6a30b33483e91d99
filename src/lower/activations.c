/* Activation functions. */
#include "lower/activation.h"

#include <strings.h>

enum {
    RELU,
    TANH,
    SIGMOID,
    SOFTSIGN,
    SOFTPLUS,
    LEAKY_RELU,
    THRESHOLDED_RELU,
    ELU,
    HARD_SIGMOID,
    AFFINE,
    SCALED_TANH
};

Activation activation_named(Lowering *l, const char *name)
{
    static const char *const NAMES[] = {"Relu",        "Tanh",      "Sigmoid",         "Softsign",
                                        "Softplus",    "LeakyRelu", "ThresholdedRelu", "Elu",
                                        "HardSigmoid", "Affine",    "ScaledTanh"};
    for (int kind = 0; kind < COUNT_OF(NAMES); kind++)
        if (!strcasecmp(name, NAMES[kind]))
            return (Activation){kind, (kind >= LEAKY_RELU) + (kind >= HARD_SIGMOID),
                                .alpha = kind == LEAKY_RELU     ? 0.01f
                                         : kind == HARD_SIGMOID ? 0.2f
                                                                : 1,
                                .beta = kind == HARD_SIGMOID ? 0.5 : kind == SCALED_TANH};
    unsupported(l, "the activation '%.64s' is not supported", name);
}

/* x < 0 ? alpha * (exp(rate * x) - 1) : x */
static Value exponential_unit(Lowering *l, Value x, double alpha, double rate)
{
    Value curve = ir_map(l->ir, OP_EXPM1, times(l, x, rate), NULL, NULL);
    return where(l, is_negative(l, x), times(l, curve, alpha), x);
}

/* log(1 + exp(x)), in a form that cannot overflow */
static Value softplus(Lowering *l, Value x)
{
    Value tail = ir_map(l->ir, OP_LOG1P, exponential(l, negate(l, magnitude(l, x))), NULL, NULL);
    return add(l, maximum(l, x, scalar_like(l, x, 0)), tail);
}

Value activate(Lowering *l, Activation f, Value x)
{
    switch (f.kind) {
    case RELU: return maximum(l, x, scalar_like(l, x, 0));
    case TANH: return hyperbolic_tangent(l, x);
    case SIGMOID: return sigmoid(l, x);
    case SOFTSIGN: return divide(l, x, plus(l, magnitude(l, x), 1));
    case SOFTPLUS: return softplus(l, x);
    case LEAKY_RELU: return where(l, is_negative(l, x), times(l, x, f.alpha), x);
    case THRESHOLDED_RELU: return where(l, less(l, scalar_like(l, x, f.alpha), x), x, scalar_like(l, x, 0));
    case ELU: return exponential_unit(l, x, f.alpha, 1);
    case HARD_SIGMOID: return clamp(l, plus(l, times(l, x, f.alpha), f.beta), 0, 1);
    case AFFINE: return plus(l, times(l, x, f.alpha), f.beta);
    default: return times(l, hyperbolic_tangent(l, times(l, x, f.beta)), f.alpha);
    }
}

static Value by_name(Lowering *l, const Node *node)
{
    Activation f = activation_named(l, node->op);
    f.alpha = attr_float(l, node, "alpha", (float)f.alpha);
    f.beta = attr_float(l, node, "beta", (float)f.beta);
    return activate(l, f, input(l, node, 0));
}

static Value parametric_relu(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0), slope = input(l, node, 1);
    if (node->opset < 7 && rank_of(x) > 1 && rank_of(slope) == 1 && size_of(slope, 0) > 1)
        slope = along_axis(l, slope, x, 1);
    return where(l, is_negative(l, x), mul(l, x, broadcast_like(l, slope, x)), x);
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

static Value mish(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    return mul(l, x, hyperbolic_tangent(l, softplus(l, x)));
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
    {"Elu", 1, 1, 1, "alpha", by_name, .types = FLOATS},
    {"Gelu", 20, 1, 1, "approximate", gelu, .types = FLOATS},
    {"HardSigmoid", 1, 1, 1, "alpha beta", by_name, .types = FLOATS},
    {"HardSwish", 14, 1, 1, "", hard_swish, .types = FLOATS},
    {"Hardmax", 1, 1, 1, "axis", over_trailing_axes, FLOATS, .variant = HARDMAX},
    {"Hardmax", 13, 1, 1, "axis", over_one_axis, FLOATS, .variant = HARDMAX},
    {"LeakyRelu", 1, 1, 1, "alpha", by_name, .types = FLOATS},
    {"LogSoftmax", 1, 1, 1, "axis", over_trailing_axes, FLOATS, .variant = LOG_SOFTMAX},
    {"LogSoftmax", 13, 1, 1, "axis", over_one_axis, FLOATS, .variant = LOG_SOFTMAX},
    {"Mish", 18, 1, 1, "", mish, .types = FLOATS},
    {"PRelu", 1, 2, 2, "", parametric_relu, .types = AS_GIVEN},
    {"Relu", 1, 1, 1, "", by_name, .types = AS_GIVEN},
    {"Selu", 6, 1, 1, "alpha gamma", selu, .types = FLOATS},
    {"Shrink", 9, 1, 1, "bias lambd", shrink, .types = WIDENED},
    {"Sigmoid", 1, 1, 1, "", by_name, .types = AS_GIVEN},
    {"Softmax", 1, 1, 1, "axis", over_trailing_axes, FLOATS, .variant = SOFTMAX},
    {"Softmax", 13, 1, 1, "axis", over_one_axis, FLOATS, .variant = SOFTMAX},
    {"Softplus", 1, 1, 1, "", by_name, .types = FLOATS},
    {"Softsign", 1, 1, 1, "", by_name, .types = FLOATS},
    {"Swish", 24, 1, 1, "alpha", swish, .types = FLOATS},
    {"Tanh", 1, 1, 1, "", by_name, .types = AS_GIVEN},
    {"ThresholdedRelu", 10, 1, 1, "alpha", by_name, .types = FLOATS},
    {0},
};

const OperatorFamily ACTIVATION_OPERATORS = {"Activations", ROWS};
