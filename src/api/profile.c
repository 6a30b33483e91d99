/* Timing a run's steps, and the device's ceilings to hold them against. */
#include "api/session.h"
#include "runtime/ceilings.h"

void session_start_timeline(Session *session)
{
    if (!session->timed_queue)
        session->timed_queue = device_queue(session->device, &session->arena, CL_QUEUE_PROFILING_ENABLE);
    stream_finish(&session->stream, &session->trap);
    session->stream.queue = session->opencl.queue = session->timed_queue;
    session->timeline = (Timeline){.arena = &session->events};
    session->stream.timeline = &session->timeline;
}

void session_stop_timeline(Session *session)
{
    arena_free(&session->events);
    session->stream.queue = session->opencl.queue = session->plain_queue;
    session->stream.timeline = NULL;
}

static void copy_times(Session *session, const fusecl_plan *plan)
{
    uint64_t origin = 0, start, end;
    for (int i = 0; (size_t)i < plan->step_count && i < session->timeline.spans.count; i++) {
        stream_read_span(&session->stream, &session->trap, i, &start, &end);
        origin = i ? origin : start;
        fusecl_step *step = (fusecl_step *)plan->steps[i];
        step->start_ms = start > origin ? 1e-6 * (double)(start - origin) : 0;
        step->time_ms = 1e-6 * (double)(end - start);
    }
}

const fusecl_plan *session_profile(Session *session, Tensor *const *outputs)
{
    session_start_timeline(session);
    Variant *variant = session_run(session, outputs);
    const fusecl_plan *plan = session_report(session, variant);
    copy_times(session, plan);
    session_stop_timeline(session);
    return plan;
}

static fusecl_status try_measure(Device *device, Arena *scratch, double *flops, double *bytes,
                                 fusecl_error *error)
{
    ON_FAILURE (scratch->trap, error)
        return scratch->trap->status;
    ceilings_measure(device, scratch, flops, bytes);
    return FUSECL_OK;
}

fusecl_status fusecl_device_measure(fusecl_device *device, double *flops_per_second, double *bytes_per_second,
                                    fusecl_error *error)
{
    if (!device || !flops_per_second || !bytes_per_second)
        return error_set(error, FUSECL_INVALID_ARGUMENT,
                         "fusecl_device_measure needs a device and two results");
    Trap trap;
    Arena scratch = {.host = device->arena.host, .trap = &trap};
    fusecl_status status = try_measure(device, &scratch, flops_per_second, bytes_per_second, error);
    arena_free(&scratch);
    return status;
}
