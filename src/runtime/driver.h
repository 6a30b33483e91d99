/* The OpenCL driver. It is opened at run time, so that an application still starts where there is none. */
#ifndef FUSECL_RUNTIME_DRIVER_H
#define FUSECL_RUNTIME_DRIVER_H

#include "base/arena.h"

#include <CL/cl.h>

#define DRIVER_FUNCTIONS(X)      \
    X(GetPlatformIDs)            \
    X(GetPlatformInfo)           \
    X(GetDeviceIDs)              \
    X(GetDeviceInfo)             \
    X(CreateContext)             \
    X(ReleaseContext)            \
    X(CreateCommandQueue)        \
    X(ReleaseCommandQueue)       \
    X(CreateBuffer)              \
    X(CreateSubBuffer)           \
    X(RetainMemObject)           \
    X(ReleaseMemObject)          \
    X(CreateProgramWithSource)   \
    X(CreateProgramWithBinary)   \
    X(GetProgramInfo)            \
    X(BuildProgram)              \
    X(GetProgramBuildInfo)       \
    X(RetainProgram)             \
    X(ReleaseProgram)            \
    X(CreateKernel)              \
    X(GetKernelWorkGroupInfo)    \
    X(SetKernelArg)              \
    X(ReleaseKernel)             \
    X(EnqueueNDRangeKernel)      \
    X(EnqueueMapBuffer)          \
    X(EnqueueUnmapMemObject)     \
    X(EnqueueMarkerWithWaitList) \
    X(GetEventProfilingInfo)     \
    X(ReleaseEvent)              \
    X(Finish)

typedef struct Driver {
    void *library;
#define X(name) __typeof__(cl##name) *name;
    DRIVER_FUNCTIONS(X)
#undef X
} Driver;

/* What a message about a missing driver or device advises. */
extern const char DRIVER_REMEDY[];

const Driver *driver_open(Arena *arena);
/* The address of any of its functions, such as "clFlush", or NULL. */
void *driver_function(const Driver *cl, const char *name);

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

#endif
