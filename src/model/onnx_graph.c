/* GraphProto, NodeProto and FunctionProto. A list of nodes is read twice: first to define the names of all
 * their results, then for the rest. So nodes may come in any order, and so may the subgraphs that read them.
 */
#include "model/onnx.h"

#include <string.h>

enum { GRAPH_NODES = 1, GRAPH_INITIALIZERS = 5, GRAPH_INPUTS = 11, GRAPH_OUTPUTS = 12, GRAPH_SPARSE = 15 };
enum { NODE_INPUTS = 1, NODE_OUTPUTS = 2, NODE_NAME = 3, NODE_OP = 4, NODE_ATTRIBUTES = 5 };
enum { NODE_DOMAIN = 7, NODE_OVERLOAD = 8 };
enum { FUNCTION_NAME = 1, FUNCTION_INPUTS = 4, FUNCTION_OUTPUTS = 5, FUNCTION_NODES = 7 };
enum { FUNCTION_OPSETS = 9, FUNCTION_DOMAIN = 10, FUNCTION_DEFAULTS = 11, FUNCTION_OVERLOAD = 13 };
enum { VALUE_NAME = 1, VALUE_TYPE = 2 };
enum { TYPE_TENSOR = 1, TYPE_SEQUENCE = 4, TYPE_MAP = 5, TYPE_SPARSE = 8, TYPE_OPTIONAL = 9 };
enum { TENSOR_TYPE_ELEMENT = 1, TENSOR_TYPE_SHAPE = 2, SHAPE_DIMS = 1, DIM_VALUE = 1, DIM_NAME = 2 };

enum { MAX_DEPTH = 64, BYTES_PER_CALL = 256 };

static void read_node(const Context *context, Message message);
static const Graph *read_subgraph(const Context *context, Node *owner, Message graph);

static void descend(Reader *reader)
{
    if (++reader->depth > MAX_DEPTH)
        fail(&reader->model->trap, FUSECL_UNSUPPORTED,
             "subgraphs and function calls nest deeper than the limit of %d, or a function calls itself",
             MAX_DEPTH);
}

/* ---- Declared types ---- */

static void refuse_containers(Trap *trap, Message type)
{
    static const char *const NAMES[] = {
        [TYPE_SEQUENCE] = "sequences",
        [TYPE_MAP] = "maps",
        [TYPE_SPARSE] = "sparse tensors",
        [TYPE_OPTIONAL] = "optionals",
    };
    for (int field = 0; field < COUNT_OF(NAMES); field++)
        if (NAMES[field] && wire_has(type, field))
            fail(trap, FUSECL_UNSUPPORTED, "%s are not supported as inputs or outputs", NAMES[field]);
}

static void read_type(Model *model, Edge *edge, Message value)
{
    Message type = wire_message(value, VALUE_TYPE);
    refuse_containers(&model->trap, type);
    Message tensor = wire_message(type, TYPE_TENSOR), shape = wire_message(tensor, TENSOR_TYPE_SHAPE);
    int64_t element = wire_int(tensor, TENSOR_TYPE_ELEMENT, edge->info.type);
    if (element)
        type_check(&model->trap, element);

    int64_t dims[MAX_TENSOR_RANK] = {0};
    const char *names[MAX_TENSOR_RANK] = {0};
    int rank = 0;
    FOR_EACH (dim, shape, SHAPE_DIMS) {
        if (rank == MAX_TENSOR_RANK)
            fail(&model->trap, FUSECL_UNSUPPORTED, "its rank is above the limit of %d", MAX_TENSOR_RANK);
        dims[rank] = wire_int(dim, DIM_VALUE, -1);
        names[rank++] = wire_string(dim, DIM_NAME);
    }
    edge_declare(model, edge, (Type)element, shape.bytes ? rank : -1, dims, names);
}

/* ---- Functions ---- */

static const char *function_key(Reader *reader, const char *domain, const char *name, const char *overload)
{
    return arena_printf(reader->scratch, "%zu,%zu,%s%s%s", strlen(domain), strlen(name), domain, name,
                        overload);
}

void onnx_add_function(Reader *reader, Message function)
{
    const char *name = wire_string(function, FUNCTION_NAME);
    const char *key = function_key(reader, onnx_domain(function, FUNCTION_DOMAIN), name,
                                   wire_string(function, FUNCTION_OVERLOAD));
    if (!names_add(reader->scratch, &reader->functions, key,
                   COPY_ARRAY(reader->scratch, Message, &function, 1)))
        fail(&reader->model->trap, FUSECL_INVALID_MODEL, "the function '%.200s' is defined twice", name);
}

static const Message *find_function(Reader *reader, Message node, const char *domain, const char *op)
{
    if (!reader->functions.table.count)
        return NULL;
    const char *key = function_key(reader, domain, op, wire_string(node, NODE_OVERLOAD));
    void **function = names_find(&reader->functions, key);
    return function ? *function : NULL;
}

static int find_opset(const Context *context, const char *domain)
{
    void **version = names_find(context->opsets, domain);
    if (!version && !(version = names_find(&context->reader->opsets, domain)))
        fail(&context->reader->model->trap, FUSECL_INVALID_MODEL,
             "the model imports no opset for the domain '%.200s'", *domain ? domain : "ai.onnx");
    return *(int *)*version;
}

/* Takes the edge that a call lists next, or NULL past the end of its list. */
static Edge *next_edge(const Context *caller, Message *rest, int field)
{
    Message name;
    return wire_next(rest, field, &name) ? scope_find(caller->scope, wire_text(name)) : NULL;
}

static void add_arguments(const Context *context, Names *arguments, Message message, int field)
{
    Arena *scratch = context->reader->scratch;
    FOR_EACH (attribute, message, field) {
        Argument *argument = NEW(scratch, Argument);
        if (onnx_resolve_attribute(context, attribute, argument))
            names_add(scratch, arguments, onnx_attribute_name(attribute), argument);
    }
}

/* Defines the results of some nodes. A name in `returned` takes the edge there, instead of a new one. */
static void define_results(const Context *context, Message body, int field, const Names *returned)
{
    FOR_EACH (node, body, field)
        FOR_EACH (output, node, NODE_OUTPUTS) {
            if (!output.size)
                continue;
            const char *name = wire_text(output);
            void **edge = returned ? names_find(returned, name) : NULL;
            if (edge)
                scope_bind(context->scope, name, *edge);
            else
                scope_define(context->scope, name);
        }
}

/* A function may return one of its inputs, or one value twice. Each edge has one producer, so those are
 * copied. */
static void copy_to_result(const Context *body, const char *name, Edge *result)
{
    Model *model = body->reader->model;
    Edge *source = scope_find(body->scope, name);
    if (!result || source == result)
        return;
    if (!source)
        fail(&model->trap, FUSECL_INVALID_MODEL, "it returns '%.200s', which its caller left out", name);
    Node *copy = scope_add_node(body->scope, "", "Identity", "", find_opset(body, ""));
    PUSH(&model->arena, copy->inputs, source);
    node_add_output(model, copy, result);
}

static void expand_call(const Context *caller, Message call, const char *name, Message function)
{
    Reader *reader = caller->reader;
    descend(reader);
    onnx_count_expansion(reader, function.size + BYTES_PER_CALL);
    Scope scope = {.model = reader->model, .scratch = reader->scratch, .graph = caller->scope->graph};
    Names opsets = onnx_read_opsets(reader, function, FUNCTION_OPSETS), arguments = {0}, returned = {0};
    Context body = {reader, &scope, &opsets, &arguments, name};
    add_arguments(caller, &arguments, call, NODE_ATTRIBUTES);
    add_arguments(&body, &arguments, function, FUNCTION_DEFAULTS);

    Message inputs = call, outputs = call;
    FOR_EACH (formal, function, FUNCTION_INPUTS)
        scope_bind(&scope, wire_text(formal), next_edge(caller, &inputs, NODE_INPUTS));
    FOR_EACH (formal, function, FUNCTION_OUTPUTS) {
        Edge *result = next_edge(caller, &outputs, NODE_OUTPUTS);
        if (result)
            names_add(reader->scratch, &returned, wire_text(formal), result);
    }
    if (wire_has(inputs, NODE_INPUTS) || wire_has(outputs, NODE_OUTPUTS))
        fail(&reader->model->trap, FUSECL_INVALID_MODEL, "it has more inputs or outputs than its function");

    define_results(&body, function, FUNCTION_NODES, &returned);
    FOR_EACH (node, function, FUNCTION_NODES)
        read_node(&body, node);
    onnx_blame(reader, "node", name);
    outputs = call;
    FOR_EACH (formal, function, FUNCTION_OUTPUTS)
        copy_to_result(&body, wire_text(formal), next_edge(caller, &outputs, NODE_OUTPUTS));
    reader->depth--;
}

/* ---- Nodes ---- */

static const HostTensor *constant_value(Model *model, const Attribute *value)
{
    if (value->kind == ATTRIBUTE_TENSOR)
        return value->tensor;
    if (value->kind != ATTRIBUTE_INTS && value->kind != ATTRIBUTE_FLOATS)
        fail(&model->trap, FUSECL_UNSUPPORTED, "string constants are not supported");
    HostTensor *tensor = NEW(&model->arena, HostTensor);
    bool is_int = value->kind == ATTRIBUTE_INTS;
    *tensor = (HostTensor){
        .type = is_int ? FUSECL_INT64 : FUSECL_FLOAT32,
        .rank = value->count != 1 || !strcmp(value->name, is_int ? "value_ints" : "value_floats"),
        .dims = &tensor->count,
        .count = value->count,
        .data = is_int ? (const void *)value->ints : value->floats,
    };
    return tensor;
}

static void read_attribute(const Context *context, Node *node, Message message)
{
    Argument argument;
    if (!onnx_resolve_attribute(context, message, &argument))
        return;
    Attribute attribute = {.name = onnx_attribute_name(message), .count = 1};
    Message graph;
    if (!onnx_read_attribute(context->reader, argument.attribute, &attribute, &graph))
        return;
    if (attribute.kind == ATTRIBUTE_GRAPH)
        attribute.graph = read_subgraph(argument.context, node, graph);
    node_add_attribute(context->reader->model, node, attribute);
}

static void read_constant(const Context *context, Message message)
{
    Model *model = context->reader->model;
    Node holder = {.name = "Constant"};
    FOR_EACH (attribute, message, NODE_ATTRIBUTES)
        read_attribute(context, &holder, attribute);
    Edge *edge = next_edge(context, &message, NODE_OUTPUTS);
    if (!edge || wire_has(message, NODE_OUTPUTS) || holder.attributes.count != 1 ||
        holder.attributes.at[0].kind == ATTRIBUTE_GRAPH)
        fail(&model->trap, FUSECL_INVALID_MODEL, "a Constant must have one value and one output");
    edge_set_constant(model, edge, constant_value(model, &holder.attributes.at[0]));
}

static void read_node(const Context *context, Message message)
{
    Reader *reader = context->reader;
    Model *model = reader->model;
    const char *op = wire_string(message, NODE_OP), *domain = onnx_domain(message, NODE_DOMAIN);
    const char *name = wire_string(message, NODE_NAME);
    if (!*name)
        name = arena_printf(&model->arena, "%s_%d", op, model->node_count);
    if (context->caller)
        name = arena_printf(&model->arena, "%.200s/%s", context->caller, name);
    onnx_blame(reader, "node", name);

    const Message *function = find_function(reader, message, domain, op);
    if (function) {
        expand_call(context, message, name, *function);
    } else if (!*domain && !strcmp(op, "Constant")) {
        read_constant(context, message);
    } else {
        Node *node = scope_add_node(context->scope, name, op, domain, find_opset(context, domain));
        FOR_EACH (input, message, NODE_INPUTS)
            PUSH(&model->arena, node->inputs, scope_find(context->scope, wire_text(input)));
        FOR_EACH (output, message, NODE_OUTPUTS)
            node_add_output(model, node, scope_find(context->scope, wire_text(output)));
        FOR_EACH (attribute, message, NODE_ATTRIBUTES)
            read_attribute(context, node, attribute);
    }
}

/* ---- Graphs ---- */

static void read_initializers(const Context *context, Message graph)
{
    Reader *reader = context->reader;
    FOR_EACH (tensor, graph, GRAPH_INITIALIZERS) {
        Edge *edge = scope_define(context->scope, onnx_tensor_name(tensor));
        onnx_blame(reader, "initializer", edge->info.name);
        edge_set_constant(reader->model, edge, onnx_read_dense_tensor(reader, tensor));
    }
    FOR_EACH (sparse, graph, GRAPH_SPARSE) {
        Edge *edge = scope_define(context->scope, onnx_sparse_tensor_name(sparse));
        onnx_blame(reader, "initializer", edge->info.name);
        edge_set_constant(reader->model, edge, onnx_read_sparse_tensor(reader, sparse));
    }
}

static void read_input(const Context *context, Message value)
{
    Scope *scope = context->scope;
    const char *name = wire_string(value, VALUE_NAME);
    onnx_blame(context->reader, "input", name);
    void **known = names_find(&scope->edges, name);
    Edge *edge = known ? *known : NULL;
    if (edge && edge->constant && !edge->info.has_default)
        edge->info.has_default = true;
    else
        edge = scope_define(scope, name);
    read_type(scope->model, edge, value);
    PUSH(&scope->model->arena, scope->graph->inputs, edge);
}

static void read_output(const Context *context, Message value)
{
    Model *model = context->reader->model;
    const char *name = wire_string(value, VALUE_NAME);
    onnx_blame(context->reader, "output", name);
    Edge *edge = scope_find(context->scope, name);
    if (!edge)
        fail(&model->trap, FUSECL_INVALID_MODEL, "it names no value");
    /* What is known of an input or a constant stands. */
    if (edge->producer && !edge->info.type)
        read_type(model, edge, value);
    PUSH(&model->arena, context->scope->graph->outputs, edge);
}

void onnx_read_graph(const Context *context, Message graph)
{
    read_initializers(context, graph);
    FOR_EACH (value, graph, GRAPH_INPUTS)
        read_input(context, value);
    onnx_blame(context->reader, NULL, NULL);
    define_results(context, graph, GRAPH_NODES, NULL);
    FOR_EACH (node, graph, GRAPH_NODES)
        read_node(context, node);
    FOR_EACH (value, graph, GRAPH_OUTPUTS)
        read_output(context, value);
    onnx_blame(context->reader, NULL, NULL);
    graph_sort(context->scope);
}

static const Graph *read_subgraph(const Context *context, Node *owner, Message graph)
{
    Reader *reader = context->reader;
    Model *model = reader->model;
    descend(reader);
    int first_edge = model->edge_count;
    Scope scope = {model, reader->scratch, NEW(&model->arena, Graph), .parent = context->scope};
    Context inner = *context;
    inner.scope = &scope;
    onnx_read_graph(&inner, graph);
    node_capture(&scope, owner, scope.graph, first_edge);
    onnx_blame(reader, "node", owner->name);
    reader->depth--;
    return scope.graph;
}
