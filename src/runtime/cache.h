/* Entries that save work, in a folder that any number of processes may share, or in the application's store.
 * Losing one costs only time, so trouble with the folder is a warning in the log, and never a failure. */
#ifndef FUSECL_RUNTIME_CACHE_H
#define FUSECL_RUNTIME_CACHE_H

#include "base/file.h"

typedef struct Cache {
    const char *folder;
    uint64_t limit; /* on the bytes of all its entries */
    size_t (*get)(void *user, const char *key, void *data, size_t capacity);
    void (*put)(void *user, const char *key, const void *data, size_t size);
    void *user;
} Cache;

typedef struct CacheKey {
    uint64_t words[2];
} CacheKey;

Cache cache_open(Arena *arena, const fusecl_device_options *options);

static inline bool cache_exists(const Cache *cache)
{
    return cache->folder || cache->get;
}

/* A key that also depends on `text`. Start from zero. */
CacheKey cache_key(CacheKey key, const char *text);

/* NULL if the entry is missing, damaged, or of another version. */
const void *cache_read(const Cache *cache, Arena *scratch, CacheKey key, size_t *size);
/* Replaces the entry in one step, and drops the least recently used ones beyond the limit. */
void cache_write(const Cache *cache, Arena *scratch, CacheKey key, const void *data, size_t size);

/* The same in a folder, for entries too large to hold in memory. The mapping lasts as long as `arena`, and
 * has no bytes where cache_read would give NULL. */
MappedFile cache_map(const Cache *cache, Arena *arena, Arena *scratch, CacheKey key, uint64_t *checksum);

/* The bytes that must follow this many of an entry's, for the next to be aligned in its file. */
int64_t cache_padding(uint64_t size, int64_t alignment);

/* An entry that is being written. It is dropped if `scratch` is freed first. */
typedef struct Draft Draft;
/* For at most `size` bytes; NULL if that is past the limit. */
Draft *cache_begin(const Cache *cache, Arena *scratch, CacheKey key, uint64_t size);
void draft_add(Draft *draft, const void *data, size_t size);
/* Adds that much padding. */
void draft_align(Draft *draft, int64_t alignment);
void draft_finish(Draft *draft);

#endif
