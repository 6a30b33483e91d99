/* One step of a plan, ready to be enqueued. */
#ifndef FUSECL_RUNTIME_LAUNCH_H
#define FUSECL_RUNTIME_LAUNCH_H

#include "ir/plan.h"
#include "runtime/device.h"

typedef struct Launch {
    const Step *step;
    const Driver *cl;
    cl_kernel kernel;
    size_t global_size, local_size;
    bool is_too_large; /* the driver has built it for smaller work-groups than it needs */
    void **buffers;    /* the cl_mem of each argument */
} Launch;

/* `program` has the step's kernel, and is NULL for a call. The buffers are still to be bound. */
Launch *launch_create(Arena *arena, const Device *device, const Step *step, cl_program program);
void launch_bind(Launch *launch, Trap *trap, int argument, cl_mem memory);
/* `event` may be NULL, and is set only by a kernel that has work-items. */
void launch_enqueue(const Launch *launch, Trap *trap, cl_command_queue queue, cl_event *event);

#endif
