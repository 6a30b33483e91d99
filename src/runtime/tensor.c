#include "runtime/tensor.h"

#include <inttypes.h>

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
        device->cl->EnqueueUnmapMemObject(device->queue, tensor->memory, tensor->mapped,
                                          tensor->pending != NULL, tensor->pending ? &tensor->pending : NULL,
                                          NULL);
        device->cl->Finish(device->queue);
    }
    driver_release(&(Owned){.cl = device->cl, .memory = tensor->memory, .event = tensor->pending});
    outcome_release(tensor->outcome);
    device->arena.host.deallocate(device->arena.host.user, tensor);
    device_release(device);
}

void tensor_reshape(Tensor *tensor, Trap *trap, Type type, int rank, const int64_t *dims, const void *data)
{
    Device *device = tensor->device;
    int64_t count = dims_count(trap, FUSECL_INVALID_ARGUMENT, rank, dims), bytes = type_bytes(type, count);
    if (tensor->is_wrapped && (uint64_t)bytes > tensor->capacity)
        fail(trap, FUSECL_INVALID_ARGUMENT,
             "a tensor of %" PRId64 " bytes does not fit in the application's buffer of %zu", bytes,
             tensor->capacity);
    if (data || (uint64_t)bytes > tensor->capacity) {
        /* A discrete GPU would take this flag to mean the host's memory, and read it across the bus. */
        cl_mem_flags place = device->hardware.shares_memory ? CL_MEM_ALLOC_HOST_PTR : 0;
        cl_mem memory = device_allocate(device, trap, CL_MEM_READ_WRITE | place, bytes, data);
        driver_release(&(Owned){.cl = device->cl, .memory = tensor->memory});
        tensor->memory = memory;
        tensor->capacity = (size_t)bytes;
        tensor->allocation = 1 + atomic_fetch_add(&device->allocations, 1);
    }
    for (int axis = 0; axis < rank; axis++)
        tensor->dims[axis] = dims[axis];
    tensor->info = (fusecl_tensor_info){type, rank, tensor->dims, (size_t)count, (size_t)bytes};
}

void tensor_wrap(Tensor *tensor, Trap *trap, cl_mem memory)
{
    const Driver *cl = tensor->device->cl;
    cl_context context = NULL;
    cl_mem_object_type type = 0;
    cl_mem_flags flags = 0;
    cl->GetMemObjectInfo(memory, CL_MEM_CONTEXT, sizeof context, &context, NULL);
    cl->GetMemObjectInfo(memory, CL_MEM_TYPE, sizeof type, &type, NULL);
    cl->GetMemObjectInfo(memory, CL_MEM_FLAGS, sizeof flags, &flags, NULL);
    cl->GetMemObjectInfo(memory, CL_MEM_SIZE, sizeof tensor->capacity, &tensor->capacity, NULL);
    cl->GetMemObjectInfo(memory, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof tensor->parent, &tensor->parent, NULL);
    cl->GetMemObjectInfo(memory, CL_MEM_OFFSET, sizeof tensor->offset, &tensor->offset, NULL);
    if (flags & CL_MEM_USE_HOST_PTR)
        cl->GetMemObjectInfo(memory, CL_MEM_HOST_PTR, sizeof tensor->host, &tensor->host, NULL);
    if (context != tensor->device->context || type != CL_MEM_OBJECT_BUFFER)
        fail(trap, FUSECL_INVALID_ARGUMENT,
             "the application's memory is not a buffer of this device's context");
    if (flags & CL_MEM_WRITE_ONLY)
        fail(trap, FUSECL_INVALID_ARGUMENT,
             "the application's buffer is CL_MEM_WRITE_ONLY, but kernels read outputs too");
    driver_check(trap, cl->RetainMemObject(memory), "use the application's buffer");
    tensor->memory = memory;
    tensor->is_wrapped = true;
    tensor->is_read_only = flags & CL_MEM_READ_ONLY;
    tensor->allocation = 1 + atomic_fetch_add(&tensor->device->allocations, 1);
}

static cl_mem root_of(const Tensor *tensor)
{
    return tensor->parent ? tensor->parent : tensor->memory;
}

bool tensor_overlaps(const Tensor *a, const Tensor *b)
{
    if (a == b || !a->memory || !b->memory)
        return a == b;
    if (root_of(a) == root_of(b))
        return a->offset < b->offset + b->capacity && b->offset < a->offset + a->capacity;
    uintptr_t p = (uintptr_t)a->host, q = (uintptr_t)b->host;
    return p && q && p < q + b->capacity && q < p + a->capacity;
}

void tensor_set_pending(Tensor *tensor, cl_event event)
{
    if (event)
        tensor->device->cl->RetainEvent(event);
    driver_release(&(Owned){.cl = tensor->device->cl, .event = tensor->pending});
    tensor->pending = event;
}

void tensor_set_outcome(Tensor *tensor, Outcome *outcome)
{
    outcome_release(tensor->outcome);
    tensor->outcome = outcome_retain(outcome);
}

void tensor_await(Tensor *tensor, Trap *trap, cl_command_queue queue)
{
    if (tensor->pending)
        driver_check(trap, tensor->device->cl->EnqueueBarrierWithWaitList(queue, 1, &tensor->pending, NULL),
                     "wait for an earlier run");
    tensor_set_pending(tensor, NULL);
}

void tensor_wait(Tensor *tensor, Trap *trap)
{
    cl_int code = tensor->pending ? tensor->device->cl->WaitForEvents(1, &tensor->pending) : CL_SUCCESS;
    tensor_set_pending(tensor, NULL);
    driver_check(trap, code, "finish an earlier run");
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

void tensor_unmap_now(Tensor *tensor, Trap *trap)
{
    tensor_unmap(tensor, trap, tensor->device->queue);
    driver_check(trap, tensor->device->cl->Finish(tensor->device->queue), "unmap a tensor");
}
