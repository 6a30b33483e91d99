/* com.microsoft's GroupQueryAttention: causal attention that keeps its own cache of keys and values.
 *
 * The samples of a batch differ in length, and each one's tokens fill the first rows of its cache. So the new
 * rows go where that sample's past ends, which is data:
 *
 *     sample 0    p p p p n        p: from the past      n: new
 *     sample 1    p p n 0 0
 *
 * Mostly, though, every past is full. The host sees that from the inputs, and the present is then a plain
 * concat of the past and the new rows. One plan serves all such runs, and a second serves all the others. */
#include "lower/attention.h"

enum { QUERY, KEY, VALUE, PARTS };
enum {
    PAST_KEY = PARTS,
    PAST_VALUE,
    LAST_KEYS, /* seqlens_k, which is each sample's length less one */
    TOTAL,
    COSINES,
    SINES,
    POSITION_IDS,
    BIAS,
    SINKS,
    KEY_SCALE,
    VALUE_SCALE,
    QUERY_NORM,
    KEY_NORM,
    QUERY_COUNTS
};

/* Where the new tokens lie. Each value is an int64 of [batch or 1, 1, 1, 1]. */
typedef struct Places {
    Expr past, total; /* the rows of the past, and the tokens of the longest sample */
    Value first;      /* the position of a sample's first new token */
    Value last;       /* and of its last that is not padding */
    bool appends;     /* every sample's new tokens follow the last row of the past */
} Places;

static void refuse_other_caches(Lowering *l, const Node *node)
{
    if (strcmp(attr_string(l, node, "k_quant_type", "NONE"), "NONE") != 0 ||
        strcmp(attr_string(l, node, "v_quant_type", "NONE"), "NONE") != 0 ||
        attr_int(l, node, "kv_cache_bit_width", 0) || has_input(node, KEY_SCALE) ||
        has_input(node, VALUE_SCALE))
        unsupported(l, "a quantised cache is not supported; export the model with a cache of floats");
    if (attr_int(l, node, "sliding_window_cache", 0))
        unsupported(l,
                    "'sliding_window_cache' is not supported; export the model with a cache of full length");
}

/* ---- Queries, keys and values ---- */

/* Without a key, the first input has the heads of all three. Keys of no tokens mean that the past is whole
 * already, as it is where a layer shares an earlier one's cache. */
static void read_parts(Lowering *l, const Node *node, Value *parts)
{
    int64_t heads = attr_count(l, node, "num_heads", 0), shared = attr_count(l, node, "kv_num_heads", 0);
    bool is_packed = !has_input(node, KEY) && !has_input(node, VALUE);
    Value x = split_heads(l, ranked_input(l, node, QUERY, 3, 3), is_packed ? heads + 2 * shared : heads);
    parts[QUERY] = slice(l, x, 1, 0, heads);
    for (int part = KEY; part < PARTS; part++) {
        parts[part] = is_packed ? slice(l, x, 1, heads + (part - KEY) * shared, shared)
                                : split_heads(l, ranked_input(l, node, part, 3, 3), shared);
        Expr count = dim_of(parts[KEY], 2);
        count = size_equal(count, dim_of(x, 2)) || !size_is(count, 0) ? dim_of(x, 2) : number(l, 0);
        parts[part] = shaped(l, parts[part], SHAPE(dim_of(x, 0), number(l, shared), count, dim_of(x, 3)),
                             part == KEY ? "'key', in heads," : "'value', in heads,");
    }
}

static Value normalised(Lowering *l, const Node *node, Value x, int part)
{
    float epsilon = attr_float(l, node, part == QUERY ? "q_norm_epsilon" : "k_norm_epsilon",
                               attr_float(l, node, "qk_norm_epsilon", 1e-6f));
    Value factor = reciprocal(l, square_root(l, plus(l, mean(l, mul(l, x, x), 1u << 3), epsilon)));
    return mul(l, mul(l, x, factor), along_axis(l, input(l, node, QUERY_NORM + part), x, 3));
}

/* ---- Places ---- */

/* Some exporters give a column. */
static Value per_sample(Lowering *l, const Node *node, int k, Value q)
{
    return along_axis(l, flattened(l, index_input(l, node, k)), q, 0);
}

/* The run has no tokens but its own. Only then may they end in padding, unless their counts are given. */
static Value is_first_prompt(Lowering *l, Expr total, Value q)
{
    return equal(l, extent_value(l, total, FUSECL_INT64), dim_value(l, q, 2));
}

static Places places_of(Lowering *l, const Node *node, const Value *parts)
{
    Value q = parts[QUERY], last = per_sample(l, node, LAST_KEYS, q), zero = scalar_like(l, last, 0);
    Places p = {.past = has_input(node, PAST_KEY) ? dim_of(ranked_input(l, node, PAST_KEY, 4, 4), 2)
                                                  : number(l, 0),
                .total = known_extent(l, node, TOTAL, "total_sequence_length")};
    Expr count = dim_of(q, 2), filled = expr_add(l->x, p.past, dim_of(parts[KEY], 2));
    if (size_below(p.total, count) || (dim_of(parts[KEY], 2) != count && size_below(p.past, p.total)))
        fail(l->arena->trap, FUSECL_INVALID_ARGUMENT,
             "'total_sequence_length' is %" PRId64 ", which does not suit %" PRId64
             " new tokens and a past of %" PRId64,
             p.total->present, count->present, p.past->present);
    p.last = checked_position(l, last, p.total);
    if (has_input(node, QUERY_COUNTS)) {
        Value counts = checked_count(l, per_sample(l, node, QUERY_COUNTS, q), count);
        p.first = checked_count(l, sub(l, plus(l, p.last, 1), counts), p.past);
        return p;
    }
    Value first =
        where(l, is_first_prompt(l, p.total, q), zero, sub(l, plus(l, last, 1), dim_value(l, q, 2)));
    Value end = extent_value(l, expr_sub(l->x, p.total, count), FUSECL_INT64);
    /* A mask of zeros is an error on either way. It takes the usual one, which is thus the one that is
     * compiled for inputs that are only placeholders. */
    Value follows = either(l, equal(l, first, end), is_negative(l, last));
    p.appends = dim_of(parts[KEY], 2) == count && size_equal(p.total, filled) &&
                lower_host_confirms(l, ir_reduce(l->ir, OP_MIN, follows, axis_range(0, 4)));
    p.total = p.appends ? filled : p.total;
    p.first = p.appends ? insert_axes(l, extent_value(l, p.past, FUSECL_INT64), axis_range(0, 4))
                        : checked_count(l, first, p.past);
    return p;
}

/* A padding token stands where the last real one does. */
static Value query_positions(Lowering *l, const Places *p, Value like)
{
    return minimum(l, add(l, p->first, positions(l, &like->shape, 2)), p->last);
}

static Angles angles_of(Lowering *l, const Node *node, const Places *p, Value q)
{
    const Shape *tokens = SHAPE(dim_of(q, 0), dim_of(q, 2));
    if (has_input(node, POSITION_IDS)) {
        Value ids = shaped(l, index_input(l, node, POSITION_IDS), tokens, "'position_ids'");
        if (!has_input(node, QUERY_COUNTS)) /* a first prompt counts on from the very first of them */
            ids = where(l, is_first_prompt(l, p->total, q),
                        add(l, ir_narrow(l->ir, ids, 0), positions(l, tokens, 1)), ids);
        return angles_at(l, node, COSINES, ids);
    }
    if (p->appends)
        return angles_from(l, node, COSINES, p->past, dim_of(q, 2));
    Value ids = has_input(node, QUERY_COUNTS) ? query_positions(l, p, q)
                                              : add(l, p->first, positions(l, &q->shape, 2));
    return angles_at(l, node, COSINES, remove_axes(l, ids, 1u << 1 | 1u << 3));
}

/* ---- The cache, which holds the codes of its type ---- */

static Value past_of(Lowering *l, const Node *node, const Places *p, int part, Value rows)
{
    Shape shape = rows->shape;
    shape.dims[2] = p->past;
    if (!has_input(node, PAST_KEY) && !has_input(node, PAST_VALUE))
        return ir_constant(l->ir, rows->type, &shape, NULL);
    int k = PAST_KEY + part - KEY;
    if (input_type(l, node, k) != input_type(l, node, QUERY))
        unsupported(l, "a cache of %s is not supported for queries of %s",
                    fusecl_type_name(input_type(l, node, k)), fusecl_type_name(input_type(l, node, QUERY)));
    Value past = lower_edge(l, node->inputs.at[k]);
    if (!shape_matches(&past->shape, &shape))
        invalid(l, "'%s' is %s, but must be %s", part == KEY ? "past_key" : "past_value", describe(l, past),
                shape_describe(l->arena, past->type, &shape));
    return lower_redeclared(l, past, &shape);
}

/* Rows that hold no token become zeros, since the past may have anything there, even NaN. */
static Value with_rows_inserted(Lowering *l, const Places *p, Value past, Value rows)
{
    Shape spare = past->shape;
    spare.dims[2] = expr_sub(l->x, expr_max(l->x, p->total, p->past), p->past);
    Value zero = scalar_like(l, past, 0);
    Value grown = ir_concat(l->ir, (Value[]){past, ir_broadcast(l->ir, zero, &spare)}, 2, 2);
    Value row = positions(l, &grown->shape, 2), offset = sub(l, row, p->first);
    if (size_is(dim_of(rows, 2), 0))
        return where(l, at_most(l, row, p->last), grown, zero);
    Value fresh = where(l, less(l, offset, dim_value(l, rows, 2)), take(l, rows, 2, offset), zero);
    return where(l, is_negative(l, offset), grown, fresh);
}

/* Sets the present, and gives as many of its rows as the longest sample has. */
static Value cached(Lowering *l, const Node *node, const Places *p, int part, Value x)
{
    Type type = input_type(l, node, QUERY);
    Value rows = encode(l, x, type, (Rounding){0}), past = past_of(l, node, p, part, rows);
    Value present =
        p->appends ? ir_concat(l->ir, (Value[]){past, rows}, 2, 2) : with_rows_inserted(l, p, past, rows);
    set_output_codes(l, node, part, present, type);
    return cast(l, decode(l, ir_slice(l->ir, present, 2, number(l, 0), 1, p->total), type), x->type);
}

/* ---- Scores ---- */

static Value visible_keys(Lowering *l, const Node *node, const Places *p, Value scores)
{
    int64_t window = attr_int(l, node, "local_window_size", -1), causal = attr_int(l, node, "causal", 1);
    if (window != -1 && (window < 1 || !causal))
        invalid(l, "'local_window_size' must be -1, or else positive and causal");
    Value key = positions(l, &scores->shape, 3), newest = causal ? query_positions(l, p, scores) : p->last;
    Value visible = at_most(l, key, newest);
    return window < 0 ? visible
                      : both(l, visible, less(l, plus(l, newest, -(double)min64(window, INT32_MAX)), key));
}

/* With zeros after its own, up to `length` along the axis. */
static Value lengthened(Lowering *l, Value x, int axis, Expr length)
{
    Shape shape = x->shape;
    shape.dims[axis] = length;
    Index own = ir_coordinates(l->x, &shape);
    return ir_padded_view(l->ir, x, &shape, &own, (Scalar){0});
}

static Value biased(Lowering *l, const Node *node, const Places *p, Value scores)
{
    if (!has_input(node, BIAS))
        return scores;
    Value bias = ranked_input(l, node, BIAS, 4, 4);
    if (size_below(dim_of(bias, 3), p->total))
        invalid(l, "'attention_bias' is %s, but there are %" PRId64 " keys", describe(l, bias),
                p->total->present);
    bias = lengthened(l, ir_slice(l->ir, bias, 3, number(l, 0), 1, p->total), 3, dim_of(scores, 3));
    return add(l, scores, broadcast_like(l, bias, scores));
}

/* A sink takes its share of the softmax and gives nothing back. So it is one more key, whose value is zero,
 * and the softmax stays the plain one that a GPU fuses with its products. */
static Value attended(Lowering *l, const Node *node, const Places *p, const Value *parts)
{
    enum { NONE, SCORES, WEIGHTS };
    bool has_sink = has_input(node, SINKS) || attr_int(l, node, "smooth_softmax", 0) == 1;
    Expr keys = expr_offset(l->x, p->total, has_sink);
    Value scores = contrib_scores(l, node, parts[QUERY], lengthened(l, parts[KEY], 2, keys));
    scores = biased(l, node, p, capped(l, node, scores));
    Value visible = visible_keys(l, node, p, scores), zero = scalar_like(l, scores, 0);
    Value masked = hidden_unless(l, visible, scores);
    if (has_sink)
        masked =
            where(l, less(l, positions(l, &scores->shape, 3), extent_value(l, p->total, FUSECL_INT64)),
                  masked, has_input(node, SINKS) ? along_axis(l, input(l, node, SINKS), scores, 1) : zero);
    Value weights = softmax(l, masked, 1u << 3);
    int64_t shown = attr_int(l, node, "qk_output", NONE);
    if (shown < NONE || shown > WEIGHTS || (shown == NONE && wants_output(l, node, 3)))
        invalid(l,
                "'qk_output' must be 1 for the scores, 2 for the weights, or 0 if there is no such output");
    if (wants_output(l, node, 3))
        set_output(l, node, 3,
                   ir_slice(l->ir, shown == SCORES ? where(l, visible, scores, zero) : weights, 3,
                            number(l, 0), 1, p->total));
    return grouped_product(l, weights, lengthened(l, parts[VALUE], 2, keys));
}

Value group_query_attention(Lowering *l, const Node *node)
{
    refuse_other_caches(l, node);
    Value parts[PARTS];
    read_parts(l, node, parts);
    Places p = places_of(l, node, parts);
    for (int part = QUERY; part < VALUE && !shape_is_empty(&parts[part]->shape); part++) {
        if (has_input(node, QUERY_NORM) || has_input(node, KEY_NORM))
            parts[part] = normalised(l, node, parts[part], part);
        if (attr_int(l, node, "do_rotary", 0))
            parts[part] = rotated(l, parts[part], angles_of(l, node, &p, parts[QUERY]),
                                  attr_int(l, node, "rotary_interleaved", 0));
    }
    for (int part = KEY; part < PARTS; part++)
        parts[part] = cached(l, node, &p, part, parts[part]);
    return merge_heads(l, attended(l, node, &p, parts));
}
