/* Element types, and the limits on tensors. */
#ifndef FUSECL_BASE_TYPE_H
#define FUSECL_BASE_TYPE_H

#include "base/arena.h"

typedef fusecl_type Type;

enum { MAX_TENSOR_RANK = 10 };
#define MAX_TENSOR_ELEMENTS ((int64_t)1 << 40)

bool type_is_float(Type type);
bool type_is_signed(Type type); /* a signed integer */
bool type_is_byte(Type type);   /* int8 or uint8 */
/* The bytes that `count` elements take. */
int64_t type_bytes(Type type, int64_t count);

/* The number of elements. Fails with `status` if a dimension is negative, or a limit is passed. */
int64_t dims_count(Trap *trap, fusecl_status status, int rank, const int64_t *dims);
/* Such as "float32[1,3,224,224]". */
const char *dims_describe(Arena *arena, Type type, int rank, const int64_t *dims);

#endif
