/* The rules of the kernel IR. */
#include "kernel/kernel.h"

typedef struct Verifier {
    const Kernel *k;
    /* By an instruction's serial */
    bool *seen, *visible; /* it has come already; and its block is still open */
    bool *divergent;      /* it may differ among the work-items of a work-group */
    /* By a memory's */
    const Inst **last_stores, **declarations;
} Verifier;

static bool is_integer(Type type)
{
    return type == FUSECL_INT32 || type == FUSECL_UINT32 || type == FUSECL_INT64 || type == FUSECL_UINT64;
}

static bool is_index(const Inst *inst)
{
    return inst->lanes == 1 && is_integer(inst->type);
}

static const char *verify_elementwise(const Inst *inst, int arity, int first_typed, Type type)
{
    if (inst->operand_count != arity)
        return "it has the wrong number of operands";
    for (int i = 0; i < arity; i++) {
        if (inst->operands[i]->lanes != 1 && inst->operands[i]->lanes != inst->lanes)
            return "an operand has another number of lanes";
        if (inst->operands[i]->type != (i < first_typed ? FUSECL_BOOL : type))
            return "an operand has the wrong type";
    }
    return NULL;
}

static const char *verify_map(const Inst *inst)
{
    Type type = inst->operands[inst->operand_count - 1]->type;
    if (inst->op == OP_CAST || inst->op == OP_BITCAST || !op_accepts(inst->op, type) ||
        !(type_is_float(type) || type == FUSECL_BOOL || is_integer(type)))
        return "the operation is not one on this type";
    if (inst->type != (op_compares(inst->op) ? FUSECL_BOOL : type))
        return "its result has the wrong type";
    return verify_elementwise(inst, op_info(inst->op)->arity, inst->op == OP_SELECT, type);
}

static const char *verify_shuffle(const Inst *inst)
{
    for (const Pick *pick = inst->picks; pick < inst->picks + inst->lanes; pick++)
        if (pick->operand >= inst->operand_count || pick->lane >= inst->operands[pick->operand]->lanes ||
            inst->operands[pick->operand]->type != inst->type)
            return "it picks a lane that is not there, or is of another type";
    return NULL;
}

static const char *verify_cursor(const Inst *inst)
{
    if (inst->memory->space != SPACE_GLOBAL || inst->operand_count != 3 ||
        inst->operands[0]->opcode != INST_COUNTER)
        return "it must follow a counter through global memory";
    for (int i = 1; i < 3; i++)
        if (!is_index(inst->operands[i]) ||
            inst->operands[i]->block->depth >= inst->operands[0]->block->depth)
            return "its start and its step must be integers from outside its loop";
    return NULL;
}

static const char *verify_dot(const Inst *inst)
{
    bool is_right = inst->operand_count == 3 && inst->type == FUSECL_INT32;
    for (int i = 0; is_right && i < 3; i++) {
        const Inst *word = inst->operands[i];
        is_right = (word->type == FUSECL_INT32 || (word->type == FUSECL_UINT32 && i < 2)) &&
                   (word->lanes == 1 || word->lanes == inst->lanes);
    }
    return is_right ? NULL : "it needs two words and a sum, of its own width";
}

static const char *verify_access(const Verifier *v, const Inst *inst)
{
    const Memory *memory = inst->memory;
    int values = inst->opcode != INST_LOAD && inst->opcode != INST_PREFETCH;
    if (inst->opcode == INST_LOAD && inst->operand_count && inst->operands[0]->opcode == INST_CURSOR)
        values = inst->operands[0]->memory == memory;
    bool widens = memory->type == FUSECL_FLOAT16 && inst->type == FUSECL_FLOAT32;
    bool joins = type_is_byte(memory->type) && inst->type == FUSECL_UINT32 && inst->aligned;
    if (inst->operand_count != values + (memory->space != SPACE_PRIVATE))
        return "it must have an address, unless its memory is a variable";
    if (memory->space != SPACE_PRIVATE && !is_index(inst->operands[values]))
        return "its address is not one integer";
    if (inst->opcode != INST_PREFETCH && inst->type != memory->type && !widens && !joins)
        return "its memory holds another type";
    if (memory->space == SPACE_IMAGE && (inst->opcode != INST_LOAD || inst->lanes != 4))
        return "an image only gives whole texels";
    if (memory->space == SPACE_PRIVATE && inst->opcode != INST_DECLARE) {
        const Inst *declaration = v->declarations[memory->serial];
        if (!declaration || !v->visible[declaration->serial] || declaration->lanes != inst->lanes)
            return "no variable of this width is declared here";
    }
    if (inst->opcode != INST_LOAD)
        return NULL;
    const Inst *store = v->last_stores[memory->serial];
    if (inst->after && !v->seen[inst->after->serial])
        return "it has risen above the store or barrier before it";
    if (memory->rewritten && store && (!inst->after || store->serial > inst->after->serial))
        return "it has sunk below a later store";
    return NULL;
}

static const char *verify_inst(const Verifier *v, const Inst *inst, bool diverged)
{
    if (inst->lanes < 1 || inst->lanes > MAX_LANES || inst->lanes & (inst->lanes - 1))
        return "there is no vector of this width";
    for (int i = inst->opcode == INST_LOOP; i < inst->operand_count; i++)
        if (!v->visible[inst->operands[i]->serial] || inst_is_statement(inst->operands[i]))
            return "an operand is not a value that comes before it, in this block or one around it";
    if ((inst->by_block || inst->opcode == INST_BROADCAST) &&
        (diverged || v->divergent[inst->operands[inst->operand_count - 1]->serial] || inst->lanes > 1 ||
         fusecl_type_bits(inst->type) != 32 || !v->k->group_size || v->k->group_size % BLOCK_LANES))
        return "it needs whole sub-groups that agree, and a scalar of 32 bits";
    if (inst->memory)
        return inst->opcode == INST_CURSOR ? verify_cursor(inst) : verify_access(v, inst);
    switch (inst->opcode) {
    case INST_MAP: return verify_map(inst);
    case INST_MULTIPLY_ADD:
        return type_is_float(inst->type) ? verify_elementwise(inst, 3, 0, inst->type) : "it is for floats";
    case INST_DOT:
    case INST_DOT_PAIRS: return verify_dot(inst);
    case INST_ADD_PAIRS: return verify_elementwise(inst, 2, 0, FUSECL_INT32);
    case INST_BITCAST:
        return inst->lanes * fusecl_type_bits(inst->type) ==
                       inst->operands[0]->lanes * fusecl_type_bits(inst->operands[0]->type)
                   ? NULL
                   : "its operand has another size";
    case INST_ROUND_TO_HALF: return verify_elementwise(inst, 1, 0, FUSECL_FLOAT32);
    case INST_SHUFFLE: return verify_shuffle(inst);
    case INST_SUB_GROUP_SUM:
    case INST_BARRIER:
        if (inst->lanes > 1 || !v->k->group_size)
            return "it needs scalars, and a work-group of a known size";
        return diverged ? "some work-items may not reach it" : NULL;
    case INST_LOOP:
        return is_index(inst->operands[0]) ? verify_elementwise(inst, 4, 0, inst->operands[0]->type)
                                           : "its counter is not one integer";
    case INST_BRANCH:
        return inst->lanes == 1 ? verify_elementwise(inst, 1, 1, 0) : "its condition is a vector";
    default: return NULL;
    }
}

static bool is_divergent(const Verifier *v, const Inst *inst)
{
    bool divergent = inst->opcode == INST_ID
                         ? inst->id != ID_GROUP && inst->id != ID_SUB_GROUP_COUNT
                         : inst->opcode == INST_LOAD && (inst->memory->rewritten || inst->by_block);
    if (inst->opcode == INST_COUNTER)
        return v->divergent[inst->block->head->serial];
    for (int i = 0; i < inst->operand_count; i++)
        divergent |= v->divergent[inst->operands[i]->serial];
    return divergent;
}

static const char *verify_block(Verifier *v, const Block *block, bool diverged)
{
    for (int i = 0; i < block->body.count; i++) {
        const Inst *inst = block->body.at[i];
        if (!inst_is_alive(inst))
            continue;
        const char *broken = verify_inst(v, inst, diverged);
        if (broken)
            return arena_printf(v->k->arena, "%%%d: %s", inst->serial, broken);
        v->seen[inst->serial] = v->visible[inst->serial] = true;
        v->divergent[inst->serial] = is_divergent(v, inst);
        if (inst->opcode == INST_DECLARE)
            v->declarations[inst->memory->serial] = inst;
        if (inst->memory && inst_is_statement(inst) && inst->opcode != INST_PREFETCH)
            v->last_stores[inst->memory->serial] = inst;
        broken = inst->inner ? verify_block(v, inst->inner, diverged || v->divergent[inst->serial]) : NULL;
        if (broken)
            return broken;
    }
    for (int i = 0; i < block->body.count; i++)
        v->visible[block->body.at[i]->serial] = false;
    return NULL;
}

const char *kernel_verify(const Kernel *k)
{
    Verifier v = {.k = k,
                  .seen = NEW_ARRAY(k->arena, bool, k->serial),
                  .visible = NEW_ARRAY(k->arena, bool, k->serial),
                  .divergent = NEW_ARRAY(k->arena, bool, k->serial),
                  .last_stores = NEW_ARRAY(k->arena, const Inst *, k->memories.count),
                  .declarations = NEW_ARRAY(k->arena, const Inst *, k->memories.count)};
    return k->block == k->root ? verify_block(&v, k->root, false) : "a block is still open";
}
