/* A plan, loaded on a device: its kernels built, its weights packed, and its arguments bound. */
#ifndef FUSECL_RUNTIME_EXECUTABLE_H
#define FUSECL_RUNTIME_EXECUTABLE_H

#include "runtime/alarm.h"
#include "runtime/tensor.h"

/* An argument that is one of the caller's tensors. */
typedef struct Port {
    Command *command;
    int argument;
    const Buffer *buffer;
    uint64_t bound; /* the tensor's allocation that it has now */
} Port;

/* See replay.c. */
typedef struct Replay {
    Arena *arena;                    /* it is gone once the pools' epoch has changed */
    uint64_t epoch, version;         /* of the pools and the sizes, */
    int runs;                        /* and how many runs have had those */
    const struct Stretch *stretches; /* by their first commands; NULL until they are recorded */
} Replay;

typedef struct Executable {
    Plan *plan;
    Stream *stream;
    Arena *scratch;
    VEC(Command *) commands;
    VEC(Port) ports;
    Table weights;    /* the cl_mem of each weight that runs read, by its key */
    Alarm *alarm;     /* NULL without checks; the caller of a run fetches it */
    uint64_t version; /* of the sizes that it is ready for */
    uint64_t epoch;   /* of the pools, when its activations were bound; 0 before that */
    int placements;   /* of the plan, likewise */
    Replay replay;
    bool has_run;
    int work, work_done;     /* towards the first result: kernels to build, and steps to run */
    struct Executable *next; /* on the device */
} Executable;

/* The result lasts as long as `arena`. The caller frees `scratch` afterwards, also on failure, and before it
 * frees `arena`: until then the device is locked. */
Executable *executable_load(Arena *arena, Arena *scratch, Plan *plan, Stream *stream);

/* As tensor_label, for a shape at the present sizes. */
void tensor_take_label(Tensor *tensor, Trap *trap, Type type, const Shape *shape);

/* Gives the outputs their types and shapes, and enqueues the steps, at the present sizes. An input that no
 * step reads may be NULL. The outputs of the plan's growths must be ready already. */
void executable_run(Executable *executable, Trap *trap, Tensor *const *inputs, Tensor *const *outputs);

#endif
