#include "runtime/binaries.h"

/* Which of a program's `count` binaries is this device's, or `count` for none. There is one for each device
 * of the context, although PoCL leaves out those that the program was not built for. */
static size_t find_binary(const Device *device, Arena *scratch, cl_program program, size_t count)
{
    if (count == 1)
        return 0;
    cl_device_id *ids = NEW_ARRAY(scratch, cl_device_id, count);
    device->cl->GetProgramInfo(program, CL_PROGRAM_DEVICES, count * sizeof *ids, ids, NULL);
    size_t index = 0;
    while (index < count && ids[index] != device->hardware.id)
        index++;
    return index;
}

void binary_save(const Device *device, Arena *scratch, const Unsaved *unsaved)
{
    const Driver *cl = device->cl;
    size_t bytes = 0;
    if (cl->GetProgramInfo(unsaved->program, CL_PROGRAM_BINARY_SIZES, 0, NULL, &bytes))
        return;
    size_t count = bytes / sizeof(size_t), *sizes = NEW_ARRAY(scratch, size_t, count);
    size_t own = find_binary(device, scratch, unsaved->program, count);
    if (own == count || cl->GetProgramInfo(unsaved->program, CL_PROGRAM_BINARY_SIZES, bytes, sizes, NULL) ||
        !sizes[own])
        return;
    unsigned char **binaries = NEW_ARRAY(scratch, unsigned char *, count);
    for (size_t i = 0; i < count; i++)
        binaries[i] = arena_alloc(scratch, sizes[i], 1);
    if (!cl->GetProgramInfo(unsaved->program, CL_PROGRAM_BINARIES, count * sizeof *binaries, binaries, NULL))
        cache_write(&device->cache, scratch, unsaved->key, binaries[own], sizes[own]);
}
