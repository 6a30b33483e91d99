/* Whether a model can run. It is compiled for a device that has every feature, so that only a model whose
 * inputs are all described, and which was compiled to its end, is called supported. */
#include "cli.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* What a free dimension is tried as, unless it is an input's first: a size that images and sequences can
 * commonly have, and then the size that agrees with any other. */
static const int TRIAL_SIZES[] = {64, 1};

PRINTF_LIKE(2) static void note_unchecked(Verdict *verdict, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(verdict->unchecked[verdict->unchecked_count++], REMARK_BYTES, format, arguments);
    va_end(arguments);
}

static Verdict refuse(const char *cause)
{
    Verdict verdict = {.support = SUPPORT_REFUSED};
    snprintf(verdict.cause, sizeof verdict.cause, "%s", cause);
    return verdict;
}

/* ---- Operators, which need no shapes ---- */

static void count_unsupported(void *count, const fusecl_operator_info *info)
{
    *(size_t *)count += info->unsupported ? info->count : 0;
}

static size_t count_unsupported_nodes(const Job *job)
{
    size_t count = 0;
    fusecl_error error;
    check(fusecl_model_list_operators(job->model, count_unsupported, &count, &error), job->options->model,
          &error);
    return count;
}

/* ---- Inputs ---- */

static bool needs_stand_in(const Job *job, size_t index)
{
    return !job->inputs[index] &&
           (!fusecl_model_input(job->model, index)->has_default || inputs_has_shape(job, index));
}

/* NULL, or an input whose type or rank nothing tells. */
static const fusecl_value_info *find_undescribed(const Job *job)
{
    for (size_t i = 0; i < job->input_count; i++)
        if (needs_stand_in(job, i) &&
            (!fusecl_model_input(job->model, i)->type || inputs_shape(job, i).rank < 0))
            return fusecl_model_input(job->model, i);
    return NULL;
}

typedef struct Trial {
    bool has_guessed; /* the size of a free dimension */
    bool needs_float64;
    fusecl_status status;
    fusecl_error error;
} Trial;

static void look_for_float64(void *trial, const fusecl_plan *plan)
{
    for (size_t i = 0; i < plan->step_count; i++)
        ((Trial *)trial)->needs_float64 |= strstr(plan->steps[i]->source, "cl_khr_fp64") != NULL;
}

/* The inputs that no file gives are tensors without values. */
static Trial try_size(const Job *job, int size)
{
    Trial trial = {0};
    fusecl_tensor **inputs = allocate(job->input_count, sizeof *inputs);
    for (size_t i = 0; i < job->input_count && !trial.status; i++) {
        inputs[i] = job->inputs[i];
        if (!needs_stand_in(job, i))
            continue;
        Shape shape = inputs_shape(job, i);
        for (int axis = 0; axis < shape.rank; axis++) {
            if (shape.dims[axis] >= 0)
                continue;
            int64_t named = inputs_named_size(job, fusecl_model_input(job->model, i)->dim_names[axis]);
            shape.dims[axis] = named >= 0 ? named : axis ? size : 1;
            trial.has_guessed |= named < 0;
        }
        trial.status = fusecl_tensor_create(NULL, fusecl_model_input(job->model, i)->type, shape.rank,
                                            shape.dims, NULL, &inputs[i], &trial.error);
    }
    if (!trial.status)
        trial.status = fusecl_model_plan(job->model, NULL, NULL, inputs, job->input_count, look_for_float64,
                                         &trial, &trial.error);
    for (size_t i = 0; i < job->input_count; i++)
        if (inputs[i] != job->inputs[i])
            fusecl_tensor_release(inputs[i]);
    free(inputs);
    return trial;
}

static bool is_refused(const Trial *trial)
{
    return trial->status && trial->status != FUSECL_NO_DEVICE;
}

static Verdict compile(const Job *job)
{
    int size = TRIAL_SIZES[0];
    Trial trial = try_size(job, size);
    if (is_refused(&trial) && !trial.has_guessed)
        return refuse(trial.error.message);
    if (is_refused(&trial)) {
        Trial second = try_size(job, TRIAL_SIZES[1]);
        if (!is_refused(&second)) {
            trial = second;
            size = TRIAL_SIZES[1];
        }
    }

    Verdict verdict = {.support = trial.status || trial.has_guessed ? SUPPORT_UNKNOWN : SUPPORT_FULL};
    if (trial.has_guessed)
        note_unchecked(&verdict,
                       "the sizes of free dimensions, which --shape gives. With 1 for an input's first and "
                       "%d for the others, %s%s",
                       size, is_refused(&trial) ? "the model is refused: " : "nothing is refused",
                       is_refused(&trial) ? trial.error.message : "");
    if (trial.status == FUSECL_NO_DEVICE)
        note_unchecked(&verdict, "all that follows %s; -i gives them", trial.error.message);
    note_unchecked(&verdict, "what depends on the device: %sits memory and its driver's compiler",
                   trial.needs_float64 ? "float64, which this model needs and many GPUs lack; " : "");
    return verdict;
}

Verdict verdict_reach(const Job *job)
{
    size_t unsupported = count_unsupported_nodes(job);
    if (unsupported) {
        char cause[64];
        snprintf(cause, sizeof cause, "%zu of its nodes %s not supported.", unsupported,
                 unsupported == 1 ? "is" : "are");
        return refuse(cause);
    }
    const fusecl_value_info *input = find_undescribed(job);
    if (!input)
        return compile(job);
    Verdict verdict = {0};
    note_unchecked(&verdict,
                   "all but the names of operators and attributes, since the input '%.1000s' declares no %s",
                   input->name, input->type ? "shape; --shape gives it" : "type; -i gives it");
    return verdict;
}
