/* The primitive graph as text, and its rules. */
#include "ir/prim.h"

static void print_exprs(Text *text, const char *label, const Expr *exprs, int count)
{
    text_printf(text, "%s[", label);
    for (int i = 0; i < count && exprs[i]; i++) {
        text_printf(text, "%s", i ? ", " : "");
        expr_print(text, exprs[i]);
    }
    text_printf(text, "]");
}

static void print_node(Text *text, const Prim *node)
{
    static const char *const KINDS[] = {"input",  "constant", "iota",   "map",  "view",   "concat",
                                        "reduce", "contract", "stored", "call", "result", "attend"};
    text_printf(text, "%%%d: ", node->id);
    print_exprs(text, fusecl_type_name(node->type), node->shape.dims, node->shape.rank);
    text_printf(text, " = %s", KINDS[node->kind]);
    if (node->kind == PRIM_MAP || node->kind == PRIM_REDUCE)
        text_printf(text, " %s", op_info(node->op)->name);
    if (node->kind == PRIM_INPUT || node->kind == PRIM_CONCAT || node->kind == PRIM_RESULT ||
        node->kind == PRIM_ATTEND)
        text_printf(text, " %d", node->number);
    for (int i = 0; i < node->input_count; i++)
        text_printf(text, " %%%d", node->inputs[i]->id);
    if (node->view)
        print_exprs(text, " at ", node->view->index.at, MAX_RANK);
    if (node->view && node->view->guard_count)
        print_exprs(text, " unless negative ", node->view->guards, node->view->guard_count);
    text_printf(text, "\n");
}

void ir_print(Text *text, const Ir *ir)
{
    const bool *live = ir_live_nodes(ir);
    for (int id = 0; id < ir->nodes.count; id++)
        if (live[id])
            print_node(text, ir->nodes.at[id]);
    text_printf(text, "return");
    for (int k = 0; k < ir->outputs.count; k++)
        text_printf(text, " %%%d", ir->outputs.at[k]->id);
    text_printf(text, "\n");
}

static const char *verify_view(const Prim *node)
{
    uint64_t allowed = (var_bit(node->shape.rank) - 1) | (var_bit(node->input_count - 1) - 1) << GATHERED_VAR;
    if (index_vars(&node->view->index) & ~allowed)
        return "its index has a variable that is not its own";
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (!node->view->index.at[axis] != (axis >= node->inputs[0]->shape.rank))
            return "its index does not have its input's rank";
    if (node->view->inverse && shape_count(&node->shape) != shape_count(&node->inputs[0]->shape))
        return "it has an inverse, but is not one-to-one";
    return NULL;
}

static const char *verify_node(const Ir *ir, const Prim *node)
{
    for (int i = 0; i < node->input_count; i++) {
        const Prim *input = node->inputs[i];
        if (input->id >= node->id || ir->nodes.at[input->id] != input)
            return "an input does not come before it in this graph";
        if ((input->kind == PRIM_CALL) != (node->kind == PRIM_RESULT))
            return "only results may read a call";
        bool same_shape =
            node->kind == PRIM_MAP || node->kind == PRIM_STORED || (node->kind == PRIM_VIEW && i);
        if (same_shape && !shape_matches(&input->shape, &node->shape))
            return "an operand has another shape";
        if (node->kind != PRIM_MAP && node->kind != PRIM_CALL && node->kind != PRIM_RESULT &&
            !(node->kind == PRIM_VIEW && i) && input->type != node->type && !prim_multiplies_bytes(node) &&
            !(prim_is_seldom_wanted(node) && i == WANTED))
            return "an operand has another type";
    }
    switch (node->kind) {
    case PRIM_MAP: return node->input_count == op_info(node->op)->arity ? NULL : "it has the wrong arity";
    case PRIM_VIEW: return verify_view(node);
    case PRIM_REDUCE:
        return node->inputs[0]->shape.rank == node->shape.rank + 1 ? NULL : "it must drop one axis";
    case PRIM_CONTRACT:
    case PRIM_ATTEND:
        return shape_matches(&node->inputs[0]->shape, &node->inputs[1]->shape)
                   ? NULL
                   : "its operands differ in shape";
    default: return NULL;
    }
}

const char *ir_verify(const Ir *ir)
{
    for (int id = 0; id < ir->nodes.count; id++) {
        const char *broken =
            ir->nodes.at[id]->id == id ? verify_node(ir, ir->nodes.at[id]) : "it is misplaced";
        if (broken)
            return arena_printf(ir->arena, "%%%d: %s", id, broken);
    }
    return NULL;
}
