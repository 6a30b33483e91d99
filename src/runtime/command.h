/* One step of a plan, ready to be enqueued. */
#ifndef FUSECL_RUNTIME_COMMAND_H
#define FUSECL_RUNTIME_COMMAND_H

#include "ir/plan.h"
#include "runtime/device.h"

typedef struct Command {
    const Step *step;
    const Driver *cl;
    cl_kernel kernel;
    size_t global_size, local_size;
    bool is_too_large; /* the driver has built it for smaller work-groups than it needs */
    void **buffers;    /* the cl_mem of each argument */
} Command;

/* `program` has the step's kernel, and is NULL for a call. The buffers are still to be bound. */
Command *command_create(Arena *arena, const Device *device, const Step *step, cl_program program);
void command_bind(Command *command, Trap *trap, int argument, cl_mem memory);
void command_bind_alarm(const Command *command, Trap *trap, cl_mem alarm);
/* `event` may be NULL, and is set only by a kernel that has work-items. */
void command_enqueue(const Command *command, Trap *trap, cl_command_queue queue, cl_event *event);

#endif
