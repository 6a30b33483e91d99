#include "codegen/kernel.h"

#include <stdlib.h>
#include <string.h>

Kernel *kernel_create(Arena *arena)
{
    Kernel *k = NEW(arena, Kernel);
    k->arena = arena;
    k->root = k->block = NEW(arena, Block);
    k->root->times = 1;
    return k;
}

static Inst describe(InstKind kind, Type type, int lanes, const char *text, Inst *const *operands)
{
    Inst inst = {.kind = kind,
                 .text = text,
                 .type = type,
                 .lanes = lanes,
                 .operands = (Inst **)operands,
                 .stem = "v",
                 .cost = 1};
    while (operands && operands[inst.operand_count])
        inst.operand_count++;
    return inst;
}

static Inst *create(Kernel *k, Inst inst, Block *block)
{
    inst.operands = COPY_ARRAY(k->arena, Inst *, inst.operands, inst.operand_count);
    inst.block = block;
    inst.serial = k->serial++;
    return COPY_ARRAY(k->arena, Inst, &inst, 1);
}

/* An open block joins its parent only when it is closed, so whatever is appended here comes before it. */
static Inst *append(Kernel *k, Inst inst, Block *block)
{
    Inst *made = create(k, inst, block);
    PUSH(k->arena, block->body, made);
    return made;
}

static bool same_value(const void *item, const void *key)
{
    const Inst *a = item, *b = key;
    bool same = a->type == b->type && a->lanes == b->lanes && a->operand_count == b->operand_count &&
                !strcmp(a->text, b->text);
    for (int i = 0; same && i < a->operand_count; i++)
        same = a->operands[i] == b->operands[i];
    return same;
}

Inst *emit_lanes(Kernel *k, Type type, int lanes, const char *text, Inst *const *operands)
{
    Inst inst = describe(INST_VALUE, type, lanes, text, operands);
    Block *block = k->root;
    uint64_t hash = hash_string(text);
    inst.constant = true;
    for (int i = 0; operands && operands[i]; i++) {
        block = operands[i]->block->depth > block->depth ? operands[i]->block : block;
        hash = hash_mix(hash, (uint64_t)operands[i]->serial);
        inst.constant &= operands[i]->constant;
    }
    Inst *value = table_find(&k->values, hash, same_value, &inst);
    if (!value)
        table_add(k->arena, &k->values, hash, value = append(k, inst, block));
    return value;
}

Inst *emit(Kernel *k, Type type, const char *text, Inst *const *operands)
{
    int lanes = 1;
    for (Inst *const *operand = operands; operand && *operand; operand++)
        lanes = (*operand)->lanes > lanes ? (*operand)->lanes : lanes;
    return emit_lanes(k, type, lanes, text, operands);
}

Inst *emit_here(Kernel *k, Inst *value)
{
    Inst *copy = append(k, describe(INST_VALUE, value->type, value->lanes, "$0", ARGS(value)), k->block);
    copy->cost = 0;
    return copy;
}

Inst *emit_variable(Kernel *k, const char *stem, Inst *initial)
{
    Inst *variable =
        append(k, describe(INST_VARIABLE, initial->type, initial->lanes, "$0", ARGS(initial)), k->block);
    variable->stem = stem;
    return variable;
}

/* Makes an instruction live, and with it all that it needs. */
static void keep(Kernel *k, const Inst *inst)
{
    k->cost += inst->constant ? 0 : inst->cost * inst->block->times;
    for (const char *hole = strchr(inst->text, '$'); hole; hole = strchr(hole + 1, '$')) {
        if (hole[1] < '0' || hole[1] > '9')
            continue;
        Inst *operand = inst->operands[strtol(hole + 1, NULL, 10)];
        operand->user = inst->block;
        if (!operand->uses++)
            keep(k, operand);
    }
}

Inst *emit_statement(Kernel *k, const char *text, Inst *const *operands)
{
    Inst *statement = append(k, describe(INST_STATEMENT, 0, 1, text, operands), k->block);
    if (operands) {
        statement->type = operands[statement->operand_count - 1]->type;
        statement->lanes = operands[statement->operand_count - 1]->lanes;
    }
    keep(k, statement);
    return statement;
}

static Block *open_block(Kernel *k, double times)
{
    Block *block = NEW(k->arena, Block);
    *block = (Block){.parent = k->block, .depth = k->block->depth + 1, .times = k->block->times * times};
    return k->block = block;
}

static void set_head(Kernel *k, Block *block, Inst head)
{
    head.inner = block;
    block->head = create(k, head, block->parent);
    keep(k, block->head);
}

Inst *open_loop(Kernel *k, Inst *begin, Inst *end, int step, double times)
{
    Block *block = open_block(k, times);
    Inst *counter = create(k, describe(INST_NAME, end->type, 1, "", NULL), block);
    counter->stem = "i";
    const char *text = step > 1 ? arena_printf(k->arena, "for ($T $0 = $1; $0 < $2; $0 += %d)", step)
                                : "for ($T $0 = $1; $0 < $2; $0++)";
    set_head(k, block, describe(INST_STATEMENT, end->type, 1, text, ARGS(counter, begin, end)));
    return counter;
}

void open_branch(Kernel *k, Inst *condition)
{
    set_head(k, open_block(k, 1), describe(INST_STATEMENT, 0, 1, "if ($0)", ARGS(condition)));
}

void close_blocks(Kernel *k, const Block *block)
{
    for (; k->block != block; k->block = k->block->parent)
        PUSH(k->arena, k->block->parent->body, k->block->head);
}

Parameter *kernel_parameter(Kernel *k, Parameter wanted, Type type)
{
    for (int i = 0; i < k->parameters.count; i++) {
        Parameter *known = k->parameters.at[i];
        if (known->buffer == wanted.buffer && known->dim == wanted.dim && known->site == wanted.site &&
            known->image == wanted.image)
            return known;
    }
    wanted.name = create(k, describe(INST_NAME, type, 1, "", NULL), k->root);
    Parameter *parameter = COPY_ARRAY(k->arena, Parameter, &wanted, 1);
    PUSH(k->arena, k->parameters, parameter);
    return parameter;
}
