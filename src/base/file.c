/* For realpath, and for madvise, since the POSIX form of MADV_DONTNEED does nothing in glibc. */
#define _DEFAULT_SOURCE /* NOLINT */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* A watched file stays open, and a model may have a file for each of thousands of small tensors. */
enum { MAX_COPIED_BYTES = 256 << 10 };

typedef struct Mapping {
    uint8_t *address;
    size_t size;
    int descriptor;          /* -1 unless it is watched */
    const char *path, *real; /* as it was given, and resolved; the second may be NULL */
    struct stat opened;
} Mapping;

static void unmap(void *resource)
{
    const Mapping *mapping = resource;
    if (mapping->address)
        munmap(mapping->address, mapping->size);
    if (mapping->descriptor >= 0)
        close(mapping->descriptor);
}

void file_fail(Trap *trap, int cause)
{
    char text[128] = "";
    strerror_r(cause, text, sizeof text);
    const char *reason = cause == ESPIPE   ? "it is a pipe or a device, and only a regular file can be mapped"
                         : cause == ERANGE ? "the offset and length reach past its end"
                                           : text;
    fail(trap, cause == ENOMEM ? FUSECL_OUT_OF_MEMORY : FUSECL_IO_ERROR, "cannot read the file: %s", reason);
}

const char *file_resolve(Arena *arena, const char *path)
{
    char real[PATH_MAX];
    return realpath(path, real) ? arena_printf(arena, "%s", real) : NULL;
}

/* ---- Watching ---- */

static bool is_same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* A writer can put the time of modification back, but not that of the last change of status. The latter also
 * moves when the file is renamed, deleted, linked or given away, which leaves its bytes alone. */
static bool has_changed(const Mapping *mapping)
{
    const struct stat *then = &mapping->opened;
    struct stat now, named;
    if (fstat(mapping->descriptor, &now) || now.st_size != then->st_size ||
        !is_same_time(now.st_mtim, then->st_mtim))
        return true;
    return !is_same_time(now.st_ctim, then->st_ctim) && now.st_nlink == then->st_nlink &&
           now.st_mode == then->st_mode && now.st_uid == then->st_uid && now.st_gid == then->st_gid &&
           mapping->real && !stat(mapping->real, &named) && named.st_ino == now.st_ino;
}

_Noreturn static void fail_as_changed(const Mapping *mapping, Trap *trap)
{
    trap->subject = mapping->path;
    fail(trap, FUSECL_IO_ERROR, "the file has changed since it was opened: load the model again");
}

/* Files are stamped by a clock that ticks every 10 ms at worst, so a write just after another would not show.
 */
static void outwait_tick(struct timespec written)
{
    const double tick = 0.011;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    double age = difftime(now.tv_sec, written.tv_sec) + 1e-9 * (double)(now.tv_nsec - written.tv_nsec);
    if (age >= 0 && age < tick)
        nanosleep(&(struct timespec){.tv_nsec = (long)(1e9 * (tick - age))}, NULL);
}

static void read_part(const Mapping *mapping, Trap *trap, size_t offset, size_t size, uint8_t *to)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(mapping->descriptor, to + done, size - done, (off_t)(offset + done));
        if (count < 0 && errno != EINTR) {
            trap->subject = mapping->path;
            file_fail(trap, errno);
        }
        if (!count)
            fail_as_changed(mapping, trap);
        done += count < 0 ? 0 : (size_t)count;
    }
    if (has_changed(mapping))
        fail_as_changed(mapping, trap);
}

static bool holds(const void *resource, const void *data)
{
    const Mapping *mapping = resource;
    return mapping->descriptor >= 0 && (uintptr_t)data - (uintptr_t)mapping->address < mapping->size;
}

bool file_is_watched(const Arena *files, const void *data)
{
    return files && arena_find(files, unmap, holds, data);
}

static bool is_stale(const void *resource, const void *unused)
{
    (void)unused;
    const Mapping *mapping = resource;
    return mapping->descriptor >= 0 && has_changed(mapping);
}

void file_check(const Arena *files, Trap *trap)
{
    const Mapping *stale = files ? arena_find(files, unmap, is_stale, NULL) : NULL;
    if (stale)
        fail_as_changed(stale, trap);
}

const void *file_fetch(const Arena *files, Trap *trap, const void *data, size_t size, void *room)
{
    const Mapping *mapping = files ? arena_find(files, unmap, holds, data) : NULL;
    if (!mapping)
        return data;
    read_part(mapping, trap, (size_t)((const uint8_t *)data - mapping->address), size, room);
    return room;
}

/* ---- Mapping ---- */

static Mapping *mapping_create(Arena *arena)
{
    Mapping *mapping = arena_resource(arena, sizeof *mapping, unmap);
    mapping->descriptor = -1;
    return mapping;
}

static uint64_t measure(Mapping *mapping, Trap *trap, int descriptor)
{
    if (fstat(descriptor, &mapping->opened))
        file_fail(trap, errno);
    if (!S_ISREG(mapping->opened.st_mode))
        file_fail(trap, S_ISDIR(mapping->opened.st_mode) ? EISDIR : ESPIPE);
    return (uint64_t)mapping->opened.st_size;
}

static MappedFile map(Mapping *mapping, Trap *trap, int descriptor, uint64_t offset, uint64_t size)
{
    if (size > SIZE_MAX / 2)
        file_fail(trap, EFBIG);
    if (!size)
        return (MappedFile){(const uint8_t *)"", 0};
    size_t lead = (size_t)(offset % (uint64_t)sysconf(_SC_PAGESIZE));
    uint8_t *address =
        mmap(NULL, lead + (size_t)size, PROT_READ, MAP_PRIVATE, descriptor, (off_t)(offset - lead));
    if (address == MAP_FAILED)
        file_fail(trap, errno);
    mapping->address = address;
    mapping->size = lead + (size_t)size;
    return (MappedFile){address + lead, (size_t)size};
}

MappedFile file_map(Arena *arena, const char *path)
{
    Mapping *mapping = mapping_create(arena);
    mapping->path = arena_printf(arena, "%s", path);
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    mapping->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (mapping->descriptor < 0)
        file_fail(arena->trap, errno);
    uint64_t size = measure(mapping, arena->trap, mapping->descriptor);
    if (size > MAX_COPIED_BYTES) {
        mapping->real = file_resolve(arena, path);
        outwait_tick(mapping->opened.st_ctim);
        return map(mapping, arena->trap, mapping->descriptor, 0, size);
    }
    uint8_t *copy = arena_alloc(arena, (size_t)size, 1);
    read_part(mapping, arena->trap, 0, (size_t)size, copy);
    close(mapping->descriptor);
    mapping->descriptor = -1;
    return (MappedFile){copy, (size_t)size};
}

MappedFile file_map_part(Arena *arena, int descriptor, uint64_t offset, uint64_t length)
{
    Mapping *mapping = mapping_create(arena);
    uint64_t whole = measure(mapping, arena->trap, descriptor);
    if (offset > whole || length > whole - offset)
        file_fail(arena->trap, ERANGE);
    return map(mapping, arena->trap, descriptor, offset, length);
}

static bool return_pages(const void *resource, const void *unused)
{
    (void)unused;
    const Mapping *mapping = resource;
    if (mapping->address)
        madvise(mapping->address, mapping->size, MADV_DONTNEED);
    return false;
}

void file_return_pages(const Arena *files)
{
    if (files)
        arena_find(files, unmap, return_pages, NULL);
}
