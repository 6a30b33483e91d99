/* Checks of indices. One that fails raises the plan's alarm to its own code: see Check. */
#include "codegen/emitter.h"

/* A kernel takes its first code as an argument, so that equal layers still have the same text. */
static Inst *code_of(Emitter *e, const Prim *node)
{
    Kernel *k = e->k;
    if (!e->alarm) {
        e->alarm = COPY_ARRAY(k->arena, Memory, (&(Memory){SPACE_GLOBAL, FUSECL_INT32, .stem = "alarm"}), 1);
        e->first_code = kernel_add_size(k, e->index_type, expr_int(e->x, e->earlier_checks + 1));
    }
    int position = 0;
    while (position < e->checks.count && e->checks.at[position] != node)
        position++;
    if (position == e->checks.count)
        PUSH(k->arena, e->checks, node);
    Inst *first = emit_convert(k, FUSECL_INT32, e->first_code);
    return position ? emit_map(k, OP_ADD, ARGS(first, emit_literal(k, FUSECL_INT32, (Scalar){.i = position})))
                    : first;
}

/* In the outermost block where the condition is known, and so once for each index. */
static void raise_unless(Emitter *e, const Prim *node, Inst *holds)
{
    Kernel *k = e->k;
    Inst *fails = emit_map(k, OP_NOT, ARGS(emit_across_lanes(k, OP_AND, FUSECL_BOOL, holds)));
    Block *present = k->block, *block = fails->block->depth > e->top->depth ? fails->block : e->top;
    Inst *code = code_of(e, node);
    k->block = block;
    open_branch(k, fails);
    k->block->times = 0;
    emit_statement(k, (Inst){.opcode = INST_ATOMIC_MAX, .memory = e->alarm},
                   ARGS(code, emit_literal(k, e->index_type, (Scalar){0})));
    close_blocks(k, block);
    k->block = present;
}

Inst *emit_check(Emitter *e, const Prim *node, Inst *index, Inst *extent)
{
    Kernel *k = e->k;
    Inst *zero = emit_literal(k, FUSECL_INT64, (Scalar){0});
    if (node->op == OP_WRAP)
        index = emit_map(k, OP_SELECT,
                         ARGS(emit_map(k, OP_LT, ARGS(index, zero)),
                              emit_op(k, OP_ADD, FUSECL_INT64, ARGS(index, extent)), index));
    Inst *inside = emit_map(
        k, OP_LT, ARGS(emit_bitcast(k, FUSECL_UINT64, index), emit_bitcast(k, FUSECL_UINT64, extent)));
    raise_unless(e, node, inside);
    return emit_map(k, OP_SELECT, ARGS(inside, index, zero));
}

void close_checks(Emitter *e)
{
    if (!e->alarm)
        return;
    e->alarm->serial = e->k->memories.count;
    PUSH(e->k->arena, e->k->memories, e->alarm);
}

void list_checks(const Emitter *e, Arena *arena, Plan *plan)
{
    for (int i = 0; i < e->checks.count; i++) {
        const Prim *node = e->checks.at[i], *extent = node->inputs[1];
        while (prim_is_view(extent))
            extent = extent->inputs[0];
        Expr count = extent->kind == PRIM_IOTA ? extent->view->index.at[0]
                                               : expr_int(e->x, scalar_load(FUSECL_INT64, extent->data, 0).i);
        PUSH(arena, plan->checks, (Check){node->provenance.origin, count, node->op == OP_WRAP});
    }
}
