/* Attention and rotary embeddings, on tensors of [batch, head, position, feature]. */
#include "lower/operator.h"

/* An input of rank 3 has its heads side by side in its features. */
static Value heads_input(Lowering *l, const Node *node, int k, const char *count_name)
{
    Value x = ranked_input(l, node, k, 3, 4);
    if (rank_of(x) == 4)
        return x;
    Expr heads = number(l, attr_count(l, node, count_name, 0));
    x = reshape(l, x, SHAPE(dim_of(x, 0), dim_of(x, 1), heads, expr_div(l->x, dim_of(x, 2), heads)));
    return swap_axes(l, x, 1, 2);
}

static Value like_first_input(Lowering *l, const Node *node, Value y)
{
    if (rank_of(raw_input(l, node, 0)) == 4)
        return y;
    return reshape(l, swap_axes(l, y, 1, 2),
                   SHAPE(dim_of(y, 0), dim_of(y, 2), volume(l, y, 1u << 1 | 1u << 3)));
}

/* Input k after its past, which is also output k. */
static Value with_past(Lowering *l, const Node *node, int k)
{
    Value x = heads_input(l, node, k, "kv_num_heads");
    if (has_input(node, 3 + k))
        x = ir_concat(l->ir, (Value[]){ranked_input(l, node, 3 + k, 4, 4), x}, 2, 2);
    set_output_as(l, node, k, x, input_type(l, node, k));
    return x;
}

/* Each head of `shared` serves a group of consecutive heads of `x`. */
static Value grouped_product(Lowering *l, Value x, Value shared)
{
    Expr groups = dim_of(shared, 1);
    if (!groups->value || size_of(x, 1) % groups->value || size_of(x, 0) != size_of(shared, 0))
        invalid(l, "the heads of %s cannot share those of %s", describe(l, x), describe(l, shared));
    Expr members = expr_div(l->x, dim_of(x, 1), groups);
    Value grouped = reshape(l, x, SHAPE(dim_of(x, 0), groups, members, dim_of(x, 2), dim_of(x, 3)));
    return reshape(l, matmul(l, grouped, insert_axes(l, shared, 1u << 2)),
                   SHAPE(dim_of(x, 0), dim_of(x, 1), dim_of(x, 2), dim_of(shared, 3)));
}

static Value hidden_unless(Lowering *l, Value visible, Value scores)
{
    return where(l, broadcast_like(l, visible, scores), scores, scalar_like(l, scores, -INFINITY));
}

/* A mask that is too short hides the keys past its end. */
static Value with_mask(Lowering *l, Value scores, Value mask)
{
    Shape shape = mask->shape;
    shape.dims[shape.rank - 1] = dim_of(scores, 3);
    bool is_bool = mask->type == FUSECL_BOOL;
    mask = is_bool ? mask : cast(l, mask, scores->type);
    if (size_of(mask, shape.rank - 1) < size_of(scores, 3)) {
        Index own = ir_coordinates(l->x, &shape);
        mask = ir_padded_view(l->ir, mask, &shape, &own, scalar_identity(OP_MAX, mask->type));
    }
    return is_bool ? hidden_unless(l, mask, scores) : add(l, scores, broadcast_like(l, mask, scores));
}

static Value masked(Lowering *l, const Node *node, Value scores)
{
    Value key = positions(l, &scores->shape, 3), query = positions(l, &scores->shape, 2);
    if (has_input(node, 3))
        scores = with_mask(l, scores, ranked_input(l, node, 3, 1, 4));
    if (has_input(node, 4))
        query = add(l, query, dim_value(l, input(l, node, 4), 2));
    if (attr_int(l, node, "is_causal", 0))
        scores = hidden_unless(l, at_most(l, key, query), scores);
    if (has_input(node, 6))
        scores = hidden_unless(l, less(l, key, along_axis(l, index_input(l, node, 6), scores, 0)), scores);
    return scores;
}

static Value attention(Lowering *l, const Node *node)
{
    Value q = heads_input(l, node, 0, "q_num_heads"), k = with_past(l, node, 1), v = with_past(l, node, 2);
    double scale =
        node_attribute(node, "scale") ? attr_float(l, node, "scale", 0) : 1 / sqrt((double)size_of(q, 3));
    double cap = attr_float(l, node, "softcap", 0);
    Value stages[4] = {times(l, grouped_product(l, q, swap_axes(l, k, 2, 3)), scale)};
    stages[1] = masked(l, node, stages[0]);
    stages[2] = cap > 0 ? times(l, hyperbolic_tangent(l, times(l, stages[1], 1 / cap)), cap) : stages[1];
    stages[3] = softmax(l, stages[2], 1u << 3);
    int64_t shown = attr_int(l, node, "qk_matmul_output_mode", 0);
    if (shown < 0 || shown >= COUNT_OF(stages))
        invalid(l, "'qk_matmul_output_mode' must be from 0 to 3");
    set_output(l, node, 3, narrowed(l, node, stages[shown]));
    return like_first_input(l, node, grouped_product(l, stages[3], cast(l, v, q->type)));
}

/* The cosine or the sine for each pair of features, as [batch, 1, position, pair]. */
static Value rotation(Lowering *l, const Node *node, int k, Expr pairs)
{
    bool looked_up = has_input(node, 3);
    Value cache = ranked_input(l, node, k, looked_up ? 2 : 3, looked_up ? 2 : 3);
    check_size(l, cache, rank_of(cache) - 1, pairs->value, "the cache");
    if (looked_up) {
        Value ids = ranked_input(l, node, 3, 2, 2);
        Shape shape = *SHAPE(dim_of(ids, 0), dim_of(ids, 1), pairs);
        Index index = {{ir_gathered(l->ir, 0, dim_of(cache, 0)), expr_var(l->x, 2, pairs)}};
        cache = ir_gather(l->ir, cache, &shape, &index, (Value[]){insert_axes(l, ids, 1u << 2)}, 1);
    }
    return insert_axes(l, cache, 1u << 1);
}

static Value rotary_embedding(Lowering *l, const Node *node)
{
    Value x = heads_input(l, node, 0, "num_heads");
    int64_t size = size_of(x, 3), turned = attr_int(l, node, "rotary_embedding_dim", 0);
    turned = turned ? turned : size;
    if (turned < 0 || turned > size || turned % 2)
        invalid(l, "%" PRId64 " features of %s cannot be rotated in pairs", turned, describe(l, x));
    Expr pairs = number(l, turned / 2);
    bool interleaved = attr_int(l, node, "interleaved", 0);
    Value a = ir_slice(l->ir, x, 3, number(l, 0), 1 + interleaved, pairs);
    Value b = ir_slice(l->ir, x, 3, interleaved ? number(l, 1) : pairs, 1 + interleaved, pairs);
    Value cosine = broadcast_like(l, rotation(l, node, 1, pairs), a);
    Value sine = broadcast_like(l, rotation(l, node, 2, pairs), a);
    Value halves[] = {sub(l, mul(l, a, cosine), mul(l, b, sine)), add(l, mul(l, a, sine), mul(l, b, cosine))};
    Value y = reshape(l, stack(l, halves, 2, 3 + interleaved),
                      SHAPE(dim_of(x, 0), dim_of(x, 1), dim_of(x, 2), number(l, turned)));
    return like_first_input(l, node,
                            ir_concat(l->ir, (Value[]){y, slice(l, x, 3, turned, size - turned)}, 2, 3));
}

static const Operator ROWS[] = {
    {"Attention", 23, 3, 7,
     "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision", attention,
     .types = FLOATS},
    {"RotaryEmbedding", 23, 3, 4, "interleaved num_heads rotary_embedding_dim", rotary_embedding,
     .types = FLOATS},
    {0},
};

const OperatorFamily ATTENTION_OPERATORS = {"Attention", ROWS};
