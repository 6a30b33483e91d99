#include "runtime/tensor.h"

Tensor *tensor_create(Device *device, Trap *trap)
{
    const fusecl_host *host = &device->arena.host;
    Tensor *tensor = host->allocate(host->user, sizeof *tensor);
    if (!tensor)
        fail(trap, FUSECL_OUT_OF_MEMORY, "out of host memory, asking for %zu bytes", sizeof *tensor);
    *tensor = (Tensor){.device = device_retain(device),
                       .info = {.type = FUSECL_FLOAT32, .rank = 1, .dims = tensor->dims}};
    return tensor;
}

void tensor_destroy(Tensor *tensor)
{
    Device *device = tensor->device;
    if (tensor->mapped) {
        device->cl->EnqueueUnmapMemObject(device->queue, tensor->memory, tensor->mapped, 0, NULL, NULL);
        device->cl->Finish(device->queue);
    }
    driver_release(&(Owned){.cl = device->cl, .memory = tensor->memory});
    device->arena.host.deallocate(device->arena.host.user, tensor);
    device_release(device);
}

void tensor_reshape(Tensor *tensor, Trap *trap, Type type, int rank, const int64_t *dims, const void *data)
{
    Device *device = tensor->device;
    int64_t count = dims_count(trap, FUSECL_INVALID_ARGUMENT, rank, dims), bytes = type_bytes(type, count);
    if (data || (uint64_t)bytes > tensor->capacity) {
        cl_mem memory = device_allocate(device, trap, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, bytes, data);
        driver_release(&(Owned){.cl = device->cl, .memory = tensor->memory});
        tensor->memory = memory;
        tensor->capacity = (size_t)bytes;
        tensor->allocation = 1 + atomic_fetch_add(&device->allocations, 1);
    }
    for (int axis = 0; axis < rank; axis++)
        tensor->dims[axis] = dims[axis];
    tensor->info = (fusecl_tensor_info){type, rank, tensor->dims, (size_t)count, (size_t)bytes};
}

void tensor_map(Tensor *tensor, Trap *trap, cl_command_queue queue, Access access, bool wait)
{
    if (tensor->access == access || !tensor->info.bytes)
        return;
    tensor_unmap(tensor, trap, queue);
    cl_map_flags flags = access == ACCESS_READ ? CL_MAP_READ : CL_MAP_WRITE_INVALIDATE_REGION;
    cl_int code;
    void *mapped = tensor->device->cl->EnqueueMapBuffer(queue, tensor->memory, wait, flags, 0,
                                                        tensor->info.bytes, 0, NULL, NULL, &code);
    driver_check(trap, code, "map a tensor");
    tensor->mapped = mapped;
    tensor->access = access;
}

void tensor_unmap(Tensor *tensor, Trap *trap, cl_command_queue queue)
{
    if (!tensor->mapped)
        return;
    driver_check(
        trap, tensor->device->cl->EnqueueUnmapMemObject(queue, tensor->memory, tensor->mapped, 0, NULL, NULL),
        "unmap a tensor");
    tensor->mapped = NULL;
    tensor->access = ACCESS_NONE;
}
