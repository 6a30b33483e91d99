/* A cycle is a loop whose passes differ in their shapes, as when a state grows. So the host takes each pass
 * as it takes a run: it binds free dimensions, checks guards, and runs segments. The states stay in slots
 * between passes.
 *
 * A route is the body as it was lowered once, with a free dimension for the counter and for each axis of a
 * state that changes. It serves every pass that passes its guards. Lowering adds routes until the loop has
 * ended, and a later run in which a pass finds none is lowered again. */
#ifndef FUSECL_LOWER_CYCLE_H
#define FUSECL_LOWER_CYCLE_H

#include "lower/lower.h"

typedef struct Route {
    /* Its dimensions, of which those before `head_dims` are known before anything is read. Nothing outside it
     * depends on them, and their guards hold only within it. */
    int first_dim, head_dims, end_dim;
    Expr counter;
    Shape *states;
    Shape *results;                /* the next states, and then the entries of the lists */
    VEC(const Segment *) segments; /* the last computes those, and reads the condition if there is one */

    bool is_taken;  /* in the present run */
    int64_t *sizes; /* of its dimensions, the last time that it was */
} Route;

typedef struct Cycle {
    Exprs *x;
    const char *node; /* as messages name it */
    Expr trips;
    int state_count, count; /* the rest are lists */
    const Shape *first;     /* of each state */
    int slot;               /* from which the states and the lists lie, and then a pass's results */
    unsigned *free_axes;    /* of each state and entry: those that are not the same extent in all passes */
    VEC(Route *) routes;

    /* The present run */
    int64_t pass;
    bool has_ended;
    InputType *latest; /* each state and entry */
    int64_t *value;
} Cycle;

/* What is read of a cycle: whether it has ended, its passes, and then a rank and the free axes for each
 * result. */
enum { CYCLE_ENDED, CYCLE_PASSES, CYCLE_SHAPES, CYCLE_SHAPE_SIZE = 1 + MAX_TENSOR_RANK };

/* The first states are in their slots. Goes on until the end, or until no route serves. */
const int64_t *cycle_run(Cycle *cycle, const Runner *runner, Trap *trap);

/* For lowering, which adds a route wherever the run stops. A pass ends with its last segment's value. */
void cycle_end_pass(Cycle *cycle, Route *route, const void *condition, const Runner *runner, Trap *trap);
const int64_t *cycle_resume(Cycle *cycle, const Runner *runner, Trap *trap);

/* Gives the segment's dimensions their sizes, and says whether its other elements, and their guards, still
 * hold. */
bool segment_takes_value(Exprs *x, const Segment *segment, const void *value);

/* Runner.move, for slots on the host. A list has room for a power of two of its entries. */
const void *cycle_move_on_host(Arena *arena, const void *from, const void *to, int64_t kept, int64_t bytes);

#endif
