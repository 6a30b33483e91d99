/* What the scores in a model's first output are. An unfused plan has a step for each operator, so the answer
 * is carried forward through that plan, from buffer to buffer. */
#include "cli.h"

#include <stdlib.h>
#include <string.h>

/* Each name has a space on either side. FusedGemm and FusedConv end in an activation that the plan does not
 * name, and the range of the scores then tells whether it was a sigmoid. */
static const char PROBABILITIES[] =
    " Softmax Sigmoid HardSigmoid Hardmax QLinearSoftmax QLinearSigmoid FusedGemm FusedConv ";
static const char PRODUCTS[] =
    " Gemm MatMul Conv ConvTranspose Einsum FusedMatMul QGemm QLinearMatMul QLinearConv MatMulInteger"
    " ConvInteger MatMulNBits MatMulBnb4 DynamicQuantizeMatMul MatMulIntegerToFloat ";
static const char MOVES[] =
    " Identity Dropout Reshape Flatten Squeeze Unsqueeze Transpose Expand Slice Split Gather Concat Cast"
    " CastLike QuantizeLinear DequantizeLinear QLinearConcat Clip Max Min ReduceMax ReduceMin MaxPool"
    " GlobalMaxPool ";
static const char ARITHMETIC[] =
    " Add Sub Mul Div Sum Mean ReduceSum ReduceMean AveragePool GlobalAveragePool QLinearAdd QLinearMul"
    " QLinearAveragePool QLinearGlobalAveragePool ";

static bool is_among(const char *op, const char *names)
{
    char word[64];
    return snprintf(word, sizeof word, " %s ", op) < (int)sizeof word && strstr(names, word);
}

static Scores after_operator(const char *op, Scores operands)
{
    if (is_among(op, PROBABILITIES) || (operands == SCORES_EXPONENTIALS && is_among(op, " Div Reciprocal ")))
        return SCORES_PROBABILITIES;
    if (is_among(op, PRODUCTS)) /* of probabilities, it may be a sum over groups of classes */
        return operands == SCORES_PROBABILITIES ? SCORES_UNKNOWN : SCORES_LOGITS;
    if (!strcmp(op, "LogSoftmax") || (!strcmp(op, "Log") && operands == SCORES_PROBABILITIES))
        return SCORES_LOGARITHMS;
    if (!strcmp(op, "Exp"))
        return operands == SCORES_LOGARITHMS ? SCORES_PROBABILITIES : SCORES_EXPONENTIALS;
    if (is_among(op, ARITHMETIC))
        return operands == SCORES_LOGARITHMS ? SCORES_LOGITS : operands;
    return is_among(op, MOVES) ? operands : SCORES_UNKNOWN;
}

/* Weights, indices and bounds are unknown, and have no say. */
static Scores of_operands(const fusecl_step *step, const Scores *buffers)
{
    Scores scores = SCORES_UNKNOWN;
    for (size_t i = 0; i < step->value_count; i++) {
        Scores operand = step->values[i]->written ? SCORES_UNKNOWN : buffers[step->values[i]->buffer];
        if (scores && operand && operand != scores)
            return SCORES_UNKNOWN;
        scores = operand ? operand : scores;
    }
    return scores;
}

static Scores of_first_output(const fusecl_plan *plan)
{
    size_t count = plan_count_buffers(plan), first = count; /* outputs are numbered in the model's order */
    Scores *buffers = allocate(count + 1, sizeof *buffers);
    for (size_t s = 0; s < plan->step_count; s++) {
        const fusecl_step *step = plan->steps[s];
        Scores scores = of_operands(step, buffers);
        for (size_t i = 0; i < step->node_count; i++)
            scores = after_operator(step->nodes[i]->op, scores);
        for (size_t i = 0; i < step->value_count; i++) {
            const fusecl_step_value *value = step->values[i];
            if (value->written)
                buffers[value->buffer] = scores;
            if (value->buffer < first && !strcmp(value->role, "output"))
                first = value->buffer;
        }
    }
    Scores scores = buffers[first];
    free(buffers);
    return scores;
}

Scores scores_identify(const Job *job)
{
    fusecl_session_options options = job->options->session;
    options.no_fuse = true;
    fusecl_session *session;
    const fusecl_plan *plan;
    fusecl_error error;
    check(fusecl_session_create(job->device, job->model, &options, &session, &error), job->options->model,
          &error);
    check(fusecl_session_plan(session, job->inputs, job->input_count, &plan, &error), job->options->model,
          &error);
    Scores scores = of_first_output(plan);
    fusecl_session_release(session);
    return scores;
}
