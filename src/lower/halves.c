/* Where a model of float16 or bfloat16 is rounded. Operators compute in float32, and hand one another their
 * results as they are, since a sum that is about to be scaled, or a square on its way to a norm, may not fit
 * a half. An edge has a rounded value as well, for outputs, subgraphs, backends and casts.
 *
 * What products read is most of the traffic, so an edge that leads to one is rounded for all its readers:
 *
 *     MatMul -> Add -> Pow -> ReduceMean -> Sqrt -> Div -> Mul -> Reshape -> MatMul
 *            |---------------- float32 ----------------|      |- halves -| */
#include "lower/operator.h"

enum { COMPUTED_WITH = 1, MULTIPLIED = 2 };

typedef struct Halves {
    unsigned fate;
    Value rounded, exact; /* `exact` is void once the edge has another value, as when a backend claims it */
} Halves;

static const char PRODUCTS[] =
    "Attention Conv ConvTranspose Einsum FusedConv FusedGemm FusedMatMul Gemm "
    "GemmFastGelu GroupQueryAttention GroupedMatMul MatMul MatMulBnb4 MatMulNBits MultiHeadAttention "
    "NhwcConv TransposeMatMul";
/* These only choose among their inputs' elements, so it is all the same on which side of them to round. */
static const char MOVES[] =
    "Concat DepthToSpace Dropout Expand Flatten Gather Identity MaxPool Pad Relu Reshape "
    "ScatterND Slice SpaceToDepth Split Squeeze TensorScatter Tile Transpose Unsqueeze";

static unsigned fate_of_input(const Halves *halves, const Node *node, int k)
{
    if (word_position(MOVES, node->op) < 0)
        return COMPUTED_WITH | (k < 2 && word_position(PRODUCTS, node->op) >= 0 ? MULTIPLIED : 0);
    unsigned fate = 0;
    for (int i = 0; i < node->outputs.count; i++)
        fate |= node->outputs.at[i] ? halves[node->outputs.at[i]->id].fate : 0;
    return fate;
}

static void mark_fates(Lowering *l, const Graph *graph)
{
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        const Node *node = graph->nodes.at[i];
        if (!lower_is_needed(l->needed, node))
            continue;
        for (int k = 0; k < node->inputs.count; k++)
            if (node->inputs.at[k])
                l->halves[node->inputs.at[k]->id].fate |= fate_of_input(l->halves, node, k);
        for (int k = 0; k < node->attributes.count; k++)
            if (node->attributes.at[k].kind == ATTRIBUTE_GRAPH)
                mark_fates(l, node->attributes.at[k].graph);
    }
}

/* A sum, a square or a power. The product that reads it may be what scales it down. */
static bool may_be_large(Value x)
{
    while (prim_is_view(x) || x->kind == PRIM_STORED)
        x = x->inputs[0];
    if (x->kind == PRIM_REDUCE)
        return x->op == OP_ADD || x->op == OP_MUL;
    return x->kind == PRIM_MAP &&
           (x->op == OP_EXP || x->op == OP_POW || (x->op == OP_MUL && x->inputs[0] == x->inputs[1]));
}

void halves_keep_exact(Lowering *l, const Edge *edge, Value exact)
{
    if (edge->id >= l->model->edge_count)
        return;
    if (!l->halves) {
        l->halves = NEW_ARRAY(l->arena, Halves, l->model->edge_count);
        mark_fates(l, &l->model->graph);
    }
    Halves *own = &l->halves[edge->id];
    own->rounded = l->values[edge->id];
    own->exact = NULL;
    if (own->fate & MULTIPLIED ? may_be_large(exact) : own->fate & COMPUTED_WITH)
        own->exact = l->options->no_fuse && !exact->facts.known ? ir_stored(l->ir, exact) : exact;
}

Value halves_exact(const Lowering *l, const Edge *edge)
{
    if (!l->halves || !edge || edge->id >= l->model->edge_count)
        return NULL;
    return l->halves[edge->id].rounded == l->values[edge->id] ? l->halves[edge->id].exact : NULL;
}
