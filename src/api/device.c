#include "runtime/device.h"

#include "base/host.h"
#include "schedule/schedule.h"

#include <fusecl/opencl.h>

static fusecl_status read_options(fusecl_device_options *options, const fusecl_device_options *given,
                                  fusecl_host *host, fusecl_error *error)
{
    fusecl_status status = options_read(options, sizeof *options, given, error);
    return status ? status : host_read(host, options->host, error);
}

static fusecl_status try_probe(Arena *arena, const char *library, HardwareList *list, fusecl_error *error)
{
    ON_FAILURE (arena->trap, error)
        return arena->trap->status;
    *list = probe_devices(arena, driver_open(arena, library));
    return FUSECL_OK;
}

fusecl_status fusecl_device_list(const fusecl_device_options *given,
                                 void (*visit)(void *user, const fusecl_device_info *info), void *user,
                                 fusecl_error *error)
{
    if (!visit)
        return error_set(error, FUSECL_INVALID_ARGUMENT, "fusecl_device_list needs a function to call");
    fusecl_device_options options;
    Trap trap;
    Arena arena = {.trap = &trap};
    HardwareList list = {0};
    fusecl_status status = read_options(&options, given, &arena.host, error);
    if (!status)
        status = try_probe(&arena, options.library, &list, error);
    for (int i = 0; i < list.count; i++) {
        list.at[i].info.schedule = family_name(list.at[i].target.family);
        visit(user, &list.at[i].info);
    }
    arena_free(&arena);
    return status;
}

static fusecl_status try_open(Arena *arena, const fusecl_device_options *options, Device **result,
                              fusecl_error *error)
{
    ON_FAILURE (arena->trap, error)
        return arena->trap->status;
    Device *device = *result = device_open(arena, options);
    device->hardware.info.schedule = family_name(device->hardware.target.family);
    return FUSECL_OK;
}

fusecl_status fusecl_device_open(const fusecl_device_options *given, fusecl_device **device,
                                 fusecl_error *error)
{
    if (!device)
        return error_set(error, FUSECL_INVALID_ARGUMENT, "fusecl_device_open needs a result");
    *device = NULL;
    fusecl_device_options options;
    Trap trap;
    Arena arena = {.trap = &trap};
    fusecl_status status = read_options(&options, given, &arena.host, error);
    if (!status)
        status = try_open(&arena, &options, device, error);
    arena_free(&arena);
    return status;
}

const fusecl_device_info *fusecl_device_get_info(const fusecl_device *device)
{
    return device ? &device->hardware.info : NULL;
}

fusecl_function fusecl_device_get_function(const fusecl_device *device, const char *name)
{
    return device && name ? (fusecl_function)driver_function(device->cl, name) : NULL;
}

void fusecl_device_release(fusecl_device *device)
{
    device_release(device);
}
