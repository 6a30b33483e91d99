#include "runtime/ceilings.h"

static fusecl_status try_measure(Device *device, Arena *scratch, double *flops, double *bytes,
                                 fusecl_error *error)
{
    ON_FAILURE (scratch->trap, error)
        return scratch->trap->status;
    ceilings_measure(device, scratch, flops, bytes);
    return FUSECL_OK;
}

fusecl_status fusecl_device_measure(fusecl_device *device, double *flops_per_second, double *bytes_per_second,
                                    fusecl_error *error)
{
    if (!device || !flops_per_second || !bytes_per_second)
        return error_set(error, FUSECL_INVALID_ARGUMENT,
                         "fusecl_device_measure needs a device and two results");
    Trap trap;
    Arena scratch = {.host = device->arena.host, .trap = &trap};
    fusecl_status status = try_measure(device, &scratch, flops_per_second, bytes_per_second, error);
    arena_free(&scratch);
    return status;
}
