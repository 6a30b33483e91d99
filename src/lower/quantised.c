/* Quantised tensors: real = (code - zero point) * scale. */
#include "lower/window.h"

/* ---- Scales and zero points ---- */

/* One element of `blocks` for every `size` of `x` along an axis. */
static Value per_block(Lowering *l, Value blocks, Value x, int axis, int64_t size, const char *name)
{
    Shape shape = x->shape;
    shape.dims[axis] = expr_ceil_div(l->x, dim_of(x, axis), size);
    View view = {.index = ir_coordinates(l->x, &x->shape)};
    view.index.at[axis] = expr_div(l->x, view.index.at[axis], number(l, size));
    return ir_view(l->ir, shaped(l, blocks, &shape, name), &x->shape, &view);
}

/* For the whole tensor, or for each position along an axis. */
static Value per_axis(Lowering *l, Value parameter, Value x, int64_t axis)
{
    if (shape_count(&parameter->shape) == 1)
        return reshape(l, parameter, &(Shape){0});
    return along_axis(l, parameter, x, checked_axis(l, axis, rank_of(x)));
}

/* Input k of QuantizeLinear or DequantizeLinear, as `type`. */
static Value parameter_for(Lowering *l, const Node *node, int k, Value x, Type type)
{
    Value parameter = cast(l, input(l, node, k), type);
    if (!attr_int(l, node, "block_size", 0) || shape_count(&parameter->shape) == 1)
        return per_axis(l, parameter, x, attr_int(l, node, "axis", 1));
    return per_block(l, parameter, x, attr_axis(l, node, 1, rank_of(x)), attr_count(l, node, "block_size", 0),
                     k == 1 ? "the scale" : "the zero point");
}

/* Rounds, shifts and saturates a float that has been scaled. `zero` may be NULL. */
static Value to_integers(Lowering *l, Value x, Value zero, Type type)
{
    int bits = fusecl_type_bits(type) - type_is_signed(type);
    x = round_even(l, cast(l, x, FUSECL_FLOAT32));
    x = zero ? add(l, x, cast(l, zero, x->type)) : x;
    if (!type_is_primitive(type))
        x = clamp(l, x, type_is_signed(type) ? -(1 << bits) : 0, (1 << bits) - 1);
    return cast(l, x, number_type(type));
}

/* ---- Conversions ---- */

static Value quantise(Lowering *l, const Node *node)
{
    Type otherwise = has_input(node, 2) ? input_type(l, node, 2) : FUSECL_UINT8;
    Type type = attr_type(l, node, "output_dtype", otherwise), scale_type = input_type(l, node, 1);
    Type precision = attr_type(l, node, "precision", type_is_float(scale_type) ? scale_type : FUSECL_FLOAT32);
    if (type == FUSECL_BOOL || fusecl_type_bits(type) > 16 || (has_input(node, 2) && type != otherwise))
        invalid(l, "it cannot quantise to %s", fusecl_type_name(type));
    Value x = cast(l, input(l, node, 0), number_type(precision));
    x = divide(l, x, parameter_for(l, node, 1, x, x->type));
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

/* The range takes in zero. If it is empty, the scale is 1. */
static Value quantise_dynamically(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0), zero = scalar_like(l, x, 0);
    unsigned all = axis_range(0, rank_of(x));
    Value low = minimum(l, ir_reduce(l->ir, OP_MIN, x, all), zero);
    Value range = sub(l, maximum(l, ir_reduce(l->ir, OP_MAX, x, all), zero), low);
    Value scale =
        where(l, equal(l, range, zero), scalar_like(l, x, 1), divide(l, range, scalar_like(l, x, 255)));
    Value zero_point = to_integers(l, negate(l, divide(l, low, scale)), NULL, FUSECL_UINT8);
    set_output(l, node, 1, scale);
    set_output(l, node, 2, zero_point);
    return to_integers(l, divide(l, x, scale), zero_point, FUSECL_UINT8);
}

/* ---- Products ---- */

/* For a whole matrix, or for each of its rows (axis -2) or columns (-1), perhaps in each of a batch. */
static Value per_line(Lowering *l, Value parameter, Value x, int axis)
{
    return rank_of(parameter) > 1 ? parameter : per_axis(l, parameter, x, axis);
}

/* Input k less its zero point, input `zero`. Integers are summed exactly. */
static Value centred(Lowering *l, const Node *node, int k, int zero, int axis)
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
    Value x = centred(l, node, 0, 2, 1), weights = centred(l, node, 3, 5, 0),
          sum = convolve(l, node, x, weights);
    return requantised(
        l, node, has_input(node, 8) ? add(l, sum, along_axis(l, input(l, node, 8), sum, 1)) : sum, 1, 1);
}

/* The codes in bytes of [..., n], as floats of [..., code in a byte, n]. */
static Value codes_of(Lowering *l, Value bytes, int64_t bits)
{
    int last = rank_of(bytes) - 1;
    if (bytes->type != FUSECL_UINT8)
        invalid(l, "the codes are %s, but must be bytes", describe(l, bytes));
    Value shifts = times(l, positions(l, SHAPE(number(l, 8 / bits), number(l, 1)), 0), (double)bits);
    Value codes =
        ir_map(l->ir, OP_SHR, insert_axes(l, bytes, 1u << last), cast(l, shifts, FUSECL_UINT8), NULL);
    return cast(l, both(l, codes, scalar_like(l, codes, (1 << bits) - 1)), FUSECL_FLOAT32);
}

static Value block_zero_points(Lowering *l, const Node *node, Expr rows, int64_t blocks, int64_t bits)
{
    Value zeros = input(l, node, 3);
    if (type_is_float(zeros->type))
        return zeros;
    Expr bytes = number(l, ceil_div(blocks * bits, 8));
    zeros = swap_axes(l, codes_of(l, reshape(l, zeros, SHAPE(rows, bytes)), bits), 1, 2);
    return slice(l, reshape(l, zeros, SHAPE(rows, expr_scale(l->x, bytes, 8 / bits))), 1, 0, blocks);
}

/* A times the transpose of B, whose N rows of K codes are quantised in blocks. The sum runs over [block, code
 * in a byte, byte], so that neither a byte nor a scale is repeated along an axis, and each is packed as it
 * is. */
static Value block_product(Lowering *l, const Node *node)
{
    int64_t depth = attr_count(l, node, "K", 0), size = attr_count(l, node, "block_size", 0);
    int64_t bits = attr_int(l, node, "bits", 4), blocks = ceil_div(depth, size);
    if ((bits != 2 && bits != 4 && bits != 8) || size * bits % 8)
        unsupported(l, "blocks of %" PRId64 " codes of %" PRId64 " bits are not supported", size, bits);
    if (has_input(node, 4))
        unsupported(l, "'g_idx' is not supported");
    Expr rows = number(l, attr_count(l, node, "N", 0)), bytes = number(l, size * bits / 8),
         one = number(l, 1);
    const Shape *each = SHAPE(rows, number(l, blocks), one, one);
    Value b = codes_of(l, reshape(l, input(l, node, 1), SHAPE(rows, number(l, blocks), bytes)), bits);
    b = sub(l, b,
            has_input(node, 3) ? reshape(l, block_zero_points(l, node, rows, blocks, bits), each)
                               : scalar_like(l, b, 1 << (bits - 1)));
    b = mul(l, b, reshape(l, input(l, node, 2), each));

    Value a = ranked_input(l, node, 0, 1, MAX_RANK);
    int last = rank_of(a) - 1;
    check_size(l, a, last, depth, "'A'");
    Shape space = {0};
    append_dims(l, &space, a, 0, last);
    append_dims(l, &space, b, 0, 4);
    Index own = ir_coordinates(l->x, &space), index = ir_coordinates(l->x, &a->shape);
    index.at[last] = expr_flatten(l->x, 3, (Expr[]){space.dims[last + 1], bytes, space.dims[last + 2]},
                                  (Expr[]){own.at[last + 1], own.at[last + 3], own.at[last + 2]});
    Value y = ir_contract(l->ir, ir_padded_view(l->ir, a, &space, &index, (Scalar){0}), b, 3);
    return has_input(node, 5) ? add(l, y, along_axis(l, input(l, node, 5), y, last)) : y;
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
    {"com.microsoft::MatMulNBits", 1, 3, 6, "K N accuracy_level bits block_size", block_product, FLOATS,
     .limits = "2, 4 or 8 bits; no g_idx"},
    {0},
};

const OperatorFamily QUANTISED_OPERATORS = {"Quantised", ROWS};
