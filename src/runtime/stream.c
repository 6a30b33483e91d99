#include "runtime/stream.h"

#include "base/file.h"

void stream_depart(const Stream *stream)
{
    if (stream->convoy)
        convoy_depart(stream->convoy, stream->queue, NULL);
}

/* `event` is as for command_enqueue. */
static void enqueue(const Stream *stream, Trap *trap, Command *command, cl_event *event)
{
    if (!command->in_convoy || event)
        stream_depart(stream);
    if (!command->in_convoy) {
        command_enqueue(command, trap, stream->queue, event);
        return;
    }
    convoy_add(stream->convoy, stream->queue, command);
    if (event)
        convoy_depart(stream->convoy, stream->queue, event);
}

void stream_warm(const Stream *stream, Trap *trap, const Command *command)
{
    if (!command->in_convoy)
        command_warm(command, trap, stream->queue);
    else if (!step_runs(command->step)) /* it has no work-items */
        convoy_add(stream->convoy, stream->queue, command);
}

static void mark(const Stream *stream, Trap *trap, Owned *owned)
{
    stream_depart(stream);
    driver_check(trap, stream->device->cl->EnqueueMarkerWithWaitList(stream->queue, 0, NULL, &owned->event),
                 "enqueue a marker");
}

static void launch_timed(const Stream *stream, Trap *trap, Command *command)
{
    Timeline *timeline = stream->timeline;
    Span span = {.step = command->step, .after = driver_own(timeline->arena, command->cl)};
    if (command_is_one_launch(command)) {
        enqueue(stream, trap, command, &span.after->event);
    } else {
        mark(stream, trap, span.before = driver_own(timeline->arena, command->cl));
        enqueue(stream, trap, command, NULL);
        mark(stream, trap, span.after);
    }
    PUSH(timeline->arena, timeline->spans, span);
}

Parcel parcel_of(const Step *step)
{
    int64_t most = step->watchdog.most_work;
    return (Parcel){1, most ? (double)step_work(step) / (double)most : 0};
}

static void flush(Stream *stream, Trap *trap)
{
    stream_depart(stream);
    stream->unflushed = (Parcel){0};
    driver_check(trap, stream->device->cl->Flush(stream->queue), "start the model's work");
}

static void before_parcel(Stream *stream, Trap *trap, Parcel parcel)
{
    bool too_many = stream->flush_steps && stream->unflushed.steps + parcel.steps > stream->flush_steps;
    if (stream->unflushed.steps && (too_many || stream->unflushed.share + parcel.share > 1))
        flush(stream, trap);
}

static void after_parcel(Stream *stream, Trap *trap, Parcel parcel)
{
    stream->unflushed.steps += parcel.steps;
    stream->unflushed.share += parcel.share;
    if (stream->flush_steps && stream->unflushed.steps >= stream->flush_steps)
        flush(stream, trap);
}

void stream_launch(Stream *stream, Trap *trap, Command *command)
{
    Parcel parcel = parcel_of(command->step);
    before_parcel(stream, trap, parcel);
    if (stream->timeline && !command->step->at_load)
        launch_timed(stream, trap, command);
    else
        enqueue(stream, trap, command, NULL);
    after_parcel(stream, trap, parcel);
}

bool stream_replay(Stream *stream, Trap *trap, const Recording *recording, Parcel parcel)
{
    before_parcel(stream, trap, parcel);
    stream_depart(stream);
    bool is_enqueued = recording_enqueue(recording, trap);
    if (is_enqueued)
        after_parcel(stream, trap, parcel);
    return is_enqueued;
}

static const Step *first_use(const Plan *plan, const Buffer *buffer)
{
    for (const Step *const *step = (const Step *const *)plan->steps.at;; step++)
        for (int i = 0; i < (*step)->arguments.count; i++)
            if ((*step)->arguments.at[i].buffer == buffer && step_runs(*step))
                return *step;
}

/* All but the rows that it has from an input, which other tensors may have too. */
static void fill_buffer(const Stream *stream, Trap *trap, const Buffer *buffer, cl_mem memory)
{
    const cl_uchar ones = 0xFF;
    int64_t bytes = buffer_bytes(buffer), line = bytes, start = 0, end = bytes;
    const Growth *growth = buffer->growth;
    if (growth) {
        int axis = growth->whole->number;
        for (int outer = 0; outer < axis; outer++)
            line /= buffer->shape.dims[outer]->present;
        start = line / growth->pitch->present * growth->past->shape.dims[axis]->present;
        end = line / growth->pitch->present * buffer->shape.dims[axis]->present;
    }
    for (int64_t at = 0; start < end && at < bytes; at += line)
        driver_check(trap,
                     stream->device->cl->EnqueueFillBuffer(stream->queue, memory, &ones, 1,
                                                           (size_t)(at + start), (size_t)(end - start), 0,
                                                           NULL, NULL),
                     "fill a buffer");
}

/* Else an element that a kernel fails to write could still be right, from an earlier run. */
static void fill_with_nan(const Stream *stream, Trap *trap, const Plan *plan, const Command *command)
{
    stream_depart(stream);
    for (int i = 0; i < command->step->arguments.count; i++) {
        const Argument *argument = &command->step->arguments.at[i];
        if (argument->written && buffer_bytes(argument->buffer) &&
            first_use(plan, argument->buffer) == command->step)
            fill_buffer(stream, trap, argument->buffer, command->buffers[i]);
    }
}

void stream_run_step(Stream *stream, Trap *trap, const Plan *plan, Command *command)
{
    if (stream->observe && !command->step->repeat) /* what earlier passes have written must stay */
        fill_with_nan(stream, trap, plan, command);
    stream_launch(stream, trap, command);
    if (stream->observe) {
        stream_depart(stream);
        file_check(stream->files, trap); /* an observer reads the weights */
        stream->observe(stream->observer, plan, command);
    }
}

cl_event stream_signal(Stream *stream, Trap *trap)
{
    Owned owned = {.cl = stream->device->cl};
    mark(stream, trap, &owned);
    stream->unflushed = (Parcel){0};
    cl_int code = owned.cl->Flush(stream->queue);
    if (code)
        driver_release(&owned);
    driver_check(trap, code, "start the model's work");
    return owned.event;
}

void stream_finish(Stream *stream, Trap *trap)
{
    stream_depart(stream);
    stream->unflushed = (Parcel){0};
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
