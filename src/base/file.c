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

/* Returns 0, or an errno. */
static int map_descriptor(int descriptor, Mapping *mapping)
{
    struct stat status;
    if (fstat(descriptor, &status))
        return errno;
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? EISDIR : ESPIPE;
    if ((uint64_t)status.st_size > SIZE_MAX / 2)
        return EFBIG;
    if (!status.st_size)
        return 0;
    void *address = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (address == MAP_FAILED)
        return errno;
    *mapping = (Mapping){address, (size_t)status.st_size};
    return 0;
}

MappedFile file_map(Arena *arena, const char *path)
{
    Mapping *mapping = arena_resource(arena, sizeof *mapping, unmap);
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    int cause = descriptor < 0 ? errno : map_descriptor(descriptor, mapping);
    if (descriptor >= 0)
        close(descriptor);
    if (cause) {
        char reason[128] = "it is a pipe or a device, and only a regular file can be mapped";
        if (cause != ESPIPE)
            strerror_r(cause, reason, sizeof reason);
        fail(arena->trap, cause == ENOMEM ? FUSECL_OUT_OF_MEMORY : FUSECL_IO_ERROR,
             "cannot read the file: %s", reason);
    }
    return (MappedFile){mapping->address ? mapping->address : (const void *)"", mapping->size};
}
