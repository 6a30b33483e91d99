/* Weights of a few bits, with a scale for each block of them, as ONNX Runtime's quantisers store them. */
#include "lower/quantised.h"
#include "lower/twin.h"

/* ---- Codes in bytes ---- */

static int64_t code_bits(Lowering *l, const Node *node)
{
    int64_t bits = attr_int(l, node, "bits", 4);
    if (bits != 2 && bits != 4 && bits != 8)
        unsupported(l, "codes of %" PRId64 " bits are not supported", bits);
    return bits;
}

static Value byte_input(Lowering *l, const Node *node, int k)
{
    if (input_type(l, node, k) != FUSECL_UINT8)
        invalid(l, "input %d holds %s, but must hold bytes", k, fusecl_type_name(input_type(l, node, k)));
    return input(l, node, k);
}

/* The codes in bytes of [..., n], as floats of [..., code in a byte, n]. */
static Value codes_of(Lowering *l, Value bytes, int64_t bits)
{
    int last = rank_of(bytes) - 1;
    Value shifts = times(l, positions(l, SHAPE(number(l, 8 / bits), number(l, 1)), 0), (double)bits);
    Value codes =
        ir_map(l->ir, OP_SHR, insert_axes(l, bytes, 1u << last), cast(l, shifts, FUSECL_UINT8), NULL);
    return cast(l, both(l, codes, scalar_like(l, codes, (1 << bits) - 1)), FUSECL_FLOAT32);
}

/* Likewise, as [..., n * codes in a byte]. */
static Value codes_in_a_row(Lowering *l, Value bytes, int64_t bits)
{
    int last = rank_of(bytes) - 1;
    Shape shape = bytes->shape;
    shape.dims[last] = expr_scale(l->x, shape.dims[last], 8 / bits);
    return reshape(l, swap_axes(l, codes_of(l, bytes, bits), last, last + 1), &shape);
}

/* ---- MatMulNBits ---- */

static Value block_zero_points(Lowering *l, const Node *node, Expr rows, int64_t blocks, int64_t bits)
{
    if (type_is_float(input_type(l, node, 3)))
        return input(l, node, 3);
    Value bytes = reshape(l, byte_input(l, node, 3), SHAPE(rows, number(l, ceil_div(blocks * bits, 8))));
    return slice(l, codes_in_a_row(l, bytes, bits), 1, 0, blocks);
}

/* Rounded to signed bytes, with a scale for each position on the other axes. */
static Value rounded_to_bytes(Lowering *l, Value x, unsigned axes)
{
    Value peak = reduce(l, OP_MAX, magnitude(l, x), axes), most = scalar_like(l, x, INT8_MAX);
    Value codes = cast(l, round_even(l, mul(l, x, divide(l, most, peak))), FUSECL_INT8);
    return mul(l, cast(l, codes, x->type), divide(l, peak, most));
}

/* A times the transpose of B, whose N rows of K codes are quantised in blocks. The sum runs over [block, code
 * in a byte, byte], so that neither a byte nor a scale is repeated along an axis, and each is packed as it
 * is. An `accuracy_level` of 4 asks for A to be quantised too, in the same blocks. */
static Value block_product(Lowering *l, const Node *node)
{
    int64_t depth = attr_count(l, node, "K", 0), size = attr_count(l, node, "block_size", 0);
    int64_t bits = code_bits(l, node), blocks = ceil_div(depth, size);
    if (size * bits % 8)
        unsupported(l, "blocks of %" PRId64 " codes of %" PRId64 " bits are not supported", size, bits);
    if (has_input(node, 4))
        unsupported(l, "'g_idx' is not supported");
    if (attr_int(l, node, "weight_prepacked", 0))
        unsupported(l, "weights that are packed for CUDA are not supported");
    Expr rows = number(l, attr_count(l, node, "N", 0)), bytes = number(l, size * bits / 8),
         one = number(l, 1);
    const Shape *each = SHAPE(rows, number(l, blocks), one, one);
    Value b = codes_of(l, reshape(l, byte_input(l, node, 1), SHAPE(rows, number(l, blocks), bytes)), bits);
    b = sub(l, b,
            has_input(node, 3) ? reshape(l, block_zero_points(l, node, rows, blocks, bits), each)
                               : scalar_like(l, b, 1 << (bits - 1)));
    b = mul(l, b, reshape(l, input(l, node, 2), each));

    Value a = ranked_input(l, node, 0, 1, MAX_RANK);
    int last = rank_of(a) - 1;
    check_size(l, a, last, depth, "'A'");
    Shape space = {0};
    append_dims(l, &space, a, 0, last);
    append_dim(l, &space, one);
    append_dims(l, &space, b, 1, 4);
    Index own = ir_coordinates(l->x, &space), index = ir_coordinates(l->x, &a->shape);
    index.at[last] = expr_flatten(l->x, 3, (Expr[]){space.dims[last + 1], bytes, space.dims[last + 2]},
                                  (Expr[]){own.at[last + 1], own.at[last + 3], own.at[last + 2]});
    a = ir_padded_view(l->ir, a, &space, &index, (Scalar){0});
    if (attr_int(l, node, "accuracy_level", 0) == 4)
        a = rounded_to_bytes(l, a, axis_range(last + 2, last + 4));
    Value y = ir_contract(l->ir, a, b, 3);
    return has_input(node, 5) ? add(l, y, along_axis(l, input(l, node, 5), y, last)) : y;
}

/* ---- MatMulBnb4 ---- */

/* The entry of `levels` that the low bits of each code choose. It is a tree of choices and no gather, so that
 * a product's kernel decodes it like any other weight. */
static Value level_of(Lowering *l, Value codes, const float *levels, int count)
{
    if (count == 1)
        return scalar(l, FUSECL_FLOAT32, levels[0]);
    int half = count / 2;
    Value is_low = equal(l, both(l, codes, scalar_like(l, codes, half)), scalar_like(l, codes, 0));
    Value low = level_of(l, codes, levels, half), high = level_of(l, codes, levels + half, half);
    return where(l, is_low, low, high);
}

/* bitsandbytes' formats: a code names one of 16 levels, the first of two is in the high half of its byte, and
 * blocks run on from one row into the next. */
static Value level_product(Lowering *l, const Node *node)
{
    static const float LEVELS[2][16] = {{0, 1.0f / 192, 2.0f / 3, 1, 1.0f / 3, 0.5f, 1.0f / 6,
                                         0.25f, /* FP4 */
                                         0, -1.0f / 192, -2.0f / 3, -1, -1.0f / 3, -0.5f, -1.0f / 6, -0.25f},
                                        {-1, -0.696192801f, -0.525073051f, -0.394917488f, -0.284441382f,
                                         -0.18477343f, -0.0910500363f, /* NF4 */
                                         0, 0.0795802996f, 0.160930201f, 0.246112302f, 0.337915242f,
                                         0.440709829f, 0.562617004f, 0.722956836f, 1}};
    int64_t format = attr_int(l, node, "quant_type", -1), size = attr_count(l, node, "block_size", 0);
    int64_t rows = attr_count(l, node, "N", 0), depth = attr_count(l, node, "K", 0);
    if (format < 0 || format >= COUNT_OF(LEVELS))
        invalid(l, "'quant_type' must be 0 for FP4, or 1 for NF4");
    Value bytes = flattened(l, byte_input(l, node, 1));
    check_size(l, bytes, 0, ceil_div(rows * depth, 2), "'B'");
    Value swapped = either(l, ir_map(l->ir, OP_SHR, bytes, scalar_like(l, bytes, 4), NULL),
                           ir_map(l->ir, OP_SHL, bytes, scalar_like(l, bytes, 4), NULL));
    Value b =
        level_of(l, unpack(l, swapped, FUSECL_UINT4, SHAPE(number(l, rows * depth))), LEVELS[format], 16);
    b = mul(l, b, per_block(l, flattened(l, input(l, node, 2)), b, 0, size, "'absmax'"));
    b = reshape(l, b, SHAPE(number(l, rows), number(l, depth)));
    return matmul(l, input(l, node, 0), swap_axes(l, b, 0, attr_int(l, node, "transB", 1) != 0));
}

/* ---- GatherBlockQuantized ---- */

/* As floats. With `bits`, the input is bytes that hold several codes each, along the last axis. */
static Value table_codes(Lowering *l, const Node *node, int k, int64_t bits)
{
    Value x = ranked_input(l, node, k, 1, MAX_RANK);
    return bits ? codes_in_a_row(l, x, bits) : cast(l, x, FUSECL_FLOAT32);
}

static Value dequantised_table(Lowering *l, const Node *node)
{
    bool in_bytes = input_type(l, node, 0) == FUSECL_UINT8;
    int64_t bits = in_bytes ? code_bits(l, node) : 0;
    Value table = table_codes(l, node, 0, bits);
    int axis = checked_axis(l, attr_int(l, node, "quantize_axis", 1), rank_of(table));
    if (in_bytes && bits < 8 && axis != rank_of(table) - 1)
        unsupported(l, "codes that share bytes must be quantised along the last axis");
    int64_t size = attr_int(l, node, "block_size", 128) ? attr_count(l, node, "block_size", 128)
                                                        : max64(size_of(table, axis), 1);
    Shape blocks = table->shape;
    blocks.dims[axis] = expr_ceil_div(l->x, dim_of(table, axis), size);
    if (has_input(node, 3)) {
        if (input_type(l, node, 3) != input_type(l, node, 0))
            invalid(l, "the zero points must have the type of the data");
        Value zeros = table_codes(l, node, 3, bits);
        if (in_bytes && rank_of(zeros) == blocks.rank && size_of(zeros, axis) > size_fix(blocks.dims[axis]))
            zeros = slice(l, zeros, axis, 0, size_fix(blocks.dims[axis]));
        table = sub(l, table, per_block(l, zeros, table, axis, size, "the zero points"));
    } else if (in_bytes) {
        table = plus(l, table, -(1 << (bits - 1)));
    }
    Value scales = ir_broadcast(l->ir, input(l, node, 2), &blocks);
    return mul(l, table, per_block(l, scales, table, axis, size, "the scales"));
}

/* Unlike Gather, it is defined to give zeros for an index that is out of range. */
static Value block_gather(Lowering *l, const Node *node)
{
    Value table = dequantised_table(l, node), indices = index_input(l, node, 1);
    int axis = checked_axis(l, attr_int(l, node, "gather_axis", 0), rank_of(table)), count = rank_of(indices);
    indices = from_front(l, indices, dim_of(table, axis));
    Value inside = both(l, invert(l, is_negative(l, indices)), less(l, indices, dim_value(l, table, axis)));
    Value operands[] = {move_axis(l, table, axis, 0), where(l, inside, indices, scalar_like(l, indices, 0))};
    Value y = twin(l, node, "Gather", operands, 2);
    y = where(l, insert_axes(l, inside, axis_range(count, rank_of(y))), y, scalar_like(l, y, 0));
    for (int i = 0; i < axis; i++)
        y = move_axis(l, y, count + i, i);
    set_output_as(l, node, 0, y, input_type(l, node, 2));
    return NULL;
}

static const Operator ROWS[] = {
    {"com.microsoft::GatherBlockQuantized", 1, 3, 4, "bits block_size gather_axis quantize_axis",
     block_gather, .types = WIDENED},
    {"com.microsoft::MatMulBnb4", 1, 3, 3, "K N block_size quant_type training_mode transB", level_product,
     .types = FLOATS},
    {"com.microsoft::MatMulNBits", 1, 3, 6, "K N accuracy_level bits block_size weight_prepacked",
     block_product, FLOATS, .limits = "2, 4 or 8 bits; no g_idx; no weights that are packed for CUDA"},
    {0},
};

const OperatorFamily BLOCK_OPERATORS = {"Weights in blocks", ROWS};
