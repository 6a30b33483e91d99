#include "lower/narrow.h"

#include "lower/operator.h"

enum { FRACTION = 23, BIAS = 127, INFINITE = 0x7f800000 }; /* of a float32 */

/* A float with a sign, an exponent and a fraction. Its codes, without the sign, ascend as its values do. */
typedef struct Format {
    int fraction, bias;
    unsigned largest;  /* the code of the largest finite value */
    unsigned overflow; /* what a larger value becomes: infinity, if that is not `nan` */
    unsigned nan;      /* if this is the sign bit alone, there is no negative zero */
} Format;

static const Format FORMATS[] = {
    [FUSECL_FLOAT16] = {10, 15, 0x7bff, 0x7c00, 0x7e00}, [FUSECL_BFLOAT16] = {7, 127, 0x7f7f, 0x7f80, 0x7fc0},
    [FUSECL_FLOAT8E4M3FN] = {3, 7, 0x7e, 0x7f, 0x7f},    [FUSECL_FLOAT8E4M3FNUZ] = {3, 8, 0x7f, 0x80, 0x80},
    [FUSECL_FLOAT8E5M2] = {2, 15, 0x7b, 0x7c, 0x7e},     [FUSECL_FLOAT8E5M2FNUZ] = {2, 16, 0x7f, 0x80, 0x80},
    [FUSECL_FLOAT4E2M1] = {1, 1, 0x7, 0x7, 0x0},
};

Type number_type(Type type)
{
    if (type_is_primitive(type))
        return type;
    return type_is_float(type) ? FUSECL_FLOAT32 : type_is_signed(type) ? FUSECL_INT8 : FUSECL_UINT8;
}

static Type unsigned_type(Type type)
{
    int bits = fusecl_type_bits(type);
    return bits == 64   ? FUSECL_UINT64
           : bits == 32 ? FUSECL_UINT32
           : bits == 16 ? FUSECL_UINT16
                        : FUSECL_UINT8;
}

static Value masked(Lowering *l, Value x, unsigned mask)
{
    return both(l, x, scalar_like(l, x, mask));
}

/* To the left, or by a negative amount to the right. */
static Value shifted(Lowering *l, Value x, int amount)
{
    return ir_map(l->ir, amount < 0 ? OP_SHR : OP_SHL, x, scalar_like(l, x, abs(amount)), NULL);
}

static Value exceeds(Lowering *l, Value x, unsigned bound)
{
    return less(l, scalar_like(l, x, bound), x);
}

static Value is_code(Lowering *l, Value x, unsigned code)
{
    return equal(l, x, scalar_like(l, x, code));
}

/* ---- Bytes and codes ---- */

/* The low bits of any integer, as a code of a type narrower than a byte. */
static Value low_bits(Lowering *l, Value x, Type type)
{
    int bits = fusecl_type_bits(type), sign = 1 << (bits - 1);
    x = masked(l, cast(l, x, type_is_signed(type) ? FUSECL_INT8 : FUSECL_UINT8), (1u << bits) - 1);
    return type_is_signed(type) ? plus(l, ir_map(l->ir, OP_XOR, x, scalar_like(l, x, sign), NULL), -sign) : x;
}

Type stored_type(Lowering *l, Type type, Shape *shape)
{
    int bits = fusecl_type_bits(type);
    if (bits < 8)
        *shape = *SHAPE(expr_ceil_div(l->x, shape_volume(l->x, shape), 8 / bits));
    return type_is_primitive(type) ? type : unsigned_type(type);
}

/* Where in its byte each of the codes there begins. */
static Value bit_offsets(Lowering *l, int bits)
{
    return cast(l, times(l, positions(l, SHAPE(number(l, 8 / bits)), 0), bits), FUSECL_UINT8);
}

Value unpack(Lowering *l, Value bytes, Type type, const Shape *shape)
{
    int bits = fusecl_type_bits(type);
    if (bits >= 8)
        return bytes;
    Value codes = ir_map(l->ir, OP_SHR, insert_axes(l, bytes, 1u << 1), bit_offsets(l, bits), NULL);
    codes = flattened(l, low_bits(l, codes, type));
    return reshape(l, ir_slice(l->ir, codes, 0, number(l, 0), 1, shape_volume(l->x, shape)), shape);
}

Value pack(Lowering *l, Value codes, Type type)
{
    int bits = fusecl_type_bits(type);
    if (bits >= 8)
        return codes;
    Shape shape = codes->shape;
    stored_type(l, type, &shape);
    codes = flattened(l, masked(l, cast(l, codes, FUSECL_UINT8), (1u << bits) - 1));
    Expr first = expr_scale(l->x, expr_var(l->x, 0, shape.dims[0]), 8 / bits);
    Value bytes = NULL;
    for (int i = 0; i < 8 / bits; i++) {
        Value code =
            ir_padded_view(l->ir, codes, &shape, &(Index){{expr_offset(l->x, first, i)}}, (Scalar){0});
        bytes = i ? either(l, bytes, shifted(l, code, i * bits)) : code;
    }
    return bytes;
}

/* ---- Codes and numbers ---- */

static Value decode_float(Lowering *l, Value codes, Type type)
{
    const Format *f = &FORMATS[type];
    unsigned sign = 1u << (fusecl_type_bits(type) - 1);
    Value code = cast(l, codes, FUSECL_UINT32), size = masked(l, code, sign - 1);
    if (f->bias == BIAS)
        return bitcast(l, shifted(l, code, FRACTION - f->fraction), FUSECL_FLOAT32);
    Value normal = plus(l, shifted(l, size, FRACTION - f->fraction), (BIAS - f->bias) << FRACTION);
    Value small = times(l, cast(l, size, FUSECL_FLOAT32), ldexp(1, 1 - f->bias - f->fraction));
    Value x = where(l, exceeds(l, size, (1u << f->fraction) - 1), bitcast(l, normal, FUSECL_FLOAT32), small);
    if (f->nan)
        x = where(l, f->nan == sign ? is_code(l, code, sign) : exceeds(l, size, f->largest),
                  scalar_like(l, x, NAN), x);
    if (f->overflow != f->nan && f->overflow != f->largest)
        x = where(l, is_code(l, size, f->overflow), scalar_like(l, x, INFINITY), x);
    return where(l, exceeds(l, code, sign - 1), negate(l, x), x);
}

/* To the nearest, with ties to the even code. */
static Value encode_float(Lowering *l, Value x, Type type, bool saturate)
{
    const Format *f = &FORMATS[type];
    int width = fusecl_type_bits(type), dropped = FRACTION - f->fraction;
    unsigned sign = 1u << (width - 1);
    Value bits = bitcast(l, x, FUSECL_UINT32), size = masked(l, bits, INT32_MAX);
    Value carried = add(l, plus(l, size, (1 << (dropped - 1)) - 1), masked(l, shifted(l, size, -dropped), 1));
    Value code = shifted(l, carried, -dropped);
    if (f->bias != BIAS) {
        Value small = round_even(l, times(l, magnitude(l, x), ldexp(1, f->bias - 1 + f->fraction)));
        Value normal = sub(l, code, scalar_like(l, code, (BIAS - f->bias) << f->fraction));
        code = where(l, exceeds(l, size, (unsigned)(BIAS + 1 - f->bias) << FRACTION), normal,
                     cast(l, small, FUSECL_UINT32));
    }
    code = minimum(l, code, scalar_like(l, code, saturate && width == 8 ? f->largest : f->overflow));
    code = where(l, exceeds(l, size, INFINITE), scalar_like(l, code, f->nan), code);
    Value with_sign = either(l, code, masked(l, shifted(l, bits, width - 32), sign));
    return cast(l, f->nan == sign ? where(l, is_code(l, code, 0), code, with_sign) : with_sign,
                unsigned_type(type));
}

/* float8e8m0 is a float32's exponent alone, but for its least code, which stands for 2^-127. */
static Value decode_power(Lowering *l, Value codes)
{
    Value bits = shifted(l, cast(l, codes, FUSECL_UINT32), FRACTION);
    Value x = bitcast(l, maximum(l, bits, scalar_like(l, bits, 1 << (FRACTION - 1))), FUSECL_FLOAT32);
    return where(l, is_code(l, codes, 0xff), scalar_like(l, x, NAN), x);
}

static Value encode_power(Lowering *l, Value x, Rounding rounding)
{
    enum { LEAST = 1 << (FRACTION - 1), LARGEST = 0xfe, NOT_A_NUMBER = 0xff };
    static const int CARRIES[] = {[ROUND_UP] = (1 << FRACTION) - 1, [ROUND_NEAREST] = 1 << (FRACTION - 1)};
    Value size = masked(l, bitcast(l, x, FUSECL_UINT32), INT32_MAX), nan = scalar_like(l, size, NOT_A_NUMBER);
    Value code = shifted(l, plus(l, size, CARRIES[rounding.power]), -FRACTION);
    code = where(l, exceeds(l, size, LEAST), code, scalar_like(l, code, 0));
    code = rounding.saturate ? minimum(l, code, scalar_like(l, code, LARGEST))
                             : where(l, exceeds(l, size, LEAST - 1), code, nan);
    return cast(l, where(l, exceeds(l, size, INFINITE), nan, code), FUSECL_UINT8);
}

Value decode(Lowering *l, Value codes, Type type)
{
    if (type_is_primitive(type) || !type_is_float(type))
        return codes;
    return type == FUSECL_FLOAT8E8M0 ? decode_power(l, codes) : decode_float(l, codes, type);
}

Value encode(Lowering *l, Value x, Type type, Rounding rounding)
{
    if (type_is_primitive(type))
        return cast(l, x, type);
    if (!type_is_float(type))
        return low_bits(l, type_is_float(x->type) ? cast(l, x, FUSECL_INT32) : x, type);
    x = cast(l, x, FUSECL_FLOAT32);
    return type == FUSECL_FLOAT8E8M0 ? encode_power(l, x, rounding)
                                     : encode_float(l, x, type, rounding.saturate);
}

/* Kernels hold a float16 as a float32, so its bits too must be worked out. */
Value reinterpret(Lowering *l, Value codes, Type from, Type to)
{
    if (from == to)
        return codes;
    if (from == FUSECL_FLOAT16)
        codes = encode_float(l, widened(l, codes), from, false);
    if (to == FUSECL_FLOAT16)
        return cast(l, decode_float(l, cast(l, codes, FUSECL_UINT16), to), to);
    if (fusecl_type_bits(to) < 8)
        return low_bits(l, codes, to);
    to = type_is_primitive(to) ? to : unsigned_type(to);
    return type_is_float(codes->type) || type_is_float(to) ? bitcast(l, codes, to) : cast(l, codes, to);
}
