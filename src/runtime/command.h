/* One step of a plan, ready to be enqueued. */
#ifndef FUSECL_RUNTIME_COMMAND_H
#define FUSECL_RUNTIME_COMMAND_H

#include "ir/plan.h"
#include "runtime/device.h"

typedef struct Command {
    const Step *step;
    const Device *device;
    const Driver *cl;
    cl_kernel kernel;
    bool in_convoy; /* that is then the convoy's, and the command is only for convoy_add */
    int64_t local_size;
    int64_t max_items; /* in one launch, if it has a range */
    int64_t widest;    /* of those so far */
    int64_t *sizes;    /* what its last arguments have been set to */
    bool is_too_large; /* the driver has built it for smaller work-groups than it needs */
    void **buffers;    /* the cl_mem of each argument, and then of the alarm */
    Site *sites;       /* in a convoy: where those lie */
} Command;

/* `program` has the step's kernel, and is NULL for a call. The buffers are still to be bound. */
Command *command_create(Arena *arena, const Device *device, const Step *step, cl_program program);
/* The same for a step that is to run in its convoy, whose kernel this is. */
Command *command_create_in_convoy(Arena *arena, const Device *device, const Step *step, cl_kernel kernel);
void command_bind(Command *command, Trap *trap, int argument, cl_mem memory);
/* An image over the first `bytes` of `memory`, which lasts as long as `arena`. */
void command_bind_image(Command *command, Arena *arena, int argument, cl_mem memory, int64_t bytes);

/* For the present sizes. `event` may be NULL, and must be unless the step is one launch. */
void command_enqueue(Command *command, Trap *trap, cl_command_queue queue, cl_event *event);
bool command_is_one_launch(const Command *command);
/* Sets the arguments for that one launch, and returns its global size. */
size_t command_prepare(const Command *command, Trap *trap);
/* Some drivers compile a kernel only when it is first launched. This launches it with nothing to do, in each
 * way that the sizes of later runs could call for. */
void command_warm(const Command *command, Trap *trap, cl_command_queue queue);

#endif
