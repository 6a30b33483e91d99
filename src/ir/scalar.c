#include "ir/scalar.h"

#include <math.h>
#include <string.h>

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static const struct {
    OpInfo info;
    double (*function)(double);
} OPS[OP_COUNT] = {
    [OP_CAST] = {{"cast", 1, ON_ANY, 1}, NULL},
    [OP_BITCAST] = {{"bitcast", 1, ON_NUMBERS, 1}, NULL},
    [OP_NEG] = {{"neg", 1, ON_NUMBERS, 1}, NULL},
    [OP_ABS] = {{"fabs", 1, ON_NUMBERS, 1}, fabs},
    [OP_ADD] = {{"add", 2, ON_NUMBERS, 1}, NULL},
    [OP_SUB] = {{"sub", 2, ON_NUMBERS, 1}, NULL},
    [OP_MUL] = {{"mul", 2, ON_NUMBERS, 1}, NULL},
    [OP_DIV] = {{"div", 2, ON_NUMBERS, 4}, NULL},
    [OP_REM] = {{"fmod", 2, ON_NUMBERS, 32}, NULL},
    [OP_MIN] = {{"min", 2, ON_ANY, 1}, NULL},
    [OP_MAX] = {{"max", 2, ON_ANY, 1}, NULL},
    [OP_FLOOR] = {{"floor", 1, ON_FLOATS, 1}, floor},
    [OP_CEIL] = {{"ceil", 1, ON_FLOATS, 1}, ceil},
    [OP_RINT] = {{"rint", 1, ON_FLOATS, 1}, rint},
    [OP_SQRT] = {{"sqrt", 1, ON_FLOATS, 12}, sqrt},
    [OP_EXP] = {{"exp", 1, ON_FLOATS, 16}, exp},
    [OP_EXPM1] = {{"expm1", 1, ON_FLOATS, 32}, expm1},
    [OP_LOG] = {{"log", 1, ON_FLOATS, 24}, log},
    [OP_LOG1P] = {{"log1p", 1, ON_FLOATS, 32}, log1p},
    [OP_SIGMOID] = {{"sigmoid", 1, ON_FLOATS, 20}, sigmoid},
    [OP_ERF] = {{"erf", 1, ON_FLOATS, 24}, erf},
    [OP_SIN] = {{"sin", 1, ON_FLOATS, 32}, sin},
    [OP_COS] = {{"cos", 1, ON_FLOATS, 32}, cos},
    [OP_TAN] = {{"tan", 1, ON_FLOATS, 32}, tan},
    [OP_ASIN] = {{"asin", 1, ON_FLOATS, 32}, asin},
    [OP_ACOS] = {{"acos", 1, ON_FLOATS, 32}, acos},
    [OP_ATAN] = {{"atan", 1, ON_FLOATS, 32}, atan},
    [OP_SINH] = {{"sinh", 1, ON_FLOATS, 32}, sinh},
    [OP_COSH] = {{"cosh", 1, ON_FLOATS, 32}, cosh},
    [OP_TANH] = {{"tanh", 1, ON_FLOATS, 24}, tanh},
    [OP_ASINH] = {{"asinh", 1, ON_FLOATS, 32}, asinh},
    [OP_ACOSH] = {{"acosh", 1, ON_FLOATS, 32}, acosh},
    [OP_ATANH] = {{"atanh", 1, ON_FLOATS, 32}, atanh},
    [OP_POW] = {{"pow", 2, ON_FLOATS, 64}, NULL},
    [OP_NOT] = {{"not", 1, ON_BITS, 1}, NULL},
    [OP_AND] = {{"and", 2, ON_BITS, 1}, NULL},
    [OP_OR] = {{"or", 2, ON_BITS, 1}, NULL},
    [OP_XOR] = {{"xor", 2, ON_BITS, 1}, NULL},
    [OP_SHL] = {{"shl", 2, ON_INTEGERS, 1}, NULL},
    [OP_SHR] = {{"shr", 2, ON_INTEGERS, 1}, NULL},
    [OP_EQ] = {{"eq", 2, ON_ANY, 1}, NULL},
    [OP_LT] = {{"lt", 2, ON_NUMBERS, 1}, NULL},
    [OP_LE] = {{"le", 2, ON_NUMBERS, 1}, NULL},
    [OP_SELECT] = {{"select", 3, ON_ANY, 1}, NULL},
    [OP_BOUND] = {{"bound", 2, ON_INTEGERS, 2}, NULL},
    [OP_WRAP] = {{"wrap", 2, ON_INTEGERS, 3}, NULL},
};

const OpInfo *op_info(Op op)
{
    return &OPS[op].info;
}

bool op_accepts(Op op, Type type)
{
    switch (OPS[op].info.domain) {
    case ON_NUMBERS: return type != FUSECL_BOOL;
    case ON_FLOATS: return type_is_float(type);
    case ON_INTEGERS: return !type_is_float(type) && type != FUSECL_BOOL;
    case ON_BITS: return !type_is_float(type);
    default: return true;
    }
}

bool type_is_primitive(Type type)
{
    return fusecl_type_bits(type) && type <= FUSECL_UINT64;
}

/* ---- Conversions ---- */

static double round_to_half(double value)
{
    if (!isfinite(value) || value == 0)
        return value;
    int exponent = ilogb(value) < -14 ? -14 : ilogb(value);
    double rounded = ldexp(rint(ldexp(value, 10 - exponent)), exponent - 10);
    return fabs(rounded) > 65504 ? copysign(INFINITY, value) : rounded;
}

static double half_value(unsigned bits)
{
    int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    double magnitude = exponent == 31 ? (fraction ? NAN : INFINITY)
                       : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                      : ldexp(fraction, -24);
    return bits >> 15 ? -magnitude : magnitude;
}

/* `value` is a half already. */
static unsigned half_bits(double value)
{
    unsigned sign = signbit(value) ? 0x8000 : 0;
    if (!isfinite(value))
        return sign | (isnan(value) ? 0x7e00 : 0x7c00);
    int exponent = fabs(value) < 0x1p-14 ? -14 : ilogb(value);
    return sign | (((unsigned)(exponent + 14) << 10) + (unsigned)ldexp(fabs(value), 10 - exponent));
}

/* Keeps the low bits, as an integer of that type. */
static Scalar wrap(Type type, uint64_t bits)
{
    int spare = 64 - fusecl_type_bits(type);
    if (type == FUSECL_BOOL)
        return (Scalar){.i = bits != 0};
    return (Scalar){.i = type_is_signed(type) ? (int64_t)(bits << spare) >> spare
                                              : (int64_t)(bits << spare >> spare)};
}

Scalar scalar_of(Type type, double value)
{
    if (type_is_float(type))
        return (Scalar){.f = type == FUSECL_FLOAT16   ? round_to_half(value)
                             : type == FUSECL_FLOAT32 ? (float)value
                                                      : value};
    if (type == FUSECL_BOOL)
        return (Scalar){.i = value != 0};
    int bits = fusecl_type_bits(type) - type_is_signed(type);
    uint64_t highest = UINT64_MAX >> (64 - bits);
    if (isnan(value) || (value < 0 && !type_is_signed(type)))
        return (Scalar){.i = 0};
    if (fabs(value) >= ldexp(1, bits))
        return wrap(type, value > 0 ? highest : ~highest);
    return (Scalar){.i = value < 0 ? (int64_t)value : (int64_t)(uint64_t)value};
}

/* Elements are copied bytewise, since they may lie at any address. Hosts are little-endian. */
Scalar scalar_load(Type type, const void *data, int64_t index)
{
    union {
        uint64_t bits;
        float single;
        double full;
    } element = {0};
    size_t size = (size_t)fusecl_type_bits(type) / 8;
    memcpy(&element, (const char *)data + (size_t)index * size, size);
    switch (type) {
    case FUSECL_FLOAT16: return (Scalar){.f = half_value((unsigned)element.bits)};
    case FUSECL_FLOAT32: return (Scalar){.f = element.single};
    case FUSECL_FLOAT64: return (Scalar){.f = element.full};
    default: return wrap(type, element.bits);
    }
}

void scalar_store(Type type, void *data, int64_t index, Scalar value)
{
    size_t size = (size_t)fusecl_type_bits(type) / 8;
    float single = type == FUSECL_FLOAT32 ? (float)value.f : 0;
    if (type == FUSECL_FLOAT16)
        value.i = half_bits(round_to_half(value.f));
    memcpy((char *)data + (size_t)index * size, type == FUSECL_FLOAT32 ? (void *)&single : &value, size);
}

static Scalar cast(Type to, Type from, Scalar a)
{
    if (type_is_float(from))
        return scalar_of(to, a.f);
    if (to == FUSECL_FLOAT32) /* going by way of a double would round twice */
        return (Scalar){.f = from == FUSECL_UINT64 ? (float)(uint64_t)a.i : (float)a.i};
    if (type_is_float(to))
        return scalar_of(to, from == FUSECL_UINT64 ? (double)(uint64_t)a.i : (double)a.i);
    return wrap(to, (uint64_t)a.i);
}

/* ---- Operations ---- */

static double apply_float(Op op, double a, double b)
{
    switch (op) {
    case OP_NEG: return -a;
    case OP_ADD: return a + b;
    case OP_SUB: return a - b;
    case OP_MUL: return a * b;
    case OP_DIV: return a / b;
    case OP_REM: return fmod(a, b);
    case OP_MIN: return a < b || isnan(a) ? a : b;
    case OP_MAX: return a > b || isnan(a) ? a : b;
    case OP_POW: return pow(a, b);
    case OP_EQ: return a == b;
    case OP_LT: return a < b;
    case OP_LE: return a <= b;
    default: return OPS[op].function(a);
    }
}

static uint64_t apply_integer(Op op, Type type, int64_t a, int64_t b)
{
    uint64_t u = (uint64_t)a, v = (uint64_t)b, width = (uint64_t)fusecl_type_bits(type);
    bool is_signed = type_is_signed(type), less = is_signed ? a < b : u < v;
    switch (op) {
    case OP_NEG: return -u;
    case OP_ABS: return is_signed && a < 0 ? -u : u;
    case OP_ADD: return u + v;
    case OP_SUB: return u - v;
    case OP_MUL: return u * v;
    case OP_DIV: return !b ? 0 : !is_signed ? u / v : b == -1 ? -u : (uint64_t)(a / b);
    case OP_REM: return !b ? 0 : !is_signed ? u % v : b == -1 ? 0 : (uint64_t)(a % b);
    case OP_MIN: return less ? u : v;
    case OP_MAX: return less ? v : u;
    case OP_NOT: return type == FUSECL_BOOL ? !u : ~u;
    case OP_AND: return u & v;
    case OP_OR: return u | v;
    case OP_XOR: return u ^ v;
    case OP_SHL: return v < width ? u << v : 0;
    case OP_SHR: return v >= width ? 0 : is_signed ? (uint64_t)(a >> v) : u >> v;
    case OP_BOUND: return u < v ? u : 0;
    case OP_WRAP: return apply_integer(OP_BOUND, type, (int64_t)(a < 0 ? u + v : u), b);
    case OP_EQ: return a == b;
    case OP_LT: return less;
    default: return less || a == b;
    }
}

Scalar scalar_apply(Op op, Type to, Type from, const Scalar *operands)
{
    if (op == OP_CAST)
        return cast(to, from, operands[0]);
    if (op == OP_BITCAST) {
        Scalar bits;
        scalar_store(from, &bits, 0, operands[0]);
        return scalar_load(to, &bits, 0);
    }
    if (op == OP_SELECT)
        return operands[operands[0].i ? 1 : 2];
    Scalar a = operands[0], b = operands[OPS[op].info.arity - 1];
    return type_is_float(from) ? scalar_of(to, apply_float(op, a.f, b.f))
                               : wrap(to, apply_integer(op, from, a.i, b.i));
}

Scalar scalar_identity(Op op, Type type)
{
    if (op == OP_MAX && type == FUSECL_BOOL)
        return (Scalar){.i = 0};
    return scalar_of(type, op == OP_ADD ? 0 : op == OP_MUL ? 1 : op == OP_MIN ? INFINITY : -INFINITY);
}
