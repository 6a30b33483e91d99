/* The attention operators that ONNX Runtime's transformer optimiser and quantiser write. Unlike ONNX's, their
 * masks lower a score by a finite amount, so a query with every key masked still takes an average. */
#include "lower/attention.h"

#include <float.h>

enum { QUERY, KEY, VALUE, PARTS };

typedef struct Attention {
    Value parts[PARTS];
    Expr past;      /* how many of the keys came from earlier runs */
    int mask, bias; /* the numbers of these inputs */
    bool has_room;  /* the past is a buffer, whose rows after those keys are spare */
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
        int last = rank_of(mask) - 1;
        if (a->has_room && last &&
            !size_below(dim_of(mask, last), dim_of(scores, 3))) /* as long as the buffer */
            mask = ir_slice(l->ir, mask, last, number(l, 0), 1, dim_of(scores, 3));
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

/* The rows of the past that hold keys. In a buffer with room for the new ones, input `length` counts them. */
static void measure_past(Lowering *l, const Node *node, Attention *a, Expr rows, int length)
{
    a->past = a->has_room ? known_extent(l, node, length, "past_sequence_length") : rows;
    Expr count = dim_of(a->parts[KEY], 2);
    if (a->has_room && (size_negative(a->past) || size_below(rows, expr_add(l->x, a->past, count))))
        fail(l->arena->trap, FUSECL_INVALID_ARGUMENT,
             "'past_sequence_length' is %" PRId64 ", but must be from 0 to %" PRId64
             " to leave room for the new keys",
             a->past->present, rows->present - count->present);
}

/* Returns the present, in which a buffer keeps its spare rows. */
static Value prepend_past(Lowering *l, Attention *a, int part, Value past)
{
    Value pieces[] = {a->has_room ? ir_slice(l->ir, past, 2, number(l, 0), 1, a->past) : past, a->parts[part],
                      NULL};
    a->parts[part] = ir_concat(l->ir, pieces, 2, 2);
    if (!a->has_room)
        return a->parts[part];
    Expr used = dim_of(a->parts[part], 2);
    pieces[2] = ir_slice(l->ir, past, 2, used, 1, expr_sub(l->x, dim_of(past, 2), used));
    return ir_concat(l->ir, pieces, 3, 2);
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

/* The parts arrive as bare products. The past and the present are keys and values, stacked. `length` is the
 * number of the input 'past_sequence_length'. */
static Value self_attention(Lowering *l, const Node *node, Attention *a, int past, int length)
{
    if (attr_int(l, node, "do_rotary", 0))
        unsupported(l, "'do_rotary' is not supported");
    for (int part = 0; part < PARTS; part++) {
        Value x = a->parts[part];
        x = has_input(node, BIAS) ? add(l, x, columns_of(l, node, ranked_input(l, node, BIAS, 1, 1), part))
                                  : x;
        a->parts[part] = split_heads(l, x, attr_count(l, node, "num_heads", 0));
    }
    if (has_input(node, past)) {
        check_size(l, ranked_input(l, node, past, 5, 5), 0, 2, "'past'");
        a->has_room = attr_int(l, node, "past_present_share_buffer", 0);
        if (a->has_room && !has_input(node, length))
            invalid(l, "'past_present_share_buffer' needs the input 'past_sequence_length'");
        measure_past(l, node, a, dim_of(input(l, node, past), 3), length);
    }
    Value presents[] = {a->parts[KEY], a->parts[VALUE]};
    for (int part = KEY; part < PARTS && has_input(node, past); part++)
        presents[part - KEY] = prepend_past(l, a, part, pick(l, input(l, node, past), 0, part - KEY));
    if (wants_output(l, node, 1))
        set_output(l, node, 1, stack(l, presents, 2, 0));
    return attended(l, a, scores_of(l, node, a));
}

Value projected_attention(Lowering *l, const Node *node)
{
    enum { MASK = 3, PAST, SCORE_BIAS, PAST_LENGTH };
    Attention a = {.past = number(l, 0), .mask = MASK, .bias = SCORE_BIAS};
    Value x = ranked_input(l, node, INPUT, 3, 3);
    for (int part = 0; part < PARTS; part++)
        a.parts[part] = matmul(l, x, columns_of(l, node, input(l, node, WEIGHTS), part));
    return self_attention(l, node, &a, PAST, PAST_LENGTH);
}

Value quantised_attention(Lowering *l, const Node *node)
{
    enum { INPUT_SCALE = 3, WEIGHT_SCALE, MASK, INPUT_ZERO, WEIGHT_ZERO, PAST };
    Attention a = {.past = number(l, 0), .mask = MASK, .bias = -1};
    Value x = cast(l, ranked_input(l, node, INPUT, 3, 3), FUSECL_INT32);
    if (has_input(node, INPUT_ZERO))
        x = sub(l, x, cast(l, scalar_input(l, node, INPUT_ZERO), x->type));
    if (attr_int(l, node, "past_present_share_buffer", 0))
        unsupported(l, "'past_present_share_buffer' is not supported");
    for (int part = 0; part < PARTS; part++) {
        Value weights = cast(l, columns_of(l, node, input(l, node, WEIGHTS), part), x->type);
        if (has_input(node, WEIGHT_ZERO))
            weights =
                sub(l, weights, cast(l, columns_of(l, node, input(l, node, WEIGHT_ZERO), part), x->type));
        Value scale = columns_of(l, node, input(l, node, WEIGHT_SCALE), part);
        scale = mul(l, scale, scalar_input(l, node, INPUT_SCALE));
        a.parts[part] = mul(l, cast(l, matmul(l, x, weights), FUSECL_FLOAT32), scale);
    }
    return self_attention(l, node, &a, PAST, -1);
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

/* In a beam search the samples are [batch, beam], and input k names the beam that holds each key of the past.
 */
static Value from_beams(Lowering *l, const Node *node, int k, const Attention *a, Value x)
{
    Value table = ranked_input(l, node, k, 3, 3);
    Expr beams = dim_of(table, 1), samples = dim_of(x, 0), keys = dim_of(x, 2), one = number(l, 1);
    if (!size_at_least(beams, 1) || !size_equal(volume(l, table, axis_range(0, 2)), samples) ||
        size_below(dim_of(table, 2), keys))
        invalid(l, "'cache_indirection' is %s, which does not suit the keys %s", describe(l, table),
                describe(l, x));
    table = reshape(l, ir_slice(l->ir, index_input(l, node, k), 2, number(l, 0), 1, keys),
                    SHAPE(samples, one, keys, one));
    Expr own = expr_mod(l->x, expr_var(l->x, 0, samples), beams);
    Value is_past = less(l, positions(l, &x->shape, 2), extent_value(l, a->past, FUSECL_INT64));
    Value beam = checked_position(l, where(l, is_past, table, iota(l, &x->shape, own)), beams);
    return take(l, x, 0, add(l, beam, iota(l, &x->shape, expr_sub(l->x, expr_var(l->x, 0, samples), own))));
}

/* Keys and values of rank 4 are an earlier run's, which have had their bias. */
Value multi_head_attention(Lowering *l, const Node *node)
{
    enum { PROJECTION_BIAS = 3, MASK, SCORE_BIAS, PAST_KEY, PAST_LENGTH = PAST_KEY + 2, BEAMS };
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
    bool has_past = has_input(node, PAST_KEY) || has_input(node, PAST_KEY + 1);
    a.has_room = has_past && has_input(node, PAST_LENGTH);
    if (has_past)
        measure_past(l, node, &a, dim_of(ranked_input(l, node, PAST_KEY, 4, 4), 2), PAST_LENGTH);
    for (int part = KEY; part < PARTS; part++) {
        Value past = has_past ? ranked_input(l, node, PAST_KEY + part - KEY, 4, 4) : NULL;
        if (past)
            check_dim(l, past, 2, dim_of(input(l, node, PAST_KEY), 2), "'past_value'");
        set_output(l, node, part, past ? prepend_past(l, &a, part, past) : a.parts[part]);
        if (a.has_room && has_input(node, BEAMS))
            a.parts[part] = from_beams(l, node, BEAMS, &a, a.parts[part]);
    }
    Value scores = scores_of(l, node, &a);
    set_output(l, node, 3, scores);
    return attended(l, &a, scores);
}
