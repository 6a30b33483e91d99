#include "runtime/driver.h"

#include <dlfcn.h>

static const char LOADER[] = "libOpenCL.so.1";

const char DRIVER_REMEDY[] =
    "install your GPU's OpenCL driver, or PoCL to run on the CPU (on Debian and Ubuntu: "
    "apt install ocl-icd-libopencl1 pocl-opencl-icd)";

static void close_driver(void *resource)
{
    Driver *cl = resource;
    if (cl->library)
        dlclose(cl->library);
}

void *driver_function(const Driver *cl, const char *name)
{
    return dlsym(cl->library, name);
}

static void *require(Trap *trap, const Driver *cl, const char *name)
{
    void *function = driver_function(cl, name);
    if (!function)
        fail(trap, FUSECL_NO_DEVICE, "%s has no %s: %s", LOADER, name, DRIVER_REMEDY);
    return function;
}

const Driver *driver_open(Arena *arena)
{
    Driver *cl = arena_resource(arena, sizeof *cl, close_driver);
    /* Drivers leave threads and signal handlers behind, so their code must never be unloaded. */
    cl->library = dlopen(LOADER, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!cl->library)
        fail(arena->trap, FUSECL_NO_DEVICE, "OpenCL is not available (%s): %s", dlerror(), DRIVER_REMEDY);
#define X(name) cl->name = (__typeof__(cl->name))require(arena->trap, cl, "cl" #name);
    DRIVER_FUNCTIONS(X)
#undef X
    return cl;
}

void driver_check(Trap *trap, cl_int code, const char *action)
{
    if (code == CL_OUT_OF_HOST_MEMORY || code == CL_MEM_OBJECT_ALLOCATION_FAILURE)
        fail(trap, FUSECL_OUT_OF_MEMORY, "could not %s: the driver is out of memory (OpenCL error %d)",
             action, code);
    if (code != CL_SUCCESS)
        fail(trap, FUSECL_DEVICE_ERROR, "could not %s: OpenCL error %d", action, code);
}

void driver_release(Owned *owned)
{
    const Driver *cl = owned->cl;
    if (owned->event)
        cl->ReleaseEvent(owned->event);
    if (owned->kernel)
        cl->ReleaseKernel(owned->kernel);
    if (owned->program)
        cl->ReleaseProgram(owned->program);
    if (owned->memory)
        cl->ReleaseMemObject(owned->memory);
    if (owned->queue) {
        cl->Finish(owned->queue);
        cl->ReleaseCommandQueue(owned->queue);
    }
    if (owned->context)
        cl->ReleaseContext(owned->context);
    *owned = (Owned){.cl = cl};
}

static void release_owned(void *resource)
{
    driver_release(resource);
}

Owned *driver_own(Arena *arena, const Driver *cl)
{
    Owned *owned = arena_resource(arena, sizeof *owned, release_owned);
    owned->cl = cl;
    return owned;
}
