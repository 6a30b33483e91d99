#include "runtime/choices.h"

enum { MAX_CHOICES = 1 << 14 }; /* beyond which the oldest go */
static const char FORMAT[] = "choices, version 1";

static const Choice *find(const Choices *choices, uint64_t key)
{
    for (int i = 0; i < choices->count; i++)
        if (choices->at[i].key == key)
            return &choices->at[i];
    return NULL;
}

uint32_t choices_find(const Choices *choices, uint64_t key, const uint32_t *codes, int count)
{
    const Choice *choice = find(choices, key);
    for (int i = 0; choice && i < count; i++)
        if (codes[i] == choice->code)
            return codes[i];
    return codes[0];
}

Choices choices_merge(Arena *arena, Choices fresh, Choices old)
{
    Choices all = {COPY_ARRAY(arena, Choice, fresh.at, fresh.count), fresh.count, fresh.count};
    for (int i = 0; i < old.count && all.count < MAX_CHOICES; i++)
        if (!find(&fresh, old.at[i].key))
            PUSH(arena, all, old.at[i]);
    return all;
}

static Choices read_entry(const Device *device, Arena *locked)
{
    size_t size;
    const void *entry = cache_read(&device->cache, locked, device_cache_key(device, FORMAT), &size);
    int count = entry && size <= MAX_CHOICES * sizeof(Choice) ? (int)(size / sizeof(Choice)) : 0;
    return (Choices){(Choice *)entry, count, count};
}

Choices choices_read(Device *device, Arena *arena)
{
    if (!cache_exists(&device->cache))
        return (Choices){0};
    Arena *locked = arena_child(arena);
    device_lock(device, locked);
    Choices choices = choices_merge(arena, read_entry(device, locked), (Choices){0});
    arena_free(locked);
    return choices;
}

void choices_write(Device *device, Arena *scratch, Choices choices)
{
    Arena *locked = arena_child(scratch);
    device_lock(device, locked);
    Choices all = choices_merge(locked, choices, read_entry(device, locked));
    cache_write(&device->cache, locked, device_cache_key(device, FORMAT), all.at,
                (size_t)all.count * sizeof(Choice));
    arena_free(locked);
}
