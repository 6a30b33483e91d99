/* The kernel IR as text for people: an instruction to a line, without those that are dead. */
#include "kernel/kernel.h"

#include <inttypes.h>

static const char *const OPCODES[OPCODE_COUNT] = {
    [INST_LITERAL] = "literal",
    [INST_SIZE] = "size",
    [INST_ID] = "id",
    [INST_COUNTER] = "counter",
    [INST_MULTIPLY_ADD] = "multiply_add",
    [INST_DOT] = "dot",
    [INST_DOT_PAIRS] = "dot_pairs",
    [INST_ADD_PAIRS] = "add_pairs",
    [INST_CONVERT] = "convert",
    [INST_BITCAST] = "bitcast",
    [INST_ROUND_TO_HALF] = "round_to_half",
    [INST_SHUFFLE] = "shuffle",
    [INST_PIN] = "pin",
    [INST_CURSOR] = "cursor",
    [INST_LOAD] = "load",
    [INST_SUB_GROUP_SUM] = "sub_group_sum",
    [INST_BROADCAST] = "broadcast",
    [INST_DECLARE] = "declare",
    [INST_STORE] = "store",
    [INST_ATOMIC_MAX] = "atomic_max",
    [INST_PREFETCH] = "prefetch",
    [INST_BARRIER] = "barrier",
    [INST_LOOP] = "loop",
    [INST_BRANCH] = "if",
};
static const char *const IDS[] = {"global", "group", "local", "sub_group", "sub_group_count"};
static const char *const SPACES[] = {"global", "image", "local", "private"};

static void print_operand(Text *text, const Inst *operand)
{
    if (operand->opcode != INST_LITERAL)
        text_printf(text, " %%%d", operand->serial);
    else if (type_is_float(operand->type))
        text_printf(text, " %g", operand->literal.f);
    else
        text_printf(text, " %" PRId64, operand->literal.i);
}

static void print_inst(Text *text, const Inst *inst)
{
    text_printf(text, "%%%d", inst->serial);
    if (!inst_is_statement(inst))
        text_printf(text, inst->lanes > 1 ? ": %s x %d" : ": %s", fusecl_type_name(inst->type), inst->lanes);
    text_printf(text, " = %s", inst->opcode == INST_MAP ? op_info(inst->op)->name : OPCODES[inst->opcode]);
    if (inst->opcode == INST_ID)
        text_printf(text, " %s", IDS[inst->id]);
    if (inst->memory)
        text_printf(text, " %s%d", SPACES[inst->memory->space], inst->memory->serial);
    for (int i = 0; i < (inst->picks ? inst->lanes : inst->operand_count); i++) {
        const Inst *operand = inst->operands[inst->picks ? inst->picks[i].operand : i];
        print_operand(text, operand);
        if (inst->picks && operand->lanes > 1)
            text_printf(text, ".%d", inst->picks[i].lane);
    }
    if (inst->after)
        text_printf(text, " after %%%d", inst->after->serial);
    text_printf(text, "%s%s\n",
                inst->exact      ? " exactly"
                : inst->by_block ? " by block"
                                 : "",
                inst->inner && inst->inner->rolled ? " rolled" : "");
}

static void print_block(Text *text, const Block *block)
{
    for (int i = 0; i < block->body.count; i++) {
        const Inst *inst = block->body.at[i];
        if (!inst_is_alive(inst) || inst->opcode == INST_LITERAL || inst->opcode == INST_COUNTER)
            continue;
        text_printf(text, "%*s", 4 * block->depth, "");
        print_inst(text, inst);
        if (inst->inner)
            print_block(text, inst->inner);
    }
}

void kernel_print(Text *text, const Kernel *k)
{
    print_block(text, k->root);
    Counts counts = kernel_count(k);
    text_printf(text, "%.0f multiply-adds; %.0f loads, and %.0f from local memory; %d registers\n",
                counts.multiply_adds + counts.half_multiply_adds, counts.global_loads + counts.image_loads,
                counts.local_loads, counts.registers);
}
