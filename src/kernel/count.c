/* What a kernel does, counted from its instructions. */
#include "base/arith.h"
#include "kernel/kernel.h"

static bool is_variable(const Memory *memory)
{
    return memory && memory->space == SPACE_PRIVATE;
}

/* Roughly, in additions. */
static int cost_of(const Inst *inst)
{
    if (inst->constant || is_variable(inst->memory))
        return 0;
    switch (inst->opcode) {
    case INST_SIZE:
    case INST_COUNTER:
    case INST_PIN: return 0;
    case INST_SHUFFLE: return inst->operand_count;
    case INST_STORE: return 2;
    case INST_MAP:
        if (!type_is_float(inst->type) && (inst->op == OP_DIV || inst->op == OP_REM))
            return inst->operands[1]->constant ? 4 : 8 * inst->lanes;
        return op_info(inst->op)->cost;
    default: return 1;
    }
}

static double block_cost(const Block *block)
{
    double cost = 0;
    for (int i = 0; i < block->body.count; i++) {
        const Inst *inst = block->body.at[i];
        if (inst_is_alive(inst))
            cost += cost_of(inst) * block->times + (inst->inner ? block_cost(inst->inner) : 0);
    }
    return cost;
}

double kernel_cost(const Kernel *k)
{
    return block_cost(k->root);
}

/* ---- Counts ---- */

/* The instructions are taken last to first. What one needs is then held until the walk reaches the place
 * where it is made, and what a loop needs from outside is held all through the loop. */
typedef struct Census {
    Counts counts;
    bool *held;         /* by serial */
    const Inst **homes; /* the declaration of each variable, by its serial */
    int words;          /* that are held */
} Census;

static void set_held(Census *census, const Inst *inst, bool held)
{
    if (inst->constant || census->held[inst->serial] == held)
        return;
    int words =
        inst->type == FUSECL_BOOL ? inst->lanes : (int)ceil_div(type_bytes(inst->type, inst->lanes), 4);
    census->held[inst->serial] = held;
    census->words += held ? words : -words;
    census->counts.registers = (int)max64(census->counts.registers, census->words);
}

/* Holds those of its operands that are made outside a block of this depth. Reading a variable copies nothing.
 */
static void hold_operands(Census *census, const Inst *inst, int depth)
{
    for (int i = 0; i <= inst->operand_count; i++) {
        const Inst *needed = i < inst->operand_count ? inst->operands[i] : inst;
        if (is_variable(needed->memory) && needed->opcode != INST_DECLARE)
            needed = census->homes[needed->memory->serial];
        if (needed != inst && needed->block->depth < depth)
            set_held(census, needed, true);
    }
}

static void hold_throughout(Census *census, const Block *block, int depth)
{
    for (int i = 0; i < block->body.count; i++) {
        const Inst *inst = block->body.at[i];
        if (inst_is_alive(inst))
            hold_operands(census, inst, depth);
        if (inst->inner)
            hold_throughout(census, inst->inner, depth);
    }
}

static void count_registers(Census *census, const Block *block)
{
    for (int i = block->body.count - 1; i >= 0; i--) {
        const Inst *inst = block->body.at[i];
        if (!inst_is_alive(inst))
            continue;
        if (inst->opcode == INST_LOOP) {
            set_held(census, inst->operands[0], true);
            set_held(census, inst->operands[2], true);
            hold_throughout(census, inst->inner, inst->inner->depth);
        }
        if (inst->inner)
            count_registers(census, inst->inner);
        set_held(census, inst, false);
        hold_operands(census, inst, block->depth + 1);
    }
}

static void count_work(Census *census, const Block *block)
{
    Counts *counts = &census->counts;
    for (int i = 0; i < block->body.count; i++) {
        const Inst *inst = block->body.at[i];
        if (!inst_is_alive(inst))
            continue;
        double elements = block->times * inst->lanes;
        if (inst->opcode == INST_DECLARE)
            census->homes[inst->memory->serial] = inst;
        if (inst->opcode == INST_LOAD) {
            counts->global_loads += inst->memory->space == SPACE_GLOBAL ? elements : 0;
            counts->image_loads += inst->memory->space == SPACE_IMAGE ? elements : 0;
            counts->local_loads += inst->memory->space == SPACE_LOCAL ? elements : 0;
        }
        if (inst->opcode == INST_MULTIPLY_ADD)
            *(inst->type == FUSECL_FLOAT16 ? &counts->half_multiply_adds : &counts->multiply_adds) +=
                elements;
        counts->multiply_adds +=
            inst->opcode == INST_DOT || inst->opcode == INST_DOT_PAIRS ? DOT_DEPTH * elements : 0;
        counts->barriers += inst->opcode == INST_BARRIER ? block->times : 0;
        if (inst->inner)
            count_work(census, inst->inner);
    }
}

Counts kernel_count(const Kernel *k)
{
    Census census = {.held = NEW_ARRAY(k->arena, bool, k->serial),
                     .homes = NEW_ARRAY(k->arena, const Inst *, k->memories.count)};
    count_work(&census, k->root);
    count_registers(&census, k->root);
    for (int i = 0; i < k->memories.count; i++)
        if (k->memories.at[i]->uses)
            census.counts.local_bytes += type_bytes(k->memories.at[i]->type, k->memories.at[i]->count);
    return census.counts;
}
