/* Finds the outputs that continue an input, as a key/value cache does: `present = concat(past, new)`. */
#include "passes/passes.h"

/* For each node, whether a call reads it. That wants it dense. */
static const bool *find_operands(const Ir *ir)
{
    const bool *live = ir_live_nodes(ir);
    bool *is_operand = NEW_ARRAY(ir->arena, bool, ir->nodes.count);
    for (int id = 0; id < ir->nodes.count; id++) {
        const Prim *node = ir->nodes.at[id];
        for (int i = 0; live[id] && node->kind == PRIM_CALL && i < node->input_count; i++)
            is_operand[node->inputs[i]->id] = true;
    }
    return is_operand;
}

/* An input whose length is fixed could never be given the output. */
static const Prim *continued_input(const Prim *output, const bool *is_operand)
{
    const Prim *past = output->kind == PRIM_CONCAT ? output->inputs[0] : NULL;
    return past && past->kind == PRIM_INPUT && past->shape.dims[output->number]->symbolic &&
                   !is_operand[past->id] && !is_operand[output->id]
               ? past
               : NULL;
}

/* Outputs of one length have one pitch, so that a model's layers go on sharing their kernels. */
static Expr pitch_for(Plan *plan, Exprs *x, Expr length)
{
    for (const Growth *other = plan->growths.at; other < plan->growths.at + plan->growths.count; other++)
        if (other->whole->shape.dims[other->whole->number] == length)
            return other->pitch;
    return expr_dim(x, length->present, expr_typical(length));
}

void find_growths(const Ir *ir, int input_count, Plan *plan)
{
    const bool *is_operand = find_operands(ir);
    bool *is_taken = NEW_ARRAY(ir->arena, bool, input_count);
    for (int k = 0; k < ir->outputs.count; k++) {
        const Prim *whole = ir->outputs.at[k], *past = continued_input(whole, is_operand);
        if (!past || past->number >= input_count || is_taken[past->number])
            continue;
        is_taken[past->number] = true;
        Expr pitch = pitch_for(plan, ir->exprs, whole->shape.dims[whole->number]);
        PUSH(ir->arena, plan->growths, (Growth){k, past, whole, pitch});
    }
    /* A decoder hands on its encoder's cache beside its own. */
    for (int k = 0; plan->growths.count && k < ir->outputs.count; k++) {
        const Prim *node = ir->outputs.at[k];
        if (node->kind == PRIM_INPUT && node->number < input_count && !is_taken[node->number])
            PUSH(ir->arena, plan->growths, (Growth){k, node, node, NULL});
    }
}

Expr size_for_one_token(Exprs *x, const Plan *plan, int64_t *sizes)
{
    enum { FEW = 8, CONTEXT = 512 };
    for (int id = 0; id < x->dims.count; id++)
        sizes[id] = x->dims.at[id].at[0]->typical > 1 ? CONTEXT : 1;
    const Prim *whole = plan->growths.at->whole, *fresh = whole->inputs[whole->input_count - 1];
    Expr tokens = expr_int(x, 1);
    for (int axis = 0; axis <= whole->number; axis++) {
        Expr dim = fresh->shape.dims[axis];
        if (dim->kind == EXPR_DIM) {
            sizes[dim->id] = 1;
            tokens = expr_mul(x, tokens, dim);
        }
    }
    return condition_and(x, NULL, expr_sub(x, expr_int(x, FEW), tokens));
}
