/* Running totals, sorting and selecting, for the operators that are built on them. */
#ifndef FUSECL_LOWER_ORDER_H
#define FUSECL_LOWER_ORDER_H

#include "lower/operator.h"

/* `op` over each element and those before it along the last axis. */
Value running(Lowering *l, Op op, Value x);
/* The int32 positions of the `count` least elements along the last axis, or of the greatest, in order. Equal
 * elements keep their order, and a NaN is greater than any number. */
Value sorted_positions(Lowering *l, Value x, Expr count, bool greatest);
/* The flat int64 positions at which `mask` holds. Their number is read from the device. */
Value true_positions(Lowering *l, Value mask);

#endif
