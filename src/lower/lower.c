/* The driver: walks the operator graph, and has each node's row of the table lower it. */
#include "lower/operator.h"

enum { MAX_WORK = 250000, MAX_STEPS = 32000000 };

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

Value lower_edge(Lowering *l, const Edge *edge)
{
    if (!l->values[edge->id] && edge->constant)
        edge_assign(l, edge, constant(l, edge->constant), edge->constant->type);
    if (!l->values[edge->id])
        invalid(l, "'%s' has no value", edge->info.name);
    return l->values[edge->id];
}

Type edge_type(Lowering *l, const Edge *edge)
{
    Value value = lower_edge(l, edge);
    return l->narrow[edge->id] ? l->narrow[edge->id] : value->type;
}

void edge_assign(Lowering *l, const Edge *edge, Value codes, Type type)
{
    l->values[edge->id] = codes;
    l->narrow[edge->id] = type_is_primitive(type) ? FUSECL_UNDEFINED : type;
}

void lower_count_work(Lowering *l, int64_t nodes)
{
    l->work += nodes;
    if (l->work > MAX_WORK)
        unsupported(l, "with its loops unrolled, the model has more than the limit of %d nodes", MAX_WORK);
}

Origin *lower_origin(Lowering *l, const Node *node)
{
    if (!l->origins)
        l->origins = NEW_ARRAY(l->arena, Origin, l->model->node_count);
    Origin *origin = &l->origins[node->id];
    if (origin->name)
        return origin;
    size_t *operands = NEW_ARRAY(l->arena, size_t, node->inputs.count);
    *origin = (Origin){.name = node->name, .op = node->op, .index = (size_t)node->id, .operands = operands};
    for (int k = 0; k < node->inputs.count; k++)
        if (node->inputs.at[k] && node->inputs.at[k]->producer)
            operands[origin->operand_count++] = (size_t)node->inputs.at[k]->producer->id;
    return origin;
}

void set_output_codes(Lowering *l, const Node *node, int k, Value codes, Type type)
{
    if (!wants_output(l, node, k))
        return;
    int64_t dims[MAX_RANK] = {0};
    for (int axis = 0; axis < rank_of(codes); axis++)
        dims[axis] = size_of(codes, axis);
    dims_count(l->arena->trap, FUSECL_UNSUPPORTED, rank_of(codes), dims);
    edge_assign(l, node->outputs.at[k],
                l->options->no_fuse && !codes->known ? ir_stored(l->ir, codes) : codes, type);
}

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

static void lower_outputs(Lowering *l)
{
    for (int k = 0; k < l->model->graph.outputs.count; k++) {
        const Edge *edge = l->model->graph.outputs.at[k];
        Value codes = lower_edge(l, edge), bytes = pack(l, codes, edge_type(l, edge));
        PUSH(l->arena, l->ir->outputs, bytes);
        InputType output = {.type = edge_type(l, edge), .rank = rank_of(codes)};
        for (int axis = 0; axis < output.rank; axis++)
            output.dims[axis] = size_of(codes, axis);
        if (l->options->outputs)
            l->options->outputs[k] = output;
    }
}

Ir *lower_model(Arena *arena, const Model *model, const LowerOptions *options)
{
    Exprs *x = NEW(arena, Exprs);
    *x = (Exprs){.arena = arena, .max_steps = MAX_STEPS};
    Lowering l = {.arena = arena,
                  .ir = ir_create(arena, x),
                  .x = x,
                  .model = model,
                  .options = options,
                  .values = NEW_ARRAY(arena, Value, model->edge_count),
                  .narrow = NEW_ARRAY(arena, Type, model->edge_count),
                  .needed = lower_needed_edges(arena, model)};
    l.ir->unfused = options->no_fuse;
    lower_inputs(&l);
    if (options->partition)
        lower_with_backends(&l);
    else
        lower_graph(&l, &model->graph);
    lower_outputs(&l);
    x->max_steps = 0;
    return lower_last_segment(&l);
}
