/* The attention operators that ONNX Runtime's transformer optimiser and quantiser write. Unlike ONNX's, their
 * masks lower a score by a finite amount, so a query with every key masked still takes an average. */
#include "lower/attention.h"

#include <float.h>

enum { QUERY, KEY, VALUE, PARTS };

typedef struct Attention {
    Value parts[PARTS];
    Expr past;      /* how many of the keys came from earlier runs */
    int mask, bias; /* the numbers of these inputs */
} Attention;

/* A matrix for each sample, a flag for each key, or a vector of each sample's end and perhaps its start. */
static Value unmasked_keys(Lowering *l, Value mask, Value scores)
{
    if (rank_of(mask) > 1) {
        unsigned missing = rank_of(mask) == 2 ? 1u << 1 | 1u << 2 : 1u << 1;
        return insert_axes(l, less(l, scalar_like(l, mask, 0), mask), missing);
    }
    Expr batch = dim_of(scores, 0), count = dim_of(mask, 0);
    bool has_starts = !size_equal(count, batch) && size_equal(count, expr_scale(l->x, batch, 2));
    if (!has_starts && !size_equal(count, batch) &&
        !size_equal(count, expr_offset(l->x, expr_scale(l->x, batch, 3), 2)))
        invalid(l, "the mask is %s, which does not suit a batch of %" PRId64, describe(l, mask),
                batch->present);
    Value key = positions(l, &scores->shape, 3);
    Value ends = ir_slice(l->ir, mask, 0, number(l, 0), 1, batch);
    Value visible = less(l, key, along_axis(l, ends, scores, 0));
    if (!has_starts)
        return visible;
    Value starts = ir_slice(l->ir, mask, 0, batch, 1, batch);
    return both(l, visible, at_most(l, along_axis(l, starts, scores, 0), key));
}

static Value masked(Lowering *l, const Node *node, const Attention *a, Value scores)
{
    if (has_input(node, a->bias))
        scores = add(l, scores, broadcast_like(l, ranked_input(l, node, a->bias, 4, 4), scores));
    if (has_input(node, a->mask)) {
        ranked_input(l, node, a->mask, 1, 3);
        Value mask = index_input(l, node, a->mask);
        bool is_placeholder = rank_of(mask) == 2 && !size_agrees(dim_of(mask, 1), dim_of(scores, 3)) &&
                              size_is(dim_of(mask, 1), 1);
        if (!is_placeholder)
            scores = where(l, broadcast_like(l, unmasked_keys(l, mask, scores), scores), scores,
                           plus(l, scores, attr_float(l, node, "mask_filter_value", -10000)));
    }
    if (!attr_int(l, node, "unidirectional", 0) || expr_is(dim_of(scores, 2), 1))
        return scores;
    Expr is_alone =
        size_or_zero(expr_sub(l->x, number(l, 2), dim_of(scores, 2))); /* it then sees every key */
    Expr first = expr_add(l->x, a->past, expr_mul(l->x, is_alone, dim_of(scores, 3)));
    Value query = add(l, positions(l, &scores->shape, 2), extent_value(l, first, FUSECL_INT64));
    return where(l, at_most(l, positions(l, &scores->shape, 3), query), scores,
                 scalar_like(l, scores, -FLT_MAX));
}

static Value scores_of(Lowering *l, const Node *node, const Attention *a)
{
    return masked(l, node, a, contrib_scores(l, node, a->parts[QUERY], a->parts[KEY]));
}

static Value attended(Lowering *l, const Attention *a, Value scores)
{
    return merge_heads(l, grouped_product(l, softmax(l, scores, 1u << 3), a->parts[VALUE]));
}

static void prepend_past(Lowering *l, Attention *a, int part, Value past)
{
    a->past = dim_of(past, 2);
    a->parts[part] = ir_concat(l->ir, (Value[]){past, a->parts[part]}, 2, 2);
}

/* ---- Attention and QAttention, which project their input themselves ---- */

enum { INPUT, WEIGHTS, BIAS };

/* The columns of the weights, or of what has an element for each of them, that make one part. */
static Value columns_of(Lowering *l, const Node *node, Value x, int part)
{
    int64_t total = size_of(ranked_input(l, node, WEIGHTS, 2, 2), 1), starts[PARTS + 1] = {0};
    Extents sizes = extents(l, node, "qkv_hidden_sizes", -1);
    if (sizes.count && sizes.count != PARTS)
        invalid(l, "'qkv_hidden_sizes' has %d entries, but needs %d", sizes.count, PARTS);
    for (int i = 0; i < PARTS; i++)
        starts[i + 1] =
            saturating_add(starts[i], sizes.count ? max64(size_fix(sizes.at[i]), 0) : total / PARTS);
    if (starts[PARTS] != total)
        invalid(l, "the %" PRId64 " columns of the weights do not divide into queries, keys and values",
                total);
    if (shape_is_single(&x->shape))
        return reshape(l, x, &(Shape){0});
    int last = checked_axis(l, -1, rank_of(x));
    check_size(l, x, last, total, "a parameter of the projection");
    return slice(l, x, last, starts[part], starts[part + 1] - starts[part]);
}

/* The parts arrive as bare products. The past and the present are keys and values, stacked. */
static Value self_attention(Lowering *l, const Node *node, Attention *a, int past)
{
    if (attr_int(l, node, "do_rotary", 0) || attr_int(l, node, "past_present_share_buffer", 0))
        unsupported(l, "'do_rotary' and 'past_present_share_buffer' are not supported");
    if (has_input(node, past))
        check_size(l, ranked_input(l, node, past, 5, 5), 0, 2, "'past'");
    for (int part = 0; part < PARTS; part++) {
        Value x = a->parts[part];
        x = has_input(node, BIAS) ? add(l, x, columns_of(l, node, ranked_input(l, node, BIAS, 1, 1), part))
                                  : x;
        a->parts[part] = split_heads(l, x, attr_count(l, node, "num_heads", 0));
        if (part != QUERY && has_input(node, past))
            prepend_past(l, a, part, pick(l, input(l, node, past), 0, part - KEY));
    }
    if (wants_output(l, node, 1))
        set_output(l, node, 1, stack(l, a->parts + KEY, 2, 0));
    return attended(l, a, scores_of(l, node, a));
}

Value projected_attention(Lowering *l, const Node *node)
{
    enum { MASK = 3, PAST, SCORE_BIAS };
    Attention a = {.past = number(l, 0), .mask = MASK, .bias = SCORE_BIAS};
    Value x = ranked_input(l, node, INPUT, 3, 3);
    for (int part = 0; part < PARTS; part++)
        a.parts[part] = matmul(l, x, columns_of(l, node, input(l, node, WEIGHTS), part));
    return self_attention(l, node, &a, PAST);
}

Value quantised_attention(Lowering *l, const Node *node)
{
    enum { INPUT_SCALE = 3, WEIGHT_SCALE, MASK, INPUT_ZERO, WEIGHT_ZERO, PAST };
    Attention a = {.past = number(l, 0), .mask = MASK, .bias = -1};
    Value x = cast(l, ranked_input(l, node, INPUT, 3, 3), FUSECL_INT32);
    if (has_input(node, INPUT_ZERO))
        x = sub(l, x, cast(l, scalar_input(l, node, INPUT_ZERO), x->type));
    for (int part = 0; part < PARTS; part++) {
        Value weights = cast(l, columns_of(l, node, input(l, node, WEIGHTS), part), x->type);
        if (has_input(node, WEIGHT_ZERO))
            weights =
                sub(l, weights, cast(l, columns_of(l, node, input(l, node, WEIGHT_ZERO), part), x->type));
        Value scale = columns_of(l, node, input(l, node, WEIGHT_SCALE), part);
        scale = mul(l, scale, scalar_input(l, node, INPUT_SCALE));
        a.parts[part] = mul(l, cast(l, matmul(l, x, weights), FUSECL_FLOAT32), scale);
    }
    return self_attention(l, node, &a, PAST);
}

/* ---- MultiHeadAttention ---- */

/* An input of rank 5 is [batch, position, head, part, feature], and packs the parts from its own onwards. */
static Value given_part(Lowering *l, const Node *node, int part)
{
    int k = part;
    while (k && !has_input(node, k))
        k--;
    if (k == part && rank_of(input(l, node, k)) < 5)
        return ranked_input(l, node, k, 3, part == QUERY ? 3 : 4);
    Value packed = ranked_input(l, node, k, 5, 5);
    check_size(l, packed, 3, PARTS - k, "a packed input");
    return merge_heads(l, swap_axes(l, pick(l, packed, 3, part - k), 1, 2));
}

/* Keys and values of rank 4 are an earlier run's, which have had their bias. */
Value multi_head_attention(Lowering *l, const Node *node)
{
    enum { PROJECTION_BIAS = 3, MASK, SCORE_BIAS, PAST_KEY, SHARED_LENGTH = PAST_KEY + 2, BEAMS };
    if (has_input(node, SHARED_LENGTH) || has_input(node, BEAMS))
        unsupported(l, "'past_sequence_length' and 'cache_indirection' are not supported");
    Attention a = {.past = number(l, 0), .mask = MASK, .bias = SCORE_BIAS};
    int64_t start = 0;
    for (int part = 0; part < PARTS; part++) {
        Value x = given_part(l, node, part);
        if (rank_of(x) == 3 && has_input(node, PROJECTION_BIAS)) {
            Value bias = ranked_input(l, node, PROJECTION_BIAS, 1, 1);
            if (size_of(bias, 0) < start + size_of(x, 2))
                invalid(l, "the bias %s is too short", describe(l, bias));
            x = add(l, x, slice(l, bias, 0, start, size_of(x, 2)));
            start += size_of(x, 2);
        }
        a.parts[part] = rank_of(x) == 3 ? split_heads(l, x, attr_count(l, node, "num_heads", 0)) : x;
    }
    for (int part = KEY; part < PARTS; part++) {
        if (has_input(node, PAST_KEY + part - KEY))
            prepend_past(l, &a, part, ranked_input(l, node, PAST_KEY + part - KEY, 4, 4));
        set_output(l, node, part, a.parts[part]);
    }
    Value scores = scores_of(l, node, &a);
    set_output(l, node, 3, scores);
    return attended(l, &a, scores);
}
