#include "runtime/driver.h"

#include "base/system.h"

#include <stdatomic.h>

#ifdef _WIN32
static const char *const LIBRARIES[] = {"OpenCL.dll"};

const char DRIVER_REMEDY[] = "install the driver from your GPU's maker, which has OpenCL in it";
#else
#if UINTPTR_MAX > UINT32_MAX
#define VENDOR_FOLDER "/system/vendor/lib64/"
#else
#define VENDOR_FOLDER "/system/vendor/lib/"
#endif

/* The ICD loader, then the names that phones have their drivers under. An Android application can open only
 * those that its manifest lists, so the remedy below and docs/android.md name each one. */
static const char *const LIBRARIES[] = {
    "libOpenCL.so.1",
    "libOpenCL.so",
    "libOpenCL-pixel.so",
    "libOpenCL-car.so",
    "libGLES_mali.so",
    "libmali.so",
    "libPVROCL.so",
    (VENDOR_FOLDER "libOpenCL.so"),
    (VENDOR_FOLDER "egl/libGLES_mali.so"),
};

const char DRIVER_REMEDY[] =
    "install your GPU's OpenCL driver, or PoCL to run on the CPU (on Debian and Ubuntu: "
    "apt install ocl-icd-libopencl1 pocl-opencl-icd). On Android, the manifest needs "
    "<uses-native-library android:name=\"libOpenCL.so\" android:required=\"false\"/>, and the same for "
    "libOpenCL.so.1, libOpenCL-pixel.so, libOpenCL-car.so, libGLES_mali.so, libmali.so and libPVROCL.so";
#endif

/* The process that has called a driver, or 0. This is the library's only global state. It cannot belong to a
 * handle, since what a fork breaks is global too: the child has the driver's locks and queues without its
 * threads, even after every handle has been released, and a new device would wait on them for ever. */
static _Atomic int64_t driver_process;

static const char FORK_REFUSAL[] =
    "this process was forked from one that had opened an OpenCL driver, and no driver survives a fork: start "
    "processes with spawn (in Python, multiprocessing.get_context(\"spawn\")), or fork before any device is "
    "opened or listed";

bool driver_is_inherited(void)
{
    int64_t owner = atomic_load(&driver_process);
    return owner && owner != system_process();
}

fusecl_status driver_refuse_fork(fusecl_error *error)
{
    return error_set(error, FUSECL_DEVICE_ERROR, "%s", FORK_REFUSAL);
}

static void close_driver(void *resource)
{
    Driver *cl = resource;
    if (cl->library)
        system_unload(cl->library);
    *cl = (Driver){0};
}

void *driver_function(const Driver *cl, const char *name)
{
    return cl->find ? cl->find(name) : system_symbol(cl->library, name);
}

static void enable_pixel_driver(Driver *cl)
{
    void (*enable)(void) = (void (*)(void))system_symbol(cl->library, "enableOpenCL");
    cl->find = (__typeof__(cl->find))system_symbol(cl->library, "loadOpenCLPointer");
    if (enable)
        enable();
}

/* NULL, or the name of a function that it lacks. */
static const char *find_functions(Driver *cl)
{
#define FIND(name) (cl->name = (__typeof__(cl->name))driver_function(cl, "cl" #name))
#define X(name)      \
    if (!FIND(name)) \
        return "cl" #name;
    DRIVER_FUNCTIONS(X)
#undef X
    FIND(CreateCommandQueueWithProperties);
    FIND(GetExtensionFunctionAddressForPlatform);
    return NULL;
}

/* NULL, or why the library is of no use. */
static const char *try_library(Arena *arena, Driver *cl, const char *library)
{
    /* Drivers leave threads and signal handlers behind, so their code must never be unloaded. */
    const char *cause;
    cl->library = system_load(arena, library, &cause);
    if (!cl->library)
        return cause;
    enable_pixel_driver(cl);
    const char *missing = find_functions(cl);
    if (missing)
        return arena_printf(arena, "%s has no %s", library, missing);
    atomic_store(&driver_process, system_process());
    cl_uint platforms = 0;
    cl->GetPlatformIDs(0, NULL, &platforms);
    return platforms ? NULL : arena_printf(arena, "%s finds no platform", library);
}

const Driver *driver_open(Arena *arena, const char *library)
{
    if (driver_is_inherited())
        fail(arena->trap, FUSECL_DEVICE_ERROR, "%s", FORK_REFUSAL);
    Driver *cl = arena_resource(arena, sizeof *cl, close_driver);
    const char *cause = NULL;
    bool has_opened = false; /* the first library that is there at all has the most telling cause */
    for (int i = 0; i < (library ? 1 : COUNT_OF(LIBRARIES)); i++) {
        const char *fault = try_library(arena, cl, library ? library : LIBRARIES[i]);
        if (!fault)
            return cl;
        if (!cause || (cl->library && !has_opened))
            cause = fault;
        has_opened |= cl->library != NULL;
        close_driver(cl);
    }
    fail(arena->trap, FUSECL_NO_DEVICE, "OpenCL is not available (%.1000s): %s", cause, DRIVER_REMEDY);
}

void driver_check(Trap *trap, cl_int code, const char *action)
{
    if (code == CL_OUT_OF_HOST_MEMORY || code == CL_MEM_OBJECT_ALLOCATION_FAILURE)
        fail(trap, FUSECL_OUT_OF_MEMORY, "could not %s: the driver is out of memory (OpenCL error %d)",
             action, code);
    if (code != CL_SUCCESS)
        fail(trap, FUSECL_DEVICE_ERROR, "could not %s: OpenCL error %d%s", action, code,
             code == CL_OUT_OF_RESOURCES
                 ? " (out of resources: a kernel may be too large for the device, or run too long)"
                 : "");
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

cl_kernel driver_create_kernel(Arena *arena, const Driver *cl, cl_program program, const char *name)
{
    Owned *owned = driver_own(arena, cl);
    cl_int code;
    owned->kernel = cl->CreateKernel(program, name, &code);
    driver_check(arena->trap, code, "create a kernel");
    return owned->kernel;
}
