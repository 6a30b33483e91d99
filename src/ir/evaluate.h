/* The primitives in plain C: the reference for generated kernels, and how small constants are folded. */
#ifndef FUSECL_IR_EVALUATE_H
#define FUSECL_IR_EVALUATE_H

#include "ir/prim.h"

/* The dense, row-major value of `node`. `inputs` has the model's inputs, and may be NULL for a known node. */
const void *ir_evaluate(Arena *arena, const Prim *node, const void *const *inputs);
/* The same for a known node, within the graph's limit on work. One that is `sized` fixes every dimension. */
const void *ir_fold(Ir *ir, const Prim *node);

typedef struct Evaluation {
    const void *const *inputs;
    /* May be NULL. A node's value if the caller has it, which then spares all that the node depends on. */
    const void *(*recall)(void *user, const Prim *node);
    void *user;
    /* Unless it is 0, each rounding errs about as much as a device's may: up for 1, down for 2, and at random
     * for any other. */
    uint64_t skew;
    bool half_products;     /* and a contraction's as much as if it multiplied halves */
    const Prim *overflowed; /* receives the first float16 node in which a finite value became infinite */
    Exprs *payer;           /* NULL, or whose steps the work is counted among */
} Evaluation;

/* NULL if the value depends on an input that is not given, or on a backend. */
const void *ir_evaluate_with(Arena *arena, const Prim *node, Evaluation *evaluation);

#endif
