/* ONNX's attention, on tensors of [batch, head, position, feature]. */
#include "lower/attention.h"

/* Input k after its past, which is also output k. */
static Value with_past(Lowering *l, const Node *node, int k)
{
    Value x = heads_input(l, node, k, "kv_num_heads");
    if (has_input(node, 3 + k))
        x = ir_concat(l->ir, (Value[]){ranked_input(l, node, 3 + k, 4, 4), x}, 2, 2);
    set_output_as(l, node, k, x, input_type(l, node, k));
    return x;
}

static Value scaled_scores(Lowering *l, const Node *node, Value q, Value k)
{
    Value scores = grouped_product(l, q, swap_axes(l, k, 2, 3));
    return node_attribute(node, "scale") ? times(l, scores, attr_float(l, node, "scale", 0))
                                         : over_root(l, scores, dim_of(q, 3));
}

/* A softmax over the keys. A query that sees none of them gives each a weight of zero. */
static Value attention_weights(Lowering *l, Value scores)
{
    Value peak = reduce(l, OP_MAX, scores, 1u << 3);
    peak = where(l, equal(l, peak, scalar_like(l, peak, -INFINITY)), scalar_like(l, peak, 0), peak);
    Value weights = exponential(l, sub(l, scores, peak)), sum = reduce(l, OP_ADD, weights, 1u << 3);
    return mul(l, weights, where(l, equal(l, sum, scalar_like(l, sum, 0)), sum, reciprocal(l, sum)));
}

/* A mask that is too short hides the keys past its end. */
static Value with_mask(Lowering *l, Value scores, Value mask)
{
    Shape shape = mask->shape;
    shape.dims[shape.rank - 1] = dim_of(scores, 3);
    bool is_bool = mask->type == FUSECL_BOOL;
    mask = is_bool ? mask : cast(l, mask, scores->type);
    if (size_below(dim_of(mask, shape.rank - 1), dim_of(scores, 3))) {
        Index own = ir_coordinates(l->x, &shape);
        mask = ir_padded_view(l->ir, mask, &shape, &own, scalar_identity(OP_MAX, mask->type));
    }
    if (is_bool)
        return hidden_unless(l, mask, scores);
    mask = broadcast_like(l, mask, scores);
    return where(l, equal(l, mask, scalar_like(l, mask, -INFINITY)), mask, add(l, scores, mask));
}

enum { MASK = 3, PAST_KEY, KEY_COUNTS = 6 };

/* Whether each position along an axis of `x` is a key of its sample, and not padding. */
static Value is_real_key(Lowering *l, const Node *node, Value x, int axis)
{
    return less(l, positions(l, &x->shape, axis), along_axis(l, index_input(l, node, KEY_COUNTS), x, 0));
}

/* Where each query lies among the keys: after the past, or at the end of those that are not padding. */
static Value query_positions(Lowering *l, const Node *node, Value scores)
{
    Value query = positions(l, &scores->shape, 2);
    if (has_input(node, PAST_KEY))
        return add(l, query, dim_value(l, input(l, node, PAST_KEY), 2));
    if (!has_input(node, KEY_COUNTS))
        return query;
    Value counts = along_axis(l, index_input(l, node, KEY_COUNTS), scores, 0);
    return add(l, query, sub(l, counts, dim_value(l, scores, 2)));
}

/* Hides the keys that lie further from their query than an attribute allows. */
static Value within_window(Lowering *l, const Node *node, const char *name, Value distance, Value scores)
{
    int64_t size = attr_int(l, node, name, -1);
    if (size < -1)
        invalid(l, "'%s' must be -1 or more", name);
    return size < 0 ? scores
                    : hidden_unless(l, at_most(l, distance, scalar_like(l, distance, (double)size)), scores);
}

static Value masked(Lowering *l, const Node *node, Value scores)
{
    Value key = positions(l, &scores->shape, 3), query = query_positions(l, node, scores);
    if (has_input(node, MASK))
        scores = with_mask(l, scores, ranked_input(l, node, MASK, 1, 4));
    if (attr_int(l, node, "is_causal", 0))
        scores = hidden_unless(l, at_most(l, key, query), scores);
    scores = within_window(l, node, "left_window_size", sub(l, query, key), scores);
    scores = within_window(l, node, "right_window_size", sub(l, key, query), scores);
    return has_input(node, KEY_COUNTS) ? hidden_unless(l, is_real_key(l, node, scores, 3), scores) : scores;
}

static Value attention(Lowering *l, const Node *node)
{
    Value q = heads_input(l, node, 0, "q_num_heads"), k = with_past(l, node, 1), v = with_past(l, node, 2);
    if (has_input(node, KEY_COUNTS)) /* the unused part of a cache may hold anything, even NaN */
        v = where(l, is_real_key(l, node, v, 2), v, scalar_like(l, v, 0));
    Value stages[4] = {scaled_scores(l, node, q, k)};
    stages[1] = capped(l, node, stages[0]);
    stages[2] = masked(l, node, stages[1]);
    stages[3] = attention_weights(l, stages[2]);
    int64_t shown = attr_int(l, node, "qk_matmul_output_mode", 0);
    if (shown < 0 || shown >= COUNT_OF(stages))
        invalid(l, "'qk_matmul_output_mode' must be from 0 to 3");
    set_output(l, node, 3, stages[shown]);
    return like_first_input(l, node, grouped_product(l, stages[3], cast(l, v, q->type)));
}

/* `x` as the subgraph that the attribute holds changes it, if there is one. */
static Value modified(Lowering *l, const Node *node, const char *name, Value x)
{
    if (!node_attribute(node, name))
        return x;
    const Graph *graph = attr_graph(l, node, name, 1, 1);
    Type type = attr_type(l, node, "softmax_precision", x->type);
    edge_assign(l, graph->inputs.at[0], encode(l, x, type, (Rounding){0}), type);
    l->lower_graph(l, graph);
    Value y = decode(l, lower_edge(l, graph->outputs.at[0]), edge_type(l, graph->outputs.at[0]));
    return shaped(l, cast(l, y, x->type), &x->shape, name);
}

static Value flexible_attention(Lowering *l, const Node *node)
{
    Value q = ranked_input(l, node, 0, 4, 4), k = ranked_input(l, node, 1, 4, 4);
    Value scores = modified(l, node, "score_mod", scaled_scores(l, node, q, k));
    Value weights = modified(l, node, "prob_mod", attention_weights(l, scores));
    return grouped_product(l, weights, cast(l, ranked_input(l, node, 2, 4, 4), q->type));
}

#define ATTENTION "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision "
#define LINEAR "chunk_size kv_num_heads q_num_heads scale update_rule "
#define CONTRIB "mask_filter_value num_heads scale unidirectional "
#define PROJECTED CONTRIB "do_rotary past_present_share_buffer "
#define ROTARY "interleaved num_heads rotary_embedding_dim"
#define GROUPED                                                                                         \
    "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads local_window_size "   \
    "num_heads q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved scale sliding_window_cache " \
    "smooth_softmax softcap v_quant_type"

static const Operator ROWS[] = {
    {"Attention", 23, 3, 7, ATTENTION, attention, .types = FLOATS},
    {"Attention", 25, 3, 7, ATTENTION "left_window_size right_window_size", attention, .types = FLOATS},
    {"LinearAttention", 27, 3, 6, LINEAR, linear_attention, .types = FLOATS},
    {"LinearAttention", 29, 3, 6, LINEAR "v_num_heads", linear_attention, .types = FLOATS},
    {"RotaryEmbedding", 23, 3, 4, ROTARY, rotary_embedding, .types = FLOATS},
    {"ai.onnx.preview::FlexAttention", 1, 3, 3, "prob_mod scale score_mod softmax_precision",
     flexible_attention, .types = FLOATS},
    {"com.microsoft::Attention", 1, 2, 7, PROJECTED "qkv_hidden_sizes rotary_embedding_dim",
     projected_attention, FLOATS, .limits = "no rotation or mask of rank 4"},
    {"com.microsoft::GroupQueryAttention", 1, 7, 17, GROUPED, group_query_attention, FLOATS,
     .limits = "no quantised cache, and none that slides"},
    {"com.microsoft::MultiHeadAttention", 1, 1, 10, CONTRIB, multi_head_attention, .types = FLOATS},
    {"com.microsoft::QAttention", 1, 5, 9, PROJECTED, quantised_attention, WIDENED,
     .limits = "no rotation, shared buffer or mask of rank 4"},
    {"com.microsoft::RotaryEmbedding", 1, 4, 4, ROTARY " is_packed_batching scale", contrib_rotary_embedding,
     FLOATS, .limits = "no scale but 1"},
    {0},
};

const OperatorFamily ATTENTION_OPERATORS = {"Attention", ROWS};
