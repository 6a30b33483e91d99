/* The cache's reader, on a file and on an application's store. It may accept only what it would write. */
#include "runtime/cache.h"
#include "base/host.h"
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct Entry {
    const uint8_t *bytes;
    size_t size;
} Entry;

static size_t get(void *user, const char *key __attribute__((unused)), void *data, size_t capacity)
{
    const Entry *entry = user;
    if (entry->size && entry->size <= capacity)
        memcpy(data, entry->bytes, entry->size);
    return entry->size;
}

static void expect(void *user, const char *key __attribute__((unused)), const void *data, size_t size)
{
    const Entry *entry = user;
    if (size != entry->size || memcmp(data, entry->bytes, size) != 0)
        abort();
}

static bool accepts(Arena *arena, const Cache *cache, const Cache *store)
{
    size_t size;
    const void *data = cache_read(cache, arena, (CacheKey){0}, &size);
    if (data)
        cache_write(store, arena, (CacheKey){0}, data, size);
    return data;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    Arena arena = {0};
    host_read(&arena.host, NULL, NULL);
    char *folder =
        arena_printf(&arena, "%s/fusecl-fuzz-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    Cache store = {.limit = 1 << 20, .get = get, .put = expect, .user = &(Entry){bytes, size}};
    Cache disk = {.limit = store.limit, .folder = mkdtemp(folder)};
    const char *path = arena_printf(&arena, "%s/fusecl-%032d", folder, 0);
    FILE *file = fopen(path, "wb");
    if (!file || (fwrite(bytes, 1, size, file) != size) | fclose(file))
        abort();
    if (accepts(&arena, &store, &store) != accepts(&arena, &disk, &store))
        abort();

    /* The same bytes as an entry's contents come back whole. */
    size_t read;
    cache_write(&disk, &arena, (CacheKey){0}, bytes, size);
    const void *data = cache_read(&disk, &arena, (CacheKey){0}, &read);
    if (size < disk.limit / 2 && (!data || read != size || memcmp(data, bytes, size) != 0))
        abort();
    unlink(path);
    rmdir(folder);
    arena_free(&arena);
    return 0;
}
