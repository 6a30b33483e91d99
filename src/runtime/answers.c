#include "runtime/answers.h"

enum { MAX_ANSWERS = 1 << 14 }; /* beyond which the oldest go */
static const char FORMAT[] = "choices, version 1";

static const Answer *find(const Answers *answers, uint64_t key)
{
    for (int i = 0; i < answers->count; i++)
        if (answers->at[i].key == key)
            return &answers->at[i];
    return NULL;
}

uint32_t answers_find(const Answers *answers, uint64_t key, const uint32_t *codes, int count)
{
    const Answer *answer = find(answers, key);
    for (int i = 0; answer && i < count; i++)
        if (codes[i] == answer->code)
            return codes[i];
    return codes[0];
}

Answers answers_merge(Arena *arena, Answers fresh, Answers old)
{
    Answers all = {COPY_ARRAY(arena, Answer, fresh.at, fresh.count), fresh.count, fresh.count};
    for (int i = 0; i < old.count && all.count < MAX_ANSWERS; i++)
        if (!find(&fresh, old.at[i].key))
            PUSH(arena, all, old.at[i]);
    return all;
}

static Answers read_entry(const Device *device, Arena *locked)
{
    size_t size;
    const void *entry = cache_read(&device->cache, locked, device_cache_key(device, FORMAT), &size);
    int count = entry && size <= MAX_ANSWERS * sizeof(Answer) ? (int)(size / sizeof(Answer)) : 0;
    return (Answers){(Answer *)entry, count, count};
}

Answers answers_read(Device *device, Arena *arena)
{
    if (!cache_exists(&device->cache))
        return (Answers){0};
    Arena *locked = arena_child(arena);
    device_lock(device, locked);
    Answers answers = answers_merge(arena, read_entry(device, locked), (Answers){0});
    arena_free(locked);
    return answers;
}

void answers_write(Device *device, Arena *scratch, Answers answers)
{
    Arena *locked = arena_child(scratch);
    device_lock(device, locked);
    Answers all = answers_merge(locked, answers, read_entry(device, locked));
    cache_write(&device->cache, locked, device_cache_key(device, FORMAT), all.at,
                (size_t)all.count * sizeof(Answer));
    arena_free(locked);
}
