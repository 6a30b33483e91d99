/* Activation functions. */
#include "lower/activation.h"

enum {
    AFFINE,
    CLIP,
    ELU,
    HARD_SIGMOID,
    HARD_SWISH,
    LEAKY_RELU,
    PARAMETRIC_SOFTPLUS,
    RELU,
    SCALED_TANH,
    SELU,
    SIGMOID,
    SOFTPLUS,
    SOFTSIGN,
    SWISH,
    TANH,
    THRESHOLDED_RELU,
};

Activation activation_named(Lowering *l, const char *name)
{
    static const struct {
        const char *name;
        Activation function;
    } NAMED[] = {
        {"Affine", {AFFINE, 2, .alpha = 1}},
        {"Clip", {CLIP, 2, -INFINITY, INFINITY}},
        {"Elu", {ELU, 1, .alpha = 1}},
        {"HardSigmoid", {HARD_SIGMOID, 2, 0.2f, 0.5}},
        {"HardSwish", {.kind = HARD_SWISH}},
        {"LeakyRelu", {LEAKY_RELU, 1, .alpha = 0.01f}},
        {"ParametricSoftplus", {PARAMETRIC_SOFTPLUS, 2, 1, 1}},
        {"QuickGelu", {SWISH, 1, .alpha = 1.702f}},
        {"Relu", {.kind = RELU}},
        {"ScaledTanh", {SCALED_TANH, 2, 1, 1}},
        {"Selu", {SELU, 2, 1.67326319f, 1.05070102f}},
        {"Sigmoid", {.kind = SIGMOID}},
        {"Silu", {SWISH, 0, .alpha = 1}},
        {"Softplus", {.kind = SOFTPLUS}},
        {"Softsign", {.kind = SOFTSIGN}},
        {"Swish", {SWISH, 1, .alpha = 1}},
        {"Tanh", {.kind = TANH}},
        {"ThresholdedRelu", {THRESHOLDED_RELU, 1, .alpha = 1}},
    };
    for (int i = 0; i < COUNT_OF(NAMED); i++)
        if (strings_match_in_any_case(name, NAMED[i].name))
            return NAMED[i].function;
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
    case CLIP: return clamp(l, x, f.alpha, f.beta);
    case HARD_SWISH: return mul(l, x, clamp(l, plus(l, times(l, x, 1.0 / 6), 0.5), 0, 1));
    case PARAMETRIC_SOFTPLUS: return times(l, softplus(l, times(l, x, f.beta)), f.alpha);
    case SELU: return times(l, exponential_unit(l, x, f.alpha, 1), f.beta);
    case SWISH: return mul(l, x, sigmoid(l, times(l, x, f.alpha)));
    default: return times(l, hyperbolic_tangent(l, times(l, x, f.beta)), f.alpha);
    }
}

static Value by_name(Lowering *l, const Node *node)
{
    Activation f = activation_named(l, node->op);
    f.alpha = attr_float(l, node, "alpha", (float)f.alpha);
    f.beta = attr_float(l, node, f.kind == SELU ? "gamma" : "beta", (float)f.beta);
    return activate(l, f, input(l, node, 0));
}

static Value parametric_relu(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0), slope = input(l, node, 1);
    if (node->opset < 7 && rank_of(x) > 1 && rank_of(slope) == 1 && !size_is(dim_of(slope, 0), 1))
        slope = along_axis(l, slope, x, 1);
    return where(l, is_negative(l, x), mul(l, x, broadcast_like(l, slope, x)), x);
}

static Value celu(Lowering *l, const Node *node)
{
    double alpha = attr_float(l, node, "alpha", 1);
    return exponential_unit(l, input(l, node, 0), alpha, 1 / alpha);
}

static Value mish(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    return mul(l, x, hyperbolic_tangent(l, softplus(l, x)));
}

Value gelu(Lowering *l, Value x, bool approximate)
{
    if (approximate) {
        /* (1 + tanh(y)) / 2 = sigmoid(2y), with y = sqrt(2 / pi) * (x + 0.044715 x^3) */
        Value cubic = add(l, x, times(l, power(l, x, 3), 0.044715));
        return mul(l, x, sigmoid(l, times(l, cubic, 1.5957691216057308)));
    }
    Value error = ir_map(l->ir, OP_ERF, times(l, x, sqrt(0.5)), NULL, NULL);
    return mul(l, times(l, x, 0.5), plus(l, error, 1));
}

enum { EXACT, APPROXIMATE };

/* Some of ONNX Runtime's forms add a bias first. */
static Value biased_input(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    return has_input(node, 1) ? add(l, x, broadcast_like(l, input(l, node, 1), x)) : x;
}

static Value gaussian_unit(Lowering *l, const Node *node)
{
    bool approximate = l->row->variant == APPROXIMATE || attr_choice(l, node, "approximate", "none tanh");
    return gelu(l, biased_input(l, node), approximate);
}

/* SwiGLU and GeGLU: an activation of the first input, times the second. */
static Value gated_unit(Lowering *l, const Node *node)
{
    Value gate = input(l, node, 0);
    Activation swish = {SWISH, .alpha = attr_float(l, node, "alpha", 1)};
    gate = l->row->variant == SWISH ? activate(l, swish, gate)
                                    : gelu(l, gate, attr_choice(l, node, "approximate", "none tanh"));
    return mul(l, gate, shaped(l, input(l, node, 1), &gate->shape, "input 1"));
}

/* The first half of each row, times the Gelu of the second. */
static Value gated_gaussian_unit(Lowering *l, const Node *node)
{
    Value x = biased_input(l, node);
    int last = checked_axis(l, -1, rank_of(x));
    if (!size_is_multiple(dim_of(x, last), 2))
        invalid(l, "the rows of %s cannot be halved", describe(l, x));
    Expr half = expr_div(l->x, dim_of(x, last), number(l, 2));
    Value gate = gelu(l, ir_slice(l->ir, x, last, half, 1, half), false);
    return mul(l, ir_slice(l->ir, x, last, number(l, 0), 1, half), gate);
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
    {"GeGLU", 29, 2, 2, "approximate", gated_unit, .types = FLOATS},
    {"Gelu", 20, 1, 1, "approximate", gaussian_unit, .types = FLOATS},
    {"HardSigmoid", 1, 1, 1, "alpha beta", by_name, .types = FLOATS},
    {"HardSwish", 14, 1, 1, "", by_name, .types = FLOATS},
    {"Hardmax", 1, 1, 1, "axis", over_trailing_axes, FLOATS, .variant = HARDMAX},
    {"Hardmax", 13, 1, 1, "axis", over_one_axis, FLOATS, .variant = HARDMAX},
    {"LeakyRelu", 1, 1, 1, "alpha", by_name, .types = FLOATS},
    {"LogSoftmax", 1, 1, 1, "axis", over_trailing_axes, FLOATS, .variant = LOG_SOFTMAX},
    {"LogSoftmax", 13, 1, 1, "axis", over_one_axis, FLOATS, .variant = LOG_SOFTMAX},
    {"Mish", 18, 1, 1, "", mish, .types = FLOATS},
    {"PRelu", 1, 2, 2, "", parametric_relu, .types = AS_GIVEN},
    {"Relu", 1, 1, 1, "", by_name, .types = AS_GIVEN},
    {"Selu", 6, 1, 1, "alpha gamma", by_name, .types = FLOATS},
    {"Shrink", 9, 1, 1, "bias lambd", shrink, .types = WIDENED},
    {"Sigmoid", 1, 1, 1, "", by_name, .types = AS_GIVEN},
    {"Softmax", 1, 1, 1, "axis", over_trailing_axes, FLOATS, .variant = SOFTMAX},
    {"Softmax", 13, 1, 1, "axis", over_one_axis, FLOATS, .variant = SOFTMAX},
    {"Softplus", 1, 1, 1, "", by_name, .types = FLOATS},
    {"Softsign", 1, 1, 1, "", by_name, .types = FLOATS},
    {"SwiGLU", 28, 2, 2, "alpha", gated_unit, FLOATS, .variant = SWISH},
    {"Swish", 24, 1, 1, "alpha", by_name, .types = FLOATS},
    {"Tanh", 1, 1, 1, "", by_name, .types = AS_GIVEN},
    {"ThresholdedRelu", 10, 1, 1, "alpha", by_name, .types = FLOATS},
    {"com.microsoft::BiasGelu", 1, 2, 2, "", gaussian_unit, .types = FLOATS},
    {"com.microsoft::BiasSplitGelu", 1, 2, 2, "", gated_gaussian_unit, .types = FLOATS},
    {"com.microsoft::FastGelu", 1, 1, 2, "", gaussian_unit, FLOATS, .variant = APPROXIMATE},
    {"com.microsoft::Gelu", 1, 1, 1, "", gaussian_unit, .types = FLOATS},
    {"com.microsoft::QuickGelu", 1, 1, 1, "alpha", by_name, .types = FLOATS},
    {0},
};

const OperatorFamily ACTIVATION_OPERATORS = {"Activations", ROWS};
