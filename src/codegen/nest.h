/* A group's loops, once its schedule has been applied to them. */
#ifndef FUSECL_CODEGEN_NEST_H
#define FUSECL_CODEGEN_NEST_H

#include "ir/group.h"

typedef enum LoopRole {
    LOOP_PARALLEL, /* its turns are independent, so work-items may divide them */
    LOOP_IN_ROW,   /* its turns share the results of the group's reductions */
    LOOP_SUM,      /* the contraction adds up its turns */
} LoopRole;

typedef struct Loop {
    int name;
    LoopRole role;
    Axes axes;   /* those that it runs over, outermost first */
    Expr length; /* their positions */
    Expr turns;
    bool vectorised, spread, rolled, fits;
    int lanes, copies; /* one turn takes this many positions in each copy of the body, and has this many */
    int team;          /* the work-items that share its turns */
    int staged; /* if not 0, the second operand goes through local memory, this many positions at a time */
    Expr turn;  /* the present one, once the loop is open */
    Expr start; /* and its first position, if that has been given a variable */
} Loop;

typedef struct Nest {
    Exprs *x;
    const Group *group;
    const Schedule *schedule;
    Loop loops[AXIS_COUNT]; /* outermost first, and so by role */
    int count;
    int bound;     /* how many of them are divided among work-items, */
    int64_t chunk; /* which take this many turns of the last */
    Loop rows;     /* the lanes and the team of each reduction */
    Loop window;   /* the sum that is unrolled whole, if it has a length */
} Nest;

/* Returns NULL, or why the schedule is not legal for the group. */
const char *nest_apply(Nest *nest, Exprs *x, const Group *group, const Schedule *schedule);

/* The sizes at which a loop is long enough for its vectors and its copies: see guard.h. */
Expr loop_condition(Exprs *x, const Loop *loop);

/* NULL if there is none. */
const Loop *nest_find(const Nest *nest, int name);
/* The loop over results that has the lanes. */
const Loop *nest_vector_loop(const Nest *nest);
/* How many loops have this role or an earlier one. */
int nest_count(const Nest *nest, LoopRole role);
/* The work-items that share each sum. */
int nest_team(const Nest *nest);
/* And those that pool their scores, or their first operand. */
int nest_crew(const Nest *nest);
/* The bits of the group's axes that a loop runs over, numbered as in its contraction's operands. */
unsigned nest_axis_bits(const Nest *nest, const Loop *loop);

/* ---- Positions, once the loops are open ---- */

/* The first position of a turn that may have been moved back along a free axis; else NULL. */
Expr nest_moved_start(const Nest *nest, const Loop *loop);
/* The copies of the body. Those along the vector loop are neighbours in this numbering. */
int nest_copies(const Nest *nest);
/* The vector that a copy has on that loop, counted from the start of the block. */
Expr nest_vector(const Nest *nest, Expr vector);
/* The coordinates in the group's frame of copy `row * vectors + vector`. */
Index nest_position(const Nest *nest, int row, Expr vector);

#endif
