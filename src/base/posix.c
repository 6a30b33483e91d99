/* For realpath, and for madvise, since the POSIX form of MADV_DONTNEED does nothing in glibc. */
#define _DEFAULT_SOURCE /* NOLINT */
#include "base/system.h"

#ifndef _WIN32
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { SECOND = 1000000000 };

/* ---- Threads, time and libraries ---- */

void mutex_lock(Mutex *mutex)
{
    pthread_mutex_lock(mutex);
}

void mutex_unlock(Mutex *mutex)
{
    pthread_mutex_unlock(mutex);
}

void mutex_destroy(Mutex *mutex)
{
    pthread_mutex_destroy(mutex);
}

int64_t system_process(void)
{
    return getpid();
}

/* A file's date may be any number. */
static int64_t nanoseconds_of(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec);
}

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return nanoseconds_of(now);
}

int64_t system_date(void)
{
    return read_clock(CLOCK_REALTIME);
}

int64_t system_clock(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

void system_sleep(int64_t nanoseconds)
{
    nanosleep(&(struct timespec){(time_t)(nanoseconds / SECOND), (long)(nanoseconds % SECOND)}, NULL);
}

void *system_load(Arena *arena, const char *library, const char **cause)
{
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!handle)
        *cause = arena_printf(arena, "%s", dlerror());
    return handle;
}

void *system_symbol(void *library, const char *name)
{
    return dlsym(library, name);
}

void system_unload(void *library)
{
    dlclose(library);
}

const char *system_cause(int cause, char room[MAX_CAUSE])
{
    *room = '\0';
    strerror_r(cause, room, MAX_CAUSE);
    return room;
}

/* ---- Paths ---- */

bool system_is_separator(char c)
{
    return c == '/';
}

bool system_is_rooted(const char *path)
{
    return *path == '/';
}

const char *system_resolve(Arena *arena, const char *path)
{
    char real[PATH_MAX];
    return realpath(path, real) ? arena_printf(arena, "%s", real) : NULL;
}

static bool describe(const struct stat *s, FileStatus *status)
{
    *status = (FileStatus){.fault = S_ISREG(s->st_mode)   ? 0
                                    : S_ISDIR(s->st_mode) ? EISDIR
                                                          : ESPIPE,
                           .size = (uint64_t)s->st_size,
                           .identity = s->st_ino,
                           .modified = nanoseconds_of(s->st_mtim),
                           .changed = nanoseconds_of(s->st_ctim),
                           .standing = {(uint32_t)s->st_nlink, s->st_mode, s->st_uid, s->st_gid}};
    return true;
}

bool system_status_of(const char *path, FileStatus *status)
{
    struct stat s;
    return !lstat(path, &s) && describe(&s, status);
}

void system_touch(const char *path)
{
    utimensat(AT_FDCWD, path, NULL, 0);
}

bool system_rename(const char *from, const char *to)
{
    return !rename(from, to);
}

void system_remove(const char *path)
{
    unlink(path);
}

void system_make_folder(const char *path)
{
    mkdir(path, S_IRWXU);
}

static void close_folder(void *resource)
{
    if (*(DIR **)resource)
        closedir(*(DIR **)resource);
}

FileNames system_list(Arena *arena, const char *folder)
{
    DIR **open = arena_resource(arena, sizeof(DIR *), close_folder);
    *open = opendir(folder);
    FileNames names = {0};
    for (struct dirent *file; *open && (file = readdir(*open));)
        PUSH(arena, names, arena_printf(arena, "%s", file->d_name));
    return names;
}

/* ---- Open files ---- */

int system_open(const char *path)
{
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

int system_create(char *path)
{
    return mkstemp(path);
}

bool system_close(int file)
{
    return !close(file);
}

bool system_status(int file, FileStatus *status)
{
    struct stat s;
    return !fstat(file, &s) && describe(&s, status);
}

int64_t system_read(int file, void *data, size_t size, uint64_t offset)
{
    ssize_t count;
    do
        count = pread(file, data, size, (off_t)offset);
    while (count < 0 && errno == EINTR);
    return count;
}

int64_t system_write(int file, const void *data, size_t size, uint64_t offset)
{
    ssize_t count;
    do
        count = pwrite(file, data, size, (off_t)offset);
    while (count < 0 && errno == EINTR);
    return count;
}

size_t system_map_unit(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

void *system_map(int file, uint64_t offset, size_t size)
{
    void *address = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, (off_t)offset);
    return address == MAP_FAILED ? NULL : address;
}

void system_unmap(void *address, size_t size)
{
    munmap(address, size);
}

void system_return_pages(void *address, size_t size)
{
    madvise(address, size, MADV_DONTNEED);
}

void system_prefer_huge_pages(void *address, size_t size)
{
#ifdef MADV_HUGEPAGE
    size_t page = system_map_unit(), skipped = -(uintptr_t)address % page;
    if (size > skipped)
        madvise((char *)address + skipped, (size - skipped) / page * page, MADV_HUGEPAGE);
#else
    (void)address, (void)size;
#endif
}
#endif
