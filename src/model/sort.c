/* Topological order, by a depth-first walk that keeps its path in the arena: a chain of nodes may be far
 * deeper than the C stack. */
#include "model/builder.h"

typedef struct Visit {
    Node *node; /* NULL for the nodes of subgraphs */
    enum { UNSEEN, ON_PATH, PLACED } state;
    int next_operand;
    struct Visit *reader; /* the previous step of the path */
} Visit;

/* A node's operands are its inputs, then its captures. */
static const Edge *operand(const Node *node, int index)
{
    return index < node->inputs.count ? node->inputs.at[index]
                                      : node->captures.at[index - node->inputs.count];
}

void graph_sort(Scope *scope)
{
    Graph *graph = scope->graph;
    if (!graph->nodes.count)
        return;
    /* Nodes are numbered as they are made, so a lower number belongs to an enclosing graph. */
    int first = graph->nodes.at[0]->id, span = scope->model->node_count - first, placed = 0;
    Visit *visits = NEW_ARRAY(scope->scratch, Visit, span);
    for (int i = 0; i < graph->nodes.count; i++)
        visits[graph->nodes.at[i]->id - first].node = graph->nodes.at[i];

    for (int root = 0; root < span; root++) {
        Visit *visit = visits[root].node && visits[root].state == UNSEEN ? &visits[root] : NULL;
        while (visit) {
            Node *node = visit->node;
            if (visit->next_operand == node->inputs.count + node->captures.count) {
                visit->state = PLACED;
                graph->nodes.at[placed++] = node;
                visit = visit->reader;
                continue;
            }
            visit->state = ON_PATH;
            const Edge *edge = operand(node, visit->next_operand++);
            if (!edge || !edge->producer || edge->producer->id < first)
                continue;
            Visit *source = &visits[edge->producer->id - first];
            if (source->state == ON_PATH)
                fail(&scope->model->trap, FUSECL_INVALID_MODEL,
                     "the graph has a cycle: node '%.200s' reads '%.200s', which depends on that node",
                     node->name, edge->info.name);
            if (source->state == UNSEEN) {
                source->reader = visit;
                visit = source;
            }
        }
    }
}
