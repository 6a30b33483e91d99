/* Where a session's work goes: an in-order queue, and the ways in which the session follows that work. */
#ifndef FUSECL_RUNTIME_STREAM_H
#define FUSECL_RUNTIME_STREAM_H

#include "runtime/convoy.h"
#include "runtime/recording.h"

/* A step of one launch has one event. Any other lies between two markers. */
typedef struct Span {
    const Step *step;
    Owned *before, *after;
} Span;

/* The steps that have been enqueued, in order. */
typedef struct Timeline {
    Arena *arena;
    VEC(Span) spans;
} Timeline;

/* Steps that the driver is handed together. */
typedef struct Parcel {
    size_t steps;
    double share; /* of the work that a watchdog allows */
} Parcel;

typedef struct Stream {
    Device *device;
    cl_command_queue queue;
    Pools *pools;
    Convoy *convoy;     /* may be NULL, if no command is in one */
    Timeline *timeline; /* NULL, unless the queue is one that profiles */
    size_t flush_steps;
    Parcel unflushed;
    bool (*progress)(void *user, double done);
    void *progress_user;
    const Arena *files; /* the owner of the files that weights are mapped from, if any */
    /* May be NULL. Called after each step has been enqueued, those at load too. */
    void (*observe)(void *observer, const Plan *plan, const Command *command);
    void *observer;
    bool is_trial;     /* its programs are not worth a place in the cache */
    bool build_failed; /* the driver's compiler has refused one of them, */
    int allowed_group; /* or, unless this is 0, has built it for work-groups that are this small */
} Stream;

Parcel parcel_of(const Step *step);
/* The step may wait for others to join it, until the next stream_depart. All below that use the queue begin
 * so. */
void stream_launch(Stream *stream, Trap *trap, Command *command);
void stream_depart(const Stream *stream);
/* As command_warm. */
void stream_warm(const Stream *stream, Trap *trap, const Command *command);
/* The same for a step of a plan, which the observer is shown. */
void stream_run_step(Stream *stream, Trap *trap, const Plan *plan, Command *command);
/* As recording_enqueue. */
bool stream_replay(Stream *stream, Trap *trap, const Recording *recording, Parcel parcel);
/* Hands the work so far to the driver. The event, which follows that work, is the caller's to release. */
cl_event stream_signal(Stream *stream, Trap *trap);
void stream_finish(Stream *stream, Trap *trap);
/* Tells the application, and fails if it cancels. */
void stream_report(const Stream *stream, Trap *trap, double done);

/* When a span of a finished stream began and ended, in nanoseconds on the device's clock. */
void stream_read_span(const Stream *stream, Trap *trap, int span, uint64_t *start, uint64_t *end);

#endif
