/* A folder of entries that save work, which any number of processes may share. Losing one costs only time, so
 * trouble with the folder is a warning in the log, and never a failure. */
#ifndef FUSECL_RUNTIME_CACHE_H
#define FUSECL_RUNTIME_CACHE_H

#include "base/arena.h"

typedef struct Cache {
    const char *folder; /* NULL for no cache */
    uint64_t limit;     /* on the bytes of all its entries */
} Cache;

typedef struct CacheKey {
    uint64_t words[2];
} CacheKey;

/* A key that also depends on `text`. Start from zero. */
CacheKey cache_key(CacheKey key, const char *text);

/* NULL if the entry is missing, damaged, or of another version. */
const void *cache_read(const Cache *cache, Arena *scratch, CacheKey key, size_t *size);
/* Replaces the entry in one step, and drops the least recently used ones beyond the limit. */
void cache_write(const Cache *cache, Arena *scratch, CacheKey key, const void *data, size_t size);

#endif
