/* The primitives in plain C: the reference for generated kernels, and how small constants are folded. */
#ifndef FUSECL_IR_EVALUATE_H
#define FUSECL_IR_EVALUATE_H

#include "ir/prim.h"

/* The dense, row-major value of `node`. `inputs` has the model's inputs, and may be NULL for a known node. */
const void *ir_evaluate(Arena *arena, const Prim *node, const void *const *inputs);

/* One element of a known integer tensor, as an extent: an expression over the free dimensions where the
 * arithmetic allows it, else its present value. This is how lowering reads shapes, axes and bounds. */
Expr ir_extent_at(Ir *ir, const Prim *node, int64_t position);

#endif
