/* What the constructors of primitives share. */
#ifndef FUSECL_IR_INTERN_H
#define FUSECL_IR_INTERN_H

#include "ir/prim.h"

#define INVALID(ir, ...) fail((ir)->arena->trap, FUSECL_INVALID_MODEL, __VA_ARGS__)
#define DESCRIBE(ir, node) shape_describe((ir)->arena, (node)->type, &(node)->shape)

/* The graph's one node with this meaning: a constant if it is empty, or small and made of constants. */
Prim *ir_intern(Ir *ir, Prim node);

/* For a tensor that elements are to be taken from. */
void ir_check_not_empty(Ir *ir, const Prim *a);

#endif
