#include "partition/view.h"

#include <string.h>

bool node_is(const Node *node, const char *name)
{
    size_t length = strlen(node->domain);
    if (!length)
        return !strcmp(name, node->op);
    return !strncmp(name, node->domain, length) && !strncmp(name + length, "::", 2) &&
           !strcmp(name + length + 2, node->op);
}

Value *value_create(Arena *arena, const Edge *edge)
{
    Value *value = NEW(arena, Value);
    *value = (Value){.shown = {.name = edge ? edge->info.name : "", .rank = -1}, .edge = edge};
    return value;
}

void value_describe(Value *value, HostTensor tensor)
{
    fusecl_value *shown = &value->shown;
    *shown = (fusecl_value){shown->name,          tensor.type, tensor.rank,    tensor.dims,
                            (size_t)tensor.count, tensor.data, shown->producer};
}

static Value *value_of(Partition *partition, const Edge *edge)
{
    if (!edge)
        return NULL;
    if (!partition->values[edge->id])
        partition->values[edge->id] = value_create(partition->arena, edge);
    return partition->values[edge->id];
}

static fusecl_attribute show_attribute(Arena *arena, const Attribute *attribute)
{
    fusecl_attribute shown = {.count = (size_t)attribute->count};
    if (attribute->kind == ATTRIBUTE_INTS)
        shown.ints = attribute->ints;
    if (attribute->kind == ATTRIBUTE_FLOATS)
        shown.floats = attribute->floats;
    if (attribute->kind == ATTRIBUTE_STRINGS)
        shown.strings = attribute->strings;
    if (attribute->kind == ATTRIBUTE_TENSOR) {
        Value *value = value_create(arena, NULL);
        value_describe(value, *attribute->tensor);
        shown.tensor = &value->shown;
    }
    return shown;
}

static const fusecl_value *const *show_edges(Partition *partition, Edges edges)
{
    const fusecl_value **shown = NEW_ARRAY(partition->arena, const fusecl_value *, edges.count);
    for (int i = 0; i < edges.count; i++)
        shown[i] = (const fusecl_value *)value_of(partition, edges.at[i]);
    return shown;
}

static void add_operands(Partition *partition, Operator *op, Edges edges)
{
    for (int i = 0; i < edges.count; i++) {
        Value *value = value_of(partition, edges.at[i]);
        if (value) {
            PUSH(partition->arena, op->operands, value);
            PUSH(partition->arena, value->readers, op);
        }
    }
}

static void add_operator(Partition *partition, Operator *op)
{
    const Node *node = op->node;
    op->shown = (fusecl_node){.name = node->name,
                              .op = node->op,
                              .domain = node->domain,
                              .opset = node->opset,
                              .inputs = show_edges(partition, node->inputs),
                              .input_count = (size_t)node->inputs.count,
                              .outputs = show_edges(partition, node->outputs),
                              .output_count = (size_t)node->outputs.count};
    fusecl_attribute *attributes = NEW_ARRAY(partition->arena, fusecl_attribute, node->attributes.count);
    for (int i = 0; i < node->attributes.count; i++)
        attributes[i] = show_attribute(partition->arena, &node->attributes.at[i]);
    op->attributes = attributes;

    add_operands(partition, op, node->inputs);
    add_operands(partition, op, node->captures);
    for (int k = 0; k < node->outputs.count; k++) {
        Value *value = value_of(partition, node->outputs.at[k]);
        if (value) {
            value->producer = op;
            value->shown.producer = &op->shown;
        }
    }
}

static bool is_identity(const Node *node)
{
    return node_is(node, "Identity") && node->inputs.count == 1 && node->inputs.at[0] &&
           node->outputs.count == 1 && node->outputs.at[0];
}

Partition *partition_create(Arena *arena, const Model *model, const Backends *backends)
{
    Partition *partition = NEW(arena, Partition);
    *partition =
        (Partition){.arena = arena, .model = model, .backends = backends, .edge_count = model->edge_count};
    partition->values = NEW_ARRAY(arena, Value *, model->edge_count);
    partition->by_node = NEW_ARRAY(arena, Operator *, model->node_count);
    partition->additions = arena_child(arena);
    partition->additions->trap = &partition->trap;

    const Graph *graph = &model->graph;
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.at[i];
        Operator *op = partition->by_node[node->id] = NEW(arena, Operator);
        *op = (Operator){.node = node, .position = i, .is_identity = is_identity(node)};
        if (op->is_identity)
            partition->values[node->outputs.at[0]->id] = value_of(partition, node->inputs.at[0]);
        else
            add_operator(partition, op);
    }
    for (int k = 0; k < graph->outputs.count; k++)
        value_of(partition, graph->outputs.at[k])->is_output = true;
    return partition;
}

void partition_describe(Partition *partition, const Edge *edge, HostTensor tensor, bool known, bool varies)
{
    Value *value = value_of(partition, edge);
    value_describe(value, tensor);
    value->known = known;
    value->varies = varies;
}

const fusecl_attribute *fusecl_node_attribute(const fusecl_node *node, const char *name)
{
    const Operator *op = (const Operator *)node;
    const Attribute *found = op && op->node && name ? node_attribute(op->node, name) : NULL;
    return found ? &op->attributes[found - op->node->attributes.at] : NULL;
}

const fusecl_value *fusecl_node_capture(const fusecl_node *composite, const char *name)
{
    const Operator *op = (const Operator *)composite;
    for (int i = 0; op && name && i < op->captures.count; i++)
        if (!strcmp(op->captures.at[i].name, name))
            return &op->captures.at[i].value->shown;
    return NULL;
}
