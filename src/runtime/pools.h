/* The memory that a session's activations lie in. All its plans share it, since only one runs at a time. */
#ifndef FUSECL_RUNTIME_POOLS_H
#define FUSECL_RUNTIME_POOLS_H

#include "ir/plan.h"
#include "runtime/device.h"

typedef struct Pool {
    Owned *owned;
    int64_t bytes;
} Pool;

typedef struct Pools {
    Arena *arena;
    const Device *device;
    VEC(Pool) all;
    Arena *views;   /* the sub-buffers and images over them, whichever plan they are for */
    uint64_t epoch; /* changes when those are released */
} Pools;

/* They last as long as `arena`, and fail as it does. */
Pools *pools_create(Arena *arena, const Device *device);
/* Grows them to what the plan wants. */
void pools_reserve(Pools *pools, const Plan *plan);
/* A sub-buffer for the activation's room, which lasts for this epoch. NULL if it has none. */
cl_mem pools_view(Pools *pools, const Buffer *buffer);
void pools_drop_views(Pools *pools);
/* Gives all the memory back. */
void pools_empty(Pools *pools);

#endif
