/* Steps that wait to be launched together, by the kernel of their convoy. */
#ifndef FUSECL_RUNTIME_CONVOY_H
#define FUSECL_RUNTIME_CONVOY_H

#include "runtime/command.h"
#include "runtime/pools.h"

typedef struct Convoy {
    Arena *arena;
    const Pools *pools;
    int cores;
    cl_kernel kernel; /* NULL if no step is waiting */
    int steps;
    bool is_closed; /* the last of them must stay the last */
    VEC(int64_t) table;
    cl_mem buffers[CONVOY_BUFFERS];
    int buffer_count;
} Convoy;

/* It lasts as long as `arena`, and fails as that does. */
Convoy *convoy_create(Arena *arena, const Pools *pools);
/* Adds a step at the present sizes. Those that are waiting go first if it cannot join them. */
void convoy_add(Convoy *convoy, cl_command_queue queue, const Command *command);
/* Enqueues the waiting steps, if there are any. `event` may be NULL. */
void convoy_depart(Convoy *convoy, cl_command_queue queue, cl_event *event);
/* Forgets them. */
void convoy_disband(Convoy *convoy);

#endif
