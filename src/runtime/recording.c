/* The extension is provisional, and OpenCL's headers declare whichever version they came with, or none. So
 * its functions are declared here. These five are the same in every version that probe.c accepts. */
#include "runtime/recording.h"

typedef struct CommandBuffer *CommandBuffer;
typedef cl_uint SyncPoint;

struct Recording {
    CommandBuffer buffer;
    Owned owned; /* its queue */
    CommandBuffer (*create)(cl_uint queue_count, const cl_command_queue *queues, const cl_ulong *properties,
                            cl_int *code);
    cl_int (*add_kernel)(CommandBuffer buffer, cl_command_queue queue, const cl_ulong *properties,
                         cl_kernel kernel, cl_uint rank, const size_t *offset, const size_t *global,
                         const size_t *local, cl_uint wait_count, const SyncPoint *waits, SyncPoint *done,
                         void *handle);
    cl_int (*finalise)(CommandBuffer buffer);
    cl_int (*enqueue)(cl_uint queue_count, cl_command_queue *queues, CommandBuffer buffer, cl_uint wait_count,
                      const cl_event *waits, cl_event *done);
    cl_int (*release)(CommandBuffer buffer);
};

static bool find_functions(Recording *r, const Device *device)
{
#define FIND(field, name)                                                                 \
    (r->field = (__typeof__(r->field))device->cl->GetExtensionFunctionAddressForPlatform( \
         device->hardware.platform, name))
    return FIND(create, "clCreateCommandBufferKHR") && FIND(add_kernel, "clCommandNDRangeKernelKHR") &&
           FIND(finalise, "clFinalizeCommandBufferKHR") && FIND(enqueue, "clEnqueueCommandBufferKHR") &&
           FIND(release, "clReleaseCommandBufferKHR");
#undef FIND
}

/* Unlike a launch, it does not keep its arguments alive. So the queue is finished before they can go. */
static void release_recording(void *resource)
{
    Recording *r = resource;
    driver_release(&r->owned);
    if (r->buffer)
        r->release(r->buffer);
}

Recording *recording_make(Arena *arena, cl_command_queue queue, Command *const *commands, int count)
{
    const Device *device = commands[0]->device;
    Recording *r = arena_resource(arena, sizeof *r, release_recording);
    if (!find_functions(r, device) || device->cl->RetainCommandQueue(queue))
        return NULL;
    r->owned = (Owned){.cl = device->cl, .queue = queue};
    cl_int code;
    r->buffer = r->create(1, &queue, NULL, &code);
    /* Each waits for the one before, since early versions do not promise the order of the queue. */
    SyncPoint last = 0, next = 0;
    for (int i = 0; !code && i < count; i++, last = next) {
        size_t global = command_prepare(commands[i], arena->trap), local = (size_t)commands[i]->local_size;
        code = r->add_kernel(r->buffer, NULL, NULL, commands[i]->kernel, 1, NULL, &global, &local, i > 0,
                             i ? &last : NULL, &next, NULL);
    }
    return code || r->finalise(r->buffer) ? NULL : r;
}

/* Before version 0.9.8, one that is pending is refused. */
bool recording_enqueue(const Recording *recording, Trap *trap)
{
    cl_int code = recording->enqueue(0, NULL, recording->buffer, 0, NULL, NULL);
    if (code != CL_INVALID_OPERATION)
        driver_check(trap, code, "launch recorded kernels");
    return code == CL_SUCCESS;
}
