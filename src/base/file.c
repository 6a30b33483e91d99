/* For madvise, since the POSIX form of MADV_DONTNEED does nothing in glibc. */
#define _DEFAULT_SOURCE /* NOLINT */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct Mapping {
    void *address;
    size_t size;
} Mapping;

static void unmap(void *resource)
{
    const Mapping *mapping = resource;
    if (mapping->address)
        munmap(mapping->address, mapping->size);
}

/* Returns 0, or an errno. `length` is NULL for the whole file. */
static int map_descriptor(int descriptor, uint64_t offset, const uint64_t *length, Mapping *mapping,
                          MappedFile *file)
{
    struct stat status;
    if (fstat(descriptor, &status))
        return errno;
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? EISDIR : ESPIPE;
    uint64_t whole = (uint64_t)status.st_size, size = length ? *length : whole;
    if (offset > whole || size > whole - offset)
        return ERANGE;
    if (size > SIZE_MAX / 2)
        return EFBIG;
    if (!size)
        return 0;
    size_t lead = (size_t)(offset % (uint64_t)sysconf(_SC_PAGESIZE));
    uint8_t *address =
        mmap(NULL, lead + (size_t)size, PROT_READ, MAP_PRIVATE, descriptor, (off_t)(offset - lead));
    if (address == MAP_FAILED)
        return errno;
    *mapping = (Mapping){address, lead + (size_t)size};
    *file = (MappedFile){address + lead, (size_t)size};
    return 0;
}

static void check(Trap *trap, int cause)
{
    if (!cause)
        return;
    char text[128] = "";
    strerror_r(cause, text, sizeof text);
    const char *reason = cause == ESPIPE   ? "it is a pipe or a device, and only a regular file can be mapped"
                         : cause == ERANGE ? "the offset and length reach past its end"
                                           : text;
    fail(trap, cause == ENOMEM ? FUSECL_OUT_OF_MEMORY : FUSECL_IO_ERROR, "cannot read the file: %s", reason);
}

MappedFile file_map(Arena *arena, const char *path)
{
    Mapping *mapping = arena_resource(arena, sizeof *mapping, unmap);
    MappedFile file = {(const uint8_t *)"", 0};
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    int cause = descriptor < 0 ? errno : map_descriptor(descriptor, 0, NULL, mapping, &file);
    if (descriptor >= 0)
        close(descriptor);
    check(arena->trap, cause);
    return file;
}

MappedFile file_map_part(Arena *arena, int descriptor, uint64_t offset, uint64_t length)
{
    Mapping *mapping = arena_resource(arena, sizeof *mapping, unmap);
    MappedFile file = {(const uint8_t *)"", 0};
    check(arena->trap, map_descriptor(descriptor, offset, &length, mapping, &file));
    return file;
}

static void return_pages(const void *resource)
{
    const Mapping *mapping = resource;
    if (mapping->address)
        madvise(mapping->address, mapping->size, MADV_DONTNEED);
}

void file_return_pages(const Arena *arena)
{
    arena_visit(arena, unmap, return_pages);
}
