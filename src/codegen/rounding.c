/* Shorter ways to the same bits, for the steps of quantising: divide by a scale, round, saturate, and widen
 * again.
 */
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
Inst *quotient_to_round(Kernel *k, Inst *quotient)
{
    if (!is_map(quotient, OP_DIV) || quotient->operands[1]->opcode != INST_LITERAL)
        return quotient;
    float divisor = (float)quotient->operands[1]->literal.f;
    if (!(divisor > 0x1p-40F && divisor < 0x1p40F))
        return quotient;
    Inst *x = quotient->operands[0], *near = emit_map(k, OP_MUL, ARGS(x, number(k, 1 / divisor)));
    Inst *excess = emit_multiply_add(k, near, number(k, divisor), emit_map(k, OP_NEG, ARGS(x)));
    Inst *corrected = emit_multiply_add(k, excess, number(k, -1 / divisor), near);
    return choose(k, OP_EQ, corrected, corrected, corrected, near); /* an infinity has no remainder */
}

static bool is_whole(const Inst *x)
{
    if (!is_map(x, OP_ADD))
        return is_map(x, OP_RINT);
    const Inst *zero = x->operands[1];
    return is_map(x->operands[0], OP_RINT) && zero->opcode == INST_LITERAL &&
           zero->literal.f == floor(zero->literal.f);
}

Inst *code_as_float(Kernel *k, const Inst *code)
{
    const Inst *narrow = code->opcode == INST_CONVERT ? code->operands[0] : code;
    if (narrow->opcode != INST_CONVERT || narrow->type == FUSECL_BOOL || type_is_float(narrow->type) ||
        fusecl_type_bits(narrow->type) > 16 || code->type != FUSECL_INT32 || !is_whole(narrow->operands[0]))
        return NULL;
    bool is_signed = type_is_signed(narrow->type);
    int end = 1 << (fusecl_type_bits(narrow->type) - is_signed);
    Inst *x = narrow->operands[0], *zero = number(k, 0), *least = is_signed ? number(k, -end) : zero,
         *most = number(k, end - 1);
    if (is_signed) /* NaN and -0 become 0, as they do in any case where that is the least */
        x = choose(k, OP_LT, zero, emit_map(k, OP_ABS, ARGS(x)), x, zero);
    x = choose(k, OP_LT, least, x, x, least);
    return choose(k, OP_LT, x, most, x, most);
}
