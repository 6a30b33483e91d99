/* Normalisations. Statistics are never narrower than float32, whatever `stash_type` says. */
#include "lower/operator.h"

/* Scales and biases may have a float type of their own. */
static Value parameter(Lowering *l, const Node *node, int k)
{
    return cast(l, input(l, node, k), input(l, node, 0)->type);
}

/* 1 / sqrt(mean(x^2) + epsilon) */
static Value inverse_rms(Lowering *l, const Node *node, Value x, unsigned axes)
{
    Value spread = plus(l, mean(l, mul(l, x, x), axes), attr_float(l, node, "epsilon", 1e-5f));
    return reciprocal(l, square_root(l, spread));
}

/* The variance is that of the centred values, which stays accurate far from zero. */
static Value standardised(Lowering *l, const Node *node, Value x, unsigned axes)
{
    Value centred = sub(l, x, mean(l, x, axes));
    return mul(l, centred, inverse_rms(l, node, centred, axes));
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

/* Before opset 21, the scale and the bias have an element for each group, not for each channel. */
static Value group_norm(Lowering *l, const Node *node)
{
    Value x = ranked_input(l, node, 0, 2, MAX_RANK);
    Expr groups = number(l, attr_count(l, node, "num_groups", 0));
    if (size_of(x, 1) % groups->value)
        invalid(l, "the channels of %s do not make %" PRId64 " groups", describe(l, x), groups->value);
    Expr members = expr_div(l->x, volume(l, x, axis_range(1, rank_of(x))), groups);
    Value rows = standardised(l, node, reshape(l, x, SHAPE(dim_of(x, 0), groups, members)), 1u << 2);
    rows = node->opset < 21 ? rows : reshape(l, rows, &x->shape);
    return reshape(l, per_channel(l, rows, parameter(l, node, 1), parameter(l, node, 2)), &x->shape);
}

static Value layer_norm(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    unsigned axes = axis_range(attr_axis(l, node, -1, rank_of(x)), rank_of(x));
    Value centre = mean(l, x, axes), centred = sub(l, x, centre),
          factor = inverse_rms(l, node, centred, axes);
    if (wants_output(l, node, 1) || wants_output(l, node, 2)) {
        Type stash = attr_type(l, node, "stash_type", FUSECL_FLOAT32);
        set_output_as(l, node, 1, centre, stash);
        set_output_as(l, node, 2, factor, stash);
    }
    Value y = mul(l, mul(l, centred, factor), broadcast_like(l, parameter(l, node, 1), x));
    return has_input(node, 2) ? add(l, y, broadcast_like(l, parameter(l, node, 2), x)) : y;
}

/* The result has the scale's type. */
static Value rms_norm(Lowering *l, const Node *node)
{
    Value x = widened(l, input(l, node, 0)), scale = input(l, node, 1);
    Value y = mul(l, x, inverse_rms(l, node, x, axis_range(attr_axis(l, node, -1, rank_of(x)), rank_of(x))));
    set_output_as(l, node, 0, mul(l, y, broadcast_like(l, cast(l, scale, y->type), x)),
                  input_type(l, node, 1));
    return NULL;
}

static Value mean_variance_norm(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    Extents named = extents(l, node, "axes", -1);
    if (!named.given)
        named = (Extents){
            true, 3, COPY_ARRAY(l->arena, Expr, ((Expr[]){number(l, 0), number(l, 2), number(l, 3)}), 3)};
    unsigned axes = axis_set(l, named, rank_of(x));
    Value centred = sub(l, x, mean(l, x, axes));
    return mul(l, centred,
               reciprocal(l, plus(l, square_root(l, mean(l, mul(l, centred, centred), axes)), 1e-9)));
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
    {"MeanVarianceNormalization", 9, 1, 1, "axes", mean_variance_norm, .types = FLOATS},
    {"RMSNormalization", 23, 2, 2, "axis epsilon stash_type", rms_norm, .types = AS_GIVEN},
    {0},
};

const OperatorFamily NORM_OPERATORS = {"Normalisations", ROWS};
