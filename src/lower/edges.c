/* The values of edges. */
#include "lower/operator.h"

Value constant(Lowering *l, const HostTensor *tensor)
{
    Shape shape = shape_of(l->x, tensor->rank, tensor->dims), stored = shape;
    Type type = stored_type(l, tensor->type, &stored);
    return unpack(l, ir_constant(l->ir, type, &stored, tensor->data), tensor->type, &shape);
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
