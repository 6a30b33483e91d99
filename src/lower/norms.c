/* Normalisations. Statistics are never narrower than float32, whatever `stash_type` says. */
#include "lower/activation.h"
#include "lower/quantised.h"
#include "lower/twin.h"

/* The bits of a row's variant. */
enum { TINY_EPSILON = 1, UNCENTRED = 2, QUANTISED = 4 };

/* Scales and biases may have a float type of their own. */
static Value parameter(Lowering *l, const Node *node, int k)
{
    return cast(l, input(l, node, k), input(l, node, 0)->type);
}

/* 1 / sqrt(mean(x^2) + epsilon) */
static Value inverse_rms(Lowering *l, const Node *node, Value x, unsigned axes)
{
    float epsilon = attr_float(l, node, "epsilon", l->row->variant & TINY_EPSILON ? 1e-12f : 1e-5f);
    return reciprocal(l, square_root(l, plus(l, mean(l, mul(l, x, x), axes), epsilon)));
}

/* The variance is that of the centred values, which stays accurate far from zero. */
static Value standardised(Lowering *l, const Node *node, Value x, unsigned axes)
{
    Value deviations = sub(l, x, mean(l, x, axes));
    return mul(l, deviations, inverse_rms(l, node, deviations, axes));
}

static Value per_channel(Lowering *l, Value x, Value scale, Value shift)
{
    Value scaled = mul(l, x, along_axis(l, scale, x, 1));
    return add(l, scaled, along_axis(l, shift, x, 1));
}

static Value batch_norm(Lowering *l, const Node *node)
{
    Value x = ranked_input(l, node, 0, 2, MAX_RANK);
    if (attr_int(l, node, "training_mode", 0) || !attr_int(l, node, "is_test", node->opset >= 7))
        unsupported(l, "training is not supported");
    Value variance = plus(l, parameter(l, node, 4), attr_float(l, node, "epsilon", 1e-5f));
    Value scale = divide(l, parameter(l, node, 1), square_root(l, variance));
    Value shift = sub(l, parameter(l, node, 2), mul(l, parameter(l, node, 3), scale));
    if (rank_of(scale) > 1 && !attr_int(l, node, "spatial", 1))
        return add(l, mul(l, x, broadcast_like(l, scale, x)), broadcast_like(l, shift, x));
    return per_channel(l, x, scale, shift);
}

static Value instance_norm(Lowering *l, const Node *node)
{
    Value x = ranked_input(l, node, 0, 2, MAX_RANK);
    x = standardised(l, node, x, axis_range(2, rank_of(x)));
    return per_channel(l, x, parameter(l, node, 1), parameter(l, node, 2));
}

/* As [batch, group, member]. */
static Value standardised_groups(Lowering *l, const Node *node, Value x, const char *attribute)
{
    int64_t count = attr_count(l, node, attribute, 0);
    if (!size_is_multiple(dim_of(x, 1), count))
        invalid(l, "the channels of %s do not make %" PRId64 " groups", describe(l, x), count);
    Expr groups = number(l, count);
    Expr members = expr_div(l->x, volume(l, x, axis_range(1, rank_of(x))), groups);
    return standardised(l, node, reshape(l, x, SHAPE(dim_of(x, 0), groups, members)), 1u << 2);
}

/* Before opset 21, the scale and the bias have an element for each group, not for each channel. */
static Value group_norm(Lowering *l, const Node *node)
{
    Value x = ranked_input(l, node, 0, 2, MAX_RANK), rows = standardised_groups(l, node, x, "num_groups");
    rows = node->opset < 21 ? rows : reshape(l, rows, &x->shape);
    return reshape(l, per_channel(l, rows, parameter(l, node, 1), parameter(l, node, 2)), &x->shape);
}

/* ONNX Runtime's form. It may first add a skip, of X's rank or [batch, channel], and a bias. */
static Value activated_group_norm(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    int channels = channel_axis(l, node, x, true);
    x = move_axis(l, x, channels, 1);
    if (has_input(node, 3)) {
        bool is_matrix = rank_of(input(l, node, 3)) == 2;
        Value skip = is_matrix ? insert_axes(l, input(l, node, 3), axis_range(2, rank_of(x)))
                               : move_axis(l, ranked_input(l, node, 3, rank_of(x), rank_of(x)), channels, 1);
        x = add(l, x, broadcast_like(l, skip, x));
    }
    x = has_input(node, 4) ? add(l, x, along_axis(l, parameter(l, node, 4), x, 1)) : x;
    set_output(l, node, 1, move_axis(l, x, 1, channels));
    Value y = reshape(l, standardised_groups(l, node, x, "groups"), &x->shape);
    y = per_channel(l, y, parameter(l, node, 1), parameter(l, node, 2));
    y = attr_int(l, node, "activation", 0) ? activate(l, activation_named(l, "Silu"), y) : y;
    return move_axis(l, y, 1, channels);
}

/* ---- Norms of rows ---- */

static unsigned row_axes(Lowering *l, const Node *node, Value x)
{
    return axis_range(attr_axis(l, node, -1, rank_of(x)), rank_of(x));
}

static void set_statistic(Lowering *l, const Node *node, int k, Value statistic)
{
    if (wants_output(l, node, k))
        set_output_as(l, node, k, statistic, attr_type(l, node, "stash_type", FUSECL_FLOAT32));
}

/* Outputs 1 and 2 are the mean and the inverse of the spread. */
static Value standardised_rows(Lowering *l, const Node *node, Value x)
{
    unsigned axes = row_axes(l, node, x);
    Value centre = l->row->variant & UNCENTRED ? NULL : mean(l, x, axes);
    Value deviations = centre ? sub(l, x, centre) : x, factor = inverse_rms(l, node, deviations, axes);
    set_statistic(l, node, 1, centre ? centre : broadcast_like(l, scalar_like(l, x, 0), factor));
    set_statistic(l, node, 2, factor);
    return mul(l, deviations, factor);
}

/* `shift` may be NULL. */
static Value rescaled(Lowering *l, Value x, Value scale, Value shift)
{
    x = mul(l, x, broadcast_like(l, cast(l, scale, x->type), x));
    return shift ? add(l, x, broadcast_like(l, cast(l, shift, x->type), x)) : x;
}

static Value layer_norm(Lowering *l, const Node *node)
{
    Value y = standardised_rows(l, node, input(l, node, 0)), scale = input(l, node, 1);
    return rescaled(l, y, scale, optional_input(l, node, 2));
}

/* The result has the scale's type. */
static Value rms_norm(Lowering *l, const Node *node)
{
    Value x = widened(l, input(l, node, 0)), factor = inverse_rms(l, node, x, row_axes(l, node, x));
    set_statistic(l, node, 1, factor);
    set_output_as(l, node, 0, rescaled(l, mul(l, x, factor), input(l, node, 1), NULL),
                  input_type(l, node, 1));
    return NULL;
}

/* The norm of input + skip + bias, which is output 3. The uncentred form has no beta among its inputs. */
static Value residual_norm(Lowering *l, const Node *node)
{
    enum { INPUT, SKIP, GAMMA, BETA, BIAS };
    bool has_beta = !(l->row->variant & UNCENTRED);
    Value x = input(l, node, INPUT), bias = optional_input(l, node, has_beta ? BIAS : BETA);
    x = add(l, x, broadcast_like(l, input(l, node, SKIP), x));
    x = bias ? add(l, x, broadcast_like(l, cast(l, bias, x->type), x)) : x;
    set_output(l, node, 3, x);
    Value y = standardised_rows(l, node, x), gamma = input(l, node, GAMMA);
    return rescaled(l, y, gamma, has_beta ? optional_input(l, node, BETA) : NULL);
}

/* ---- The norm of a sum of embeddings ---- */

enum {
    WORD_IDS,
    SEGMENT_IDS,
    WORDS,
    POSITIONS,
    SEGMENTS,
    EMBEDDING_GAMMA,
    EMBEDDING_BETA,
    MASK,
    POSITION_IDS
};

/* Values from input k. The quantised form has five scales after the mask, and then five zero points. */
static Value embedding_numbers(Lowering *l, const Node *node, int k, Value values)
{
    int scale = MASK + 1 + k - WORDS;
    return l->row->variant & QUANTISED ? dequantised(l, node, values, scale, scale + 5) : values;
}

static Value embedded(Lowering *l, const Node *node, int k, int ids)
{
    return embedding_numbers(l, node, k, looked_up_rows(l, node, k, ids));
}

static Value embedded_positions(Lowering *l, const Node *node, Expr length)
{
    if (!(l->row->variant & QUANTISED) && has_input(node, POSITION_IDS))
        return embedded(l, node, POSITIONS, POSITION_IDS);
    Value table = ranked_input(l, node, POSITIONS, 2, 2);
    if (size_below(dim_of(table, 0), length))
        invalid(l, "it has %" PRId64 " tokens, but embeddings for only %" PRId64 " positions",
                length->present, dim_of(table, 0)->present);
    return embedding_numbers(l, node, POSITIONS, ir_slice(l->ir, table, 0, number(l, 0), 1, length));
}

/* The number of ones in each row of the mask, or zeros without one. */
static Value mask_lengths(Lowering *l, const Node *node, Value ids)
{
    if (!has_input(node, MASK))
        return ir_fill(l->ir, FUSECL_INT32, SHAPE(dim_of(ids, 0)), (Scalar){0});
    Value mask = shaped(l, input(l, node, MASK), &ids->shape, "the mask");
    return ir_reduce(l->ir, OP_ADD, cast(l, equal(l, mask, scalar_like(l, mask, 1)), FUSECL_INT32), 1u << 1);
}

static Value embedding_norm(Lowering *l, const Node *node)
{
    Value ids = ranked_input(l, node, WORD_IDS, 2, 2), x = embedded(l, node, WORDS, WORD_IDS);
    x = add(l, x, broadcast_like(l, embedded_positions(l, node, dim_of(ids, 1)), x));
    if (has_input(node, SEGMENT_IDS))
        x = add(l, x, broadcast_like(l, embedded(l, node, SEGMENTS, SEGMENT_IDS), x));
    Value gamma = embedding_numbers(l, node, EMBEDDING_GAMMA, input(l, node, EMBEDDING_GAMMA));
    Value beta = embedding_numbers(l, node, EMBEDDING_BETA, input(l, node, EMBEDDING_BETA));
    if (wants_output(l, node, 1))
        set_output(l, node, 1, mask_lengths(l, node, ids));
    set_output(l, node, 2, x);
    return rescaled(l, standardised(l, node, x, 1u << 2), gamma, beta);
}

/* ---- Others ---- */

static Value mean_variance_norm(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    Extents named = extents(l, node, "axes", -1);
    if (!named.given)
        named = (Extents){
            true, 3, COPY_ARRAY(l->arena, Expr, ((Expr[]){number(l, 0), number(l, 2), number(l, 3)}), 3)};
    unsigned axes = named.count ? axis_set(l, named, rank_of(x)) : axis_range(0, rank_of(x));
    Value deviations = sub(l, x, mean(l, x, axes));
    Value spread = square_root(l, mean(l, mul(l, deviations, deviations), axes));
    return mul(l, deviations, reciprocal(l, plus(l, spread, attr_float(l, node, "epsilon", 1e-9f))));
}

static Value lp_norm(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0), zero = scalar_like(l, x, 0);
    unsigned axes = 1u << attr_axis(l, node, -1, rank_of(x));
    double p = (double)attr_count(l, node, "p", 2);
    Value norm = power(l, reduce(l, OP_ADD, power(l, magnitude(l, x), p), axes), 1 / p);
    return where(l, equal(l, norm, zero), zero, divide(l, x, norm));
}

/* x / (bias + alpha * the mean square over a window of channels)^beta */
static Value local_response_norm(Lowering *l, const Node *node)
{
    Value x = ranked_input(l, node, 0, 2, MAX_RANK);
    int64_t size = attr_count(l, node, "size", 0);
    Shape space = x->shape;
    append_dim(l, &space, number(l, size));
    Index index = ir_coordinates(l->x, &x->shape);
    Expr tap = expr_var(l->x, rank_of(x), number(l, size));
    index.at[1] = expr_offset(l->x, expr_add(l->x, index.at[1], tap), -((size - 1) / 2));
    Value window = ir_padded_view(l->ir, x, &space, &index, (Scalar){0});
    Value sum = ir_reduce(l->ir, OP_ADD, mul(l, window, window), 1u << rank_of(x));
    Value base = plus(l, times(l, sum, attr_float(l, node, "alpha", 1e-4f) / (double)size),
                      attr_float(l, node, "bias", 1));
    return mul(l, x, power(l, base, -attr_float(l, node, "beta", 0.75f)));
}

static const Operator ROWS[] = {
    {"BatchNormalization", 6, 5, 5, "epsilon momentum spatial is_test training_mode", batch_norm, FLOATS,
     .limits = "no training mode"},
    {"GroupNormalization", 18, 3, 3, "epsilon num_groups stash_type", group_norm, .types = FLOATS},
    {"InstanceNormalization", 1, 3, 3, "epsilon", instance_norm, .types = FLOATS},
    {"LRN", 1, 1, 1, "alpha beta bias size", local_response_norm, .types = FLOATS},
    {"LayerNormalization", 1, 2, 3, "axis epsilon stash_type", layer_norm, .types = FLOATS},
    {"LpNormalization", 1, 1, 1, "axis p", lp_norm, .types = FLOATS},
    {"MeanVarianceNormalization", 9, 1, 1, "axes epsilon", mean_variance_norm, .types = FLOATS},
    {"RMSNormalization", 23, 2, 2, "axis epsilon stash_type", rms_norm, .types = AS_GIVEN},
    {"SimplifiedLayerNormalization", 1, 2, 2, "axis epsilon stash_type", rms_norm, .types = AS_GIVEN},
    {"com.microsoft::EmbedLayerNormalization", 1, 7, 9, "epsilon mask_index_type", embedding_norm, WIDENED,
     .variant = TINY_EPSILON},
    {"com.microsoft::GroupNorm", 1, 3, 3, "activation channels_last epsilon groups", activated_group_norm,
     .types = FLOATS},
    {"com.microsoft::QEmbedLayerNormalization", 1, 18, 18, "epsilon mask_index_type", embedding_norm,
     .variant = TINY_EPSILON | QUANTISED},
    {"com.microsoft::SkipGroupNorm", 1, 4, 5, "activation channels_last epsilon groups", activated_group_norm,
     .types = FLOATS},
    {"com.microsoft::SkipLayerNormalization", 1, 3, 5, "epsilon", residual_norm, FLOATS,
     .variant = TINY_EPSILON},
    {"com.microsoft::SkipSimplifiedLayerNormalization", 1, 3, 4, "epsilon", residual_norm, FLOATS,
     .variant = TINY_EPSILON | UNCENTRED},
    {0},
};

const OperatorFamily NORM_OPERATORS = {"Normalisations", ROWS};
