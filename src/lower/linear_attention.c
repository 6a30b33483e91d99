/* LinearAttention, as a loop over tokens. Each head has a matrix of [key feature, value feature] for its
 * state, which every token decays, adds to, and then reads with its query. */
#include "lower/attention.h"
#include "lower/loop.h"

enum { QUERY, KEY, VALUE, PAST, DECAY, RATE, INPUTS };

/* As [batch, head, position, feature], with each of its `own` heads repeated to make `heads`. */
static Value sequence(Lowering *l, const Node *node, int k, int64_t own, int64_t heads)
{
    Value x = cast(l, ranked_input(l, node, k, 3, 3), FUSECL_FLOAT32), query = input(l, node, QUERY);
    x = shaped(l, x, SHAPE(dim_of(query, 0), dim_of(query, 1), dim_of(x, 2)), "an input");
    x = split_heads(l, x, own);
    if (heads % own)
        invalid(l, "%" PRId64 " heads cannot share %" PRId64, heads, own);
    Shape shape = x->shape;
    shape.dims[1] = number(l, heads);
    View view = {.index = ir_coordinates(l->x, &shape)};
    view.index.at[1] = expr_div(l->x, view.index.at[1], number(l, heads / own));
    return ir_view(l->ir, x, &shape, &view);
}

static void read_sequences(Lowering *l, const Node *node, Value *sequences)
{
    enum { DELTA = 1, GATED = 2 };
    int rule = (DELTA | GATED) - attr_choice(l, node, "update_rule", "gated_delta gated delta linear");
    if (has_input(node, DECAY) != !!(rule & GATED) || has_input(node, RATE) != !!(rule & DELTA))
        invalid(
            l, "the gated rules, and only those, take 'decay'; the delta rules, and only those, take 'beta'");
    int64_t queries = attr_count(l, node, "q_num_heads", 0), keys = attr_count(l, node, "kv_num_heads", 0);
    int64_t heads = attr_int(l, node, "v_num_heads", 0) ? attr_count(l, node, "v_num_heads", 0) : keys;
    if (queries % keys || (heads != keys && queries != keys))
        invalid(l, "%" PRId64 " heads of queries do not suit %" PRId64 " of keys", queries, keys);
    sequences[QUERY] = sequence(l, node, QUERY, queries, max64(queries, heads));
    sequences[KEY] = sequence(l, node, KEY, keys, heads);
    sequences[VALUE] = sequence(l, node, VALUE, heads, heads);
    if (rule & GATED)
        sequences[DECAY] = sequence(l, node, DECAY, heads, heads);
    if (rule & DELTA) {
        bool shared = size_of(ranked_input(l, node, RATE, 3, 3), 2) == 1;
        sequences[RATE] = sequence(l, node, RATE, shared ? 1 : heads, heads);
        check_size(l, sequences[RATE], 3, 1, "'beta', by heads,");
    }
}

/* `token` has a row for each head, of each input that is given. */
static Value updated(Lowering *l, Value state, const Value *token)
{
    if (token[DECAY])
        state = mul(l, state, broadcast_like(l, exponential(l, swap_axes(l, token[DECAY], 2, 3)), state));
    Value change = token[VALUE];
    if (token[RATE])
        change = mul(l, token[RATE], sub(l, change, matmul(l, token[KEY], state)));
    return add(l, state, mul(l, swap_axes(l, token[KEY], 2, 3), change));
}

Value linear_attention(Lowering *l, const Node *node)
{
    Value sequences[INPUTS] = {0};
    read_sequences(l, node, sequences);
    Value q = sequences[QUERY], v = sequences[VALUE];
    const Shape *shape = SHAPE(dim_of(v, 0), dim_of(v, 1), dim_of(q, 3), dim_of(v, 3));
    check_dim(l, sequences[KEY], 3, dim_of(q, 3), "the key, by heads,");
    Value state = has_input(node, PAST)
                      ? shaped(l, cast(l, input(l, node, PAST), q->type), shape, "'past_state'")
                      : ir_broadcast(l->ir, scalar_like(l, q, 0), shape);

    Draft *loop = begin_loop(l, dim_of(q, 2));
    Value token[INPUTS] = {0};
    for (int k = 0; k < INPUTS; k++)
        if (sequences[k])
            token[k] = insert_axes(l, loop_add_sequence(loop, move_axis(l, sequences[k], 2, 0)), 1u << 2);
    state = updated(l, loop_add_state(loop, state), token);
    loop_add_next(loop, state);
    loop_add_entry(loop, remove_axes(l, grouped_product(l, token[QUERY], state), 1u << 2));
    if (wants_output(l, node, 2))
        loop_add_entry(loop, state);
    Value *results = loop_end(loop);

    Type type = input_type(l, node, has_input(node, PAST) ? PAST : QUERY);
    set_output_as(l, node, 1, results[0], type);
    if (wants_output(l, node, 2))
        set_output_as(l, node, 2, swap_axes(l, results[2], 0, 1), type);
    double scale = attr_float(l, node, "scale", 0);
    Value y = merge_heads(l, move_axis(l, results[1], 0, 2));
    return times(l, y, scale != 0 ? scale : 1 / sqrt((double)size_of(q, 3)));
}
