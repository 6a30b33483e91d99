/* Arithmetic on values of a primitive's type. */
#ifndef FUSECL_CODEGEN_ARITHMETIC_H
#define FUSECL_CODEGEN_ARITHMETIC_H

#include "kernel/kernel.h"

/* What holds such a value: halves are computed as floats, and narrow integers as ints. */
Type register_type(Type type);
Inst *emit_scalar(Kernel *k, Type type, Scalar value);
Inst *emit_cast(Kernel *k, Type type, Inst *value);
/* Any operation but a cast. `type` is that of the last operand. */
Inst *emit_op(Kernel *k, Op op, Type type, Inst *const *operands);
/* The reduction of a vector to a scalar. */
Inst *emit_across_lanes(Kernel *k, Op op, Type type, Inst *vector);
/* A variable for a reduction, and one step of that. */
Memory *emit_total(Kernel *k, const char *stem, Op op, Type type, int lanes);
void emit_combine(Kernel *k, Memory *total, Op op, Type type, Inst *term);

/* ---- rounding.c ---- */

/* A value that rounds to the same whole number, and is cheaper. It needs multiply-adds that are fused. */
Inst *quotient_to_round(Kernel *k, Inst *quotient);
/* NULL, or a cheaper way to the value of this map, where it makes a code, widens one or centres one. */
Inst *shorter_form(Kernel *k, const Prim *node, Inst *const *operands);

#endif
