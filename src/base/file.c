#include "base/file.h"

#include "base/system.h"

#include <errno.h>
#include <string.h>

/* A watched file stays open, and a model may have a file for each of thousands of small tensors. */
enum { MAX_COPIED_BYTES = 256 << 10 };

typedef struct Mapping {
    uint8_t *address;
    size_t size;
    int descriptor;          /* -1 unless it is watched */
    const char *path, *real; /* as it was given, and resolved; the second may be NULL */
    FileStatus opened;
} Mapping;

static void unmap(void *resource)
{
    const Mapping *mapping = resource;
    if (mapping->address)
        system_unmap(mapping->address, mapping->size);
    if (mapping->descriptor >= 0)
        system_close(mapping->descriptor);
}

void file_fail(Trap *trap, int cause)
{
    char room[MAX_CAUSE];
    const char *reason = cause == ESPIPE   ? "it is a pipe or a device, and only a regular file can be mapped"
                         : cause == ERANGE ? "the offset and length reach past its end"
                                           : system_cause(cause, room);
    fail(trap, cause == ENOMEM ? FUSECL_OUT_OF_MEMORY : FUSECL_IO_ERROR, "cannot read the file: %s", reason);
}

/* ---- Watching ---- */

/* A writer can put the time of modification back, but not that of the last change of status. The latter also
 * moves when the file is renamed, deleted, linked or given away, which leaves its bytes alone. */
static bool has_changed(const Mapping *mapping)
{
    const FileStatus *then = &mapping->opened;
    FileStatus now, named;
    if (!system_status(mapping->descriptor, &now) || now.size != then->size || now.modified != then->modified)
        return true;
    return now.changed != then->changed && !memcmp(now.standing, then->standing, sizeof now.standing) &&
           mapping->real && system_status_of(mapping->real, &named) && named.identity == now.identity;
}

_Noreturn static void fail_as_changed(const Mapping *mapping, Trap *trap)
{
    trap->subject = mapping->path;
    fail(trap, FUSECL_IO_ERROR, "the file has changed since it was opened: load the model again");
}

/* Files are stamped by a clock that ticks every 10 ms at worst, so a write just after another would not show.
 */
static void outwait_tick(int64_t written)
{
    const uint64_t tick = 11000000, age = (uint64_t)system_date() - (uint64_t)written;
    if (age < tick)
        system_sleep((int64_t)(tick - age));
}

static void read_part(const Mapping *mapping, Trap *trap, size_t offset, size_t size, uint8_t *to)
{
    for (size_t done = 0; done < size;) {
        int64_t count = system_read(mapping->descriptor, to + done, size - done, offset + done);
        if (count < 0) {
            trap->subject = mapping->path;
            file_fail(trap, errno);
        }
        if (!count)
            fail_as_changed(mapping, trap);
        done += (size_t)count;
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
    if (!system_status(descriptor, &mapping->opened))
        file_fail(trap, errno);
    if (mapping->opened.fault)
        file_fail(trap, mapping->opened.fault);
    return mapping->opened.size;
}

static MappedFile map(Mapping *mapping, Trap *trap, int descriptor, uint64_t offset, uint64_t size)
{
    if (size > SIZE_MAX / 2)
        file_fail(trap, EFBIG);
    if (!size)
        return (MappedFile){(const uint8_t *)"", 0};
    size_t lead = (size_t)(offset % system_map_unit());
    uint8_t *address = system_map(descriptor, offset - lead, lead + (size_t)size);
    if (!address)
        file_fail(trap, errno);
    mapping->address = address;
    mapping->size = lead + (size_t)size;
    return (MappedFile){address + lead, (size_t)size};
}

MappedFile file_map(Arena *arena, const char *path)
{
    Mapping *mapping = mapping_create(arena);
    mapping->path = arena_printf(arena, "%s", path);
    mapping->descriptor = system_open(path);
    if (mapping->descriptor < 0)
        file_fail(arena->trap, errno);
    uint64_t size = measure(mapping, arena->trap, mapping->descriptor);
    if (size > MAX_COPIED_BYTES) {
        mapping->real = system_resolve(arena, path);
        outwait_tick(mapping->opened.changed);
        return map(mapping, arena->trap, mapping->descriptor, 0, size);
    }
    uint8_t *copy = arena_alloc(arena, (size_t)size, 1);
    read_part(mapping, arena->trap, 0, (size_t)size, copy);
    system_close(mapping->descriptor);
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
        system_return_pages(mapping->address, mapping->size);
    return false;
}

void file_return_pages(const Arena *files)
{
    if (files)
        arena_find(files, unmap, return_pages, NULL);
}
