/* Chains: neighbouring groups that run in one launch, a block at a time. See chain.c. */
#ifndef FUSECL_PASSES_CHAIN_H
#define FUSECL_PASSES_CHAIN_H

#include "passes/passes.h"

enum { MAX_LINKS = 8 };

/* The range that a window reads, given the range `within` of its reader: from stride * first + lo to
 * stride * last + hi, inside `extent`. */
typedef struct Span {
    const struct Span *within; /* NULL for the last link's own block */
    int64_t stride, lo, hi;
    Expr extent;
} Span;

/* What a link must compute for one block on one axis of the last link. */
typedef struct Reach {
    int axis;         /* its own axis that follows that one; -1 if none does, and it computes everything */
    const Span *span; /* NULL if its block is the very same */
} Reach;

/* One group of a chain. */
typedef struct Link {
    Group *group;
    Reach reach[MAX_RANK];
    int vector_axis;       /* the axis of its frame that is innermost in memory */
    unsigned inner_stores; /* bit i: only this chain reads store i, so it could stay in local memory */
} Link;

/* Blocks of `size` on `axis` of the last link, and of 1 on its `units`. With no axis, one block. */
typedef struct Cut {
    int axis;
    int64_t size;
    unsigned units;
} Cut;

typedef struct Chain {
    Link links[MAX_LINKS]; /* the last to run comes first */
    int count;
    bool has_few_rows; /* it runs only where the free axes that are typically 1 are short */
    double launch;     /* the cycles that it takes to start the cores, and to wait for the last */
    Cut cut;           /* the one that is being tried */
    double cycles;     /* for this launch and all before it */
} Chain;

/* ---- chain_cost.c ---- */

/* The length of the range that a span gives each `block` of the last link's `extent`, which is not free. */
int64_t span_size(const Span *span, int64_t block, Expr extent);
/* The time for a group as a launch of its own. */
double cycles_apart(const Group *group, const Traits *traits, double launch);
/* The time with the best cut, which is infinite if none is possible. If there is an
 * `arena`, every possible cut is added to `candidates`. */
double try_cuts(Chain *chain, const Traits *traits, Arena *arena, Candidates *candidates);

#endif
