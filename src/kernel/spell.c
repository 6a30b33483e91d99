/* How each instruction is spelled in OpenCL C, and the ways round drivers' faults.
 *
 * A bool is an int: 0 or 1 alone, and 0 or -1 in a vector, as OpenCL's comparisons give. */
#include "kernel/spell.h"

#include "base/arith.h"
#include "kernels.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Types and literals ---- */

static const char *const TYPE_NAMES[] = {
    [FUSECL_BOOL] = "int",     [FUSECL_INT8] = "char",     [FUSECL_UINT8] = "uchar",
    [FUSECL_INT16] = "short",  [FUSECL_UINT16] = "ushort", [FUSECL_INT32] = "int",
    [FUSECL_UINT32] = "uint",  [FUSECL_INT64] = "long",    [FUSECL_UINT64] = "ulong",
    [FUSECL_FLOAT16] = "half", [FUSECL_FLOAT32] = "float", [FUSECL_FLOAT64] = "double",
};

static bool is_long(Type type)
{
    return fusecl_type_bits(type) == 64;
}

static const char *width(Writer *w, int lanes)
{
    return lanes > 1 ? FORMAT(w, "%d", lanes) : "";
}

const char *spell_type(Writer *w, Type type, int lanes)
{
    w->uses_float64 |= type == FUSECL_FLOAT64;
    return FORMAT(w, "%s%s", TYPE_NAMES[type], width(w, lanes));
}

/* Few digits that read back exactly. Whatever the locale writes between them becomes a point. */
static const char *float_text(Writer *w, double value, bool single)
{
    if (!isfinite(value))
        return FORMAT(w, "%s%s%s", value < 0 ? "-" : "", single ? "" : "(double)",
                      isnan(value) ? "NAN" : "INFINITY");
    const char *digits;
    int precision = 6;
    do
        digits = FORMAT(w, "%.*g", precision++, value);
    while ((single ? strtof(digits, NULL) : strtod(digits, NULL)) != value);
    size_t whole = strspn(digits, "-0123456789");
    const char *rest = digits + whole + strcspn(digits + whole, "0123456789e");
    return FORMAT(w, "%.*s.%s%s%s", (int)whole, digits, *rest && *rest != 'e' ? "" : "0", rest,
                  single ? "f" : "");
}

static const char *integer_text(Writer *w, Type type, int64_t value)
{
    if (type == FUSECL_UINT32 || type == FUSECL_UINT64)
        return FORMAT(w, "%" PRIu64 "%s", (uint64_t)value, is_long(type) ? "UL" : "U");
    if (value == (is_long(type) ? INT64_MIN : INT32_MIN)) /* its magnitude is no literal of the type */
        return is_long(type) ? "LONG_MIN" : "INT_MIN";
    return FORMAT(w, "%" PRId64 "%s", value, is_long(type) ? "L" : "");
}

static Code literal(Writer *w, Type type, Scalar value)
{
    const char *text =
        type_is_float(type) ? float_text(w, value.f, !is_long(type)) : integer_text(w, type, value.i);
    return (Code){text, *text == '-' || *text == '(' ? PREFIX : WHOLE};
}

/* ---- Operands ---- */

/* For a place where nothing looser than `room` can stand without parentheses. */
static const char *within(Writer *w, Code code, Binding room)
{
    return code.binding > room ? FORMAT(w, "(%s)", code.text) : code.text;
}

/* Operand i, with this many lanes. */
static Code widened(Writer *w, const Inst *inst, int i, int lanes)
{
    const Inst *value = inst->operands[i];
    Code code = operand(w, inst, i);
    if (value->lanes == lanes)
        return code;
    return value->type == FUSECL_BOOL
               ? CODE(w, PREFIX, "(int%d)(-%s)", lanes, within(w, code, WHOLE))
               : CODE(w, PREFIX, "(%s)(%s)", spell_type(w, value->type, lanes), code.text);
}

/* ---- Helpers from kernels/ ---- */

/* A helper follows a comment. It is written for floatN, of BITS bits, and perhaps for any FUNCTION. Kernels
 * share programs, so each copy is guarded by the name that it defines, which is returned. */
static const char *helper(Writer *w, const char *source, const char *name, const char *function, int lanes)
{
    name = FORMAT(w, "%s%s", name, width(w, lanes));
    const char *guard = FORMAT(w, "HAVE_%s\n", name);
    if (strstr(text_string(&w->helpers), guard))
        return name;
    text_printf(&w->helpers, "#ifndef %s#define %s", guard, guard);
    for (const char *c = strstr(source, "*/\n") + 3; *c; c++)
        if (!strncmp(c, "FUNCTION", 8)) {
            text_add(&w->helpers, function);
            c += 7;
        } else if (!strncmp(c, "BITS", 4)) {
            text_printf(&w->helpers, "%d", 32 * lanes);
            c += 3;
        } else if (*c == 'N' && (c[-1] == 't' || c[-1] == 'f')) { /* floatN, uintN, halfN */
            text_add(&w->helpers, width(w, lanes));
        } else {
            text_append(&w->helpers, c, 1);
        }
    text_add(&w->helpers, "#endif\n\n");
    return name;
}

static const char *multiply_add_name(Writer *w, Type type, int lanes)
{
    if (w->dialect->contracts)
        return type == FUSECL_FLOAT32 ? helper(w, kernel_source_contract, "contract_float", NULL, lanes)
                                      : "mad";
    return w->dialect->fused_multiply_add ? "fma" : "mad";
}

/* The name of what computes a function of float32. */
static const char *single_function(Writer *w, const Inst *inst, int lanes)
{
    static const char *const OWN[OP_COUNT] = {[OP_EXP] = kernel_source_exp,
                                              [OP_SIGMOID] = kernel_source_sigmoid,
                                              [OP_TANH] = kernel_source_tanh,
                                              [OP_ERF] = kernel_source_erf};
    const char *name = op_info(inst->op)->name, *source = OWN[inst->op];
    if (source)
        helper(w, kernel_source_multiply_add, "madd_float", multiply_add_name(w, FUSECL_FLOAT32, lanes),
               lanes);
    if (w->dialect->vector_library && (inst->op == OP_SIN || inst->op == OP_COS || inst->op == OP_TAN))
        source = kernel_source_periodic;
    if (w->dialect->vector_library && inst->op == OP_RINT)
        source = kernel_source_round;
    if (inst->exact && !w->dialect->exact_division) {
        helper(w, kernel_source_shortfall, "shortfall_float", NULL, lanes);
        source = inst->op == OP_DIV ? kernel_source_exact_div : kernel_source_exact_sqrt;
    }
    return source ? helper(w, source, FORMAT(w, "%s_float", name), name, lanes) : name;
}

/* ---- Operations ---- */

static const struct {
    const char *symbol;
    Binding binding;
} OPERATORS[OP_COUNT] = {
    [OP_NEG] = {"-", PREFIX},  [OP_NOT] = {"~", PREFIX},  [OP_ADD] = {"+", SUM},     [OP_SUB] = {"-", SUM},
    [OP_MUL] = {"*", PRODUCT}, [OP_DIV] = {"/", PRODUCT}, [OP_REM] = {"%", PRODUCT}, [OP_AND] = {"&", LOOSE},
    [OP_OR] = {"|", LOOSE},    [OP_XOR] = {"^", LOOSE},   [OP_SHL] = {"<<", LOOSE},  [OP_SHR] = {">>", LOOSE},
    [OP_EQ] = {"==", LOOSE},   [OP_LT] = {"<", LOOSE},    [OP_LE] = {"<=", LOOSE},
};

static Code call(Writer *w, const char *name, const Inst *inst, int lanes)
{
    Text text = {.arena = w->arena};
    for (int i = 0; i < inst->operand_count; i++)
        text_printf(&text, "%s%s", i ? ", " : "", widened(w, inst, i, lanes).text);
    return CODE(w, WHOLE, "%s(%s)", name, text_string(&text));
}

/* PoCL 3.1's fmod and pow of double vectors can scale a large argument by 2^-32, so doubles go one at a time.
 */
static bool calls_by_lanes(const Inst *inst)
{
    return inst->type == FUSECL_FLOAT64 && inst->lanes > 1 &&
           op_info(inst->op)->cost > op_info(OP_SQRT)->cost;
}

static Code call_by_lanes(Writer *w, const char *name, const Inst *inst)
{
    Text text = {.arena = w->arena};
    for (int lane = 0; lane < inst->lanes; lane++) {
        text_printf(&text, "%s%s", lane ? ", " : "", name);
        for (int i = 0; i < inst->operand_count; i++)
            text_printf(&text, inst->operands[i]->lanes > 1 ? "%s%s.s%x" : "%s%s", i ? ", " : "(",
                        within(w, operand(w, inst, i), WHOLE), lane);
        text_add(&text, ")");
    }
    return CODE(w, PREFIX, "(%s)(%s)", spell_type(w, inst->type, inst->lanes), text_string(&text));
}

static Code float_function(Writer *w, const Inst *inst)
{
    if (inst->type != FUSECL_FLOAT32)
        return calls_by_lanes(inst) ? call_by_lanes(w, op_info(inst->op)->name, inst)
                                    : call(w, op_info(inst->op)->name, inst, inst->lanes);
    /* PoCL's functions of scalars round otherwise than those of vectors, and a value may be computed as both.
     */
    bool is_library = op_info(inst->op)->cost >= op_info(OP_SIN)->cost || inst->op == OP_LOG;
    if (inst->lanes == 1 && is_library && w->dialect->vector_library)
        return CODE(w, WHOLE, "%s.s0", call(w, single_function(w, inst, 4), inst, 4).text);
    return call(w, single_function(w, inst, inst->lanes), inst, inst->lanes);
}

/* A CPU's helpers take the unsigned operand first. */
static Code dot(Writer *w, const Inst *inst)
{
    static const char *const KINDS[] = {
        [DOTS_PLAIN] = "PLAIN_DOTS", [DOTS_KHRONOS] = "KHRONOS_DOTS", [DOTS_ARM] = "ARM_DOTS"};
    Dots dots = w->dialect->dots;
    if (!dots_take_vectors(dots))
        return call_by_lanes(w, helper(w, kernel_source_dot_bytes, "dot_bytes", KINDS[dots], 1), inst);
    const char *name = helper(w, kernel_source_dot_vectors, "dot_int", NULL, inst->lanes);
    if (inst->opcode == INST_ADD_PAIRS)
        return call(w, FORMAT(w, "add_pairs_%s", spell_type(w, inst->type, inst->lanes)), inst, inst->lanes);
    if (inst->opcode == INST_DOT_PAIRS)
        name = FORMAT(w, "dot_pairs_%s", spell_type(w, inst->type, inst->lanes));
    else if (dots == DOTS_VNNI)
        name = helper(w, kernel_source_dot_vnni, "dot_vnni_int", NULL, inst->lanes);
    Inst *const *given = inst->operands;
    bool swaps = given[1]->type == FUSECL_UINT32;
    return call(w, name, &(Inst){.operands = ARGS(given[swaps], given[!swaps], given[2]), .operand_count = 3},
                inst->lanes);
}

static bool is_float_extreme(const Inst *inst)
{
    return (inst->op == OP_MIN || inst->op == OP_MAX) && type_is_float(inst->type);
}

/* OpenCL's fmin and fmax drop a NaN. */
static Code float_extreme(Writer *w, const Inst *inst)
{
    const Inst *second = inst->operands[1];
    const char *a = within(w, widened(w, inst, 0, inst->lanes), SUM),
               *b = within(w, widened(w, inst, 1, inst->lanes), SUM);
    bool may_be_nan = second->opcode != INST_LITERAL || isnan(second->literal.f);
    const char *name = op_info(inst->op)->name;
    if (inst->type == FUSECL_FLOAT32 && inst->lanes > 1 && w->dialect->packed_vectors) {
        Code clamped =
            call(w, helper(w, kernel_source_clamp, FORMAT(w, "clamp_%s_float", name), name, inst->lanes),
                 inst, inst->lanes);
        /* The test does not wait for the first operand, which in a reduction is the total. */
        return may_be_nan ? CODE(w, LOOSE, "%s != %s ? %s : %s", b, b, b, clamped.text) : clamped;
    }
    return CODE(w, LOOSE, "%s %c %s%s ? %s : %s", b, inst->op == OP_MIN ? '<' : '>', a,
                may_be_nan ? FORMAT(w, " || %s != %s", b, b) : "", b, a);
}

static Code selection(Writer *w, const Inst *inst)
{
    const char *condition = within(w, operand(w, inst, 0), SUM);
    /* Rusticl 22.3 misses the top bit of a 64-bit mask, in `?:` and in select, unless it is a comparison's.
     */
    if (inst->operands[0]->lanes > 1 && is_long(inst->type))
        condition = FORMAT(w, "convert_long%d(%s) != 0", inst->lanes, operand(w, inst, 0).text);
    return CODE(w, LOOSE, "%s ? %s : %s", condition, within(w, widened(w, inst, 1, inst->lanes), SUM),
                within(w, widened(w, inst, 2, inst->lanes), SUM));
}

/* The comparison of two vectors of `type` has lanes as wide as theirs. */
static Code as_bool(Writer *w, Code mask, Type type, int lanes)
{
    return lanes > 1 && type != FUSECL_BOOL && fusecl_type_bits(type) != 32
               ? CODE(w, WHOLE, "convert_int%d(%s)", lanes, mask.text)
               : mask;
}

static Code with_operator(Writer *w, const Inst *inst)
{
    Type type = inst->operands[0]->type;
    const char *symbol = inst->op == OP_NOT && type == FUSECL_BOOL ? "!" : OPERATORS[inst->op].symbol;
    Binding binding = OPERATORS[inst->op].binding;
    if (binding == PREFIX)
        return CODE(w, PREFIX, "%s%s", symbol, within(w, operand(w, inst, 0), WHOLE));
    bool mixes = binding != LOOSE || type_is_float(type); /* a scalar may stand beside a vector */
    Code a = mixes ? operand(w, inst, 0) : widened(w, inst, 0, inst->lanes),
         b = mixes ? operand(w, inst, 1) : widened(w, inst, 1, inst->lanes);
    Code code = CODE(w, binding, "%s %s %s", within(w, a, binding == LOOSE ? SUM : binding), symbol,
                     within(w, b, binding - 1));
    return op_compares(inst->op) ? as_bool(w, code, type, inst->lanes) : code;
}

static Code map(Writer *w, const Inst *inst)
{
    bool is_float = type_is_float(inst->type);
    w->rounds_exactly |= inst->exact && w->dialect->exact_division;
    if (inst->op == OP_SELECT)
        return selection(w, inst);
    if (is_float_extreme(inst))
        return float_extreme(w, inst);
    if (is_float &&
        (!OPERATORS[inst->op].symbol || inst->op == OP_REM || (inst->exact && !w->dialect->exact_division)))
        return float_function(w, inst);
    if (inst->op == OP_ABS) /* which gives an unsigned type */
        return CODE(w, WHOLE, "as_%s(abs(%s))", spell_type(w, inst->type, inst->lanes),
                    operand(w, inst, 0).text);
    return OPERATORS[inst->op].symbol ? with_operator(w, inst)
                                      : call(w, op_info(inst->op)->name, inst, inst->lanes);
}

static bool saturates(const Inst *inst)
{
    return inst->opcode == INST_CONVERT && !inst->exact && type_is_float(inst->operands[0]->type) &&
           !type_is_float(inst->type) && inst->type != FUSECL_BOOL;
}

static Code conversion(Writer *w, const Inst *inst)
{
    Type from = inst->operands[0]->type;
    const char *type = spell_type(w, inst->type, inst->lanes), *value = within(w, operand(w, inst, 0), SUM);
    if (inst->type == FUSECL_BOOL)
        return as_bool(w, CODE(w, LOOSE, "%s != (%s)0", value, spell_type(w, from, 1)), from, inst->lanes);
    if (from == FUSECL_BOOL)
        return CODE(w, WHOLE, "convert_%s(%s & 1)", type, value);
    int bits = fusecl_type_bits(inst->type) - type_is_signed(inst->type);
    if (saturates(inst) && from == FUSECL_FLOAT32 && bits <= 16 && w->dialect->vector_library)
        return CODE(w, WHOLE, "convert_%s(%s(%s, %d.0f, %d.0f))", type,
                    helper(w, kernel_source_saturate, "saturate_float", NULL, inst->lanes), value,
                    type_is_signed(inst->type) ? -(1 << bits) : 0, (1 << bits) - 1);
    if (saturates(inst)) /* OpenCL only recommends that a NaN should become 0 */
        return CODE(w, WHOLE, "convert_%s_sat(%s == %s ? %s : (%s)(0))", type, value, value, value,
                    spell_type(w, from, inst->lanes));
    return CODE(w, WHOLE, "convert_%s(%s)", type, operand(w, inst, 0).text);
}

static bool is_splat(const Inst *inst)
{
    return inst->operand_count == 1 && inst->operands[0]->lanes == 1;
}

/* Whether it has its operands whole, one after another. */
static bool is_joining(const Inst *inst)
{
    int each = inst->operands[0]->lanes;
    bool is = each > 1 && each * inst->operand_count == inst->lanes;
    for (int i = 0; is && i < inst->lanes; i++)
        is = inst->picks[i].operand == i / each && inst->picks[i].lane == i % each &&
             inst->operands[i / each]->lanes == each;
    return is;
}

static Code shuffle(Writer *w, const Inst *inst)
{
    if (is_splat(inst))
        return widened(w, inst, 0, inst->lanes);
    Text text = {.arena = w->arena};
    if (is_joining(inst)) {
        for (int i = 0; i < inst->operand_count; i++)
            text_printf(&text, "%s%s", i ? ", " : "", operand(w, inst, i).text);
        return CODE(w, PREFIX, "(%s)(%s)", spell_type(w, inst->type, inst->lanes), text_string(&text));
    }
    bool is_bool = inst->type == FUSECL_BOOL;
    for (int i = 0; i < inst->lanes; i++) {
        Pick pick = inst->picks[i];
        bool is_vector = inst->operands[pick.operand]->lanes > 1;
        if (!i || inst->operand_count > 1)
            text_printf(&text, "%s%s%s%s", i ? ", " : "",
                        is_bool && is_vector != (inst->lanes > 1) ? "-" : "",
                        within(w, operand(w, inst, pick.operand), WHOLE), is_vector ? ".s" : "");
        if (is_vector)
            text_printf(&text, "%x", pick.lane);
    }
    if (inst->operand_count == 1)
        return (Code){text_string(&text), is_bool ? PREFIX : WHOLE};
    return CODE(w, PREFIX, "(%s)(%s)", spell_type(w, inst->type, inst->lanes), text_string(&text));
}

/* ---- Memory ---- */

static const char *element(Writer *w, const Inst *inst)
{
    bool has_cursor = inst->opcode == INST_LOAD && inst->operand_count > 1;
    const char *name = has_cursor ? operand(w, inst, 0).text : w->memories[inst->memory->serial];
    if (inst->memory->space == SPACE_PRIVATE)
        return name;
    int last = inst->operand_count - 1;
    if (w->dialect->unsigned_indices && inst->opcode == INST_LOAD && inst->memory->space == SPACE_GLOBAL &&
        !has_cursor && inst->operands[last]->type == FUSECL_INT32)
        return FORMAT(w, "%s[(uint)%s]", name, within(w, operand(w, inst, last), PREFIX));
    /* LLVM widens each index by itself, where it could give neighbours one register and their distances. */
    const Inst *at = inst->operands[last];
    if (w->dialect->packed_vectors && at->opcode == INST_MAP && (at->op == OP_ADD || at->op == OP_SUB) &&
        at->type == FUSECL_INT32 && at->operands[1]->opcode == INST_LITERAL && at->uses == 1)
        return FORMAT(w, "%s[(ptrdiff_t)%s %s %s]", name, within(w, operand(w, at, 0), PREFIX),
                      OPERATORS[at->op].symbol, operand(w, at, 1).text);
    return FORMAT(w, "%s[%s]", name, operand(w, inst, last).text);
}

static const char *space_of(const Inst *inst)
{
    return inst->memory->space == SPACE_LOCAL ? "local" : "global";
}

static bool moves_halves(const Inst *inst)
{
    return inst->memory->type == FUSECL_FLOAT16 && inst->type != FUSECL_FLOAT16;
}

static bool aligns_halves(const Writer *w, const Inst *inst)
{
    return inst->aligned && !w->dialect->packed_vectors;
}

/* What follows vload or vstore in the name of the function. */
static const char *mover(Writer *w, const Inst *inst)
{
    return FORMAT(w, "%s%s",
                  !moves_halves(inst)      ? ""
                  : aligns_halves(w, inst) ? "a_half"
                                           : "_half",
                  width(w, inst->lanes));
}

/* What a load or a store touches, as an lvalue; or NULL if only OpenCL's functions can move it. Over four
 * halves move as their bits: PoCL 3.1's vload_half8 takes its address to be aligned, and can crash where it
 * is not. Some GPU compilers split a vector that they cannot know to be aligned. */
static const char *lvalue(Writer *w, const Inst *inst)
{
    bool half = inst->memory->type == FUSECL_FLOAT16;
    if (inst->memory->space == SPACE_PRIVATE || (inst->lanes == 1 && !half))
        return element(w, inst);
    if (moves_halves(inst) ? inst->lanes <= 4 || aligns_halves(w, inst) : half && !inst->aligned)
        return NULL;
    const char *space = space_of(inst),
               *type = spell_type(w, moves_halves(inst) ? FUSECL_UINT16 : inst->type, inst->lanes);
    if (w->dialect->packed_vectors || (half && !inst->aligned))
        return FORMAT(w, "%s(%s, %s, %s)", helper(w, kernel_source_vector, "VECTOR", NULL, 1), space, type,
                      element(w, inst));
    return inst->aligned ? FORMAT(w, "*(%s %s *)&%s", space, type, element(w, inst)) : NULL;
}

/* PoCL converts a lone half by a long function, and a vector by one instruction. */
static bool converts_in_vector(const Writer *w, int lanes)
{
    return lanes == 1 && w->dialect->vector_library;
}

static Code from_half(Writer *w, const char *bits, int lanes)
{
    if (converts_in_vector(w, lanes))
        return CODE(w, WHOLE, "%s.s0", from_half(w, FORMAT(w, "(ushort8)(%s)", bits), 8).text);
    return CODE(w, WHOLE, "%s(%s)", helper(w, kernel_source_from_half, "from_half", NULL, lanes), bits);
}

static const char *to_half(Writer *w, const Inst *inst)
{
    return call(w, helper(w, kernel_source_to_half, "to_half", NULL, inst->lanes),
                &(Inst){.operands = inst->operands, .operand_count = 1}, inst->lanes)
        .text;
}

static Code load(Writer *w, const Inst *inst)
{
    if (inst->memory->space == SPACE_IMAGE)
        return CODE(w, WHOLE, "read_imagef(%s, %s)", w->memories[inst->memory->serial],
                    operand(w, inst, 0).text);
    w->reads_blocks |= inst->by_block;
    if (inst->by_block)
        return CODE(w, WHOLE, "as_%s(intel_sub_group_block_read((global const uint *)&%s))",
                    spell_type(w, inst->type, 1), element(w, inst));
    const char *place = lvalue(w, inst);
    if (!place && inst->lanes == 1 && !moves_halves(inst))
        return (Code){element(w, inst), WHOLE};
    if (!place && converts_in_vector(w, inst->lanes))
        return from_half(w, FORMAT(w, "*(%s const ushort *)&%s", space_of(inst), element(w, inst)), 1);
    if (!place)
        return CODE(w, WHOLE, "vload%s(0, &%s)", mover(w, inst), element(w, inst));
    return moves_halves(inst) ? from_half(w, place, inst->lanes)
                              : (Code){place, *place == '*' ? PREFIX : WHOLE};
}

static const char *store(Writer *w, const Inst *inst)
{
    const char *place = lvalue(w, inst), *value = operand(w, inst, 0).text;
    if (!place)
        return FORMAT(w, "vstore%s(%s, 0, &%s)", mover(w, inst), value, element(w, inst));
    return FORMAT(w, "%s = %s", place, moves_halves(inst) ? to_half(w, inst) : value);
}

/* ---- Instructions ---- */

Code spell_value(Writer *w, const Inst *inst)
{
    static const char *const IDS[] = {[ID_GLOBAL] = "get_global_id(0)",
                                      [ID_GROUP] = "get_group_id(0)",
                                      [ID_LOCAL] = "get_local_id(0)",
                                      [ID_SUB_GROUP] = "get_sub_group_id()",
                                      [ID_SUB_GROUP_COUNT] = "get_num_sub_groups()"};
    w->uses_float16 |= inst->type == FUSECL_FLOAT16;
    w->uses_float64 |= inst->type == FUSECL_FLOAT64;
    w->uses_sub_groups |= inst->opcode == INST_SUB_GROUP_SUM || inst->id >= ID_SUB_GROUP;
    switch (inst->opcode) {
    case INST_LITERAL: return literal(w, inst->type, inst->literal);
    case INST_ID:
        return CODE(w, PREFIX, "(%s)%s", spell_type(w, inst->type, 1),
                    w->is_outlined && inst->id == ID_GLOBAL ? "global_id" : IDS[inst->id]);
    case INST_MAP: return map(w, inst);
    case INST_MULTIPLY_ADD: return call(w, multiply_add_name(w, inst->type, inst->lanes), inst, inst->lanes);
    case INST_DOT:
    case INST_DOT_PAIRS:
    case INST_ADD_PAIRS: return dot(w, inst);
    case INST_CONVERT: return conversion(w, inst);
    case INST_BITCAST:
        return call(w, FORMAT(w, "as_%s", spell_type(w, inst->type, inst->lanes)), inst,
                    inst->operands[0]->lanes);
    case INST_ROUND_TO_HALF: return from_half(w, to_half(w, inst), inst->lanes);
    case INST_SHUFFLE: return shuffle(w, inst);
    case INST_LOAD: return load(w, inst);
    case INST_SUB_GROUP_SUM: return call(w, "sub_group_reduce_add", inst, 1);
    case INST_BROADCAST: return call(w, "sub_group_broadcast", inst, 1);
    default: return operand(w, inst, 0);
    }
}

static const char *loop_head(Writer *w, const Inst *inst)
{
    const Inst *counter = inst->operands[0];
    const char *name = fresh_name(w, counter->stem);
    w->insts[counter->serial].code = (Code){name, WHOLE};
    return FORMAT(w, "for (%s %s = %s; %s < %s; %s%s)", spell_type(w, counter->type, 1), name,
                  operand(w, inst, 1).text, name, within(w, operand(w, inst, 2), SUM), name,
                  inst->operands[3]->literal.i == 1 ? "++" : FORMAT(w, " += %s", operand(w, inst, 3).text));
}

const char *spell_statement(Writer *w, const Inst *inst)
{
    switch (inst->opcode) {
    case INST_DECLARE:
        w->memories[inst->memory->serial] = fresh_name(w, inst->memory->stem);
        return FORMAT(w, "%s %s", spell_type(w, inst->type, inst->lanes), store(w, inst));
    case INST_STORE: return store(w, inst);
    case INST_ATOMIC_MAX: return FORMAT(w, "atomic_max(&%s, %s)", element(w, inst), operand(w, inst, 0).text);
    case INST_PREFETCH:
        return FORMAT(w, "%s(&%s)", helper(w, kernel_source_prefetch, "PREFETCH", NULL, 1), element(w, inst));
    case INST_BARRIER: return inst->global ? "barrier(CLK_GLOBAL_MEM_FENCE)" : "barrier(CLK_LOCAL_MEM_FENCE)";
    case INST_LOOP: return loop_head(w, inst);
    default: return FORMAT(w, "if (%s)", operand(w, inst, 0).text);
    }
}

bool spell_repeats(const Writer *w, const Inst *inst, int i)
{
    return (inst->opcode == INST_MAP && (is_float_extreme(inst) || calls_by_lanes(inst))) ||
           saturates(inst) || (inst->opcode == INST_DOT && !dots_take_vectors(w->dialect->dots)) ||
           (inst->picks && inst->operand_count > 1 && inst->operands[i]->lanes > 1);
}
