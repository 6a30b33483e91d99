/* Walks the operator graph, and has each node's row of the table lower it. */
#include "lower/operator.h"

void lower_node(Lowering *l, const Node *node)
{
    Trap *trap = l->arena->trap;
    const char *outer_subject = trap->subject;
    const Origin *outer_origin = l->ir->origin;
    const Operator *outer_row = l->row;
    bool outer_widens = l->widens;
    exprs_spend(l->x, 20 + node->inputs.count + node->outputs.count + 10 * node->attributes.count);
    trap->subject = arena_printf(l->arena, "node '%.200s' (%.64s)", node->name, node->op);
    l->ir->origin = lower_origin(l, node);
    l->row = operator_find(node);
    if (l->row) {
        operator_check_node(l, l->row, node);
        l->widens = l->row->types != AS_GIVEN;
        for (int k = 0; k < node->inputs.count; k++)
            l->widens |= halves_exact(l, node->inputs.at[k]) != NULL;
        Value result = l->row->lower(l, node);
        if (result)
            set_output(l, node, 0, result);
    } else if (l->options->partition) {
        lower_custom(l, node);
    } else {
        unsupported(l, "the operator is not supported in opset %d", node->opset);
    }
    for (int k = 0; k < node->outputs.count; k++)
        if (wants_output(l, node, k) && !l->values[node->outputs.at[k]->id])
            unsupported(l, "output %d is not supported", k);

    trap->subject = outer_subject;
    l->ir->origin = outer_origin;
    l->row = outer_row;
    l->widens = outer_widens;
}

void lower_graph(Lowering *l, const Graph *graph)
{
    exprs_spend(l->x, graph->nodes.count);
    for (int i = 0; i < graph->nodes.count; i++)
        if (lower_is_needed(l->needed, graph->nodes.at[i])) {
            lower_count_work(l, 1);
            lower_node(l, graph->nodes.at[i]);
        }
}
