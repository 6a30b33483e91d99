#include "partition/view.h"

static void check_custom_operators(const Partition *partition)
{
    for (int i = 0; i < partition->operators.count; i++) {
        const Operator *op = partition->operators.at[i];
        if (op->is_custom && !region_of(op))
            fail(partition->arena->trap, FUSECL_UNSUPPORTED,
                 "node '%.200s': only a backend can run %.200s, and %s", op->node->name, op->node->op,
                 op->note ? op->note : "none claimed it");
    }
}

static void choose_operators(Partition *partition, int first, int end)
{
    partition->first = first;
    partition->end = end;
    partition->operators = (Operators){0};
    for (int i = first; i < end; i++) {
        Operator *op = partition->by_node[partition->model->graph.nodes.at[i]->id];
        if (!op->is_identity)
            PUSH(partition->arena, partition->operators, op);
    }
}

bool partition_is_optional(const Partition *partition)
{
    bool is_optional = true;
    for (int b = 0; b < partition->backends->count; b++) {
        const fusecl_backend *hooks = &partition->backends->at[b]->hooks;
        is_optional &= hooks->is_faster != NULL;
        for (size_t i = 0; i < hooks->operator_count; i++)
            is_optional &= !hooks->operators[i].infer;
    }
    return is_optional;
}

const Units *partition_run(Partition *partition, int first, int end)
{
    choose_operators(partition, first, end);
    for (int i = 0; i < partition->backends->count; i++)
        claim_operators(partition, partition->backends->at[i]);
    merge_matches(partition);

    bool any = false;
    for (int i = 0; i < partition->operators.count; i++) {
        const Operator *op = partition->operators.at[i];
        if (op->match && op == op->match->region->operators.at[0]) {
            region_compile(op->match->region);
            any |= op->match->region->compiled;
        }
    }
    check_custom_operators(partition);
    return any ? order_units(partition) : NULL;
}

const char *partition_note(const Partition *partition, size_t node)
{
    const Operator *op = node < (size_t)partition->model->node_count ? partition->by_node[node] : NULL;
    return op ? op->note : NULL;
}
