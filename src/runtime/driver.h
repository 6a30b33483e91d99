/* The OpenCL driver. It is opened at run time, so that an application still starts where there is none. */
#ifndef FUSECL_RUNTIME_DRIVER_H
#define FUSECL_RUNTIME_DRIVER_H

#include "base/arena.h"

#include <CL/cl.h>

#define DRIVER_FUNCTIONS(X)       \
    X(GetPlatformIDs)             \
    X(GetPlatformInfo)            \
    X(GetDeviceIDs)               \
    X(GetDeviceInfo)              \
    X(CreateContext)              \
    X(RetainContext)              \
    X(ReleaseContext)             \
    X(CreateCommandQueue)         \
    X(GetCommandQueueInfo)        \
    X(RetainCommandQueue)         \
    X(ReleaseCommandQueue)        \
    X(CreateBuffer)               \
    X(CreateSubBuffer)            \
    X(CreateImage)                \
    X(GetMemObjectInfo)           \
    X(RetainMemObject)            \
    X(ReleaseMemObject)           \
    X(CreateProgramWithSource)    \
    X(CreateProgramWithBinary)    \
    X(GetProgramInfo)             \
    X(CompileProgram)             \
    X(BuildProgram)               \
    X(GetProgramBuildInfo)        \
    X(RetainProgram)              \
    X(ReleaseProgram)             \
    X(CreateKernel)               \
    X(GetKernelWorkGroupInfo)     \
    X(SetKernelArg)               \
    X(ReleaseKernel)              \
    X(EnqueueNDRangeKernel)       \
    X(EnqueueCopyBuffer)          \
    X(EnqueueCopyBufferRect)      \
    X(EnqueueFillBuffer)          \
    X(EnqueueReadBuffer)          \
    X(EnqueueReadBufferRect)      \
    X(EnqueueWriteBuffer)         \
    X(EnqueueMapBuffer)           \
    X(EnqueueUnmapMemObject)      \
    X(EnqueueMarkerWithWaitList)  \
    X(EnqueueBarrierWithWaitList) \
    X(WaitForEvents)              \
    X(GetEventInfo)               \
    X(GetEventProfilingInfo)      \
    X(RetainEvent)                \
    X(ReleaseEvent)               \
    X(Flush)                      \
    X(Finish)

typedef struct Driver {
    void *library;
    void *(*find)(const char *name); /* Pixel's library exports this, and none of OpenCL's own functions */
#define X(name) __typeof__(cl##name) *name;
    DRIVER_FUNCTIONS(X)
#undef X
    /* NULL before OpenCL 2.0. */
    cl_command_queue (*CreateCommandQueueWithProperties)(cl_context context, cl_device_id device,
                                                         const cl_ulong *properties, cl_int *code);
    /* May be NULL. */
    __typeof__(clGetExtensionFunctionAddressForPlatform) *GetExtensionFunctionAddressForPlatform;
} Driver;

/* What a message about a missing driver or device advises. */
extern const char DRIVER_REMEDY[];

/* With no `library`, the first of the usual ones that has a platform. */
const Driver *driver_open(Arena *arena, const char *library);
/* The address of any of its functions, such as "clFlush", or NULL. */
void *driver_function(const Driver *cl, const char *name);

/* Whether this process was forked from one that had opened a driver. Nothing may then call the driver, or
 * take a lock that another thread may have held. So a public call that would do either returns the refusal,
 * and releasing a handle does nothing: its memory is a copy of the parent's, and goes when the process does.
 */
bool driver_is_inherited(void);
fusecl_status driver_refuse_fork(fusecl_error *error);

/* Fails unless `code` is CL_SUCCESS. `action` completes "could not". */
void driver_check(Trap *trap, cl_int code, const char *action);

/* OpenCL objects that are released with an arena. Each may be NULL. */
typedef struct Owned {
    const Driver *cl;
    cl_event event;
    cl_kernel kernel;
    cl_program program;
    cl_mem memory;
    cl_command_queue queue;
    cl_context context;
} Owned;

Owned *driver_own(Arena *arena, const Driver *cl);
/* Releases them ahead of their arena. */
void driver_release(Owned *owned);
/* It lasts as long as the arena. */
cl_kernel driver_create_kernel(Arena *arena, const Driver *cl, cl_program program, const char *name);

#endif
