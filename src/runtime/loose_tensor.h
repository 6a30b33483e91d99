/* A tensor that has no device, for planning. Its elements, once it has any, are at `mapped`. */
#ifndef FUSECL_RUNTIME_LOOSE_TENSOR_H
#define FUSECL_RUNTIME_LOOSE_TENSOR_H

#include "runtime/tensor.h"

/* Without `data`, it is only a type and a shape. */
Tensor *loose_tensor_create(Trap *trap, Type type, int rank, const int64_t *dims, const void *data);
/* Gives it zeros, unless it has elements. */
void loose_tensor_allocate(Tensor *tensor, Trap *trap);
void loose_tensor_destroy(Tensor *tensor);

#endif
