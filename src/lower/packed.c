/* Pack and Unpack: small codes, end to end in words. */
#include "lower/gguf.h"

static Value shift(Lowering *l, Op op, Value x, Value amount)
{
    return ir_map(l->ir, op, x, cast(l, amount, x->type), NULL);
}

static Value low_bits(Lowering *l, Value x, int bits)
{
    return both(l, x, ir_scalar(l->ir, x->type, (Scalar){.i = (int64_t)(((uint64_t)1 << bits) - 1)}));
}

/* `x` at a position on its last axis, or zero beyond its end. */
static Value element_at(Lowering *l, Value x, const Shape *shape, Expr position)
{
    Index index = ir_coordinates(l->x, shape);
    index.at[shape->rank - 1] = position;
    return ir_padded_view(l->ir, x, shape, &index, (Scalar){0});
}

static Shape with_length(Value x, Expr length)
{
    Shape shape = x->shape;
    shape.dims[shape.rank - 1] = length;
    return shape;
}

/* A group of codes is the digits of one number, the least significant first. */
typedef struct Packing {
    int64_t radix, digits;
    int bits;  /* of that number */
    Type type; /* that holds it, and a word too */
} Packing;

static Packing packing_of(Lowering *l, const Node *node)
{
    bool by_bits = node_attribute(node, "bits");
    if (by_bits && (node_attribute(node, "radix") || node_attribute(node, "group_size")))
        invalid(l, "it has 'bits', so it must have neither 'radix' nor 'group_size'");
    Packing p = {.radix = by_bits ? 1 << min64(attr_count(l, node, "bits", 0), 9)
                                  : attr_count(l, node, "radix", 0),
                 .digits = by_bits ? 1 : attr_count(l, node, "group_size", 0)};
    if (p.radix < 2 || p.radix > 256)
        invalid(l, "a code must have from 2 to 256 values");
    int64_t values = 1;
    for (int64_t i = 0; i < p.digits; i++, values *= p.radix)
        if (values > INT64_MAX / p.radix)
            invalid(l, "a group of %" PRId64 " codes does not fit an int64", p.digits);
    for (p.bits = 1; (values - 1) >> p.bits;)
        p.bits++;
    p.type = p.bits < 32 ? FUSECL_UINT32 : FUSECL_UINT64;
    return p;
}

static Value place_value(Lowering *l, const Packing *p, int64_t digit)
{
    Scalar value = {.i = 1};
    while (digit--)
        value.i *= p->radix;
    return ir_scalar(l->ir, p->type, value);
}

/* Reads numbers of `from` bits as one string of bits, and cuts that into `count` numbers of `to` bits. */
static Value recut(Lowering *l, Value x, int from, int to, Expr count)
{
    Shape shape = with_length(x, count);
    Expr start = expr_scale(l->x, expr_var(l->x, shape.rank - 1, count), to);
    Expr first = expr_div(l->x, start, number(l, from));
    Value skipped = iota(l, &shape, expr_mod(l->x, start, number(l, from)));
    Value y = shift(l, OP_SHR, element_at(l, x, &shape, first), skipped);
    for (int i = 1; from % to && (i - 1) * from < to - 1; i++) {
        Value next = element_at(l, x, &shape, expr_offset(l->x, first, i));
        y = either(l, y, shift(l, OP_SHL, next, plus(l, negate(l, skipped), i * from)));
    }
    return low_bits(l, y, to);
}

static int word_bits(Lowering *l, Type type)
{
    if (type != FUSECL_UINT8 && type != FUSECL_UINT32)
        invalid(l, "words must be uint8 or uint32, not %s", fusecl_type_name(type));
    return type == FUSECL_UINT8 ? 8 : 32;
}

static Value pack_codes(Lowering *l, const Node *node)
{
    Packing p = packing_of(l, node);
    Type type = attr_type(l, node, "output_type", FUSECL_UINT8);
    Value x = cast(l, index_input(l, node, 0), p.type), numbers = scalar(l, p.type, 0);
    int axis = attr_axis(l, node, -1, rank_of(x)), last = rank_of(x) - 1, width = word_bits(l, type);
    x = move_axis(l, x, axis, last);
    Expr groups = expr_ceil_div(l->x, dim_of(x, last), p.digits);
    Expr first = expr_scale(l->x, expr_var(l->x, last, groups), p.digits);
    Shape shape = with_length(x, groups);
    for (int64_t i = 0; i < p.digits; i++)
        numbers = add(l, numbers,
                      mul(l, element_at(l, x, &shape, expr_offset(l->x, first, i)), place_value(l, &p, i)));
    Value words =
        recut(l, numbers, p.bits, width, expr_ceil_div(l->x, expr_scale(l->x, groups, p.bits), width));
    return move_axis(l, cast(l, words, type), last, axis);
}

static Value unpack_codes(Lowering *l, const Node *node)
{
    Packing p = packing_of(l, node);
    Value x = input(l, node, 0);
    int axis = attr_axis(l, node, -1, rank_of(x)), last = rank_of(x) - 1, width = word_bits(l, x->type);
    Expr count = known_extent(l, node, 1, "count");
    if (!size_within(count, 0, MAX_TENSOR_ELEMENTS))
        invalid(l, "'count' is %" PRId64, count->present);
    Expr groups = expr_ceil_div(l->x, count, p.digits);
    check_dim(l, x, axis, expr_ceil_div(l->x, expr_scale(l->x, groups, p.bits), width), "the input");
    Value numbers = recut(l, cast(l, move_axis(l, x, axis, last), p.type), width, p.bits, groups);
    Value *places = NEW_ARRAY(l->arena, Value, p.digits);
    for (int64_t i = 0; i < p.digits; i++)
        places[i] = flattened(l, place_value(l, &p, i));
    Value codes = divide(l, insert_axes(l, numbers, 2u << last), ir_concat(l->ir, places, (int)p.digits, 0));
    codes = ir_map(l->ir, OP_REM, codes, scalar(l, p.type, (double)p.radix), NULL);
    Shape shape = with_length(numbers, expr_scale(l->x, groups, p.digits));
    codes = ir_slice(l->ir, reshape(l, cast(l, codes, FUSECL_UINT8), &shape), last, number(l, 0), 1, count);
    return move_axis(l, codes, last, axis);
}

static const Operator ROWS[] = {
    {"DequantizePacked", 29, 1, 1, "format output_dtype shape", dequantise_gguf,
     .limits = "of the iq formats only iq4_nl and iq4_xs; no tq1_0, mxfp4 or nvfp4"},
    {"Pack", 29, 1, 1, "axis bits group_size output_type radix", pack_codes, .types = AS_GIVEN},
    {"Unpack", 29, 2, 2, "axis bits group_size radix", unpack_codes, .types = AS_GIVEN},
    {0},
};

const OperatorFamily PACKED_OPERATORS = {"Packed codes", ROWS};
