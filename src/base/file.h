/* Files, mapped for reading.
 *
 * A mapping shows whatever the file holds now, and reading past the end of one that has been cut short kills
 * the process. So a file that is opened by its path is watched: its bulk is read through file_fetch, and
 * file_check goes before and after any other reading. A small one is simply copied. */
#ifndef FUSECL_BASE_FILE_H
#define FUSECL_BASE_FILE_H

#include "base/arena.h"

typedef struct MappedFile {
    const uint8_t *bytes; /* not NULL, even for an empty file */
    size_t size;
} MappedFile;

/* The mapping lasts as long as the arena. A failure gives the cause alone, so name the file in the trap's
 * subject. Only the first is watched, since the rest of the second's file is free to change. */
MappedFile file_map(Arena *arena, const char *path);
MappedFile file_map_part(Arena *arena, int descriptor, uint64_t offset, uint64_t length);

/* Says that a file cannot be read, for that errno. */
_Noreturn void file_fail(Trap *trap, int cause);

/* In the rest, `files` is the arena that they were mapped into. It may be NULL. */

bool file_is_watched(const Arena *files, const void *data);
/* Fails, naming the file, if one has changed since it was opened. */
void file_check(const Arena *files, Trap *trap);
/* Bytes that are safe to read: `data` itself or, if that lies in a watched file, a copy in `room`. Fails if
 * the file has changed. */
const void *file_fetch(const Arena *files, Trap *trap, const void *data, size_t size, void *room);
/* Takes the files' pages out of the process's memory. They come back if they are read again. */
void file_return_pages(const Arena *files);

#endif
