/* Lowering for backends. A first pass over the model has given every edge a value, which tells the
 * partitioner its type. If backends then claim anything, a second pass makes each of their regions one call.
 * Both passes add to the same graph, where what the second leaves unused is dead.
 *
 * A node that cuts the graph (segments.c) runs what comes before it. So the two passes go stretch by stretch,
 * from one such node to the next. */
#include "ir/plan.h"
#include "lower/operator.h"

/* The nodes of the main graph that have had the first pass alone. */
typedef struct Stretch {
    int first, end;
    const Units *units; /* once it is closed: NULL, or its second pass */
    jmp_buf restart;
} Stretch;

/* Elements narrower than a byte are unpacked, so a backend is told of bytes. */
static HostTensor tensor_of(Lowering *l, Value value, Type type)
{
    int64_t *dims = NEW_ARRAY(l->arena, int64_t, rank_of(value));
    for (int axis = 0; axis < rank_of(value); axis++)
        dims[axis] = size_of(value, axis);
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
                               value->known);
        else if (edge && edge->constant)
            partition_describe(l->options->partition, edge, *edge->constant, true);
    }
}

/* A backend may have built in any shape or constant that the node reads. */
static uint64_t hash_node(const Lowering *l, uint64_t hash, const Node *node)
{
    for (int i = 0; i < node->inputs.count; i++) {
        Value value = node->inputs.at[i] ? l->values[node->inputs.at[i]->id] : NULL;
        hash = hash_mix(hash, value ? value->hash : 0);
        for (int axis = 0; value && axis < rank_of(value); axis++)
            hash = hash_mix(hash, (uint64_t)size_of(value, axis));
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

static void enqueue(const Call *call, void *queue, void *const *buffers, Trap *trap)
{
    (void)queue;
    outline_enqueue(call->state, buffers, trap);
}

static const Call *make_call(Lowering *l, const Outline *outline, const Reference *reference)
{
    const Origin **origins = NEW_ARRAY(l->arena, const Origin *, outline->nodes.count);
    uint64_t key = (uintptr_t)outline->backend;
    for (int i = 0; i < outline->nodes.count; i++) {
        origins[i] = lower_origin(l, outline->nodes.at[i]);
        key = hash_node(l, key, outline->nodes.at[i]);
    }
    int64_t *result_bytes = NEW_ARRAY(l->arena, int64_t, outline->outputs.count);
    for (int k = 0; k < outline->outputs.count; k++)
        result_bytes[k] = prim_bytes(lower_edge(l, outline->outputs.at[k]));
    Call *call = NEW(l->arena, Call);
    *call = (Call){.backend = outline->backend->hooks.name,
                   .key = key,
                   .origins = origins,
                   .origin_count = outline->nodes.count,
                   .scratch_bytes = (int64_t)outline->region->scratch_bytes,
                   .enqueue = enqueue,
                   .state = (void *)outline,
                   .result_count = outline->outputs.count,
                   .result_bytes = result_bytes,
                   .reference = reference};
    return call;
}

/* The outputs still have their values from the first pass, and so their shapes over the free dimensions. */
static void lower_call(Lowering *l, const Outline *outline, Reference *reference)
{
    Value *inputs = NEW_ARRAY(l->arena, Value, outline->inputs.count);
    for (int i = 0; i < outline->inputs.count; i++) {
        inputs[i] = lower_edge(l, outline->inputs.at[i]);
        PUSH(l->arena, reference->aliases, (Result){inputs[i], i, NULL});
    }
    Prim *call = ir_call(l->ir, make_call(l, outline, reference), inputs, outline->inputs.count);
    for (int k = 0; k < outline->outputs.count; k++) {
        Value *value = &l->values[outline->outputs.at[k]->id];
        *value = ir_result(l->ir, call, k, (*value)->type, &(*value)->shape);
        PUSH(l->arena, reference->aliases, (Result){*value, outline->inputs.count + k, NULL});
    }
}

static void replace_outputs(Lowering *l, const Outline *outline)
{
    Value *results = NEW_ARRAY(l->arena, Value, outline->results.count);
    for (int k = 0; k < outline->results.count; k++) {
        Value output = lower_edge(l, outline->outputs.at[k]);
        results[k] = lower_edge(l, outline->results.at[k]);
        if (results[k]->type != output->type || !shape_matches(&results[k]->shape, &output->shape))
            fail(l->arena->trap, FUSECL_INVALID_ARGUMENT, "backend '%s' replaced an output of %s by %s",
                 outline->backend->hooks.name, describe(l, output), describe(l, results[k]));
    }
    for (int k = 0; k < outline->results.count; k++)
        l->values[outline->outputs.at[k]->id] = results[k];
}

/* `plain` has each edge's value from the first pass. */
static void complete_reference(Lowering *l, const Outline *outline, const Value *plain, Reference *reference)
{
    for (int i = 0; i < outline->inputs.count; i++)
        if (outline->inputs.at[i]->id < l->model->edge_count)
            PUSH(l->arena, reference->aliases, (Result){plain[outline->inputs.at[i]->id], i, NULL});
    reference->wanted = NEW_ARRAY(l->arena, const Prim *, outline->outputs.count);
    reference->got = NEW_ARRAY(l->arena, const Prim *, outline->outputs.count);
    for (int k = 0; k < outline->outputs.count; k++) {
        reference->wanted[k] = plain[outline->outputs.at[k]->id];
        reference->got[k] = l->values[outline->outputs.at[k]->id];
    }
}

static void lower_outline(Lowering *l, const Outline *outline, const Value *plain)
{
    Reference *reference = NEW(l->arena, Reference);
    for (int i = 0; i < outline->before.count; i++)
        lower_node(l, outline->before.at[i]);
    lower_call(l, outline, reference);
    for (int i = 0; i < outline->after.count; i++)
        lower_node(l, outline->after.at[i]);
    replace_outputs(l, outline);
    complete_reference(l, outline, plain, reference);
}

static void make_room_for_edges(Lowering *l, int count)
{
    Value *values = NEW_ARRAY(l->arena, Value, count);
    bool *needed = NEW_ARRAY(l->arena, bool, count);
    for (int id = 0; id < count; id++) {
        values[id] = id < l->model->edge_count ? l->values[id] : NULL;
        needed[id] = id >= l->model->edge_count || l->needed[id];
    }
    l->values = values;
    l->narrow =
        memcpy(NEW_ARRAY(l->arena, Type, count), l->narrow, sizeof(Type) * (size_t)l->model->edge_count);
    l->needed = needed;
}

static void lower_units(Lowering *l, const Units *units)
{
    const Value *plain = l->values;
    l->draw_counts = (Table){0}; /* both passes draw the same */
    make_room_for_edges(l, units->edge_count);
    for (int i = 0; i < units->order.count; i++) {
        Unit unit = units->order.at[i];
        if (unit.outline)
            lower_outline(l, unit.outline, plain);
        else if (lower_is_needed(l->needed, unit.node))
            lower_node(l, unit.node);
    }
}

/* Returns whether the backends claim any of it. The node at its end belongs to no stretch. */
static bool close_stretch(Lowering *l)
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

static void lower_or_restart(Lowering *l, const Node *node)
{
    if (setjmp(l->stretch->restart)) {
        l->arena->trap->subject = NULL;
        l->ir->origin = NULL;
        l->held.count = 0;
        lower_units(l, l->stretch->units);
    }
    lower_node(l, node);
}

void lower_with_backends(Lowering *l)
{
    const Graph *graph = &l->model->graph;
    Stretch *stretch = l->stretch = NEW(l->arena, Stretch);
    for (; stretch->end < graph->nodes.count; stretch->end++)
        if (lower_is_needed(l->needed, graph->nodes.at[stretch->end])) {
            lower_count_work(l, 1);
            lower_or_restart(l, graph->nodes.at[stretch->end]);
        }
    if (close_stretch(l))
        lower_units(l, stretch->units);
}
