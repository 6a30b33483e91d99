/* Half precision. Only memory changes: kernels still compute, and above all sum, in float32.
 *
 * Halves hold what products read and write, which is most of the traffic. All else stays float32, since it
 * may be far from 1 or need its digits: masks, coordinates, and whatever is on its way to a sum, such as
 * attention's scores and the residual stream before a norm. */
#include "passes/passes.h"

/* As halves, or NULL if it is not a weight worth that. */
static Prim *halved(Ir *ir, Prim *node)
{
    enum { MIN_ELEMENTS = 4097 }; /* the host would fold anything smaller back into floats */
    if (node->type != FUSECL_FLOAT32 || !node->facts.fixed || shape_count(&node->shape) < MIN_ELEMENTS)
        return NULL;
    Prim *half = ir_cast(ir, node, FUSECL_FLOAT16);
    return half->facts.fixed ? half : NULL;
}

/* A widening cast is never stored, so its readers decode the halves themselves: see decode.c. */
static Prim *halve(Ir *ir, const Prim *node, Prim *const *inputs, const Rewrite *rewrite)
{
    (void)rewrite;
    Prim *changed[1 + MAX_RANK] = {0};
    bool gathers = node->kind == PRIM_VIEW && node->input_count > 1;
    if (node->facts.known || prim_multiplies_bytes(node) || !(gathers || node->kind == PRIM_CONTRACT))
        return NULL;
    Prim copy = *node;
    for (int i = 0; i < node->input_count; i++) {
        Prim *half = halved(ir, ir_narrow(ir, inputs[i], inputs[i]->facts.varies));
        if (half && gathers)
            copy.type = FUSECL_FLOAT16;
        else if (half)
            half = ir_cast(ir, half, FUSECL_FLOAT32);
        changed[i] = half ? ir_broadcast(ir, half, &inputs[i]->shape) : inputs[i];
    }

    return ir_cast(ir, ir_rebuild(ir, &copy, changed), node->type);
}

Ir *halve_weights(const Ir *ir)
{
    return rewrite_graph(ir, halve, NULL, NULL);
}

/* What becomes of a value, or where it came from. */
enum {
    MULTIPLIED = 1, /* it is a product's operand */
    DELICATE = 2,   /* it reaches a sum, a comparison or an output, with no product between */
    CALLED = 4,     /* a call reads its buffer */
    FROM_PRODUCT = 8,
};

static unsigned fate_of_input(const Prim *node, int input, unsigned own)
{
    switch (node->kind) {
    case PRIM_CONTRACT: return input <= SECOND ? MULTIPLIED : DELICATE;
    case PRIM_ATTEND: return input == 1 ? MULTIPLIED : DELICATE;
    case PRIM_CALL: return CALLED;
    case PRIM_REDUCE: return node->op == OP_ADD || node->op == OP_MUL ? DELICATE : own & DELICATE;
    case PRIM_MAP: return node->type == FUSECL_FLOAT32 ? own & DELICATE : DELICATE;
    default: return own & (MULTIPLIED | DELICATE);
    }
}

static bool is_widened_half(const Prim *node)
{
    return node->kind == PRIM_MAP && node->op == OP_CAST && node->inputs[0]->type == FUSECL_FLOAT16;
}

void halve_activations(const Ir *ir, const Traits *traits, Layout *layouts, bool may_round)
{
    unsigned *fates = NEW_ARRAY(ir->arena, unsigned, ir->nodes.count);
    const bool *live = ir_live_nodes(ir);
    for (int k = 0; k < ir->outputs.count; k++)
        fates[ir->outputs.at[k]->id] = DELICATE;
    for (int id = ir->nodes.count - 1; id >= 0; id--)
        for (int i = 0; live[id] && i < ir->nodes.at[id]->input_count; i++)
            fates[ir->nodes.at[id]->inputs[i]->id] |= fate_of_input(ir->nodes.at[id], i, fates[id]);
    for (int id = 0; id < ir->nodes.count; id++) {
        const Prim *node = ir->nodes.at[id];
        fates[id] |= prim_is_product(node) ? FROM_PRODUCT : 0;
        for (int i = 0; node->kind != PRIM_REDUCE && i < node->input_count; i++)
            fates[id] |= fates[node->inputs[i]->id] & FROM_PRODUCT;
        bool given = !node->input_count || node->kind == PRIM_RESULT;
        layouts[id].half =
            node->type == FUSECL_FLOAT32 && !given && !node->facts.known && !(fates[id] & CALLED) &&
            (may_round || (traits->loads_halves && is_widened_half(node) && fates[id] & MULTIPLIED)) &&
            (fates[id] & MULTIPLIED || (fates[id] & (FROM_PRODUCT | DELICATE)) == FROM_PRODUCT);
    }
}
