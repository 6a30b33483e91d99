/* What the quantised operators share: real = (code - zero point) * scale. */
#ifndef FUSECL_LOWER_QUANTISED_H
#define FUSECL_LOWER_QUANTISED_H

#include "lower/operator.h"

/* One element of `blocks` for every `size` of `x` along an axis. */
Value per_block(Lowering *l, Value blocks, Value x, int axis, int64_t size, const char *name);
/* For the whole tensor, or for each position along an axis. */
Value per_axis(Lowering *l, Value parameter, Value x, int64_t axis);

/* Input k less its zero point, input `zero`, which may be left out. Integers become int32, so that they are
 * summed exactly. */
Value centred(Lowering *l, const Node *node, int k, int zero, int axis);
/* Codes as float32, by the single scale and zero point that are these inputs. The latter may be left out. */
Value dequantised(Lowering *l, const Node *node, Value codes, int scale, int zero);
/* Rounds, shifts and saturates a float that has been scaled. `zero` may be NULL. */
Value to_integers(Lowering *l, Value x, Value zero, Type type);
/* x * (weights * scale), with `x` quantised as by DynamicQuantizeLinear. The weights are centred. */
Value dynamic_product(Lowering *l, Value x, Value weights, Value scale);

#endif
