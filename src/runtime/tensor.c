#include "runtime/tensor.h"

#include "base/arith.h"

#include <CL/cl_ext.h>
#include <inttypes.h>

/* On PoCL, a command takes about as long as copying this much. */
enum { SMALL_BYTES = 64 << 10 };

static void *allocate(const Device *device, Trap *trap, size_t bytes)
{
    void *memory = device->arena.host.allocate(device->arena.host.user, bytes);
    if (!memory)
        fail(trap, FUSECL_OUT_OF_MEMORY, "out of host memory, asking for %zu bytes", bytes);
    return memory;
}

static void deallocate(const Device *device, void *memory)
{
    if (memory)
        device->arena.host.deallocate(device->arena.host.user, memory);
}

Tensor *tensor_create(Device *device, Trap *trap)
{
    Tensor *tensor = allocate(device, trap, sizeof *tensor);
    *tensor = (Tensor){.device = device_retain(device),
                       .info = {.type = FUSECL_FLOAT32, .rank = 1, .dims = tensor->dims}};
    return tensor;
}

void tensor_destroy(Tensor *tensor)
{
    Device *device = tensor->device;
    if (tensor->mapped && tensor->mapped != tensor->copy) {
        device->cl->EnqueueUnmapMemObject(device->queue, tensor->memory, tensor->mapped,
                                          tensor->pending != NULL, tensor->pending ? &tensor->pending : NULL,
                                          NULL);
        device->cl->Finish(device->queue);
    }
    if (tensor->copy && tensor->pending) /* that run may be still to send it */
        device->cl->WaitForEvents(1, &tensor->pending);
    driver_release(&(Owned){.cl = device->cl, .memory = tensor->memory, .event = tensor->pending});
    share_leave(&tensor->share);
    outcome_release(tensor->outcome);
    deallocate(device, tensor->copy);
    deallocate(device, tensor);
    device_release(device);
}

static cl_mem create_memory(const Device *device, Trap *trap, int64_t bytes, const void *data)
{
    /* A discrete GPU would take this flag to mean the host's memory, and read it across the bus. */
    cl_mem_flags place = device->hardware.shares_memory ? CL_MEM_ALLOC_HOST_PTR : 0;
    return device_allocate(device, trap, CL_MEM_READ_WRITE | place, bytes, data);
}

static void replace_memory(Tensor *tensor, cl_mem memory, int64_t bytes)
{
    share_leave(&tensor->share);
    driver_release(&(Owned){.cl = tensor->device->cl, .memory = tensor->memory});
    tensor->memory = memory;
    tensor->capacity = (size_t)bytes;
    tensor->allocation = 1 + atomic_fetch_add(&tensor->device->allocations, 1);
}

void tensor_reserve(Tensor *tensor, Trap *trap, int64_t bytes)
{
    if (tensor->is_wrapped && (uint64_t)bytes > tensor->capacity)
        fail(trap, FUSECL_INVALID_ARGUMENT,
             "a tensor of %" PRId64 " bytes does not fit in the application's buffer of %zu", bytes,
             tensor->capacity);
    if ((uint64_t)bytes > tensor->capacity || !share_has_all(&tensor->share))
        replace_memory(tensor, create_memory(tensor->device, trap, bytes, NULL), bytes);
    else
        share_leave(&tensor->share);
}

void tensor_label(Tensor *tensor, Trap *trap, Type type, int rank, const int64_t *dims)
{
    int64_t count = dims_count(trap, FUSECL_INVALID_ARGUMENT, rank, dims);
    for (int axis = 0; axis < rank; axis++)
        tensor->dims[axis] = dims[axis];
    tensor->info =
        (fusecl_tensor_info){type, rank, tensor->dims, (size_t)count, (size_t)type_bytes(type, count)};
}

void tensor_reshape(Tensor *tensor, Trap *trap, Type type, int rank, const int64_t *dims, const void *data)
{
    int64_t bytes = type_bytes(type, dims_count(trap, FUSECL_INVALID_ARGUMENT, rank, dims));
    if (data)
        replace_memory(tensor, create_memory(tensor->device, trap, bytes, data), bytes);
    else
        tensor_reserve(tensor, trap, bytes);
    tensor_label(tensor, trap, type, rank, dims);
}

void tensor_reuse(Tensor *tensor, Trap *trap, Type type, int rank, const int64_t *dims)
{
    int64_t bytes = type_bytes(type, dims_count(trap, FUSECL_INVALID_ARGUMENT, rank, dims));
    if (tensor->access != ACCESS_WRITE || (uint64_t)bytes > tensor->mapped_bytes)
        tensor_set_access(tensor, trap, ACCESS_NONE);
    tensor_set_outcome(tensor, NULL);
    tensor_reshape(tensor, trap, type, rank, dims, NULL);
}

void tensor_append(Tensor *tensor, Trap *trap, cl_command_queue queue, int64_t kept, const Tensor *other,
                   int64_t bytes)
{
    Device *device = tensor->device;
    const Driver *cl = device->cl;
    int64_t total = kept + bytes;
    tensor_unmap(tensor, trap, queue);
    if ((uint64_t)total > tensor->capacity) {
        int64_t room = max64(total, min64(2 * kept, device->hardware.target.max_allocation));
        Owned old = {.cl = cl, .memory = tensor->memory};
        tensor->memory = device_allocate(device, trap, CL_MEM_READ_WRITE, room, NULL);
        tensor->capacity = (size_t)room;
        tensor->allocation = 1 + atomic_fetch_add(&device->allocations, 1);
        cl_int code =
            cl->EnqueueCopyBuffer(queue, old.memory, tensor->memory, 0, 0, (size_t)kept, 0, NULL, NULL);
        driver_release(&old);
        driver_check(trap, code, "move a loop's outputs");
    }
    driver_check(trap,
                 cl->EnqueueCopyBuffer(queue, other->memory, tensor->memory, 0, (size_t)kept, (size_t)bytes,
                                       0, NULL, NULL),
                 "add to a loop's outputs");
    tensor_reshape(tensor, trap, FUSECL_UINT8, 1, &total, NULL);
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
    if (flags & CL_MEM_USE_HOST_PTR &&
        !(flags & CL_MEM_EXT_HOST_PTR_QCOM)) /* which is no address of elements */
        cl->GetMemObjectInfo(memory, CL_MEM_HOST_PTR, sizeof tensor->host, &tensor->host, NULL);
    if (context != tensor->device->context || type != CL_MEM_OBJECT_BUFFER)
        fail(trap, FUSECL_INVALID_ARGUMENT,
             "the application's memory is not a buffer of this device's context");
    if (flags & CL_MEM_WRITE_ONLY)
        fail(trap, FUSECL_INVALID_ARGUMENT,
             "the application's buffer is CL_MEM_WRITE_ONLY, but kernels read outputs too");
    driver_check(trap, cl->RetainMemObject(memory), "use the application's buffer");
    tensor->memory = memory;
    tensor->is_wrapped = tensor->is_lent = true;
    tensor->is_read_only = flags & CL_MEM_READ_ONLY;
    tensor->allocation = 1 + atomic_fetch_add(&tensor->device->allocations, 1);
}

static cl_mem root_of(const Tensor *tensor)
{
    return tensor->parent ? tensor->parent : tensor->memory;
}

bool tensor_overlaps(const Tensor *a, const Tensor *b)
{
    if (a == b || !a->is_lent || !b->is_lent || !a->memory || !b->memory)
        return a == b;
    if (root_of(a) == root_of(b))
        return a->offset < b->offset + b->capacity && b->offset < a->offset + a->capacity;
    uintptr_t p = (uintptr_t)a->host, q = (uintptr_t)b->host;
    return p && q && p < q + b->capacity && q < p + a->capacity;
}

void tensor_set_pending(Tensor *tensor, cl_event event)
{
    if (event) {
        tensor->device->cl->RetainEvent(event);
        share_pin(&tensor->share);
    }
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

/* ---- Mapping ---- */

static bool uses_copy(const Tensor *tensor)
{
    return (tensor->info.bytes <= SMALL_BYTES && !tensor->is_wrapped) || tensor->share.lines.pitch;
}

static void finish(const Tensor *tensor, Trap *trap, cl_command_queue queue)
{
    driver_check(trap, tensor->device->cl->Finish(queue), "hand over a tensor");
}

static void grow_copy(Tensor *tensor, Trap *trap, cl_command_queue queue)
{
    if (tensor->copy) /* it may be still to be sent */
        finish(tensor, trap, queue);
    size_t bytes = (size_t)max64(min64((int64_t)tensor->capacity, SMALL_BYTES), (int64_t)tensor->info.bytes);
    void *copy = allocate(tensor->device, trap, bytes);
    deallocate(tensor->device, tensor->copy);
    tensor->copy = copy;
    tensor->copy_bytes = bytes;
}

static cl_int read_into_copy(const Tensor *tensor, cl_command_queue queue, bool wait)
{
    const Driver *cl = tensor->device->cl;
    if (tensor_is_dense(tensor))
        return cl->EnqueueReadBuffer(queue, tensor->memory, wait, 0, tensor->info.bytes, tensor->copy, 0,
                                     NULL, NULL);
    Lines lines = tensor->share.lines;
    const size_t origin[3] = {0}, region[] = {(size_t)lines.width, (size_t)lines.count, 1};
    return cl->EnqueueReadBufferRect(queue, tensor->memory, wait, origin, origin, region, (size_t)lines.pitch,
                                     0, (size_t)lines.width, 0, tensor->copy, 0, NULL, NULL);
}

static void map_copy(Tensor *tensor, Trap *trap, cl_command_queue queue, Access access, bool wait)
{
    size_t bytes = tensor->info.bytes;
    if (bytes > tensor->copy_bytes)
        grow_copy(tensor, trap, queue);
    if (access == ACCESS_READ)
        driver_check(trap, read_into_copy(tensor, queue, wait), "read a tensor");
    else if (wait)
        finish(tensor, trap, queue);
    tensor->mapped = tensor->copy;
    tensor->mapped_bytes = bytes;
    tensor->access = access;
}

static void map_memory(Tensor *tensor, Trap *trap, cl_command_queue queue, cl_map_flags flags, size_t bytes,
                       bool wait)
{
    cl_int code;
    void *mapped = tensor->device->cl->EnqueueMapBuffer(queue, tensor->memory, wait, flags, 0, bytes, 0, NULL,
                                                        NULL, &code);
    driver_check(trap, code, "map a tensor");
    tensor->mapped = mapped;
    tensor->mapped_bytes = bytes;
    tensor->access = flags == CL_MAP_READ ? ACCESS_READ : ACCESS_WRITE;
}

void tensor_map(Tensor *tensor, Trap *trap, cl_command_queue queue, Access access, bool wait)
{
    if (tensor->access == access || !tensor->info.bytes)
        return;
    tensor_unmap(tensor, trap, queue);
    if (uses_copy(tensor))
        map_copy(tensor, trap, queue, access, wait);
    else
        map_memory(tensor, trap, queue, access == ACCESS_READ ? CL_MAP_READ : CL_MAP_WRITE_INVALIDATE_REGION,
                   tensor->info.bytes, wait);
}

/* Whether unmapping it takes a command. */
static bool has_to_hand_back(const Tensor *tensor)
{
    return tensor->mapped &&
           (tensor->mapped != tensor->copy || (tensor->access == ACCESS_WRITE && tensor->info.bytes));
}

void tensor_unmap(Tensor *tensor, Trap *trap, cl_command_queue queue)
{
    const Driver *cl = tensor->device->cl;
    if (has_to_hand_back(tensor))
        driver_check(trap,
                     tensor->mapped == tensor->copy
                         ? cl->EnqueueWriteBuffer(queue, tensor->memory, CL_FALSE, 0, tensor->info.bytes,
                                                  tensor->copy, 0, NULL, NULL)
                         : cl->EnqueueUnmapMemObject(queue, tensor->memory, tensor->mapped, 0, NULL, NULL),
                     "hand a tensor to the device");
    tensor->mapped = NULL;
    tensor->access = ACCESS_NONE;
}

void tensor_set_access(Tensor *tensor, Trap *trap, Access access)
{
    cl_command_queue queue = tensor->device->queue;
    tensor_wait(tensor, trap);
    if (tensor->access == access)
        return;
    bool is_busy = has_to_hand_back(tensor);
    tensor_unmap(tensor, trap, queue);
    if (is_busy)
        finish(tensor, trap, queue);
    if (access == ACCESS_WRITE)
        tensor_reserve(tensor, trap, (int64_t)tensor->info.bytes);
    if (access) /* No command is left that uses the copy, so the host may write that at once. */
        tensor_map(tensor, trap, queue, access, access == ACCESS_READ || !uses_copy(tensor));
}

void tensor_expect_read(Tensor *output, Trap *trap, cl_command_queue queue)
{
    if (output->host_reads)
        tensor_map(output, trap, queue, ACCESS_READ, false);
    output->host_reads = false;
}

void tensor_expect_write(Tensor *input, Trap *trap, cl_command_queue queue)
{
    /* Keeping the contents would cost a discrete GPU a transfer. The next shape may need all the capacity. */
    if (input->host_writes && !input->mapped && !input->is_lent && !uses_copy(input) &&
        input->device->hardware.shares_memory)
        map_memory(input, trap, queue, CL_MAP_READ | CL_MAP_WRITE, input->capacity, false);
    input->host_writes = false;
}

/* ---- Spare room, and sharing ---- */

Lines tensor_lines(const Tensor *tensor)
{
    int64_t bytes = (int64_t)tensor->info.bytes;
    return tensor->share.lines.pitch ? tensor->share.lines : (Lines){1, bytes, bytes};
}

bool tensor_is_dense(const Tensor *tensor)
{
    return tensor->share.lines.count <= 1 || tensor->share.lines.width == tensor->share.lines.pitch;
}

void tensor_lay_out(Tensor *tensor, Trap *trap, Lines lines)
{
    tensor_reserve(tensor, trap, saturating_mul(lines.count, lines.pitch));
    if (lines.count && lines.width && lines.width < lines.pitch)
        tensor->share.lines = lines;
}

static cl_int copy_lines(const Tensor *source, cl_command_queue queue, cl_mem target, Lines to)
{
    const Driver *cl = source->device->cl;
    int64_t pitch = tensor_is_dense(source) ? to.width : source->share.lines.pitch;
    if (to.count == 1 || (pitch == to.width && to.pitch == to.width))
        return cl->EnqueueCopyBuffer(queue, source->memory, target, 0, 0, source->info.bytes, 0, NULL, NULL);
    const size_t origin[3] = {0}, region[] = {(size_t)to.width, (size_t)to.count, 1};
    return cl->EnqueueCopyBufferRect(queue, source->memory, target, origin, origin, region, (size_t)pitch, 0,
                                     (size_t)to.pitch, 0, 0, NULL, NULL);
}

void tensor_copy_lines(Tensor *tensor, Trap *trap, cl_command_queue queue, Tensor *other, Lines lines)
{
    if (!other->info.bytes)
        return;
    if (other->access == ACCESS_WRITE)
        tensor_unmap(other, trap, queue);
    if (!tensor_is_dense(other) && other->share.lines.count != lines.count)
        tensor_gather(other, trap, queue);
    lines.width = (int64_t)other->info.bytes / lines.count;
    driver_check(trap, copy_lines(other, queue, tensor->memory, lines), "copy an input to an output");
}

bool tensor_share(Tensor *tensor, Trap *trap, Tensor *other, int64_t width)
{
    const Driver *cl = tensor->device->cl;
    if (!other->share.lines.pitch)
        other->share.lines = tensor_lines(other);
    if (!share_join(&tensor->share, &other->share, width, &tensor->device->arena.host, trap))
        return false;
    cl->RetainMemObject(other->memory);
    driver_release(&(Owned){.cl = cl, .memory = tensor->memory});
    tensor->memory = other->memory;
    tensor->capacity = other->capacity;
    tensor->allocation = other->allocation;
    return true;
}

void tensor_stop_sharing(Tensor *tensor)
{
    if (!tensor->share.lines.pitch)
        return;
    if (share_has_all(&tensor->share))
        share_leave(&tensor->share);
    else
        replace_memory(tensor, NULL, 0);
    tensor->dims[0] = 0;
    tensor->info = (fusecl_tensor_info){.type = tensor->info.type, .rank = 1, .dims = tensor->dims};
}

void tensor_gather(Tensor *tensor, Trap *trap, cl_command_queue queue)
{
    Lines lines = tensor->share.lines;
    lines.pitch = lines.width;
    int64_t bytes = (int64_t)tensor->info.bytes;
    Owned dense = {.cl = tensor->device->cl, .memory = create_memory(tensor->device, trap, bytes, NULL)};
    cl_int code = copy_lines(tensor, queue, dense.memory, lines);
    if (code)
        driver_release(&dense);
    driver_check(trap, code, "gather a tensor's rows");
    share_pin(&tensor->share);
    replace_memory(tensor, dense.memory, bytes);
    tensor->was_gathered = true;
}

static void take_own_memory(Tensor *tensor, Trap *trap)
{
    if (!tensor_is_dense(tensor) || !share_has_all(&tensor->share)) {
        tensor_wait(tensor, trap);
        tensor_gather(tensor, trap, tensor->device->queue);
        finish(tensor, trap, tensor->device->queue);
    }
    share_leave(&tensor->share);
}

void tensor_lend(Tensor *tensor, Trap *trap)
{
    take_own_memory(tensor, trap);
    tensor->is_lent = true;
}

void tensor_update(Tensor *tensor, Trap *trap, size_t offset, const void *data, size_t size)
{
    tensor_set_access(tensor, trap, ACCESS_NONE);
    take_own_memory(tensor, trap);
    driver_check(trap,
                 tensor->device->cl->EnqueueWriteBuffer(tensor->device->queue, tensor->memory, CL_TRUE,
                                                        offset, size, data, 0, NULL, NULL),
                 "write part of a tensor");
    finish(tensor, trap, tensor->device->queue);
}
