/* ONNX Runtime's operators from codes to codes. Each dequantises its inputs, does what its twin does, and
 * quantises the result. A tensor's scale and zero point are the two inputs that follow it. */
#include "lower/activation.h"
#include "lower/quantised.h"
#include "lower/twin.h"

static Value real_input(Lowering *l, const Node *node, int k)
{
    return dequantised(l, node, input(l, node, k), k + 1, k + 2);
}

/* By the scale that is input k, to the type of the zero point after it, or else to that of input `like`. */
static Value quantised(Lowering *l, const Node *node, Value y, int k, int like)
{
    Value zero = has_input(node, k + 1) ? scalar_input(l, node, k + 1) : NULL;
    Type type = input_type(l, node, zero ? k + 1 : like);
    if (type != FUSECL_UINT8 && type != FUSECL_INT8)
        invalid(l, "it cannot quantise to %s", fusecl_type_name(type));
    return to_integers(l, divide(l, y, cast(l, scalar_input(l, node, k), y->type)), zero, type);
}

static Value binary(Lowering *l, const Node *node)
{
    Value a = real_input(l, node, 0), b = real_input(l, node, 3);
    return quantised(l, node, ir_map(l->ir, (Op)l->row->variant, a, b, NULL), 6, 0);
}

static Value choice(Lowering *l, const Node *node)
{
    Value condition = input(l, node, 0), a = real_input(l, node, 1), b = real_input(l, node, 4);
    return quantised(l, node, where(l, condition, a, b), 7, 1);
}

static Value activation(Lowering *l, const Node *node)
{
    Activation f = activation_named(l, node->op + strlen("QLinear"));
    f.alpha = attr_float(l, node, "alpha", (float)f.alpha);
    return quantised(l, node, activate(l, f, real_input(l, node, 0)), 3, 0);
}

/* It has the meaning of Softmax in the opset that its attribute names. */
static Value normalised(Lowering *l, const Node *node)
{
    Value x = real_input(l, node, 0);
    int axis = attr_axis(l, node, -1, rank_of(x));
    int end = attr_count(l, node, "opset", 0) < 13 ? rank_of(x) : axis + 1;
    return quantised(l, node, softmax(l, x, axis_range(axis, end)), 3, 0);
}

static Value pool(Lowering *l, const Node *node)
{
    Value x = real_input(l, node, 0);
    int channels = channel_axis(l, node, x, false);
    Value y = twin(l, node, node->op + strlen("QLinear"), (Value[]){move_axis(l, x, channels, 1)}, 1);
    return quantised(l, node, move_axis(l, y, 1, channels), 3, 0);
}

static Value average(Lowering *l, const Node *node)
{
    return quantised(l, node, twin(l, node, "ReduceMean", (Value[]){real_input(l, node, 0)}, 1), 3, 0);
}

/* The result's scale and zero point come first. */
static Value joined(Lowering *l, const Node *node)
{
    int count = node->inputs.count / 3;
    if (node->inputs.count % 3 != 2)
        invalid(l, "each tensor must come with a scale and a zero point");
    Value *pieces = NEW_ARRAY(l->arena, Value, count);
    for (int i = 0; i < count; i++)
        pieces[i] = quantised(l, node, real_input(l, node, 2 + 3 * i), 0, 2);
    return twin(l, node, "Concat", pieces, count);
}

/* alpha * (A * B + C), where C is in the units of the product. Without a scale, the result stays a float. */
static Value gemm(Lowering *l, const Node *node)
{
    bool a_turned = attr_int(l, node, "transA", 0), b_turned = attr_int(l, node, "transB", 0);
    Value a = centred(l, node, 0, 2, a_turned), b = centred(l, node, 3, 5, !b_turned);
    if (rank_of(a) != 2 || rank_of(b) != 2)
        invalid(l, "%s and %s must be matrices", describe(l, input(l, node, 0)),
                describe(l, input(l, node, 3)));
    Value y = matmul(l, swap_axes(l, a, 0, a_turned), swap_axes(l, b, 0, b_turned));
    y = cast(l, has_input(node, 6) ? add(l, y, broadcast_like(l, input(l, node, 6), y)) : y, FUSECL_FLOAT32);
    Value unit = times(l, scalar_input(l, node, 1), attr_float(l, node, "alpha", 1));
    y = mul(l, y, mul(l, unit, per_axis(l, input(l, node, 4), y, 1)));
    return has_input(node, 7) ? quantised(l, node, y, 7, 0) : y;
}

static const Operator ROWS[] = {
    {"com.microsoft::QGemm", 1, 5, 9, "alpha transA transB", gemm, .types = AS_GIVEN},
    {"com.microsoft::QLinearAdd", 1, 7, 8, "", binary, .variant = OP_ADD},
    {"com.microsoft::QLinearAveragePool", 1, 4, 5,
     "auto_pad ceil_mode channels_last count_include_pad dilations kernel_shape pads strides", pool,
     .types = AS_GIVEN},
    {"com.microsoft::QLinearConcat", 1, 5, MANY, "axis", joined, .types = AS_GIVEN},
    {"com.microsoft::QLinearGlobalAveragePool", 1, 4, 5, "channels_last", pool, .types = AS_GIVEN},
    {"com.microsoft::QLinearLeakyRelu", 1, 4, 5, "alpha", activation, .types = AS_GIVEN},
    {"com.microsoft::QLinearMul", 1, 7, 8, "", binary, .variant = OP_MUL},
    {"com.microsoft::QLinearReduceMean", 1, 4, 5, "axes keepdims", average, .types = AS_GIVEN},
    {"com.microsoft::QLinearSigmoid", 1, 4, 5, "", activation, .types = AS_GIVEN},
    {"com.microsoft::QLinearSoftmax", 1, 4, 5, "axis opset", normalised, .types = AS_GIVEN},
    {"com.microsoft::QLinearWhere", 1, 8, 9, "", choice, .types = AS_GIVEN},
    {0},
};

const OperatorFamily QLINEAR_OPERATORS = {"From codes to codes", ROWS};
