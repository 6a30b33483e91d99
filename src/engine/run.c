#include "engine/run.h"

#include "engine/dispatch.h"
#include "engine/report.h"

Variant *session_run(Session *session, Tensor *const *outputs)
{
    const Graph *graph = &session->model->graph;
    Stream *stream = &session->queue.stream;
    outcomes_check(&session->outcomes, &session->trap, true);
    Variant *variant = dispatch_begin(session, outputs);
    dispatch_finish(session, variant, outputs, true);
    Alarm *alarm = variant->last.executable->alarm;
    alarm_fetch(alarm, &session->trap);
    for (int i = 0; i < graph->inputs.count; i++)
        if (session->request.slots.at[i])
            tensor_expect_write(session->request.slots.at[i], &session->trap, stream->queue);
    for (int k = 0; k < graph->outputs.count; k++)
        tensor_expect_read(outputs[k], &session->trap, stream->queue);
    stream_finish(stream, &session->trap);
    alarm_check(alarm, &session->trap);
    return variant;
}

void session_enqueue(Session *session, Tensor *const *outputs, cl_event *done)
{
    const Graph *graph = &session->model->graph;
    outcomes_check(&session->outcomes, &session->trap, false);
    Variant *variant = dispatch_begin(session, outputs);
    dispatch_finish(session, variant, outputs, false);
    Outcome *outcome = outcomes_fetch(&session->outcomes, &session->arena, variant->last.executable->alarm);
    Owned signal = {.cl = session->device->cl,
                    .event = stream_signal(&session->queue.stream, &session->trap)};
    for (int i = 0; i < graph->inputs.count; i++)
        if (session->request.slots.at[i])
            tensor_set_pending(session->request.slots.at[i], signal.event);
    for (int k = 0; k < graph->outputs.count; k++) {
        tensor_set_pending(outputs[k], signal.event);
        tensor_set_outcome(outputs[k], outcome);
    }
    if (done)
        *done = signal.event;
    else
        driver_release(&signal);
}

static const fusecl_plan *report(const Session *session, Variant *variant)
{
    return report_plan(variant, &session->recipe.target, session->model->graph.inputs.count);
}

const fusecl_plan *session_plan(Session *session)
{
    outcomes_check(&session->outcomes, &session->trap, true);
    const fusecl_plan *plan = report(session, dispatch_begin(session, NULL));
    stream_finish(&session->queue.stream, &session->trap);
    arena_free(&session->scratch);
    return plan;
}

/* A step in a loop has the start of its first pass, and the time of them all. */
static void copy_times(Queue *queue, Trap *trap, const fusecl_plan *plan)
{
    Table reports = {0};
    for (size_t i = 0; i < plan->step_count; i++) {
        fusecl_step *step = (fusecl_step *)plan->steps[i];
        step->start_ms = step->time_ms = 0;
        table_add(&queue->events, &reports, hash_mix(0, (uintptr_t)report_step_of(step)), step);
    }
    uint64_t origin = 0, start, end;
    for (int i = 0; i < queue->timeline.spans.count; i++) {
        stream_read_span(&queue->stream, trap, i, &start, &end);
        origin = i ? origin : start;
        fusecl_step *step =
            table_find(&reports, hash_mix(0, (uintptr_t)queue->timeline.spans.at[i].step), NULL, NULL);
        if (!step)
            continue;
        if (step->time_ms == 0)
            step->start_ms = start > origin ? 1e-6 * (double)(start - origin) : 0;
        step->time_ms += 1e-6 * (double)(end - start);
    }
}

const fusecl_plan *session_profile(Session *session, Tensor *const *outputs)
{
    queue_start_timeline(&session->queue);
    const fusecl_plan *plan = report(session, session_run(session, outputs));
    copy_times(&session->queue, &session->trap, plan);
    queue_stop_timeline(&session->queue);
    return plan;
}
