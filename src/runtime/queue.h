/* A session's command queues: one for plain runs, and one that takes its place while steps are timed. */
#ifndef FUSECL_RUNTIME_QUEUE_H
#define FUSECL_RUNTIME_QUEUE_H

#include "runtime/stream.h"

#include <fusecl/opencl.h>

typedef struct Queue {
    Stream stream;        /* on whichever of the two is in use */
    fusecl_opencl opencl; /* the same, as the application and backends see it */
    Arena *arena;
    cl_command_queue plain, timed;
    Timeline timeline;
    Arena events; /* the timeline's */
} Queue;

/* `stream` lacks only its queue and its pools. They last as long as `arena`, and fail as it does. */
void queue_open(Queue *queue, Arena *arena, Stream stream);

/* Between these two, the stream records when each step runs. */
void queue_start_timeline(Queue *queue);
void queue_stop_timeline(Queue *queue);

/* Waits for whatever has been enqueued, whether or not it succeeds. The queue need not be open. */
void queue_drain(Queue *queue);
/* A copy of the start of `memory`, as the work so far leaves it. */
void *queue_read(const Queue *queue, Arena *arena, cl_mem memory, size_t bytes);

#endif
