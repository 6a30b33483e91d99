/* Hashing, and a hash set of pointers. A zeroed table is empty. */
#ifndef FUSECL_BASE_TABLE_H
#define FUSECL_BASE_TABLE_H

#include "base/arena.h"

uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size);
uint64_t hash_string(const char *string);
uint64_t hash_mix(uint64_t seed, uint64_t value);

/* The hash of bytes that come in pieces. It is what hash_bytes gives of them all, from the seed 0. */
typedef struct Digest Digest;
Digest *digest_create(Arena *arena);
void digest_add(Digest *digest, const void *bytes, size_t size);
uint64_t digest_value(const Digest *digest);

typedef struct Table {
    struct TableSlot *slots;
    size_t count, capacity;
} Table;

/* The item with this hash for which `same(item, key)` holds, or NULL. With no `same`, the hash is the key. */
void *table_find(const Table *table, uint64_t hash, bool (*same)(const void *item, const void *key),
                 const void *key);
void table_add(Arena *arena, Table *table, uint64_t hash, void *item);

#endif
