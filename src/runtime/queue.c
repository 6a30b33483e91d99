#include "runtime/queue.h"

void queue_open(Queue *queue, Arena *arena, Stream stream)
{
    const Device *device = stream.device;
    stream.queue = device_queue(device, arena, 0);
    stream.pools = pools_create(arena, device);
    stream.convoy = convoy_create(arena, stream.pools);
    *queue =
        (Queue){.stream = stream,
                .opencl = {.context = device->context, .device = device->hardware.id, .queue = stream.queue},
                .arena = arena,
                .plain = stream.queue,
                .events = arena_like(arena)};
}

void queue_start_timeline(Queue *queue)
{
    if (!queue->timed)
        queue->timed = device_queue(queue->stream.device, queue->arena, CL_QUEUE_PROFILING_ENABLE);
    stream_finish(&queue->stream, queue->arena->trap);
    queue->stream.queue = queue->opencl.queue = queue->timed;
    queue->timeline = (Timeline){.arena = &queue->events};
    queue->stream.timeline = &queue->timeline;
}

void queue_stop_timeline(Queue *queue)
{
    arena_free(&queue->events);
    queue->stream.queue = queue->opencl.queue = queue->plain;
    queue->stream.timeline = NULL;
}

void queue_drain(Queue *queue)
{
    if (queue->stream.convoy)
        convoy_disband(queue->stream.convoy);
    if (queue->stream.queue)
        queue->stream.device->cl->Finish(queue->stream.queue);
}

void *queue_read(const Queue *queue, Arena *arena, cl_mem memory, size_t bytes)
{
    const Stream *stream = &queue->stream;
    void *data = arena_alloc(arena, bytes, 1);
    if (bytes)
        driver_check(arena->trap,
                     stream->device->cl->EnqueueReadBuffer(stream->queue, memory, CL_TRUE, 0, bytes, data, 0,
                                                           NULL, NULL),
                     "read what a step wrote");
    return data;
}
