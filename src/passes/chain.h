/* Chains: neighbouring groups that run in one launch, a block at a time. See chain.c. */
#ifndef FUSECL_PASSES_CHAIN_H
#define FUSECL_PASSES_CHAIN_H

#include "passes/fuse.h"

enum { MAX_STAGES = 8 };

/* The range that a window reads, given the range `within` of its reader: from stride * first + lo to
 * stride * last + hi, inside `extent`. */
typedef struct Span {
    const struct Span *within; /* NULL for the last stage's own block */
    int64_t stride, lo, hi;
    Expr extent;
    int divisor; /* that range is first counted in squares of this side, for a transform */
} Span;

/* What a stage must compute for one block on one axis of the last stage. */
typedef struct Reach {
    int axis;         /* its own axis that follows that one; -1 if none does, and it computes everything */
    const Span *span; /* NULL if its block is the very same */
} Reach;

typedef struct Stage {
    Group *group;
    Reach reach[MAX_RANK];
    int vector_axis;       /* the axis of its frame that is innermost in memory */
    unsigned inner_stores; /* bit i: only this chain reads store i, so it could stay in local memory */
} Stage;

/* Blocks of `size` on `axis` of the last stage, and of 1 on its `units`. With no axis, one block. */
typedef struct Cut {
    int axis;
    int64_t size;
    unsigned units;
} Cut;

typedef struct Chain {
    Stage stages[MAX_STAGES]; /* the last to run comes first */
    int count;
    Cut cut;
    double cycles; /* for this launch and all before it */
} Chain;

static inline unsigned cut_axes(const Cut *cut)
{
    return cut->axis < 0 ? 0 : cut->units | 1u << cut->axis;
}

/* ---- chain_cost.c ---- */

/* The time for a group as a launch of its own. */
double cycles_apart(const Group *group, const Schedule *schedule);
/* Gives the chain its best cut, and returns the time. That is infinite if no cut is possible. */
double choose_cut(Chain *chain, const Schedule *schedule);
/* The bytes of local memory for each buffer whose size is not fixed. */
int64_t open_ended_room(const Chain *chain, const Schedule *schedule);

#endif
