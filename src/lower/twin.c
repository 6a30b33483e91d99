#include "lower/twin.h"

/* The operands are no edges of the model, so the twin sees a little graph of its own. */
Value twin(Lowering *l, const Node *node, const char *op, const Value *operands, int count)
{
    Node standard = {
        .name = node->name, .op = op, .domain = "", .opset = LATEST_OPSET, .attributes = node->attributes};
    Edge *edges = NEW_ARRAY(l->arena, Edge, count);
    for (int k = 0; k < count; k++) {
        edges[k].id = k;
        PUSH(l->arena, standard.inputs, &edges[k]);
    }
    Lowering outer = *l;
    l->values = COPY_ARRAY(l->arena, Value, operands, count);
    l->narrow = NEW_ARRAY(l->arena, Type, count);
    l->row = l->find_row(&standard);
    Value result = l->row->lower(l, &standard);
    l->values = outer.values;
    l->narrow = outer.narrow;
    l->row = outer.row;
    return result;
}

int channel_axis(Lowering *l, const Node *node, Value x, bool last_by_default)
{
    if (rank_of(x) < 3)
        invalid(l, "the input is %s, but its rank must be at least 3", describe(l, x));
    return attr_int(l, node, "channels_last", last_by_default) ? rank_of(x) - 1 : 1;
}
