/* What the constructors of primitives share. */
#ifndef FUSECL_IR_INTERN_H
#define FUSECL_IR_INTERN_H

#include "ir/prim.h"

#define INVALID(ir, ...) fail((ir)->arena->trap, FUSECL_INVALID_MODEL, __VA_ARGS__)
#define DESCRIBE(ir, node) shape_describe((ir)->arena, (node)->type, &(node)->shape)

/* The graph's one node with this meaning: a constant if it is empty, or small and made of constants. */
Prim *ir_intern(Ir *ir, Prim node);

/* Whether `a` has elements, or a tensor of this shape needs none. */
bool ir_can_take(Ir *ir, const Prim *a, const Shape *shape);
_Noreturn void ir_refuse_empty(Ir *ir, const Prim *a);

#endif
