/* Lowering for backends. A first pass over the model has given every edge a value, which tells the
 * partitioner its type. If backends then claim anything, a second pass makes each of their regions one call.
 * Both passes add to the same graph, where what the second leaves unused is dead.
 *
 * A node that cuts the graph (segments.c) runs what comes before it. So the two passes go stretch by stretch,
 * from one such node to the next. */
#include "ir/plan.h"
#include "lower/operator.h"
#include "lower/stretch.h"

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
