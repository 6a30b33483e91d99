/* From scheduled groups to kernels. */
#ifndef FUSECL_CODEGEN_CODEGEN_H
#define FUSECL_CODEGEN_CODEGEN_H

#include "ir/group.h"
#include "kernel/kernel.h"

typedef struct Generator {
    Arena *arena; /* the plan's */
    Exprs *x;
    const Target *target;
    const Traits *traits;
    Plan *plan;   /* receives the kernels' checks */
    bool convoys; /* the steps of a run are to have routines */
} Generator;

/* Completes the launch's step: its source, its arguments and its range. The kernel IR lives in `scratch`. */
const Kernel *generate_kernel(const Generator *generator, Arena *scratch, const Launch *launch);

/* What a group's code would be like under some schedule. */
typedef struct Estimate {
    double cost;                    /* see kernel_cost */
    double turns;                   /* of its parallel loops, all told */
    double far_stores;              /* those that lie a page or more from the one before */
    int64_t longest_sum, sum_bytes; /* of its reductions: in turns of their loop; and all their totals */
    Expr condition; /* the sizes at which those are long enough for their vectors: see guard.h */
} Estimate;

Estimate estimate_group(const Generator *generator, const Launch *launch, const Group *group,
                        const Schedule *schedule);

#endif
