/* The primitives whose work follows their data, and so cannot be generated from index expressions. Each is a
 * call of a hand-written kernel in kernels/, which nothing fuses with. Positions are int32. */
#ifndef FUSECL_IR_OPAQUE_H
#define FUSECL_IR_OPAQUE_H

#include "ir/plan.h"

/* `op` over each element and those before it along the last axis. OP_LOG is the logarithm of the sum of their
 * exponentials. */
Prim *ir_running(Ir *ir, Op op, Prim *a);
/* The positions of the `count` least keys along the last axis, in order; equal keys keep theirs. The keys are
 * int32 or int64. */
Prim *ir_sort(Ir *ir, Prim *keys, Expr count);
/* For each of the bounds, how many elements of an ascending vector are less. Both are int32. */
Prim *ir_count_below(Ir *ir, Prim *sorted, Prim *bounds);
/* The matrix `data`, with each row of `updates` applied in turn to the row that `targets` names, if there is
 * one. OP_ADD, OP_MUL, OP_MIN and OP_MAX combine the two, and OP_SELECT takes the update. */
Prim *ir_scatter(Ir *ir, Op op, Prim *data, Prim *targets, Prim *updates);
/* Of the float32 boxes [images, boxes, 4] that `order` [images, classes, boxes] lists, the first `limit` that
 * overlap no earlier choice by more than `threshold`. See suppress_boxes.cl. */
Prim *ir_suppress(Ir *ir, Prim *boxes, Prim *order, Prim *threshold, Expr limit);

#endif
