#include "runtime/tensor.h"

#include "base/host.h"
#include "model/model.h"
#include "runtime/import.h"
#include "runtime/loose_tensor.h"

#include <fusecl/opencl.h>
#include <string.h>

static void check_type(Trap *trap, fusecl_type type)
{
    if (!fusecl_type_bits(type))
        fail(trap, FUSECL_INVALID_ARGUMENT, "a tensor cannot have the element type %d", (int)type);
}

static fusecl_status try_create(Device *device, const HostTensor *source, cl_mem memory, Tensor **tensor,
                                fusecl_error *error)
{
    if (device && driver_is_inherited())
        return driver_refuse_fork(error);
    Trap trap;
    ON_FAILURE (&trap, error) {
        fusecl_tensor_release(*tensor);
        *tensor = NULL;
        return trap.status;
    }
    check_type(&trap, source->type);
    if (!device) {
        *tensor = loose_tensor_create(&trap, source->type, source->rank, source->dims, source->data);
        return FUSECL_OK;
    }
    *tensor = tensor_create(device, &trap);
    if (memory)
        tensor_wrap(*tensor, &trap, memory);
    tensor_reshape(*tensor, &trap, source->type, source->rank, source->dims, source->data);
    return FUSECL_OK;
}

fusecl_status fusecl_tensor_create(fusecl_device *device, fusecl_type type, int rank, const int64_t *dims,
                                   const void *data, fusecl_tensor **tensor, fusecl_error *error)
{
    if (tensor)
        *tensor = NULL;
    if (!tensor || (!dims && rank > 0))
        return error_set(error, FUSECL_INVALID_ARGUMENT,
                         "fusecl_tensor_create needs dimensions and a result");
    return try_create(device, &(HostTensor){.type = type, .rank = rank, .dims = dims, .data = data}, NULL,
                      tensor, error);
}

fusecl_status fusecl_tensor_wrap(fusecl_device *device, cl_mem memory, fusecl_type type, int rank,
                                 const int64_t *dims, fusecl_tensor **tensor, fusecl_error *error)
{
    if (tensor)
        *tensor = NULL;
    if (!device || !memory || !tensor || (!dims && rank > 0))
        return error_set(error, FUSECL_INVALID_ARGUMENT,
                         "fusecl_tensor_wrap needs a device, a buffer, dimensions and a result");
    return try_create(device, &(HostTensor){.type = type, .rank = rank, .dims = dims}, memory, tensor, error);
}

static fusecl_status try_import(Device *device, struct AHardwareBuffer *buffer, const HostTensor *form,
                                Owned *imported, fusecl_error *error)
{
    Trap trap;
    ON_FAILURE (&trap, error)
        return trap.status;
    check_type(&trap, form->type);
    int64_t count = dims_count(&trap, FUSECL_INVALID_ARGUMENT, form->rank, form->dims);
    imported->memory = import_frame(device, &trap, buffer, (size_t)type_bytes(form->type, count));
    return FUSECL_OK;
}

fusecl_status fusecl_tensor_import(fusecl_device *device, struct AHardwareBuffer *buffer, fusecl_type type,
                                   int rank, const int64_t *dims, fusecl_tensor **tensor, fusecl_error *error)
{
    if (tensor)
        *tensor = NULL;
    if (!device || !buffer || !tensor || (!dims && rank > 0))
        return error_set(error, FUSECL_INVALID_ARGUMENT,
                         "fusecl_tensor_import needs a device, a buffer, dimensions and a result");
    if (driver_is_inherited())
        return driver_refuse_fork(error);
    HostTensor form = {.type = type, .rank = rank, .dims = dims};
    Owned imported = {.cl = device->cl};
    fusecl_status status = try_import(device, buffer, &form, &imported, error);
    status = status ? status : try_create(device, &form, imported.memory, tensor, error);
    driver_release(&imported);
    return status;
}

static fusecl_status try_decode(Device *device, Arena *scratch, const void *bytes, size_t size,
                                Tensor **tensor, fusecl_error *error)
{
    ON_FAILURE (scratch->trap, error)
        return scratch->trap->status;
    return try_create(device, onnx_read_tensor(scratch, bytes, size), NULL, tensor, error);
}

fusecl_status fusecl_tensor_decode(fusecl_device *device, const void *bytes, size_t size,
                                   fusecl_tensor **tensor, fusecl_error *error)
{
    if (tensor)
        *tensor = NULL;
    if (!bytes || !tensor)
        return error_set(error, FUSECL_INVALID_ARGUMENT, "fusecl_tensor_decode needs bytes and a result");
    Trap trap;
    Arena scratch = {.trap = &trap};
    host_read(&scratch.host, device ? &device->arena.host : NULL, NULL);
    fusecl_status status = try_decode(device, &scratch, bytes, size, tensor, error);
    arena_free(&scratch);
    return status;
}

fusecl_status fusecl_tensor_resize(fusecl_tensor *tensor, fusecl_type type, int rank, const int64_t *dims,
                                   fusecl_error *error)
{
    if (!tensor || !tensor->device || (!dims && rank > 0))
        return error_set(error, FUSECL_INVALID_ARGUMENT,
                         "fusecl_tensor_resize needs a tensor of a device, and dimensions");
    if (driver_is_inherited())
        return driver_refuse_fork(error);
    Trap trap;
    ON_FAILURE (&trap, error)
        return trap.status;
    check_type(&trap, type);
    tensor_reuse(tensor, &trap, type, rank, dims);
    return FUSECL_OK;
}

const fusecl_tensor_info *fusecl_tensor_get_info(const fusecl_tensor *tensor)
{
    return tensor ? &tensor->info : NULL;
}

static fusecl_status try_map(Tensor *tensor, Access access, fusecl_error *error)
{
    if (tensor->device && driver_is_inherited())
        return driver_refuse_fork(error);
    Trap trap;
    ON_FAILURE (&trap, error)
        return trap.status;
    if (!tensor->device) {
        loose_tensor_allocate(tensor, &trap);
        return FUSECL_OK;
    }
    tensor_wait(tensor, &trap);
    if (access == ACCESS_READ)
        outcome_check(tensor->outcome, &trap);
    else if (access == ACCESS_WRITE)
        tensor_set_outcome(tensor, NULL);
    tensor_set_access(tensor, &trap, access);
    return FUSECL_OK;
}

/* An empty tensor still gives a pointer, since memcpy and its like must have one. */
static void *elements(Tensor *tensor)
{
    return tensor->info.bytes ? tensor->mapped : tensor->dims;
}

fusecl_status fusecl_tensor_read(fusecl_tensor *tensor, const void **data, fusecl_error *error)
{
    if (!tensor || !data)
        return error_set(error, FUSECL_INVALID_ARGUMENT, "fusecl_tensor_read needs a tensor and a result");
    fusecl_status status = try_map(tensor, ACCESS_READ, error);
    tensor->host_reads = !tensor->is_wrapped;
    *data = status ? NULL : elements(tensor);
    return status;
}

fusecl_status fusecl_tensor_write(fusecl_tensor *tensor, void **data, fusecl_error *error)
{
    if (!tensor || !data)
        return error_set(error, FUSECL_INVALID_ARGUMENT, "fusecl_tensor_write needs a tensor and a result");
    fusecl_status status = try_map(tensor, ACCESS_WRITE, error);
    tensor->host_writes = true;
    *data = status ? NULL : elements(tensor);
    return status;
}

fusecl_status fusecl_tensor_update(fusecl_tensor *tensor, size_t offset, const void *data, size_t size,
                                   fusecl_error *error)
{
    if (!tensor || (!data && size))
        return error_set(error, FUSECL_INVALID_ARGUMENT, "fusecl_tensor_update needs a tensor and data");
    if (offset > tensor->info.bytes || size > tensor->info.bytes - offset)
        return error_set(error, FUSECL_INVALID_ARGUMENT, "%zu bytes from %zu reach past the tensor's %zu",
                         size, offset, tensor->info.bytes);
    if (tensor->device && driver_is_inherited())
        return driver_refuse_fork(error);
    Trap trap;
    ON_FAILURE (&trap, error)
        return trap.status;
    if (size && tensor->device) {
        tensor_update(tensor, &trap, offset, data, size);
    } else if (size) {
        loose_tensor_allocate(tensor, &trap);
        memcpy((char *)tensor->mapped + offset, data, size);
    }
    return FUSECL_OK;
}

static fusecl_status try_lend(Tensor *tensor, fusecl_error *error)
{
    if (tensor->share.lines.pitch && driver_is_inherited())
        return driver_refuse_fork(error);
    Trap trap;
    ON_FAILURE (&trap, error)
        return trap.status;
    tensor_lend(tensor, &trap);
    return FUSECL_OK;
}

fusecl_status fusecl_tensor_get_memory(fusecl_tensor *tensor, cl_mem *memory, fusecl_error *error)
{
    if (!tensor || !tensor->device || !memory)
        return error_set(error, FUSECL_INVALID_ARGUMENT,
                         "fusecl_tensor_get_memory needs a tensor of a device, and a result");
    fusecl_status status = tensor->mapped ? try_map(tensor, ACCESS_NONE, error) : FUSECL_OK;
    status = status ? status : try_lend(tensor, error);
    tensor->host_reads = false;
    *memory = status ? NULL : tensor->memory;
    return status;
}

void fusecl_tensor_release(fusecl_tensor *tensor)
{
    if (tensor && !tensor->device)
        loose_tensor_destroy(tensor);
    else if (tensor && !driver_is_inherited())
        tensor_destroy(tensor);
}
