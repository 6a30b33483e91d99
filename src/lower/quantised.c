/* Quantised tensors: real = (code - zero point) * scale. */
#include "lower/quantised.h"

#include "lower/twin.h"
#include "lower/window.h"

/* ---- Scales and zero points ---- */

Value per_block(Lowering *l, Value blocks, Value x, int axis, int64_t size, const char *name)
{
    Shape shape = x->shape;
    shape.dims[axis] = expr_ceil_div(l->x, dim_of(x, axis), size);
    View view = {.index = ir_coordinates(l->x, &x->shape)};
    view.index.at[axis] = expr_div(l->x, view.index.at[axis], number(l, size));
    return ir_view(l->ir, shaped(l, blocks, &shape, name), &x->shape, &view);
}

Value per_axis(Lowering *l, Value parameter, Value x, int64_t axis)
{
    bool is_vector = rank_of(parameter) == 1 && shape_is_free(&parameter->shape) && axis >= -rank_of(x) &&
                     axis < rank_of(x) &&
                     size_agrees(dim_of(parameter, 0), dim_of(x, checked_axis(l, axis, rank_of(x))));
    if (!is_vector && shape_is_single(&parameter->shape))
        return reshape(l, parameter, &(Shape){0});
    return along_axis(l, parameter, x, checked_axis(l, axis, rank_of(x)));
}

/* Input k of QuantizeLinear or DequantizeLinear, as `type`. */
static Value parameter_for(Lowering *l, const Node *node, int k, Value x, Type type)
{
    Value parameter = cast(l, input(l, node, k), type);
    if (!attr_int(l, node, "block_size", 0) ||
        (!shape_is_free(&parameter->shape) && shape_is_single(&parameter->shape)))
        return per_axis(l, parameter, x, attr_int(l, node, "axis", 1));
    return per_block(l, parameter, x, attr_axis(l, node, 1, rank_of(x)), attr_count(l, node, "block_size", 0),
                     k == 1 ? "the scale" : "the zero point");
}

Value dequantised(Lowering *l, const Node *node, Value codes, int scale, int zero)
{
    Value x = cast(l, codes, FUSECL_FLOAT32);
    x = has_input(node, zero) ? sub(l, x, cast(l, scalar_input(l, node, zero), x->type)) : x;
    return mul(l, x, cast(l, scalar_input(l, node, scale), x->type));
}

Value to_integers(Lowering *l, Value x, Value zero, Type type)
{
    int bits = fusecl_type_bits(type) - type_is_signed(type);
    x = cast(l, round_even(l, widened(l, x)), FUSECL_FLOAT32);
    x = zero ? add(l, x, cast(l, zero, x->type)) : x;
    if (!type_is_primitive(type))
        x = clamp(l, x, type_is_signed(type) ? -(1 << bits) : 0, (1 << bits) - 1);
    return cast(l, x, number_type(type));
}

/* ---- Conversions ---- */

/* The type in which QuantizeLinear divides. Before opset 23 that was left open. */
static Type division_type(Lowering *l, const Node *node)
{
    Type scale = input_type(l, node, 1);
    bool named = node->opset >= 23 && (scale == FUSECL_FLOAT16 || scale == FUSECL_BFLOAT16);
    Type type = attr_type(l, node, "precision", named ? scale : FUSECL_FLOAT32);
    if (!type_is_float(type) || fusecl_type_bits(type) < 16)
        unsupported(l, "it cannot divide in %s", fusecl_type_name(type));
    return type;
}

/* The nearest number of this float type, held in a float32 or a float64. */
static Value rounded(Lowering *l, Value x, Type type)
{
    return widened(l, decode(l, encode(l, x, type, (Rounding){0}), type));
}

static Value quantise(Lowering *l, const Node *node)
{
    Type otherwise = has_input(node, 2) ? input_type(l, node, 2) : FUSECL_UINT8;
    Type type = attr_type(l, node, "output_dtype", otherwise), precision = division_type(l, node);
    if (type == FUSECL_BOOL || fusecl_type_bits(type) > 16 || (has_input(node, 2) && type != otherwise))
        invalid(l, "it cannot quantise to %s", fusecl_type_name(type));
    Value x = rounded(l, input(l, node, 0), precision);
    Value scale = rounded(l, parameter_for(l, node, 1, x, x->type), precision);
    x = rounded(l, divide(l, x, scale), precision);
    Value zero = has_input(node, 2) ? parameter_for(l, node, 2, x, x->type) : NULL;
    Rounding rounding = {.saturate = attr_int(l, node, "saturate", 1)};
    x = type_is_float(type) ? encode(l, zero ? add(l, x, zero) : x, type, rounding)
                            : to_integers(l, x, zero, type);
    set_output_codes(l, node, 0, x, type);
    return NULL;
}

static Value dequantise(Lowering *l, const Node *node)
{
    Value x = cast(l, input(l, node, 0), FUSECL_FLOAT32);
    if (has_input(node, 2))
        x = sub(l, x, parameter_for(l, node, 2, x, x->type));
    set_output_as(l, node, 0, mul(l, x, parameter_for(l, node, 1, x, x->type)),
                  attr_type(l, node, "output_dtype", input_type(l, node, 1)));
    return NULL;
}

typedef struct Bytes {
    Value codes, scale, zero;
} Bytes;

/* The range takes in zero. If it is empty, the scale is 1. */
static Bytes spread_over_bytes(Lowering *l, Value x)
{
    Value zero = scalar_like(l, x, 0);
    unsigned all = axis_range(0, rank_of(x));
    Value low = minimum(l, ir_reduce(l->ir, OP_MIN, x, all), zero);
    Value range = sub(l, maximum(l, ir_reduce(l->ir, OP_MAX, x, all), zero), low);
    Value scale =
        where(l, equal(l, range, zero), scalar_like(l, x, 1), divide(l, range, scalar_like(l, x, 255)));
    Value zero_point = to_integers(l, negate(l, divide(l, low, scale)), NULL, FUSECL_UINT8);
    return (Bytes){to_integers(l, divide(l, x, scale), zero_point, FUSECL_UINT8), scale, zero_point};
}

static Value quantise_dynamically(Lowering *l, const Node *node)
{
    Bytes x = spread_over_bytes(l, input(l, node, 0));
    set_output(l, node, 1, x.scale);
    set_output(l, node, 2, x.zero);
    return x.codes;
}

/* ---- Products ---- */

/* For a whole matrix, or for each of its rows (axis -2) or columns (-1), perhaps in each of a batch. */
static Value per_line(Lowering *l, Value parameter, Value x, int axis)
{
    return rank_of(parameter) > 1 ? parameter : per_axis(l, parameter, x, axis);
}

Value centred(Lowering *l, const Node *node, int k, int zero, int axis)
{
    Value x = input(l, node, k);
    x = cast(l, x, type_is_float(x->type) ? FUSECL_FLOAT32 : FUSECL_INT32);
    if (!has_input(node, zero))
        return x;
    return sub(l, x, broadcast_like(l, per_line(l, cast(l, input(l, node, zero), x->type), x, axis), x));
}

/* The inputs of both QLinear operators are a, its scale and zero point, b with its own, and those of y. */
static Value requantised(Lowering *l, const Node *node, Value sum, int a_axis, int b_axis)
{
    Value scales[3], y = cast(l, sum, FUSECL_FLOAT32);
    for (int i = 0; i < 3; i++)
        scales[i] =
            per_line(l, cast(l, input(l, node, i < 2 ? 1 + 3 * i : 6), y->type), y, i == 1 ? b_axis : a_axis);
    y = mul(l, y, broadcast_like(l, divide(l, mul(l, scales[0], scales[1]), scales[2]), y));
    Value zero = per_line(l, input(l, node, 7), y, a_axis);
    Type type = input_type(l, node, 7);
    y = type_is_float(type) ? encode(l, add(l, y, cast(l, zero, y->type)), type, (Rounding){.saturate = true})
                            : to_integers(l, y, zero, type);
    set_output_codes(l, node, 0, y, type);
    return NULL;
}

static Value integer_product(Lowering *l, const Node *node)
{
    Value a = centred(l, node, 0, 2, -2), b = centred(l, node, 1, 3, -1);
    return matmul(l, a, b);
}

static Value linear_product(Lowering *l, const Node *node)
{
    Value a = centred(l, node, 0, 2, -2), b = centred(l, node, 3, 5, -1);
    return requantised(l, node, matmul(l, a, b), -2, -1);
}

static Value integer_convolution(Lowering *l, const Node *node)
{
    Value x = centred(l, node, 0, 2, 1), weights = centred(l, node, 1, 3, 0);
    return convolve(l, node, x, weights);
}

static Value linear_convolution(Lowering *l, const Node *node)
{
    int channels = channel_axis(l, node, input(l, node, 0), false);
    Value x = move_axis(l, centred(l, node, 0, 2, channels), channels, 1);
    Value sum = convolve(l, node, x, centred(l, node, 3, 5, 0));
    sum = has_input(node, 8) ? add(l, sum, along_axis(l, input(l, node, 8), sum, 1)) : sum;
    return requantised(l, node, move_axis(l, sum, 1, channels), channels, channels);
}

/* ---- Products of integers that give floats ---- */

static Value scaled_product(Lowering *l, Value a, Value b, Value scale)
{
    return mul(l, cast(l, matmul(l, a, b), scale->type), scale);
}

Value dynamic_product(Lowering *l, Value x, Value weights, Value scale)
{
    Bytes a = spread_over_bytes(l, x);
    x = sub(l, cast(l, a.codes, FUSECL_INT32), cast(l, a.zero, FUSECL_INT32));
    return scaled_product(l, x, weights, mul(l, a.scale, scale));
}

static Value with_bias(Lowering *l, const Node *node, int k, Value y)
{
    return has_input(node, k) ? add(l, y, broadcast_like(l, input(l, node, k), y)) : y;
}

static Value product_to_floats(Lowering *l, const Node *node)
{
    Value a = centred(l, node, 0, 4, -2), b = centred(l, node, 1, 5, -1), unit = input(l, node, 2);
    Value y = scaled_product(l, a, b, mul(l, unit, input(l, node, 3)));
    set_output_as(l, node, 0, with_bias(l, node, 6, y), input_type(l, node, 2));
    return NULL;
}

static Value product_of_floats(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0), weights = centred(l, node, 1, 3, -1);
    return with_bias(l, node, 4, dynamic_product(l, x, weights, input(l, node, 2)));
}

static const Operator ROWS[] = {
    {"ConvInteger", 10, 2, 4, CONVOLUTION, integer_convolution, .types = AS_GIVEN},
    {"DequantizeLinear", 10, 2, 3, "axis block_size output_dtype", dequantise, .types = AS_GIVEN},
    {"DynamicQuantizeLinear", 11, 1, 1, "", quantise_dynamically, .types = FLOATS},
    {"MatMulInteger", 10, 2, 4, "", integer_product, .types = AS_GIVEN},
    {"QLinearConv", 10, 8, 9, CONVOLUTION, linear_convolution, .types = AS_GIVEN},
    {"QLinearMatMul", 10, 8, 8, "", linear_product, .types = AS_GIVEN},
    {"QuantizeLinear", 10, 2, 3, "axis block_size output_dtype precision saturate", quantise,
     .types = AS_GIVEN},
    {"com.microsoft::DequantizeLinear", 1, 2, 3, "axis", dequantise, .types = AS_GIVEN},
    {"com.microsoft::DynamicQuantizeMatMul", 1, 3, 5, "", product_of_floats, .types = FLOATS},
    {"com.microsoft::MatMulIntegerToFloat", 1, 4, 7, "", product_to_floats, .types = WIDENED},
    {"com.microsoft::QLinearConv", 1, 8, 9, CONVOLUTION "channels_last", linear_convolution,
     .types = AS_GIVEN},
    {"com.microsoft::QuantizeLinear", 1, 2, 3, "axis", quantise, .types = AS_GIVEN},
    {0},
};

const OperatorFamily QUANTISED_OPERATORS = {"Quantised", ROWS};
