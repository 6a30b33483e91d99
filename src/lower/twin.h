/* Most of ONNX Runtime's own operators are one of ONNX's, their twin, with a little work before and after. */
#ifndef FUSECL_LOWER_TWIN_H
#define FUSECL_LOWER_TWIN_H

#include "lower/operator.h"

/* Output 0 of ONNX's operator `op`, on these operands and with the attributes of `node`. The operator must
 * not need the value of an operand while it is lowered. */
Value twin(Lowering *l, const Node *node, const char *op, const Value *operands, int count);
/* Where `x` has its channels, by the attribute "channels_last": on its last axis, or on axis 1. */
int channel_axis(Lowering *l, const Node *node, Value x, bool last_by_default);

#endif
