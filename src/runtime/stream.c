#include "runtime/stream.h"

static void mark(const Stream *stream, Trap *trap, Owned *owned)
{
    driver_check(trap, stream->device->cl->EnqueueMarkerWithWaitList(stream->queue, 0, NULL, &owned->event),
                 "enqueue a marker");
}

static void launch_timed(const Stream *stream, Trap *trap, const Launch *launch)
{
    Timeline *timeline = stream->timeline;
    Span span = {.after = driver_own(timeline->arena, launch->cl)};
    if (launch->global_size) {
        launch_enqueue(launch, trap, stream->queue, &span.after->event);
    } else {
        mark(stream, trap, span.before = driver_own(timeline->arena, launch->cl));
        launch_enqueue(launch, trap, stream->queue, NULL);
        mark(stream, trap, span.after);
    }
    PUSH(timeline->arena, timeline->spans, span);
}

void stream_launch(Stream *stream, Trap *trap, const Launch *launch)
{
    if (stream->timeline)
        launch_timed(stream, trap, launch);
    else
        launch_enqueue(launch, trap, stream->queue, NULL);
    if (++stream->unflushed == stream->flush_steps) {
        stream->unflushed = 0;
        driver_check(trap, stream->device->cl->Flush(stream->queue), "start the model's work");
    }
}

cl_event stream_signal(Stream *stream, Trap *trap)
{
    Owned owned = {.cl = stream->device->cl};
    mark(stream, trap, &owned);
    stream->unflushed = 0;
    cl_int code = owned.cl->Flush(stream->queue);
    if (code)
        driver_release(&owned);
    driver_check(trap, code, "start the model's work");
    return owned.event;
}

void stream_finish(Stream *stream, Trap *trap)
{
    stream->unflushed = 0;
    driver_check(trap, stream->device->cl->Finish(stream->queue), "run the model");
}

void stream_report(const Stream *stream, Trap *trap, double done)
{
    if (stream->progress && !stream->progress(stream->progress_user, done))
        fail(trap, FUSECL_CANCELLED, "the application cancelled the call");
}

static uint64_t read_clock(const Owned *owned, Trap *trap, cl_profiling_info what)
{
    cl_ulong time;
    driver_check(trap, owned->cl->GetEventProfilingInfo(owned->event, what, sizeof time, &time, NULL),
                 "read the time of a step");
    return time;
}

void stream_read_span(const Stream *stream, Trap *trap, int span, uint64_t *start, uint64_t *end)
{
    const Span *events = &stream->timeline->spans.at[span];
    *start = events->before ? read_clock(events->before, trap, CL_PROFILING_COMMAND_END)
                            : read_clock(events->after, trap, CL_PROFILING_COMMAND_START);
    *end = read_clock(events->after, trap, CL_PROFILING_COMMAND_END);
    *end = *end < *start ? *start : *end;
}
