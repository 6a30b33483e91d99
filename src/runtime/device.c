#include "runtime/device.h"

#include "base/host.h"
#include "runtime/binaries.h"

#include <fusecl/opencl.h>
#include <inttypes.h>

/* From cl_khr_priority_hints and cl_qcom_priority_hint. */
enum { QUEUE_PRIORITY_KHR = 0x1096, QUEUE_PRIORITY_LOW_KHR = 1 << 2 };
enum { CONTEXT_PRIORITY_QCOM = 0x40C9, CONTEXT_PRIORITY_LOW_QCOM = 0x40CC };

static void destroy_mutex(void *mutex)
{
    mutex_destroy(mutex);
}

static cl_context create_context(const Device *device, Arena *arena)
{
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                          (cl_context_properties)device->hardware.platform, 0, 0, 0};
    if (device->low_priority && device->hardware.has_context_priority) {
        properties[2] = CONTEXT_PRIORITY_QCOM;
        properties[3] = CONTEXT_PRIORITY_LOW_QCOM;
    }
    Owned *owned = driver_own(arena, device->cl);
    cl_int code;
    owned->context = device->cl->CreateContext(properties, 1, &device->hardware.id, NULL, NULL, &code);
    driver_check(arena->trap, code, "open the device");
    return owned->context;
}

static void check_queue(const Device *device, Trap *trap, cl_command_queue queue)
{
    cl_context context = NULL;
    cl_device_id id = NULL;
    cl_command_queue_properties properties = 0;
    device->cl->GetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL);
    device->cl->GetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof id, &id, NULL);
    device->cl->GetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
    if (context != device->context || id != device->hardware.id)
        fail(trap, FUSECL_INVALID_ARGUMENT, "the application's queue is of another context or device");
    if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        fail(trap, FUSECL_INVALID_ARGUMENT, "the application's queue must be in order");
}

static void share_objects(Device *device, Arena *arena, const fusecl_opencl *opencl)
{
    if (!opencl->context || !opencl->device)
        fail(arena->trap, FUSECL_INVALID_ARGUMENT,
             "the application's OpenCL objects lack a context or a device");
    device->hardware = probe_device(arena, device->cl, opencl->device);
    Owned *owned = driver_own(arena, device->cl);
    driver_check(arena->trap, device->cl->RetainContext(opencl->context), "use the application's context");
    device->context = owned->context = opencl->context;
    if (!opencl->queue)
        return;
    check_queue(device, arena->trap, opencl->queue);
    driver_check(arena->trap, device->cl->RetainCommandQueue(opencl->queue), "use the application's queue");
    device->queue = owned->queue = opencl->queue;
    device->has_one_queue = true;
}

Device *device_open(Arena *arena, const fusecl_device_options *options)
{
    Device *device = NEW(arena, Device);
    device->cache = cache_open(arena, options);
    if (options->plan_cache_bytes && !options->cache_folder)
        fail(arena->trap, FUSECL_INVALID_ARGUMENT, "plan_cache_bytes needs a cache_folder");
    if (options->plan_cache_bytes)
        device->plans = (Cache){.folder = arena_printf(arena, "%s/plans", options->cache_folder),
                                .limit = options->plan_cache_bytes};
    device->low_priority = options->low_priority;
    device->cl = driver_open(arena, options->library);
    if (options->opencl) {
        share_objects(device, arena, options->opencl);
    } else {
        device->hardware = *probe_choose(arena, probe_devices(arena, device->cl), options->name);
        device->context = create_context(device, arena);
    }
    if (!device->hardware.has_full_floats)
        host_log(&arena->host, FUSECL_LOG_WARNING,
                 "this device lacks infinities, NaN or rounding to nearest, which kernels rely on: verify "
                 "each model on it");
    device->queue = device_queue(device, arena, 0);
    device->mutex = arena_resource(arena, sizeof(Mutex), destroy_mutex);
    *device->mutex = (Mutex)MUTEX_INITIALIZER;
    atomic_init(&device->references, 1);
    atomic_init(&device->allocations, 0);

    device->arena = *arena;
    device->arena.trap = NULL;
    *arena = arena_like(arena);
    return device;
}

Device *device_retain(Device *device)
{
    atomic_fetch_add(&device->references, 1);
    return device;
}

static void try_save_all(Device *device, Arena *scratch)
{
    ON_FAILURE (scratch->trap, NULL)
        return;
    device_lock(device, scratch);
    for (; device->unsaved; device->unsaved = device->unsaved->next)
        binary_save(device, scratch, device->unsaved->program, device->unsaved->key);
}

void device_save_programs(Device *device)
{
    Trap trap;
    Arena scratch = {.host = device->arena.host, .trap = &trap};
    if (device->hardware.saving == SAVE_AFTER_LAUNCH && cache_exists(&device->cache))
        try_save_all(device, &scratch);
    arena_free(&scratch);
}

void device_release(Device *device)
{
    if (!device || driver_is_inherited() || atomic_fetch_sub(&device->references, 1) != 1)
        return;
    arena_free(&device->arena);
}

static void unlock(void *resource)
{
    Device *device = *(Device **)resource;
    device->arena.trap = NULL;
    mutex_unlock(device->mutex);
}

void device_lock(Device *device, Arena *scratch)
{
    *(Device **)arena_resource(scratch, sizeof device, unlock) = device;
    mutex_lock(device->mutex);
    device->arena.trap = scratch->trap;
}

typedef struct Farewell {
    void (*callback)(cl_context context);
    cl_context context;
} Farewell;

static void say_farewell(void *resource)
{
    Farewell *farewell = resource;
    farewell->callback(farewell->context);
}

void device_on_closing(Device *device, Arena *scratch, void (*callback)(cl_context context))
{
    Arena *locked = arena_child(scratch);
    device_lock(device, locked);
    if (!table_find(&device->farewells, (uintptr_t)callback, NULL, NULL)) {
        Farewell *farewell = arena_resource(&device->arena, sizeof *farewell, say_farewell);
        *farewell = (Farewell){callback, device->context};
        table_add(&device->arena, &device->farewells, (uintptr_t)callback, farewell);
    }
    arena_free(locked);
}

/* Some drivers crash on a binary that is not their own. */
CacheKey device_cache_key(const Device *device, const char *text)
{
    const fusecl_device_info *info = &device->hardware.info;
    const char *parts[] = {info->platform, info->vendor, info->name, info->driver, info->versions, text};
    CacheKey key = {{sizeof(void *)}};
    for (int i = 0; i < COUNT_OF(parts); i++)
        key = cache_key(key, parts[i]);
    return key;
}

cl_command_queue device_queue(const Device *device, Arena *arena, cl_command_queue_properties properties)
{
    if (device->has_one_queue && !properties)
        return device->queue;
    if (properties & CL_QUEUE_PROFILING_ENABLE && device->hardware.hangs_when_timed)
        fail(arena->trap, FUSECL_UNSUPPORTED, "this device's driver hangs when it is asked to time its work");
    const Driver *cl = device->cl;
    const cl_ulong low[] = {CL_QUEUE_PROPERTIES, properties, QUEUE_PRIORITY_KHR, QUEUE_PRIORITY_LOW_KHR, 0};
    Owned *owned = driver_own(arena, cl);
    cl_int code;
    owned->queue =
        device->low_priority && device->hardware.has_queue_priority
            ? cl->CreateCommandQueueWithProperties(device->context, device->hardware.id, low, &code)
            : cl->CreateCommandQueue(device->context, device->hardware.id, properties, &code);
    driver_check(arena->trap, code, "create a command queue");
    return owned->queue;
}

cl_mem device_allocate(const Device *device, Trap *trap, cl_mem_flags flags, int64_t bytes, const void *data)
{
    if (!bytes)
        return NULL;
    if (bytes > device->hardware.target.max_allocation)
        fail(trap, FUSECL_OUT_OF_MEMORY,
             "a tensor of %" PRId64 " bytes is larger than the %" PRId64
             " that the device can allocate at once",
             bytes, device->hardware.target.max_allocation);
    cl_int code;
    cl_mem memory = device->cl->CreateBuffer(device->context, flags | (data ? CL_MEM_COPY_HOST_PTR : 0),
                                             (size_t)bytes, (void *)data, &code);
    driver_check(trap, code, "allocate memory on the device");
    return memory;
}

cl_mem site_cut(const Device *device, Trap *trap, Site site, int64_t bytes)
{
    cl_buffer_region region = {(size_t)site.offset, (size_t)bytes};
    cl_int code;
    cl_mem memory = device->cl->CreateSubBuffer(site.root, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &code);
    driver_check(trap, code, "place a tensor on the device");
    return memory;
}

Site site_of(const Device *device, Trap *trap, cl_mem memory)
{
    const Driver *cl = device->cl;
    cl_mem root;
    size_t offset;
    cl_int code = cl->GetMemObjectInfo(memory, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof root, &root, NULL);
    code = code ? code : cl->GetMemObjectInfo(memory, CL_MEM_OFFSET, sizeof offset, &offset, NULL);
    driver_check(trap, code, "find where weights lie");
    return (Site){root ? root : memory, (int64_t)offset};
}
