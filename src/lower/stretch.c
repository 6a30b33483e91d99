#include "lower/stretch.h"

#include "ir/plan.h"
#include "lower/operator.h"

/* A backend compiles for one shape. So one that is there only for speed is offered nothing with a free
 * dimension, and any other ties the plan to the sizes that it has been shown. */
static bool fixes_sizes(const Lowering *l)
{
    return !partition_is_optional(l->options->partition);
}

/* Elements narrower than a byte are unpacked, so a backend is told of bytes. */
static HostTensor tensor_of(Lowering *l, Value value, Type type)
{
    int64_t *dims = NEW_ARRAY(l->arena, int64_t, rank_of(value));
    for (int axis = 0; axis < rank_of(value); axis++)
        dims[axis] = fixes_sizes(l) ? size_of(value, axis) : dim_of(value, axis)->present;
    return (HostTensor){fusecl_type_bits(type) < 8 ? value->type : type, rank_of(value), dims,
                        shape_count(&value->shape), value->kind == PRIM_CONSTANT ? value->data : NULL};
}

static void describe_edges(Lowering *l, Edges edges)
{
    for (int k = 0; k < edges.count; k++) {
        const Edge *edge = edges.at[k];
        Value value = edge ? l->values[edge->id] : NULL;
        if (value)
            partition_describe(l->options->partition, edge, tensor_of(l, value, edge_type(l, edge)),
                               value->facts.known, shape_is_free(&value->shape) && !fixes_sizes(l));
        else if (edge && edge->constant)
            partition_describe(l->options->partition, edge, *edge->constant, true, false);
    }
}

uint64_t hash_node(const Lowering *l, uint64_t hash, const Node *node)
{
    for (int i = 0; i < node->inputs.count; i++) {
        Value value = node->inputs.at[i] ? l->values[node->inputs.at[i]->id] : NULL;
        hash = hash_mix(hash, value ? value->hash : 0);
        for (int axis = 0; value && axis < rank_of(value); axis++)
            hash = hash_mix(hash, (uint64_t)dim_of(value, axis)->present);
    }
    return hash_mix(hash, (uint64_t)node->id);
}

/* The call is a placeholder, which the second pass replaces. */
void lower_custom(Lowering *l, const Node *node)
{
    describe_edges(l, node->inputs);
    const fusecl_shape *shapes = partition_infer(l->options->partition, node);
    Prim *call =
        ir_call(l->ir, COPY_ARRAY(l->arena, Call, &(Call){.key = hash_node(l, 0, node)}, 1), NULL, 0);
    for (int k = 0; k < node->outputs.count; k++) {
        if (!node->outputs.at[k])
            continue;
        Shape shape = shape_of(l->x, shapes[k].rank, shapes[k].dims);
        l->values[node->outputs.at[k]->id] = ir_result(l->ir, call, k, shapes[k].type, &shape);
    }
}

bool close_stretch(Lowering *l)
{
    Stretch *stretch = l->stretch;
    int first = stretch->first;
    if (first > stretch->end)
        return false;
    for (int i = first; i < stretch->end; i++) {
        describe_edges(l, l->model->graph.nodes.at[i]->inputs);
        describe_edges(l, l->model->graph.nodes.at[i]->outputs);
    }
    const char *subject = l->arena->trap->subject;
    l->arena->trap->subject = NULL;
    stretch->first = stretch->end + 1;
    stretch->units = partition_run(l->options->partition, first, stretch->end);
    l->arena->trap->subject = subject;
    return stretch->units;
}

void lower_before_cut(Lowering *l)
{
    if (l->stretch && close_stretch(l))
        longjmp(l->stretch->restart, 1);
}
