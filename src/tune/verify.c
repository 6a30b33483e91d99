#include "engine/recover.h"
#include "engine/run.h"
#include "tune/check.h"
#include "tune/tune.h"

enum { MAX_NAMED_NODES = 24 };

typedef struct Verifier {
    Checker checker;
    fusecl_verdict *verdict;
    size_t position; /* among the steps of the run */
} Verifier;

static const char *describe_step(const Verifier *v, const Step *step, const char *finding)
{
    Text text = {.arena = &v->checker.session->findings};
    if (step->at_load)
        text_printf(&text, "a step that prepares weights");
    else
        text_printf(&text, "step %zu", v->position);
    if (step->call)
        text_printf(&text, ", by %s", step->call->backend);
    for (int i = 0; i < step->origins.count && i < MAX_NAMED_NODES; i++)
        text_printf(&text, "%s%s '%.200s'", i ? ", " : " (", step->origins.at[i]->op,
                    step->origins.at[i]->name);
    text_printf(&text, "%s: %s",
                step->origins.count > MAX_NAMED_NODES ? ", ...)"
                : step->origins.count                 ? ")"
                                                      : "",
                finding);
    return text_string(&text);
}

static void observe(void *user, const Plan *plan, const Command *command)
{
    Verifier *v = user;
    Session *session = v->checker.session;
    fusecl_verdict *verdict = v->verdict;
    const Step *step = command->step;
    Finding finding = check_step(&v->checker, plan, command);
    verdict->step_count++;
    verdict->unchecked_count += finding.unchecked;
    verdict->element_count += (uint64_t)finding.elements;
    if (finding.overflow && !verdict->overflow)
        verdict->overflow = describe_step(v, step, finding.overflow);
    if (finding.difference) {
        const char *source = step->source ? arena_printf(&session->findings, "%s", step->source) : NULL;
        verdict->difference = describe_step(v, step, finding.difference);
        verdict->source = source;
        /* What follows could be anything, an endless loop included. */
        fail(&session->trap, FUSECL_DEVICE_ERROR, "%s", verdict->difference);
    }
    v->position += !step->at_load;
}

static void verify(Session *session, Arena *work, Tensor *const *inputs, size_t input_count,
                   fusecl_verdict **verdict)
{
    Verifier *v = NEW(work, Verifier);
    *v = (Verifier){.checker = {.arena = work, .session = session},
                    .verdict = *verdict = NEW(&session->findings, fusecl_verdict)};
    Tensor **outputs = request_spare_outputs(&session->request, work);
    session_forget_plans(session); /* so that their weights are prepared again */
    request_take_inputs(&session->request, inputs, input_count);
    session->queue.stream.observe = observe;
    session->queue.stream.observer = v;
    session_run(session, outputs);
}

static fusecl_status try_verify(Session *session, Arena *work, Tensor *const *inputs, size_t input_count,
                                fusecl_verdict **verdict, fusecl_error *error)
{
    ON_FAILURE (&session->trap, error)
        if (!session_recover_to_retry(session))
            return session->trap.status;
    arena_free(work);
    arena_free(&session->findings);
    *verdict = NULL;
    verify(session, work, inputs, input_count, verdict);
    return FUSECL_OK;
}

fusecl_status tune_verify(Session *session, Tensor *const *inputs, size_t input_count,
                          const fusecl_verdict **result, fusecl_error *error)
{
    Arena work = arena_like(&session->arena);
    fusecl_verdict *verdict = NULL;
    fusecl_status status = try_verify(session, &work, inputs, input_count, &verdict, error);
    session->queue.stream.observe = NULL;
    arena_free(&work);
    if (status && !(verdict && verdict->difference))
        return status;
    *result = verdict;
    return FUSECL_OK;
}
