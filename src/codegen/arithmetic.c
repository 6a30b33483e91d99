/* The operations of ir/scalar.h, in instructions. Each must mean the same on every device, so nothing here
 * leans on what the kernel IR leaves undefined: signed overflow, division by zero, or long shifts. */
#include "codegen/arithmetic.h"

static bool is_narrow(Type type)
{
    return !type_is_float(type) && type != FUSECL_BOOL && fusecl_type_bits(type) < 32;
}

Type register_type(Type type)
{
    return type == FUSECL_FLOAT16 ? FUSECL_FLOAT32 : is_narrow(type) ? FUSECL_INT32 : type;
}

Inst *emit_scalar(Kernel *k, Type type, Scalar value)
{
    return emit_literal(k, register_type(type), value);
}

static Inst *number(Kernel *k, Type type, int value)
{
    return emit_literal(k, type, scalar_of(type, value));
}

/* Keeps the bits that `type` has. */
static Inst *wrap(Kernel *k, Type type, Inst *value)
{
    return emit_convert(k, register_type(type), emit_convert(k, type, value));
}

Inst *emit_cast(Kernel *k, Type type, Inst *value)
{
    if (type != FUSECL_FLOAT16)
        return wrap(k, type, value);
    return emit_value(k, (Inst){.opcode = INST_ROUND_TO_HALF, .type = FUSECL_FLOAT32},
                      ARGS(emit_convert(k, FUSECL_FLOAT32, value)));
}

static Inst *choose(Kernel *k, Inst *condition, Inst *a, Inst *b)
{
    return emit_map(k, OP_SELECT, ARGS(condition, a, b));
}

static Inst *integer_division(Kernel *k, Op op, Inst *a, Inst *b)
{
    Type type = a->type;
    if (b->opcode == INST_LITERAL && b->literal.i > 0)
        return emit_map(k, op, ARGS(a, b));
    Inst *zero = number(k, type, 0), *by_zero = emit_map(k, OP_EQ, ARGS(b, zero));
    Inst *negates = emit_map(k, OP_EQ, ARGS(b, number(k, type, -1))); /* unsigned, that is by_zero again */
    Inst *divisor = choose(k, emit_map(k, OP_OR, ARGS(by_zero, negates)), number(k, type, 1), b);
    Inst *result = emit_map(k, op, ARGS(a, divisor));
    if (op == OP_REM)
        return result;
    return choose(k, by_zero, zero, choose(k, negates, emit_op(k, OP_NEG, type, ARGS(a)), result));
}

static Inst *integer_op(Kernel *k, Op op, Type type, Inst *a, Inst *b)
{
    Type held = a->type, bits = fusecl_type_bits(type) == 64 ? FUSECL_UINT64 : FUSECL_UINT32;
    switch (op) {
    case OP_DIV:
    case OP_REM: return integer_division(k, op, a, b);
    case OP_SHL:
    case OP_SHR: {
        Inst *in_range =
            emit_map(k, OP_LT, ARGS(emit_bitcast(k, bits, b), number(k, bits, fusecl_type_bits(type))));
        Type shifted = op == OP_SHL ? bits : held;
        Inst *result = emit_map(k, op, ARGS(emit_bitcast(k, shifted, a), emit_bitcast(k, shifted, b)));
        return choose(k, in_range, emit_bitcast(k, held, result), number(k, held, 0));
    }
    case OP_NEG:
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
        return emit_bitcast(
            k, held, emit_map(k, op, ARGS(emit_bitcast(k, bits, a), b ? emit_bitcast(k, bits, b) : NULL)));
    default: return emit_map(k, op, ARGS(a, b));
    }
}

/* Rusticl 22.3 gets the order of a widened int and a constant wrong, so they are compared as ints. NULL for
 * anything else. */
static Inst *ordered_as_ints(Kernel *k, Op op, Inst *const *operands)
{
    int side = operands[1]->opcode == INST_LITERAL;
    const Inst *constant = operands[side], *widened = operands[!side];
    if (constant->opcode != INST_LITERAL || widened->opcode != INST_CONVERT ||
        widened->operands[0]->type != FUSECL_INT32)
        return NULL;
    int64_t value = constant->literal.i;
    if (value < INT32_MIN || value > INT32_MAX)
        return op_compares(op) ? emit_literal(k, FUSECL_BOOL, (Scalar){.i = (value > 0) == side})
                               : operands[(value > 0) == (op == OP_MAX) ? side : !side];
    Inst *narrow[3] = {0};
    narrow[side] = emit_literal(k, FUSECL_INT32, constant->literal);
    narrow[!side] = widened->operands[0];
    Inst *result = emit_map(k, op, narrow);
    return op_compares(op) ? result : emit_convert(k, FUSECL_INT64, result);
}

Inst *emit_op(Kernel *k, Op op, Type type, Inst *const *operands)
{
    bool orders = op == OP_LT || op == OP_LE || op == OP_MIN || op == OP_MAX;
    Inst *ordered = orders && type == FUSECL_INT64 ? ordered_as_ints(k, op, operands) : NULL;
    if (ordered)
        return ordered;
    if (type == FUSECL_BOOL && (op == OP_MIN || op == OP_MAX))
        return emit_map(k, op == OP_MIN ? OP_AND : OP_OR, operands);
    if (op == OP_SIGMOID && type == FUSECL_FLOAT64) {
        Inst *one = number(k, type, 1), *power = emit_map(k, OP_EXP, ARGS(emit_map(k, OP_NEG, operands)));
        return emit_map(k, OP_DIV, ARGS(one, emit_map(k, OP_ADD, ARGS(one, power))));
    }
    if (op == OP_SELECT || op_compares(op) || type == FUSECL_BOOL || type_is_float(type))
        return emit_map(k, op, operands);
    return wrap(k, type, integer_op(k, op, type, operands[0], operands[1]));
}

Inst *emit_across_lanes(Kernel *k, Op op, Type type, Inst *vector)
{
    for (int half = vector->lanes / 2; half; half /= 2) {
        Inst *low = emit_lanes(k, vector, 0, half);
        vector = emit_op(k, op, type, ARGS(low, emit_lanes(k, vector, half, half)));
    }
    return vector;
}

Memory *emit_total(Kernel *k, const char *stem, Op op, Type type, int lanes)
{
    return emit_variable(k, stem, emit_lanes(k, emit_scalar(k, type, scalar_identity(op, type)), 0, lanes));
}

void emit_combine(Kernel *k, Memory *total, Op op, Type type, Inst *term)
{
    emit_assign(k, total, emit_op(k, op, type, ARGS(emit_read(k, total), term)));
}
