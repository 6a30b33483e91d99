/* The constructors of instructions, which decide where each one goes. */
#include "kernel/kernel.h"

#include <string.h>

Kernel *kernel_create(Arena *arena)
{
    Kernel *k = NEW(arena, Kernel);
    k->arena = arena;
    k->root = k->block = k->ceiling = NEW(arena, Block);
    k->root->times = 1;
    return k;
}

Memory *kernel_add_memory(Kernel *k, Memory memory)
{
    memory.serial = k->memories.count;
    Memory *made = COPY_ARRAY(k->arena, Memory, &memory, 1);
    PUSH(k->arena, k->memories, made);
    return made;
}

static Inst with_operands(Inst inst, Inst *const *operands)
{
    int widest = 1;
    inst.operands = (Inst **)operands;
    for (inst.operand_count = 0; operands && operands[inst.operand_count]; inst.operand_count++)
        widest = operands[inst.operand_count]->lanes > widest ? operands[inst.operand_count]->lanes : widest;
    inst.lanes = inst.lanes ? inst.lanes : widest;
    return inst;
}

static Inst *create(Kernel *k, Inst inst)
{
    inst.operands = COPY_ARRAY(k->arena, Inst *, inst.operands, inst.operand_count);
    inst.picks = inst.picks ? COPY_ARRAY(k->arena, Pick, inst.picks, inst.lanes) : NULL;
    inst.stem = inst.stem ? inst.stem : "v";
    inst.serial = k->serial++;
    return COPY_ARRAY(k->arena, Inst, &inst, 1);
}

/* An open block joins its parent only when it is closed, so whatever is appended here comes before it. */
static Inst *append(Kernel *k, Inst inst)
{
    Inst *made = create(k, inst);
    PUSH(k->arena, inst.block->body, made);
    return made;
}

Inst *kernel_add_size(Kernel *k, Type type, Expr size)
{
    Inst *argument =
        append(k, (Inst){.opcode = INST_SIZE, .type = type, .lanes = 1, .size = size, .block = k->root});
    PUSH(k->arena, k->sizes, argument);
    return argument;
}

/* ---- Values ---- */

static Block *common_block(Block *a, Block *b)
{
    while (a != b)
        if (a->depth > b->depth)
            a = a->parent;
        else
            b = b->parent;
    return a;
}

static Block *place(const Kernel *k, const Inst *inst)
{
    if (inst->opcode == INST_PIN || inst->opcode == INST_SUB_GROUP_SUM ||
        (inst->memory && inst->memory->rewritten))
        return k->block;
    Block *block = inst->after ? common_block(inst->after->block, k->block) : k->ceiling;
    if (inst->opcode == INST_LOAD && k->load_ceiling && k->load_ceiling->depth > block->depth)
        block = common_block(k->load_ceiling, k->block);
    for (int i = 0; i < inst->operand_count; i++)
        block = inst->operands[i]->block->depth > block->depth ? inst->operands[i]->block : block;
    return block;
}

static bool same_value(const void *item, const void *key)
{
    const Inst *a = item, *b = key;
    bool same = a->opcode == b->opcode && a->type == b->type && a->lanes == b->lanes && a->op == b->op &&
                a->id == b->id && a->literal.i == b->literal.i && a->memory == b->memory &&
                a->after == b->after && a->exact == b->exact && a->by_block == b->by_block &&
                a->block == b->block && a->operand_count == b->operand_count;
    for (int i = 0; same && i < a->operand_count; i++)
        same = a->operands[i] == b->operands[i];
    return same && (!a->picks || !memcmp(a->picks, b->picks, sizeof(Pick) * (size_t)a->lanes));
}

static uint64_t hash_value(const Inst *inst)
{
    int64_t fields[4 + MAX_LANES] = {inst->opcode * OP_COUNT + inst->op, inst->literal.i,
                                     inst->memory ? inst->memory->serial : 0,
                                     inst->after ? inst->after->serial : 0};
    for (int i = 0; i < inst->operand_count; i++)
        fields[4 + i] = inst->operands[i]->serial;
    return hash_bytes(inst->picks ? inst->picks->lane : 0, fields,
                      sizeof *fields * (size_t)(4 + inst->operand_count));
}

Inst *emit_value(Kernel *k, Inst wanted, Inst *const *operands)
{
    Inst inst = with_operands(wanted, operands);
    inst.block = place(k, &inst);
    inst.constant =
        inst.opcode == INST_LITERAL || (inst.operand_count && !inst.memory && inst.block == k->ceiling);
    for (int i = 0; i < inst.operand_count; i++)
        inst.constant &= inst.operands[i]->constant;
    uint64_t hash = hash_value(&inst);
    Inst *value = table_find(&k->values, hash, same_value, &inst);
    if (!value)
        table_add(k->arena, &k->values, hash, value = append(k, inst));
    return value;
}

Inst *emit_literal(Kernel *k, Type type, Scalar value)
{
    return emit_value(k, (Inst){.opcode = INST_LITERAL, .type = type, .literal = value}, NULL);
}

Inst *emit_id(Kernel *k, Type type, Id id)
{
    return emit_value(k, (Inst){.opcode = INST_ID, .type = type, .id = id, .stem = "id"}, NULL);
}

Inst *emit_map(Kernel *k, Op op, Inst *const *operands)
{
    Type type = op_compares(op) ? FUSECL_BOOL : operands[op == OP_SELECT]->type;
    return emit_value(k, (Inst){.opcode = INST_MAP, .type = type, .op = op}, operands);
}

Inst *emit_multiply_add(Kernel *k, Inst *a, Inst *b, Inst *c)
{
    return emit_value(k, (Inst){.opcode = INST_MULTIPLY_ADD, .type = a->type}, ARGS(a, b, c));
}

Inst *emit_convert(Kernel *k, Type type, Inst *value)
{
    return value->type == type ? value
                               : emit_value(k, (Inst){.opcode = INST_CONVERT, .type = type}, ARGS(value));
}

Inst *emit_bitcast(Kernel *k, Type type, Inst *value)
{
    return value->type == type ? value
                               : emit_value(k, (Inst){.opcode = INST_BITCAST, .type = type}, ARGS(value));
}

Inst *emit_shuffle(Kernel *k, const Lane *lanes, int count)
{
    Inst *sources[MAX_LANES + 1] = {0};
    Pick picks[MAX_LANES];
    bool whole = lanes->value->lanes == count;
    for (int i = 0; i < count; i++) {
        picks[i] = (Pick){.lane = (uint8_t)(lanes[i].value->lanes > 1 ? lanes[i].lane : 0)};
        while (sources[picks[i].operand] && sources[picks[i].operand] != lanes[i].value)
            picks[i].operand++;
        sources[picks[i].operand] = lanes[i].value;
        whole &= !picks[i].operand && picks[i].lane == i;
    }
    Inst shuffle = {.opcode = INST_SHUFFLE, .type = lanes->value->type, .lanes = count, .picks = picks};
    return whole ? lanes->value : emit_value(k, shuffle, sources);
}

Inst *emit_lanes(Kernel *k, Inst *value, int first, int count)
{
    Lane lanes[MAX_LANES] = {{value, first}};
    for (int i = 1; i < count; i++)
        lanes[i] = (Lane){value, first + i};
    return emit_shuffle(k, lanes, count);
}

static Inst *load(Kernel *k, Memory *memory, Type type, int lanes, Inst *const *operands, bool aligned)
{
    const Inst *after = memory->last_store, *barrier = k->last_barrier;
    if (barrier && memory->space != SPACE_PRIVATE && (!after || after->serial < barrier->serial))
        after = barrier;
    return emit_value(k,
                      (Inst){.opcode = INST_LOAD,
                             .type = type,
                             .lanes = lanes,
                             .memory = memory,
                             .after = after,
                             .aligned = aligned,
                             .stem = "x"},
                      operands);
}

Inst *emit_load(Kernel *k, Memory *memory, Type type, int lanes, Inst *address, bool aligned)
{
    return load(k, memory, type, lanes, ARGS(address), aligned);
}

Inst *emit_load_near(Kernel *k, Inst *cursor, Type type, int lanes, Inst *distance, bool aligned)
{
    return load(k, cursor->memory, type, lanes, ARGS(cursor, distance), aligned);
}

Inst *emit_block_load(Kernel *k, Memory *memory, Inst *address)
{
    Inst wanted = *emit_load(k, memory, memory->type, 1, address, false);
    wanted.by_block = true;
    wanted.uses = 0;
    Inst *own = emit_value(k, wanted, ARGS(address));
    Lane lanes[BLOCK_LANES] = {0};
    for (int i = 0; i < BLOCK_LANES; i++)
        lanes[i].value = emit_value(k, (Inst){.opcode = INST_BROADCAST, .type = own->type},
                                    ARGS(own, emit_literal(k, FUSECL_UINT32, (Scalar){.i = i})));
    return emit_shuffle(k, lanes, BLOCK_LANES);
}

Inst *emit_reload(Kernel *k, const Inst *earlier, Type type)
{
    Inst *const *operands = earlier->operands;
    return load(k, earlier->memory, type, earlier->lanes,
                ARGS(operands[0], earlier->operand_count > 1 ? operands[1] : NULL), earlier->aligned);
}

Inst *emit_read(Kernel *k, Memory *variable)
{
    return emit_load(k, variable, variable->type, variable->last_store->lanes, NULL, false);
}

/* ---- Statements ---- */

/* Makes an instruction alive, and with it all that it needs. */
static void keep(const Inst *inst)
{
    if (inst->memory)
        inst->memory->uses++;
    for (int i = 0; i < inst->operand_count; i++)
        if (!inst->operands[i]->uses++)
            keep(inst->operands[i]);
}

Inst *emit_statement(Kernel *k, Inst wanted, Inst *const *operands)
{
    bool stores = wanted.memory && wanted.opcode != INST_PREFETCH;
    wanted.type = stores ? operands[0]->type : FUSECL_UNDEFINED;
    wanted.block = k->block;
    Inst *statement = append(k, with_operands(wanted, operands));
    if (stores)
        wanted.memory->last_store = statement;
    keep(statement);
    return statement;
}

void emit_store(Kernel *k, Memory *memory, Inst *value, Inst *address, bool aligned)
{
    emit_statement(k, (Inst){.opcode = INST_STORE, .memory = memory, .aligned = aligned},
                   ARGS(value, address));
}

Memory *emit_variable(Kernel *k, const char *stem, Inst *initial)
{
    Memory *variable =
        kernel_add_memory(k, (Memory){SPACE_PRIVATE, initial->type, .stem = stem, .rewritten = true});
    emit_statement(k, (Inst){.opcode = INST_DECLARE, .memory = variable}, ARGS(initial));
    return variable;
}

void emit_assign(Kernel *k, Memory *variable, Inst *value)
{
    emit_store(k, variable, value, NULL, false);
}

void emit_barrier(Kernel *k)
{
    k->last_barrier = emit_statement(k, (Inst){.opcode = INST_BARRIER}, NULL);
}

void emit_global_barrier(Kernel *k)
{
    k->last_barrier = emit_statement(k, (Inst){.opcode = INST_BARRIER, .global = true}, NULL);
}

static Block *open_block(Kernel *k, double times)
{
    Block *block = NEW(k->arena, Block);
    *block = (Block){.parent = k->block, .depth = k->block->depth + 1, .times = k->block->times * times};
    return k->block = block;
}

static void set_head(Kernel *k, Block *block, Opcode opcode, Inst *const *operands)
{
    block->head =
        create(k, with_operands((Inst){.opcode = opcode, .inner = block, .block = block->parent}, operands));
    keep(block->head);
}

Inst *open_loop(Kernel *k, Inst *begin, Inst *end, int step, double times)
{
    Block *block = open_block(k, times);
    Inst *counter =
        append(k, (Inst){.opcode = INST_COUNTER, .type = end->type, .lanes = 1, .block = block, .stem = "i"});
    set_head(k, block, INST_LOOP, ARGS(counter, begin, end, emit_literal(k, end->type, (Scalar){.i = step})));
    return counter;
}

void open_branch(Kernel *k, Inst *condition)
{
    set_head(k, open_block(k, 1), INST_BRANCH, ARGS(condition));
}

void close_blocks(Kernel *k, const Block *block)
{
    for (; k->block != block; k->block = k->block->parent)
        PUSH(k->arena, k->block->parent->body, k->block->head);
}
