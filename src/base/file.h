/* Files, mapped for reading. */
#ifndef FUSECL_BASE_FILE_H
#define FUSECL_BASE_FILE_H

#include "base/arena.h"

typedef struct MappedFile {
    const uint8_t *bytes; /* not NULL, even for an empty file */
    size_t size;
} MappedFile;

/* The mapping lasts as long as the arena. A failure gives the cause alone, so name the file in the trap's
 * subject. */
MappedFile file_map(Arena *arena, const char *path);

#endif
