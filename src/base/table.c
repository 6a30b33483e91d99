#include "base/table.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

typedef struct TableSlot {
    uint64_t hash;
    void *item;
} TableSlot;

uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size)
{
    return XXH64(bytes, size, seed);
}

uint64_t hash_string(const char *string)
{
    return hash_bytes(0, string, strlen(string));
}

uint64_t hash_mix(uint64_t seed, uint64_t value)
{
    const uint64_t both[] = {seed, value};
    return XXH3_64bits(both, sizeof both);
}

struct Digest {
    XXH64_state_t state;
};

Digest *digest_create(Arena *arena)
{
    Digest *digest = NEW(arena, Digest);
    XXH64_reset(&digest->state, 0);
    return digest;
}

void digest_add(Digest *digest, const void *bytes, size_t size)
{
    XXH64_update(&digest->state, bytes, size);
}

uint64_t digest_value(const Digest *digest)
{
    return XXH64_digest(&digest->state);
}

void *table_find(const Table *table, uint64_t hash, bool (*same)(const void *item, const void *key),
                 const void *key)
{
    for (uint64_t probe = hash; table->count; probe++) {
        const TableSlot *slot = &table->slots[probe & (table->capacity - 1)];
        if (!slot->item || (slot->hash == hash && (!same || same(slot->item, key))))
            return slot->item;
    }
    return NULL;
}

static void place(Table *table, TableSlot slot)
{
    uint64_t probe = slot.hash;
    while (table->slots[probe & (table->capacity - 1)].item)
        probe++;
    table->slots[probe & (table->capacity - 1)] = slot;
    table->count++;
}

void table_add(Arena *arena, Table *table, uint64_t hash, void *item)
{
    if (2 * table->count >= table->capacity) {
        Table larger = {.capacity = table->capacity ? 4 * table->capacity : 32};
        larger.slots = NEW_ARRAY(arena, TableSlot, larger.capacity);
        for (size_t i = 0; i < table->capacity; i++)
            if (table->slots[i].item)
                place(&larger, table->slots[i]);
        *table = larger;
    }
    place(table, (TableSlot){hash, item});
}
