/* What a backend may do to its own region while it compiles it. */
#include "model/builder.h"
#include "partition/view.h"

enum { REWRITE_OPSET = 21 };

/* Starts a call from a backend. After a failure, it and all that follow return `nothing`. */
#define BEGIN_REWRITE(region, nothing)                                     \
    if (!(region) || (region)->partition->mistake.status)                  \
        return nothing;                                                    \
    ON_FAILURE (&(region)->partition->trap, &(region)->partition->mistake) \
    return nothing

static void require(Region *region, bool condition, const char *message)
{
    if (!condition)
        fail(&region->partition->trap, FUSECL_INVALID_ARGUMENT, "%s", message);
}

static const Value *own_value(Region *region, const fusecl_value *shown)
{
    const Value *value = (const Value *)shown;
    require(region, value && value->listed_by == region,
            "a rewrite uses a value that is not one of its region's inputs, outputs or added values");
    return value;
}

static Edge *add_edge(Region *region)
{
    Edge *edge = NEW(region->partition->additions, Edge);
    *edge = (Edge){.info = {.name = "", .rank = -1}, .id = region->partition->edge_count++};
    return edge;
}

static Value *add_value(Region *region, const Edge *edge)
{
    Value *value = value_create(region->partition->additions, edge);
    value->listed_by = region;
    return value;
}

const fusecl_value *fusecl_region_add_constant(fusecl_region *shown, fusecl_type type, int rank,
                                               const int64_t *dims, const void *data)
{
    Region *region = (Region *)shown;
    BEGIN_REWRITE(region, NULL);
    Arena *arena = region->partition->additions;
    type_check(arena->trap, type);
    require(region, dims || rank <= 0, "a new constant has no dimensions");
    int64_t count = dims_count(arena->trap, FUSECL_INVALID_ARGUMENT, rank, dims);
    require(region, data || !count, "a new constant has no data");
    require(region, (uint64_t)type_bytes(type, count) <= SIZE_MAX / 2,
            "a new constant is too large for this host");
    HostTensor *tensor = NEW(arena, HostTensor);
    *tensor = (HostTensor){type, rank, COPY_ARRAY(arena, int64_t, dims, rank), count,
                           COPY_ARRAY(arena, char, data, type_bytes(type, count))};

    Edge *edge = add_edge(region);
    edge->constant = tensor;
    Value *value = add_value(region, edge);
    value_describe(value, *tensor);
    return &value->shown;
}

/* In plans and messages, the node goes by the name of its region's last. */
static Value *add_node(Region *region, const char *op, const fusecl_value *const *operands, size_t count)
{
    Arena *arena = region->partition->additions;
    Outline *outline = &region->outline;
    const Node *last = outline->nodes.at[outline->nodes.count - 1];
    Node *node = NEW(arena, Node);
    *node = (Node){.name = last->name,
                   .op = arena_printf(arena, "%s", op),
                   .domain = "",
                   .opset = REWRITE_OPSET,
                   .id = last->id};
    Edge *edge = add_edge(region);
    edge->producer = node;
    PUSH(arena, node->outputs, edge);

    Value *result = add_value(region, edge);
    for (size_t i = 0; i < count; i++) {
        const Value *operand = own_value(region, operands[i]);
        PUSH(arena, node->inputs, (Edge *)operand->edge);
        result->follows_call |= operand->follows_call;
    }
    Nodes *list = result->follows_call ? &outline->after : &outline->before;
    PUSH(arena, *list, node);
    return result;
}

const fusecl_value *fusecl_region_add_node(fusecl_region *shown, const char *op,
                                           const fusecl_value *const *operands, size_t count)
{
    Region *region = (Region *)shown;
    BEGIN_REWRITE(region, NULL);
    require(region, op && (operands || !count), "a new node has no operator or no operands");
    return &add_node(region, op, operands, count)->shown;
}

static void set_inputs(Region *region, const fusecl_value *const *inputs, size_t count)
{
    require(region, inputs || !count, "`inputs` is NULL");
    for (size_t i = 0; i < count; i++)
        require(region, !own_value(region, inputs[i])->follows_call,
                "a region's input depends on its own output");
    region->shown.inputs = COPY_ARRAY(region->partition->additions, const fusecl_value *, inputs, count);
    region->shown.input_count = count;
}

void fusecl_region_set_inputs(fusecl_region *shown, const fusecl_value *const *inputs, size_t count)
{
    Region *region = (Region *)shown;
    BEGIN_REWRITE(region, );
    set_inputs(region, inputs, count);
}

void fusecl_region_replace_output(fusecl_region *shown, size_t index, const fusecl_value *value)
{
    Region *region = (Region *)shown;
    BEGIN_REWRITE(region, );
    require(region, index < (size_t)region->outline.results.count,
            "a rewrite replaces an output that does not exist");
    region->outline.results.at[index] = own_value(region, value)->edge;
}
