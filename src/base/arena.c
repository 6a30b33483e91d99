#include "base/arena.h"

#include <limits.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>

/* Under AddressSanitizer each allocation is a chunk of its own, so that overruns show. */
#ifdef __SANITIZE_ADDRESS__
enum { CHUNK_BYTES = 0 };
#else
enum { CHUNK_BYTES = 32 << 10 };
#endif

typedef struct Chunk {
    struct Chunk *next;
    alignas(max_align_t) char memory[];
} Chunk;

typedef struct Cleanup {
    struct Cleanup *next;
    void (*run)(void *resource);
    alignas(max_align_t) char resource[];
} Cleanup;

Arena arena_like(const Arena *other)
{
    return (Arena){.host = other->host, .trap = other->trap};
}

void arena_free(Arena *arena)
{
    Arena old = *arena;
    *arena = arena_like(&old);
    for (Cleanup *cleanup = old.cleanups; cleanup; cleanup = cleanup->next)
        cleanup->run(cleanup->resource);
    while (old.chunks) {
        Chunk *chunk = old.chunks;
        old.chunks = chunk->next;
        old.host.deallocate(old.host.user, chunk);
    }
}

static void free_child(void *child)
{
    arena_free(child);
}

Arena *arena_child(Arena *parent)
{
    Arena *child = arena_resource(parent, sizeof *child, free_child);
    *child = arena_like(parent);
    return child;
}

static char *add_chunk(Arena *arena, size_t bytes)
{
    Chunk *chunk = arena->host.allocate(arena->host.user, sizeof *chunk + bytes);
    if (!chunk)
        fail(arena->trap, FUSECL_OUT_OF_MEMORY, "out of host memory, asking for %zu bytes", bytes);
    chunk->next = arena->chunks;
    arena->chunks = chunk;
    return chunk->memory;
}

void *arena_alloc(Arena *arena, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
        fail(arena->trap, FUSECL_OUT_OF_MEMORY, "out of host memory, asking for %zu x %zu bytes", count,
             size);
    if (bytes + 1 > CHUNK_BYTES / 4)
        return memset(add_chunk(arena, bytes), 0, bytes);

    bytes = (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (!arena->next || bytes > (size_t)(arena->end - arena->next)) {
        arena->next = add_chunk(arena, CHUNK_BYTES);
        arena->end = arena->next + CHUNK_BYTES;
    }
    arena->next += bytes;
    return memset(arena->next - bytes, 0, bytes);
}

void *arena_copy(Arena *arena, const void *items, size_t count, size_t size)
{
    void *copy = arena_alloc(arena, count, size);
    return count && size ? memcpy(copy, items, count * size) : copy;
}

char *arena_printf(Arena *arena, const char *format, ...)
{
    char line[256]; /* most texts fit, and are formatted only once */
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(line, sizeof line, format, arguments) + 1;
    va_end(arguments);
    if (size && size <= sizeof line)
        return arena_copy(arena, line, size, 1);
    char *text = arena_alloc(arena, size + !size, 1);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

void *arena_resource(Arena *arena, size_t size, void (*cleanup)(void *resource))
{
    Cleanup *entry = arena_alloc(arena, 1, sizeof *entry + size);
    entry->next = arena->cleanups;
    entry->run = cleanup;
    arena->cleanups = entry;
    return entry->resource;
}

const void *arena_find(const Arena *arena, void (*cleanup)(void *resource),
                       bool (*matches)(const void *resource, const void *key), const void *key)
{
    for (const Cleanup *entry = arena->cleanups; entry; entry = entry->next)
        if (entry->run == cleanup && matches(entry->resource, key))
            return entry->resource;
    return NULL;
}

void *arena_grow(Arena *arena, void *items, int count, int *capacity, size_t size)
{
    if (count < *capacity)
        return items;
    if (count > INT_MAX / 2)
        fail(arena->trap, FUSECL_OUT_OF_MEMORY, "a list has grown past %d items", count);
    int larger = count ? 2 * count : 4;
    void *grown = arena_alloc(arena, (size_t)larger, size);
    *capacity = larger;
    return count ? memcpy(grown, items, (size_t)count * size) : grown;
}
