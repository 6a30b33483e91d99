/* A plan, loaded on a device: its kernels built, its weights packed, and its arguments bound. */
#ifndef FUSECL_RUNTIME_EXECUTABLE_H
#define FUSECL_RUNTIME_EXECUTABLE_H

#include "runtime/launch.h"
#include "runtime/tensor.h"

/* An argument that is one of the caller's tensors. */
typedef struct Port {
    Launch *launch;
    int argument;
    const Buffer *buffer;
    uint64_t bound; /* the tensor's allocation that it has now */
} Port;

typedef struct Executable {
    const Plan *plan;
    Device *device;
    cl_command_queue queue;
    VEC(Launch *) launches;
    VEC(Port) ports;
    Table weights; /* the cl_mem of each weight that runs read, by its key */
    bool has_run;
} Executable;

typedef struct LoadOptions {
    Device *device;
    cl_command_queue queue;
    const Executable *const *siblings; /* of the same model: their weights are shared, not made again */
    int sibling_count;
} LoadOptions;

/* The result lasts as long as `arena`. The caller frees `scratch` afterwards, also on failure. */
Executable *executable_load(Arena *arena, Arena *scratch, const Plan *plan, const LoadOptions *options);

/* Gives the outputs their types and shapes, runs, and waits. An input that no step reads may be NULL. */
void executable_run(Executable *executable, Trap *trap, Tensor *const *inputs, Tensor *const *outputs);

#endif
