/* Shorter ways to the same bits, for the steps of quantising: divide by a scale, round, saturate, and widen
 * again. */
#include "codegen/arithmetic.h"

#include <math.h>

static Inst *number(Kernel *k, double value)
{
    return emit_literal(k, FUSECL_FLOAT32, scalar_of(FUSECL_FLOAT32, value));
}

static bool is_map(const Inst *inst, Op op)
{
    return inst->opcode == INST_MAP && inst->op == op && inst->type == FUSECL_FLOAT32;
}

static Inst *choose(Kernel *k, Op comparison, Inst *a, Inst *b, Inst *chosen, Inst *otherwise)
{
    return emit_map(k, OP_SELECT, ARGS(emit_map(k, comparison, ARGS(a, b)), chosen, otherwise));
}

/* A product with the reciprocal is corrected once by its remainder, which gives the correctly rounded
 * quotient (Brisebarre, Muller and Raina, 2004). Where the remainder underflows, any quotient rounds to 0. */
static Inst *finite_quotient(Kernel *k, Inst *x, float divisor)
{
    Inst *near = emit_map(k, OP_MUL, ARGS(x, number(k, 1 / divisor)));
    Inst *excess = emit_multiply_add(k, near, number(k, divisor), emit_map(k, OP_NEG, ARGS(x)));
    return emit_multiply_add(k, excess, number(k, -1 / divisor), near);
}

Inst *quotient_to_round(Kernel *k, Inst *quotient)
{
    if (!is_map(quotient, OP_DIV) || quotient->operands[1]->opcode != INST_LITERAL)
        return quotient;
    float divisor = (float)quotient->operands[1]->literal.f;
    if (!(divisor > 0x1p-40F && divisor < 0x1p40F))
        return quotient;
    Inst *corrected = finite_quotient(k, quotient->operands[0], divisor), *near = corrected->operands[2];
    return choose(k, OP_EQ, corrected, corrected, corrected, near); /* an infinity has no remainder */
}

/* NULL, or the part of what quotient_to_round gave that is `near * divisor - x`. */
static const Inst *excess_of(const Inst *y)
{
    bool is_quotient = is_map(y, OP_SELECT) && y->operands[1]->opcode == INST_MULTIPLY_ADD &&
                       y->operands[1]->operands[2] == y->operands[2];
    return is_quotient ? y->operands[1]->operands[0] : NULL;
}

static bool is_zero_point(const Inst *x)
{
    return x->opcode == INST_LITERAL && x->literal.f == floor(x->literal.f) && fabs(x->literal.f) <= 1 << 16;
}

/* Saturating comes first, so that nothing after it meets an infinity or a NaN. */
static Inst *code_of(Kernel *k, Type type, Inst *x)
{
    bool is_shifted = is_map(x, OP_ADD) && is_zero_point(x->operands[1]), is_signed = type_is_signed(type);
    const Inst *whole = is_shifted ? x->operands[0] : x;
    if (type == FUSECL_BOOL || type_is_float(type) || fusecl_type_bits(type) > 16 || !is_map(whole, OP_RINT))
        return NULL;
    const Inst *excess = excess_of(whole->operands[0]);
    double zero = is_shifted ? x->operands[1]->literal.f : 0,
           unit = excess ? excess->operands[1]->literal.f : 1;
    int end = 1 << (fusecl_type_bits(type) - is_signed);
    Inst *least = number(k, ((is_signed ? -end : 0) - zero) * unit),
         *most = number(k, (end - 1 - zero) * unit);
    x = excess ? excess->operands[2]->operands[0] : whole->operands[0];
    if (is_signed) /* NaN has the code 0, as it does in any case where that is the least */
        x = choose(k, OP_EQ, x, x, x, number(k, -zero * unit));
    x = choose(k, OP_LT, least, x, x, least);
    x = choose(k, OP_LT, x, most, x, most);
    x = emit_map(k, OP_RINT, ARGS(excess ? finite_quotient(k, x, (float)unit) : x));
    x = emit_map(k, OP_ADD, ARGS(x, number(k, zero + 0.0))); /* which also makes 0 of -0 */
    return emit_value(k, (Inst){.opcode = INST_CONVERT, .type = FUSECL_INT32, .exact = true}, ARGS(x));
}

/* A widened integer is a sum only if code_of made it. */
static Inst *centred_code(Kernel *k, Inst *widened, Inst *zero)
{
    if (!is_map(widened, OP_ADD) || !is_zero_point(zero))
        return NULL;
    Inst *shift = number(k, widened->operands[1]->literal.f - zero->literal.f);
    return emit_map(k, OP_ADD, ARGS(widened->operands[0], shift));
}

Inst *shorter_form(Kernel *k, const Prim *node, Inst *const *operands)
{
    const Prim *first = node->inputs[0];
    if (node->op == OP_SUB && first->kind == PRIM_MAP && first->op == OP_CAST &&
        !type_is_float(first->inputs[0]->type))
        return centred_code(k, operands[0], operands[1]);
    if (node->op != OP_CAST)
        return NULL;
    bool is_code = operands[0]->opcode == INST_CONVERT && operands[0]->exact;
    return is_code && node->type == FUSECL_FLOAT32 ? operands[0]->operands[0]
                                                   : code_of(k, node->type, operands[0]);
}
