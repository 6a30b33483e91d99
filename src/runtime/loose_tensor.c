#include "runtime/loose_tensor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

_Noreturn static void run_out(Trap *trap, int64_t bytes)
{
    fail(trap, FUSECL_OUT_OF_MEMORY, "out of host memory, asking for %" PRId64 " bytes", bytes);
}

Tensor *loose_tensor_create(Trap *trap, Type type, int rank, const int64_t *dims, const void *data)
{
    int64_t count = dims_count(trap, FUSECL_INVALID_ARGUMENT, rank, dims), bytes = type_bytes(type, count);
    Tensor *tensor = (uint64_t)bytes < SIZE_MAX / 2 ? malloc(sizeof *tensor) : NULL;
    void *copy = tensor && data && bytes ? malloc((size_t)bytes) : NULL;
    if (!tensor || (data && bytes && !copy)) {
        free(tensor);
        run_out(trap, bytes);
    }
    *tensor = (Tensor){.info = {type, rank, tensor->dims, (size_t)count, (size_t)bytes},
                       .mapped = copy ? memcpy(copy, data, (size_t)bytes) : NULL};
    for (int axis = 0; axis < rank; axis++)
        tensor->dims[axis] = dims[axis];
    return tensor;
}

void loose_tensor_allocate(Tensor *tensor, Trap *trap)
{
    if (!tensor->mapped && tensor->info.bytes && !(tensor->mapped = calloc(tensor->info.bytes, 1)))
        run_out(trap, (int64_t)tensor->info.bytes);
}

void loose_tensor_destroy(Tensor *tensor)
{
    free(tensor->mapped);
    free(tensor);
}
