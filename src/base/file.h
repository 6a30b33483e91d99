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
MappedFile file_map_part(Arena *arena, int descriptor, uint64_t offset, uint64_t length);

/* Takes the pages of an arena's files out of the process's memory. They come back if they are read again. */
void file_return_pages(const Arena *arena);

#endif
