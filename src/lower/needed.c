/* Which edges and nodes the model's outputs depend on. */
#include "lower/lowering.h"

bool lower_is_needed(const bool *needed, const Node *node)
{
    for (int k = 0; k < node->outputs.count; k++)
        if (node->outputs.at[k] && needed[node->outputs.at[k]->id])
            return true;
    return false;
}

static void mark_edges(bool *needed, const Edges *edges)
{
    for (int k = 0; k < edges->count; k++)
        if (edges->at[k])
            needed[edges->at[k]->id] = true;
}

static void mark_graph(bool *needed, const Graph *graph)
{
    mark_edges(needed, &graph->outputs);
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        const Node *node = graph->nodes.at[i];
        if (!lower_is_needed(needed, node))
            continue;
        mark_edges(needed, &node->inputs);
        for (int k = 0; k < node->attributes.count; k++)
            if (node->attributes.at[k].kind == ATTRIBUTE_GRAPH)
                mark_graph(needed, node->attributes.at[k].graph);
    }
}

const bool *lower_needed_edges(Arena *arena, const Model *model)
{
    bool *needed = NEW_ARRAY(arena, bool, model->edge_count);
    mark_graph(needed, &model->graph);
    return needed;
}
