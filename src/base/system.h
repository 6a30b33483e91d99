/* All that the library asks of the operating system: posix.c or windows.c has the answers. Paths are UTF-8. A
 * call that fails gives -1, NULL or false, and sets errno. */
#ifndef FUSECL_BASE_SYSTEM_H
#define FUSECL_BASE_SYSTEM_H

#include "base/arena.h"

/* ---- Threads, time and libraries ---- */

#ifdef _WIN32
typedef struct Mutex {
    void *word;
} Mutex;
#define MUTEX_INITIALIZER \
    {                     \
        0                 \
    }
#else
#include <pthread.h>
typedef pthread_mutex_t Mutex;
#define MUTEX_INITIALIZER PTHREAD_MUTEX_INITIALIZER
#endif

void mutex_lock(Mutex *mutex);
void mutex_unlock(Mutex *mutex);
void mutex_destroy(Mutex *mutex);

int64_t system_process(void);
/* In nanoseconds: since 1970, and on a clock that is never set. */
int64_t system_date(void);
int64_t system_clock(void);
void system_sleep(int64_t nanoseconds);

/* Its code is never unloaded. A failure sets `*cause`, and not errno. */
void *system_load(Arena *arena, const char *library, const char **cause);
void *system_symbol(void *library, const char *name);
void system_unload(void *library);

enum { MAX_CAUSE = 128 };
/* The words for an errno. */
const char *system_cause(int cause, char room[MAX_CAUSE]);

/* ---- Paths ---- */

bool system_is_separator(char c);
/* Whether it does not start from the present folder. */
bool system_is_rooted(const char *path);
/* The absolute path, with no symbolic links, and with '/' between its parts. */
const char *system_resolve(Arena *arena, const char *path);

typedef struct FileStatus {
    int fault; /* 0 for a regular file, else EISDIR or ESPIPE */
    uint64_t size, identity;
    int64_t modified, changed; /* the last dates on which its bytes changed, and anything about it did */
    uint32_t standing[4];      /* its links, its rights and its owners */
} FileStatus;

typedef VEC(const char *) FileNames;

bool system_status_of(const char *path, FileStatus *status);
/* Sets its date of modification to the present. */
void system_touch(const char *path);
/* In one step, whatever is there. */
bool system_rename(const char *from, const char *to);
void system_remove(const char *path);
/* For this user alone. */
void system_make_folder(const char *path);
FileNames system_list(Arena *arena, const char *folder);

/* ---- Open files ---- */

/* For reading. It does not wait for the writer of a pipe. */
int system_open(const char *path);
/* A new file for this user alone. The last six characters of `path` are changed to make it new. */
int system_create(char *path);
bool system_close(int file);
bool system_status(int file, FileStatus *status);
/* They may move fewer bytes, and return how many. */
int64_t system_read(int file, void *data, size_t size, uint64_t offset);
int64_t system_write(int file, const void *data, size_t size, uint64_t offset);

/* A mapping is for reading, and starts at a multiple of this. It outlasts the descriptor. */
size_t system_map_unit(void);
void *system_map(int file, uint64_t offset, size_t size);
void system_unmap(void *address, size_t size);
/* Takes its pages out of the process's memory. They come back if they are read again. */
void system_return_pages(void *address, size_t size);
/* For memory or a mapping that is still untouched. The system is free to ignore it. */
void system_prefer_huge_pages(void *address, size_t size);

#endif
