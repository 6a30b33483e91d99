/* Losses over scores of [samples, classes, more...]. */
#include "lower/operator.h"

static Value loss_of(Lowering *l, const Node *node, Value log_likelihoods)
{
    Shape shape = log_likelihoods->shape, each = *SHAPE(shape.dims[0]);
    append_dims(l, &each, log_likelihoods, 2, shape.rank);
    shape.dims[1] = number(l, 1);
    Value labels = reshape(l, shaped(l, index_input(l, node, 1), &each, "the target"), &shape);
    Value ignored = NULL;
    if (node_attribute(node, "ignore_index")) {
        ignored = equal(l, labels,
                        ir_scalar(l->ir, FUSECL_INT64, (Scalar){.i = attr_int(l, node, "ignore_index", 0)}));
        labels = where(l, ignored, scalar_like(l, labels, 0), labels);
    }
    labels = checked_position(l, labels, dim_of(log_likelihoods, 1));
    Value weights = scalar_like(l, log_likelihoods, 1), zero = scalar_like(l, weights, 0);
    if (has_input(node, 2))
        weights =
            take(l, broadcast_like(l, along_axis(l, input(l, node, 2), log_likelihoods, 1), log_likelihoods),
                 1, labels);
    Value loss = negate(l, mul(l, take(l, log_likelihoods, 1, labels), weights));
    if (ignored) {
        loss = where(l, ignored, zero, loss);
        weights = where(l, ignored, zero, weights);
    }
    enum { MEAN, SUM, NONE } reduction = attr_choice(l, node, "reduction", "mean sum none");
    if (reduction == NONE)
        return reshape(l, loss, &each);
    unsigned all = axis_range(0, shape.rank);
    Value sum = ir_reduce(l->ir, OP_ADD, loss, all);
    return reduction == SUM ? sum
                            : divide(l, sum, ir_reduce(l->ir, OP_ADD, broadcast_like(l, weights, loss), all));
}

static Value likelihood_loss(Lowering *l, const Node *node)
{
    return loss_of(l, node, ranked_input(l, node, 0, 2, MAX_RANK));
}

static Value cross_entropy_loss(Lowering *l, const Node *node)
{
    Value log_likelihoods = log_softmax(l, ranked_input(l, node, 0, 2, MAX_RANK), 1u << 1);
    set_output(l, node, 1, log_likelihoods);
    return loss_of(l, node, log_likelihoods);
}

static const Operator ROWS[] = {
    {"NegativeLogLikelihoodLoss", 12, 2, 3, "ignore_index reduction", likelihood_loss, .types = FLOATS},
    {"SoftmaxCrossEntropyLoss", 12, 2, 3, "ignore_index reduction", cross_entropy_loss, .types = FLOATS},
    {0},
};

const OperatorFamily LOSS_OPERATORS = {"Losses", ROWS};
