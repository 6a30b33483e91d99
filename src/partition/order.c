/* The graph with each region as one unit, in an order as near to the model's as the regions allow. The walk
 * is depth-first, and keeps its path in the arena. */
#include "partition/view.h"

typedef struct Visit {
    const Operator *op;
    int next_operand;
} Visit;

typedef struct Walk {
    Partition *partition;
    Units *units;
    VEC(Visit) path;
} Walk;

/* A region's last operator stands for it. */
static Operator *unit_of(Operator *op)
{
    const Region *region = region_of(op);
    return region ? region->operators.at[region->operators.count - 1] : op;
}

static int count_operands(const Operator *op)
{
    return region_of(op) ? region_of(op)->inputs.count : op->node->inputs.count + op->node->captures.count;
}

/* A region reads past Identity nodes. */
static const Edge *operand(const Operator *op, int index)
{
    const Node *node = op->node;
    if (region_of(op))
        return region_of(op)->inputs.at[index]->edge;
    return index < node->inputs.count ? node->inputs.at[index]
                                      : node->captures.at[index - node->inputs.count];
}

static void enter(Walk *walk, const Node *node)
{
    Operator *op = node ? unit_of(walk->partition->by_node[node->id]) : NULL;
    if (!is_in_play(walk->partition, op) || op->is_placed)
        return;
    op->is_placed = true;
    PUSH(walk->partition->arena, walk->path, (Visit){.op = op});
}

static void place(Walk *walk, const Node *node)
{
    for (enter(walk, node); walk->path.count;) {
        Visit *visit = &walk->path.at[walk->path.count - 1];
        if (visit->next_operand < count_operands(visit->op)) {
            const Edge *edge = operand(visit->op, visit->next_operand++);
            enter(walk, edge ? edge->producer : NULL);
            continue;
        }
        const Region *region = region_of(visit->op);
        PUSH(walk->partition->arena, walk->units->order,
             region ? (Unit){.outline = &region->outline} : (Unit){.node = visit->op->node});
        walk->path.count--;
    }
}

const Units *order_units(Partition *partition)
{
    Walk walk = {.partition = partition, .units = NEW(partition->arena, Units)};
    for (int i = 0; i < partition->operators.count; i++)
        if (unit_of(partition->operators.at[i]) == partition->operators.at[i])
            place(&walk, partition->operators.at[i]->node);
    for (int i = partition->first; i < partition->end; i++) /* only Identity nodes are left */
        place(&walk, partition->model->graph.nodes.at[i]);
    walk.units->edge_count = partition->edge_count;
    return walk.units;
}
