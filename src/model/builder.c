#include "model/builder.h"

#include "base/host.h"

#include <inttypes.h>
#include <string.h>

fusecl_status model_create(const fusecl_model_options *given, Model **model, fusecl_error *error)
{
    fusecl_model_options options;
    Trap trap;
    Arena arena = {.trap = &trap};
    fusecl_status status = options_read(&options, sizeof options, given, error);
    if (status || (status = host_read(&arena.host, options.host, error)))
        return status;
    ON_FAILURE (&trap, error)
        return trap.status;

    *model = NEW(&arena, Model);
    arena.trap = &(*model)->trap;
    (*model)->arena = arena;
    (*model)->info = (fusecl_model_info){"", "", "", "", "", "", .version = -1};
    atomic_init(&(*model)->references, 1);
    return FUSECL_OK;
}

void model_finish(Model *model)
{
    Graph *graph = &model->graph;
    if (!graph->outputs.count)
        fail(&model->trap, FUSECL_INVALID_MODEL, "the model has no outputs");
    Edges ordered = {0};
    for (int defaults = 0; defaults <= 1; defaults++)
        for (int i = 0; i < graph->inputs.count; i++)
            if (graph->inputs.at[i]->info.has_default == defaults)
                PUSH(&model->arena, ordered, graph->inputs.at[i]);
    graph->inputs = ordered;
    model->finished = true;
}

void scope_bind(Scope *scope, const char *name, Edge *edge)
{
    if (!*name)
        fail(&scope->model->trap, FUSECL_INVALID_MODEL, "a value has no name");
    if (!names_add(scope->scratch, &scope->edges, name, edge))
        fail(&scope->model->trap, FUSECL_INVALID_MODEL, "the value '%.200s' is defined twice", name);
}

Edge *scope_define(Scope *scope, const char *name)
{
    Model *model = scope->model;
    if (model->edge_count == MAX_MODEL_EDGES)
        fail(&model->trap, FUSECL_UNSUPPORTED, "the model has more than the limit of %d values",
             MAX_MODEL_EDGES);
    Edge *edge = NEW(&model->arena, Edge);
    *edge = (Edge){.info = {.name = name, .rank = -1}, .id = model->edge_count++};
    scope_bind(scope, name, edge);
    return edge;
}

Edge *scope_find(const Scope *scope, const char *name)
{
    if (!*name)
        return NULL;
    Trap *trap = &scope->model->trap;
    do {
        void **edge = names_find(&scope->edges, name);
        if (edge)
            return *edge;
    } while ((scope = scope->parent));
    fail(trap, FUSECL_INVALID_MODEL, "the value '%.200s' is not defined by any input, constant or node",
         name);
}

Node *scope_add_node(Scope *scope, const char *name, const char *op, const char *domain, int opset)
{
    Model *model = scope->model;
    if (!*op)
        fail(&model->trap, FUSECL_INVALID_MODEL, "a node has no operator");
    if (model->node_count == MAX_MODEL_NODES)
        fail(&model->trap, FUSECL_UNSUPPORTED, "the model has more than the limit of %d nodes",
             MAX_MODEL_NODES);
    Node *node = NEW(&model->arena, Node);
    *node = (Node){.op = op, .domain = domain, .opset = opset, .id = model->node_count++};
    node->name = *name ? name : arena_printf(&model->arena, "%s_%d", op, node->id);
    PUSH(&model->arena, scope->graph->nodes, node);
    return node;
}

void type_check(Trap *trap, int64_t number)
{
    Type type = number == (int)number ? (Type)number : FUSECL_UNDEFINED;
    if (fusecl_type_bits(type))
        return;
    if (!number)
        fail(trap, FUSECL_INVALID_MODEL, "a tensor has no element type");
    if (strcmp(fusecl_type_name(type), fusecl_type_name(FUSECL_UNDEFINED)) != 0)
        fail(trap, FUSECL_UNSUPPORTED, "%s tensors are not supported", fusecl_type_name(type));
    fail(trap, FUSECL_UNSUPPORTED, "element type %" PRId64 " is not known", number);
}

void edge_declare(Model *model, Edge *edge, Type type, int rank, const int64_t *dims,
                  const char *const *dim_names)
{
    edge->info.type = type;
    if (rank < 0)
        return;
    if (rank > MAX_TENSOR_RANK)
        fail(&model->trap, FUSECL_UNSUPPORTED, "a tensor has rank %d, and the limit is %d", rank,
             MAX_TENSOR_RANK);
    int64_t *sizes = NEW_ARRAY(&model->arena, int64_t, rank);
    const char **names = NEW_ARRAY(&model->arena, const char *, rank);
    for (int axis = 0; axis < rank; axis++) {
        sizes[axis] = dims[axis] < 0 ? -1 : dims[axis];
        if (dims[axis] < 0 && dim_names && dim_names[axis] && *dim_names[axis])
            names[axis] = dim_names[axis];
    }
    edge->info.rank = rank;
    edge->info.dims = sizes;
    edge->info.dim_names = names;
}

void edge_set_constant(Model *model, Edge *edge, const HostTensor *tensor)
{
    edge->constant = tensor;
    edge_declare(model, edge, tensor->type, tensor->rank, tensor->dims, NULL);
}

void node_add_output(Model *model, Node *node, Edge *edge)
{
    if (edge)
        edge->producer = node;
    PUSH(&model->arena, node->outputs, edge);
}

const Attribute *node_attribute(const Node *node, const char *name)
{
    for (int i = 0; i < node->attributes.count; i++)
        if (!strcmp(node->attributes.at[i].name, name))
            return &node->attributes.at[i];
    return NULL;
}

void node_add_attribute(Model *model, Node *node, Attribute attribute)
{
    if (node_attribute(node, attribute.name))
        fail(&model->trap, FUSECL_INVALID_MODEL, "the attribute '%.200s' is given twice", attribute.name);
    if (node->attributes.count == MAX_NODE_ATTRIBUTES)
        fail(&model->trap, FUSECL_UNSUPPORTED, "a node has more than the limit of %d attributes",
             MAX_NODE_ATTRIBUTES);
    PUSH(&model->arena, node->attributes, attribute);
}

static void capture(Scope *scope, Edges *captures, Table *seen, Edges edges, int first_edge)
{
    for (int i = 0; i < edges.count; i++) {
        Edge *edge = edges.at[i];
        if (!edge || edge->id >= first_edge)
            continue;
        uint64_t hash = hash_mix(0, (uint64_t)edge->id);
        if (!table_find(seen, hash, NULL, NULL)) {
            table_add(scope->scratch, seen, hash, edge);
            PUSH(&scope->model->arena, *captures, edge);
        }
    }
}

void node_capture(Scope *scope, Node *node, const Graph *subgraph, int first_edge)
{
    Table seen = {0};
    Edges captures = {0};
    capture(scope, &captures, &seen, node->captures, first_edge);
    for (int i = 0; i < subgraph->nodes.count; i++) {
        capture(scope, &captures, &seen, subgraph->nodes.at[i]->inputs, first_edge);
        capture(scope, &captures, &seen, subgraph->nodes.at[i]->captures, first_edge);
    }
    capture(scope, &captures, &seen, subgraph->outputs, first_edge);
    node->captures = captures;
}
