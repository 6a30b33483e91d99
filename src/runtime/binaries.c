#include "runtime/binaries.h"

#include <string.h>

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

static Binary take_binary(const Device *device, Arena *scratch, cl_program program)
{
    const Driver *cl = device->cl;
    size_t bytes = 0;
    if (cl->GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, 0, NULL, &bytes))
        return (Binary){0};
    size_t count = bytes / sizeof(size_t), *sizes = NEW_ARRAY(scratch, size_t, count);
    size_t own = find_binary(device, scratch, program, count);
    if (own == count || cl->GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, bytes, sizes, NULL) ||
        !sizes[own])
        return (Binary){0};
    unsigned char **binaries = NEW_ARRAY(scratch, unsigned char *, count);
    for (size_t i = 0; i < count; i++)
        binaries[i] = arena_alloc(scratch, sizes[i], 1);
    if (cl->GetProgramInfo(program, CL_PROGRAM_BINARIES, count * sizeof *binaries, binaries, NULL))
        return (Binary){0};
    return (Binary){binaries[own], sizes[own]};
}

void binary_save(const Device *device, Arena *scratch, cl_program program, CacheKey key)
{
    Binary binary = take_binary(device, scratch, program);
    if (binary.size)
        cache_write(&device->cache, scratch, key, binary.bytes, binary.size);
}

/* ---- PoCL ----
 *
 * A binary of PoCL's must run at any work-group size, so before it gives one, or even its size, it compiles
 * every kernel once more, into a general form that we would never launch. It does not do that for a program
 * that is compiled but not yet linked. The binary is then an archive whose one file is LLVM bitcode, and
 * PoCL also accepts bare bitcode as a binary. By its hash it finds the machine code in its own cache. From
 * source it would find the same, but only after preprocessing a megabyte of headers for each program. */

bool binary_is_bitcode(Binary binary)
{
    static const char MAGIC[] = "BC\xC0\xDE";
    return binary.size >= strlen(MAGIC) && !memcmp(binary.bytes, MAGIC, strlen(MAGIC));
}

/* In the archive, a file's name is followed by its size, in four bytes, and then by its contents. */
static Binary find_file(Binary archive, const char *name)
{
    uint32_t size;
    for (size_t at = 0, start; (start = at + strlen(name) + sizeof size) <= archive.size; at++) {
        memcpy(&size, archive.bytes + start - sizeof size, sizeof size);
        if (!memcmp(archive.bytes + at, name, strlen(name)) && size <= archive.size - start)
            return (Binary){archive.bytes + start, size};
    }
    return (Binary){0};
}

Binary binary_compile_bitcode(const Device *device, Arena *scratch, const char *source, const char *options)
{
    const Driver *cl = device->cl;
    Owned *object = driver_own(scratch, cl);
    cl_int code;
    object->program = cl->CreateProgramWithSource(device->context, 1, &source, NULL, &code);
    if (code ||
        cl->CompileProgram(object->program, 1, &device->hardware.id, options, 0, NULL, NULL, NULL, NULL))
        return (Binary){0};
    Binary file = find_file(take_binary(device, scratch, object->program), "/program.bc");
    return binary_is_bitcode(file) ? file : (Binary){0};
}
