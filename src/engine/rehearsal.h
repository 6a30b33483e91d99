/* Made-up requests, with shapes from the application's ranges and elements from its examples. */
#ifndef FUSECL_ENGINE_REHEARSAL_H
#define FUSECL_ENGINE_REHEARSAL_H

#include "engine/request.h"

/* A range, and the dimensions that go through it together. Its sizes are numbered from 0 to `last`. */
typedef struct Sweep {
    int64_t least, step, last;
    const char *name; /* may be NULL */
    VEC(int64_t *) dims;
} Sweep;

typedef struct Rehearsal {
    const Graph *graph;
    InputType *types; /* of the present request */
    VEC(Sweep) sweeps;
    Text *examples;  /* the bytes of each input's, or none */
    Tensor **inputs; /* NULL for one that is left to its default */
} Rehearsal;

/* The arguments are those of fusecl_session_prepare, and are checked. It lives in `arena`. */
Rehearsal rehearsal_create(Arena *arena, const Request *request, Tensor *const *examples,
                           size_t example_count, const fusecl_range *ranges, size_t range_count);
void sweep_choose(const Sweep *sweep, int64_t number);
/* Gives the inputs the present types, and elements. */
void rehearsal_fill(const Rehearsal *rehearsal, Trap *trap);

#endif
