/* A map from strings to pointers. A zeroed one is empty. */
#ifndef FUSECL_MODEL_NAMES_H
#define FUSECL_MODEL_NAMES_H

#include "base/table.h"

typedef struct Names {
    Table table;
} Names;

/* Where the name's pointer is kept, or NULL if it was never added. */
void **names_find(const Names *names, const char *name);
/* Returns false, and changes nothing, if the name is there already. The string must outlive the map. */
bool names_add(Arena *arena, Names *names, const char *name, void *item);

#endif
