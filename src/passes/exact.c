/* OpenCL C lets a quotient be 2.5 units of its last place out, and a square root 3. That is rounding like any
 * other, until a floor, a cast or a comparison turns 6 / 3 into 1. */
#include "passes/passes.h"

static bool makes_steps(const Prim *node)
{
    return node->kind == PRIM_MAP && (!type_is_float(node->type) || node->op == OP_FLOOR ||
                                      node->op == OP_CEIL || node->op == OP_RINT || node->op == OP_REM);
}

/* Whether whole numbers in its inputs can give whole numbers. */
static bool may_stay_whole(const Prim *node)
{
    return node->kind != PRIM_MAP || op_info(node->op)->cost <= op_info(OP_SQRT)->cost;
}

/* An output counts too, since it may be the input of a later segment. */
const bool *find_exact_nodes(const Ir *ir)
{
    bool *exact = NEW_ARRAY(ir->arena, bool, ir->nodes.count);
    const bool *live = ir_live_nodes(ir);
    for (int k = 0; k < ir->outputs.count; k++)
        exact[ir->outputs.at[k]->id] = true;
    for (int id = ir->nodes.count - 1; id >= 0; id--) {
        const Prim *node = ir->nodes.at[id];
        bool matters = makes_steps(node) || (exact[id] && !prim_is_product(node) && may_stay_whole(node));
        for (int i = 0; live[id] && i < node->input_count; i++)
            exact[node->inputs[i]->id] |= matters;
        exact[id] &= node->kind == PRIM_MAP && (node->op == OP_DIV || node->op == OP_SQRT) &&
                     (node->type == FUSECL_FLOAT32 || node->type == FUSECL_FLOAT16);
    }
    return exact;
}
