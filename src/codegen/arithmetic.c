/* Scalar operations in OpenCL C. Each must mean what ir/scalar.c says, on every device, so nothing here leans
 * on what OpenCL leaves undefined: signed overflow, division by zero, or long shifts. */
#include "codegen/kernel.h"
#include "kernels.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool is_narrow(Type type)
{
    return !type_is_float(type) && type != FUSECL_BOOL && fusecl_type_bits(type) < 32;
}

static bool is_long(Type type)
{
    return fusecl_type_bits(type) == 64;
}

Type register_type(Type type)
{
    return type == FUSECL_FLOAT16 ? FUSECL_FLOAT32 : is_narrow(type) ? FUSECL_INT32 : type;
}

/* ---- Literals ---- */

/* Few digits that read back exactly. Whatever the locale writes between them becomes a point. */
static const char *float_text(Arena *arena, double value, bool single)
{
    if (!isfinite(value))
        return arena_printf(arena, "%s%s%s", value < 0 ? "-" : "", single ? "" : "(double)",
                            isnan(value) ? "NAN" : "INFINITY");
    const char *digits;
    int precision = 6;
    do
        digits = arena_printf(arena, "%.*g", precision++, value);
    while ((single ? strtof(digits, NULL) : strtod(digits, NULL)) != value);
    size_t whole = strspn(digits, "-0123456789");
    const char *rest = digits + whole + strcspn(digits + whole, "0123456789e");
    return arena_printf(arena, "%.*s.%s%s%s", (int)whole, digits, *rest && *rest != 'e' ? "" : "0", rest,
                        single ? "f" : "");
}

static const char *integer_text(Arena *arena, Type type, int64_t value)
{
    if (type == FUSECL_UINT32 || type == FUSECL_UINT64)
        return arena_printf(arena, "%" PRIu64 "%s", (uint64_t)value, is_long(type) ? "UL" : "U");
    if (value == (is_long(type) ? INT64_MIN : INT32_MIN)) /* its magnitude is no literal of the type */
        return is_long(type) ? "LONG_MIN" : "INT_MIN";
    return arena_printf(arena, "%" PRId64 "%s", value, is_long(type) ? "L" : "");
}

Inst *emit_literal(Kernel *k, Type type, Scalar value)
{
    type = register_type(type);
    return emit(k, type,
                type_is_float(type) ? float_text(k->arena, value.f, !is_long(type))
                                    : integer_text(k->arena, type, value.i),
                NULL);
}

static Inst *number(Kernel *k, Type type, int value)
{
    return emit_literal(k, type, scalar_of(register_type(type), value));
}

/* ---- Conversions ---- */

Inst *emit_splat(Kernel *k, Inst *value, int lanes)
{
    if (value->lanes == lanes)
        return value;
    return emit_lanes(k, value->type, lanes, value->type == FUSECL_BOOL ? "($T)(-$0)" : "($T)($0)",
                      ARGS(value));
}

Inst *emit_half(Kernel *k, Inst *vector, bool upper)
{
    return emit_lanes(k, vector->type, vector->lanes / 2, upper ? "$0.hi" : "$0.lo", ARGS(vector));
}

Inst *emit_convert(Kernel *k, Type type, Inst *value)
{
    return value->type == type ? value : emit(k, type, "convert_$T($0)", ARGS(value));
}

/* Keeps the bits that `type` has. */
static Inst *wrap(Kernel *k, Type type, Inst *value)
{
    return emit_convert(k, register_type(type), emit_convert(k, type, value));
}

static Inst *call_helper(Kernel *k, Type type, const char *helper, const char *text, Inst *value)
{
    Inst *call = emit(k, type, text, ARGS(value));
    call->helper = helper;
    return call;
}

static Inst *compare(Kernel *k, const char *text, Inst *a, Inst *b)
{
    bool long_mask = is_long(a->type) && (a->lanes > 1 || b->lanes > 1);
    return emit_convert(k, FUSECL_BOOL, emit(k, long_mask ? FUSECL_INT64 : FUSECL_BOOL, text, ARGS(a, b)));
}

Inst *emit_to_half_bits(Kernel *k, Inst *value)
{
    return call_helper(k, FUSECL_UINT16, kernel_source_to_half, "to_half$N($0)",
                       emit_convert(k, FUSECL_FLOAT32, value));
}

Inst *emit_from_half_bits(Kernel *k, Inst *bits)
{
    return call_helper(k, FUSECL_FLOAT32, kernel_source_from_half, "from_half$N($0)", bits);
}

Inst *emit_cast(Kernel *k, Type to, Type from, Inst *value)
{
    if (to == FUSECL_BOOL)
        return compare(k, "$0 != $1", value, number(k, from, 0));
    if (from == FUSECL_BOOL)
        return emit_convert(k, register_type(to), emit(k, FUSECL_INT32, "$0 & 1", ARGS(value)));
    if (to == FUSECL_FLOAT16)
        return emit_from_half_bits(k, emit_to_half_bits(k, value));
    if (type_is_float(from) && !type_is_float(to)) /* OpenCL only recommends that a NaN should become 0 */
        value = emit(k, to, "convert_$T_sat($0 == $0 ? $0 : $1)",
                     ARGS(value, emit_splat(k, number(k, from, 0), value->lanes)));
    return wrap(k, to, value);
}

/* ---- Operations ---- */

static const char *const OPERATORS[OP_COUNT] = {
    [OP_NEG] = "-$0",     [OP_ADD] = "$0 + $1", [OP_SUB] = "$0 - $1",  [OP_MUL] = "$0 * $1",
    [OP_DIV] = "$0 / $1", [OP_REM] = "$0 % $1", [OP_NOT] = "~$0",      [OP_AND] = "$0 & $1",
    [OP_OR] = "$0 | $1",  [OP_XOR] = "$0 ^ $1", [OP_SHL] = "$0 << $1", [OP_SHR] = "$0 >> $1",
    [OP_EQ] = "$0 == $1", [OP_LT] = "$0 < $1",  [OP_LE] = "$0 <= $1",
};

static Inst *choose(Kernel *k, Inst *condition, Inst *a, Inst *b)
{
    int lanes = condition->lanes > 1 ? condition->lanes : a->lanes > 1 ? a->lanes : b->lanes;
    /* Rusticl 22.3 misses the top bit of a 64-bit mask, in `?:` and in select, unless it is a comparison's.
     */
    bool long_mask = condition->lanes > 1 && is_long(a->type);
    if (long_mask)
        condition = emit_convert(k, FUSECL_INT64, condition);
    return emit(k, a->type, long_mask ? "$0 != 0 ? $1 : $2" : "$0 ? $1 : $2",
                ARGS(condition, emit_splat(k, a, lanes), emit_splat(k, b, lanes)));
}

/* PoCL 3.1's fmod and pow of double vectors can scale a large argument by 2^-32, so doubles go one at a time.
 */
static Inst *call_by_lanes(Kernel *k, const char *text, Inst *a, Inst *b)
{
    if (a->lanes == 1)
        return emit(k, a->type, text, ARGS(a, b));
    Inst *halves[2];
    for (int upper = 0; upper < 2; upper++)
        halves[upper] = call_by_lanes(k, text, emit_half(k, a, upper), b ? emit_half(k, b, upper) : NULL);
    return emit_lanes(k, a->type, a->lanes, "($T)($0, $1)", ARGS(halves[0], halves[1]));
}

static Inst *float_function(Kernel *k, Op op, Inst *a, Inst *b)
{
    Inst *one = number(k, a->type, 1);

    if (op == OP_SIGMOID && a->type != FUSECL_FLOAT32)
        return emit(k, a->type, "$0 / ($0 + $1)",
                    ARGS(one, emit_op(k, OP_EXP, a->type, ARGS(emit_op(k, OP_NEG, a->type, ARGS(a))))));
    const char *helper = op == OP_EXP       ? kernel_source_exp
                         : op == OP_SIGMOID ? kernel_source_sigmoid
                         : op == OP_TANH    ? kernel_source_tanh
                         : op == OP_ERF     ? kernel_source_erf
                                            : NULL;
    if (helper && a->type == FUSECL_FLOAT32)
        return call_helper(k, FUSECL_FLOAT32, helper, arena_printf(k->arena, "%s_$T($0)", op_info(op)->name),
                           a);
    const char *text = arena_printf(k->arena, b ? "%s($0, $1)" : "%s($0)", op_info(op)->name);
    return is_long(a->type) && op_info(op)->cost > op_info(OP_SQRT)->cost
               ? call_by_lanes(k, text, a, b)
               : emit(k, a->type, text, ARGS(a, b));
}

static Inst *float_op(Kernel *k, Op op, Inst *a, Inst *b, int lanes)
{
    if (OPERATORS[op] && op != OP_REM)
        return emit(k, a->type, OPERATORS[op], ARGS(a, b));
    bool may_be_nan = b && (b->operand_count || !b->constant || strstr(b->text, "NAN"));
    a = emit_splat(k, a, lanes);
    b = b ? emit_splat(k, b, lanes) : NULL;
    if (op != OP_MIN && op != OP_MAX)
        return float_function(k, op, a, b);
    return emit(k, a->type,
                arena_printf(k->arena, "$1 %c $0%s ? $1 : $0", op == OP_MIN ? '<' : '>',
                             may_be_nan ? " || $1 != $1" : ""),
                ARGS(a, b));
}

static Inst *reinterpret(Kernel *k, Type type, Inst *value)
{
    return !value || value->type == type ? value : emit(k, type, "as_$T($0)", ARGS(value));
}

static Inst *integer_division(Kernel *k, Op op, Inst *a, Inst *b)
{
    Type type = a->type;
    Inst *zero = number(k, type, 0), *by_zero = compare(k, OPERATORS[OP_EQ], b, zero);
    Inst *negates =
        compare(k, OPERATORS[OP_EQ], b, number(k, type, -1)); /* unsigned, that is by_zero again */
    Inst *divisor = choose(k, emit(k, FUSECL_BOOL, "$0 | $1", ARGS(by_zero, negates)), number(k, type, 1), b);
    Inst *result = emit(k, type, OPERATORS[op], ARGS(a, divisor));
    if (op == OP_REM)
        return result;
    return choose(k, by_zero, zero, choose(k, negates, emit_op(k, OP_NEG, type, ARGS(a)), result));
}

static Inst *integer_op(Kernel *k, Op op, Type type, Inst *a, Inst *b)
{
    Type held = a->type, bits = is_long(type) ? FUSECL_UINT64 : FUSECL_UINT32;
    switch (op) {
    case OP_ABS: return reinterpret(k, held, emit(k, bits, "abs($0)", ARGS(a)));
    case OP_MIN: return emit(k, held, "min($0, $1)", ARGS(a, b));
    case OP_MAX: return emit(k, held, "max($0, $1)", ARGS(a, b));
    case OP_DIV:
    case OP_REM: return integer_division(k, op, a, b);
    case OP_SHL:
    case OP_SHR: {
        Inst *in_range =
            compare(k, OPERATORS[OP_LT], reinterpret(k, bits, b), number(k, bits, fusecl_type_bits(type)));
        Type shifted = op == OP_SHL ? bits : held;
        Inst *result = emit(k, shifted, OPERATORS[op], ARGS(reinterpret(k, shifted, a), b));
        return choose(k, in_range, reinterpret(k, held, result), number(k, held, 0));
    }
    case OP_NEG:
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
        return reinterpret(
            k, held, emit(k, bits, OPERATORS[op], ARGS(reinterpret(k, bits, a), reinterpret(k, bits, b))));
    default: return emit(k, held, OPERATORS[op], ARGS(a, b));
    }
}

Inst *emit_op(Kernel *k, Op op, Type type, Inst *const *operands)
{
    if (op == OP_SELECT)
        return choose(k, operands[0], operands[1], operands[2]);
    Inst *a = operands[0], *b = op_info(op)->arity > 1 ? operands[1] : NULL;
    int lanes = b && b->lanes > 1 ? b->lanes : a->lanes;
    if (!type_is_float(type)) {
        a = emit_splat(k, a, lanes);
        b = b ? emit_splat(k, b, lanes) : NULL;
    }
    if (op == OP_EQ || op == OP_LT || op == OP_LE)
        return compare(k, OPERATORS[op], a, b);
    if (type == FUSECL_BOOL)
        return emit(k, type,
                    op == OP_NOT ? "!$0"
                                 : OPERATORS[op == OP_MIN   ? OP_AND
                                             : op == OP_MAX ? OP_OR
                                                            : op],
                    ARGS(a, b));
    Inst *result =
        type_is_float(type) ? float_op(k, op, a, b, lanes) : wrap(k, type, integer_op(k, op, type, a, b));
    result->cost = op_info(op)->cost;
    return result;
}
