#include "model/builder.h"

#include "base/host.h"

#include <fusecl/builder.h>
#include <limits.h>
#include <string.h>

typedef struct fusecl_builder {
    Arena arena;
    Model *model;
    Scope scope;
    int opset;
    fusecl_error failure;
} Builder;

/* Starts a call that has no status of its own to return. */
#define BEGIN_STEP(builder)                                   \
    if (!(builder) || (builder)->failure.status)              \
        return;                                               \
    ON_FAILURE (&(builder)->model->trap, &(builder)->failure) \
    return

static void require(Builder *builder, bool condition, const char *message)
{
    if (!condition)
        fail(&builder->model->trap, FUSECL_INVALID_ARGUMENT, "%s", message);
}

static const char *copy_string(Builder *builder, const char *string)
{
    return string ? COPY_ARRAY(&builder->model->arena, char, string, strlen(string) + 1) : "";
}

static void blame(Builder *builder, const char *kind, const char *name)
{
    builder->model->trap.subject = arena_printf(&builder->arena, "%s '%s'", kind, name ? name : "");
}

static const HostTensor *copy_tensor(Builder *builder, Type type, int rank, const int64_t *dims,
                                     const void *data)
{
    Arena *arena = &builder->model->arena;
    type_check(arena->trap, type);
    require(builder, dims || rank <= 0, "`dims` is NULL");
    int64_t count = dims_count(arena->trap, FUSECL_INVALID_ARGUMENT, rank, dims);
    require(builder, data || !count, "`data` is NULL");
    require(builder, (uint64_t)type_bytes(type, count) <= SIZE_MAX / 2,
            "the tensor is too large for this host");
    HostTensor *tensor = NEW(arena, HostTensor);
    *tensor = (HostTensor){type, rank, COPY_ARRAY(arena, int64_t, dims, rank), count,
                           COPY_ARRAY(arena, char, data, type_bytes(type, count))};
    return tensor;
}

static fusecl_status try_create(Model *model, int opset, Builder **result, fusecl_error *error)
{
    ON_FAILURE (&model->trap, error)
        return model->trap.status;
    Arena arena = arena_like(&model->arena);
    Builder *builder = *result = NEW(&arena, Builder);
    *builder = (Builder){.arena = arena, .model = model, .opset = opset};
    builder->scope = (Scope){.model = model, .scratch = &builder->arena, .graph = &model->graph};
    return FUSECL_OK;
}

fusecl_status fusecl_builder_create(int opset, const fusecl_model_options *options, fusecl_builder **builder,
                                    fusecl_error *error)
{
    if (builder)
        *builder = NULL;
    if (!builder || opset < 1)
        return error_set(error, FUSECL_INVALID_ARGUMENT, "fusecl_builder_create needs an opset and a result");
    Model *model = NULL;
    fusecl_status status = model_create(options, &model, error);
    if (!status && (status = try_create(model, opset, builder, error)))
        fusecl_model_release(model);
    return status;
}

void fusecl_builder_add_input(fusecl_builder *builder, const char *name, fusecl_type type, int rank,
                              const int64_t *dims, const char *const *dim_names)
{
    BEGIN_STEP(builder);
    Model *model = builder->model;
    blame(builder, "input", name);
    type_check(&model->trap, type);
    require(builder, dims || rank <= 0, "`dims` is NULL");
    const char *names[MAX_TENSOR_RANK] = {0};
    for (int axis = 0; dim_names && axis < rank && axis < MAX_TENSOR_RANK; axis++)
        names[axis] = copy_string(builder, dim_names[axis]);
    Edge *edge = scope_define(&builder->scope, copy_string(builder, name));
    edge_declare(model, edge, type, rank, dims, names);
    PUSH(&model->arena, model->graph.inputs, edge);
}

void fusecl_builder_add_constant(fusecl_builder *builder, const char *name, fusecl_type type, int rank,
                                 const int64_t *dims, const void *data)
{
    BEGIN_STEP(builder);
    blame(builder, "constant", name);
    Edge *edge = scope_define(&builder->scope, copy_string(builder, name));
    edge_set_constant(builder->model, edge, copy_tensor(builder, type, rank, dims, data));
}

static void add_node(Builder *builder, const fusecl_node_options *options)
{
    Model *model = builder->model;
    const char *op = copy_string(builder, options->op), *domain = copy_string(builder, options->domain);
    domain = strcmp(domain, "ai.onnx") != 0 ? domain : "";
    int opset = options->opset ? options->opset : *domain ? 1 : builder->opset;
    Node *node = scope_add_node(&builder->scope, copy_string(builder, options->name), op, domain, opset);
    blame(builder, "node", node->name);
    require(builder, *domain || strcmp(op, "Constant") != 0,
            "add a constant with fusecl_builder_add_constant");
    require(builder, options->inputs || !options->input_count, "`inputs` is NULL");
    require(builder, options->outputs && options->output_count, "it has no outputs");

    for (size_t i = 0; i < options->input_count; i++) {
        const char *name = options->inputs[i];
        PUSH(&model->arena, node->inputs, name ? scope_find(&builder->scope, name) : NULL);
    }
    for (size_t i = 0; i < options->output_count; i++) {
        const char *name = copy_string(builder, options->outputs[i]);
        node_add_output(model, node, *name ? scope_define(&builder->scope, name) : NULL);
    }
}

void fusecl_builder_add_node(fusecl_builder *builder, const fusecl_node_options *node)
{
    BEGIN_STEP(builder);
    fusecl_node_options options;
    if (!options_read(&options, sizeof options, node, &builder->failure))
        add_node(builder, &options);
}

/* Returns an attribute of the last node, whose value is still to be filled in. */
static Attribute *add_attribute(Builder *builder, const char *name, AttributeKind kind, bool has_values,
                                size_t count)
{
    Graph *graph = &builder->model->graph;
    require(builder, graph->nodes.count, "an attribute is set before any node is added");
    Node *node = graph->nodes.at[graph->nodes.count - 1];
    blame(builder, "node", node->name);
    require(builder, name && (has_values || !count), "an attribute's name or values are NULL");
    require(builder, count <= INT_MAX, "an attribute has too many values");
    node_add_attribute(builder->model, node,
                       (Attribute){.name = copy_string(builder, name), .kind = kind, .count = (int)count});
    return &node->attributes.at[node->attributes.count - 1];
}

void fusecl_builder_set_ints(fusecl_builder *builder, const char *name, const int64_t *values, size_t count)
{
    BEGIN_STEP(builder);
    Attribute *attribute = add_attribute(builder, name, ATTRIBUTE_INTS, values, count);
    attribute->ints = COPY_ARRAY(&builder->model->arena, int64_t, values, count);
}

void fusecl_builder_set_floats(fusecl_builder *builder, const char *name, const float *values, size_t count)
{
    BEGIN_STEP(builder);
    Attribute *attribute = add_attribute(builder, name, ATTRIBUTE_FLOATS, values, count);
    attribute->floats = COPY_ARRAY(&builder->model->arena, float, values, count);
}

void fusecl_builder_set_strings(fusecl_builder *builder, const char *name, const char *const *values,
                                size_t count)
{
    BEGIN_STEP(builder);
    Attribute *attribute = add_attribute(builder, name, ATTRIBUTE_STRINGS, values, count);
    const char **strings = NEW_ARRAY(&builder->model->arena, const char *, count);
    for (size_t i = 0; i < count; i++)
        strings[i] = copy_string(builder, values[i]);
    attribute->strings = strings;
}

void fusecl_builder_set_tensor(fusecl_builder *builder, const char *name, fusecl_type type, int rank,
                               const int64_t *dims, const void *data)
{
    BEGIN_STEP(builder);
    Attribute *attribute = add_attribute(builder, name, ATTRIBUTE_TENSOR, true, 1);
    attribute->tensor = copy_tensor(builder, type, rank, dims, data);
}

void fusecl_builder_add_output(fusecl_builder *builder, const char *name)
{
    BEGIN_STEP(builder);
    require(builder, name && *name, "an output has no name");
    PUSH(&builder->model->arena, builder->model->graph.outputs, scope_find(&builder->scope, name));
}

static void finish(Builder *builder)
{
    BEGIN_STEP(builder);
    model_finish(builder->model);
}

fusecl_status fusecl_builder_finish(fusecl_builder *builder, fusecl_model **model, fusecl_error *error)
{
    if (model)
        *model = NULL;
    if (!builder || !model)
        return error_set(error, FUSECL_INVALID_ARGUMENT,
                         "fusecl_builder_finish needs a builder and a result");
    finish(builder);
    if (builder->failure.status)
        return error_set(error, builder->failure.status, "%s", builder->failure.message);
    *model = builder->model;
    builder->model = NULL;
    error_set(&builder->failure, FUSECL_INVALID_ARGUMENT, "the builder has given up its model already");
    return FUSECL_OK;
}

void fusecl_builder_release(fusecl_builder *builder)
{
    if (!builder)
        return;
    fusecl_model_release(builder->model);
    arena_free(&builder->arena);
}
