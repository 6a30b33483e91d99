#include "model/names.h"

#include <string.h>

typedef struct Entry {
    const char *name;
    void *item;
} Entry;

static bool has_name(const void *entry, const void *name)
{
    return !strcmp(((const Entry *)entry)->name, name);
}

void **names_find(const Names *names, const char *name)
{
    Entry *entry = table_find(&names->table, hash_string(name), has_name, name);
    return entry ? &entry->item : NULL;
}

bool names_add(Arena *arena, Names *names, const char *name, void *item)
{
    if (names_find(names, name))
        return false;
    table_add(arena, &names->table, hash_string(name), COPY_ARRAY(arena, Entry, (&(Entry){name, item}), 1));
    return true;
}
