/* A descriptor is the C library's, so that an application can give one of its own. Nobody can write to a file
 * while it is open here, but it may be renamed or deleted. */
#include "base/system.h"

#ifdef _WIN32
#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <windows.h>

enum { MAX_UNITS = 4096, MAX_TRANSFER = 1 << 30 }; /* of UTF-16 in a path; of bytes in a call */
static const int64_t TICKS_TO_1970 = 116444736000000000;

_Static_assert(sizeof(Mutex) == sizeof(SRWLOCK), "a mutex is a slim lock");

static bool succeeds(BOOL result)
{
    if (result)
        return true;
    switch (GetLastError()) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_NAME: errno = ENOENT; break;
    case ERROR_ACCESS_DENIED: errno = EACCES; break;
    case ERROR_SHARING_VIOLATION: errno = EBUSY; break;
    case ERROR_FILE_EXISTS: errno = EEXIST; break;
    case ERROR_DISK_FULL: errno = ENOSPC; break;
    case ERROR_INVALID_HANDLE: errno = EBADF; break;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_COMMITMENT_LIMIT: errno = ENOMEM; break;
    case ERROR_FILENAME_EXCED_RANGE: errno = ENAMETOOLONG; break;
    default: errno = EIO;
    }
    return false;
}

/* A path that is not UTF-8, or is too long, becomes empty, and so names nothing. */
static const wchar_t *widen(const char *path, wchar_t room[MAX_UNITS])
{
    return MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, room, MAX_UNITS) ? room : L"";
}

#define WIDE(path) widen(path, (wchar_t[MAX_UNITS]){0})

static char *narrow(Arena *arena, const wchar_t *text)
{
    int size = WideCharToMultiByte(CP_UTF8, 0, text, -1, NULL, 0, NULL, NULL);
    char *bytes = NEW_ARRAY(arena, char, size + 1);
    WideCharToMultiByte(CP_UTF8, 0, text, -1, bytes, size, NULL, NULL);
    return bytes;
}

/* ---- Threads, time and libraries ---- */

void mutex_lock(Mutex *mutex)
{
    AcquireSRWLockExclusive((SRWLOCK *)mutex);
}

void mutex_unlock(Mutex *mutex)
{
    ReleaseSRWLockExclusive((SRWLOCK *)mutex);
}

void mutex_destroy(Mutex *mutex)
{
    (void)mutex;
}

int64_t system_process(void)
{
    return GetCurrentProcessId();
}

static int64_t nanoseconds_of(FILETIME time)
{
    return (int64_t)((((uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime) - TICKS_TO_1970) * 100);
}

int64_t system_date(void)
{
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    return nanoseconds_of(now);
}

int64_t system_clock(void)
{
    LARGE_INTEGER count, rate;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&rate);
    return (int64_t)(1e9 * (double)count.QuadPart / (double)rate.QuadPart);
}

void system_sleep(int64_t nanoseconds)
{
    Sleep((DWORD)(nanoseconds / 1000000 + 1));
}

/* The present folder is not searched, since anyone may have left a library there. */
void *system_load(Arena *arena, const char *library, const char **cause)
{
    HMODULE module = LoadLibraryExW(WIDE(library), NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    if (!module)
        *cause = arena_printf(arena, "%s cannot be loaded: Windows error %lu", library, GetLastError());
    return module;
}

void *system_symbol(void *library, const char *name)
{
    return (void *)GetProcAddress(library, name);
}

void system_unload(void *library)
{
    (void)library;
}

const char *system_cause(int cause, char room[MAX_CAUSE])
{
    strerror_s(room, MAX_CAUSE, cause);
    return cause == EBUSY ? "another program has it open for writing" : room;
}

/* ---- Paths ---- */

static HANDLE open_handle(const char *path, DWORD access, DWORD sharing, DWORD creation)
{
    HANDLE handle = CreateFileW(WIDE(path), access, sharing | FILE_SHARE_READ | FILE_SHARE_DELETE, NULL,
                                creation, FILE_FLAG_BACKUP_SEMANTICS, NULL); /* which lets it be a folder */
    return succeeds(handle != INVALID_HANDLE_VALUE) ? handle : NULL;
}

bool system_is_separator(char c)
{
    return c == '/' || c == '\\';
}

bool system_is_rooted(const char *path)
{
    return system_is_separator(*path) || strchr(path, ':');
}

const char *system_resolve(Arena *arena, const char *path)
{
    HANDLE handle = open_handle(path, 0, FILE_SHARE_WRITE, OPEN_EXISTING);
    if (!handle)
        return NULL;
    wchar_t wide[MAX_UNITS];
    DWORD length = GetFinalPathNameByHandleW(handle, wide, MAX_UNITS, 0);
    bool is_found = succeeds(length && length < MAX_UNITS);
    CloseHandle(handle);
    char *real = is_found ? narrow(arena, wide) : NULL;
    for (char *c = real; c && *c; c++)
        *c = *c == '\\' ? '/' : *c;
    return real;
}

static bool describe(HANDLE handle, FileStatus *status)
{
    BY_HANDLE_FILE_INFORMATION file;
    *status = (FileStatus){.fault = ESPIPE};
    if (handle != INVALID_HANDLE_VALUE && GetFileType(handle) != FILE_TYPE_DISK)
        return true;
    if (!succeeds(GetFileInformationByHandle(handle, &file)))
        return false;
    *status = (FileStatus){.fault = file.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? EISDIR : 0,
                           .size = (uint64_t)file.nFileSizeHigh << 32 | file.nFileSizeLow,
                           .identity = (uint64_t)file.nFileIndexHigh << 32 | file.nFileIndexLow,
                           .modified = nanoseconds_of(file.ftLastWriteTime)};
    return true;
}

bool system_status_of(const char *path, FileStatus *status)
{
    HANDLE handle = open_handle(path, 0, FILE_SHARE_WRITE, OPEN_EXISTING);
    bool is_known = handle && describe(handle, status);
    if (handle)
        CloseHandle(handle);
    return is_known;
}

void system_touch(const char *path)
{
    HANDLE handle = open_handle(path, FILE_WRITE_ATTRIBUTES, FILE_SHARE_WRITE, OPEN_EXISTING);
    if (!handle)
        return;
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    SetFileTime(handle, NULL, NULL, &now);
    CloseHandle(handle);
}

bool system_rename(const char *from, const char *to)
{
    return succeeds(MoveFileExW(WIDE(from), WIDE(to), MOVEFILE_REPLACE_EXISTING));
}

void system_remove(const char *path)
{
    DeleteFileW(WIDE(path));
}

/* It has the rights of its parent, and a user's own folders are private. */
void system_make_folder(const char *path)
{
    CreateDirectoryW(WIDE(path), NULL);
}

static void end_search(void *resource)
{
    if (*(HANDLE *)resource != INVALID_HANDLE_VALUE)
        FindClose(*(HANDLE *)resource);
}

FileNames system_list(Arena *arena, const char *folder)
{
    const char *pattern = arena_printf(arena, "%s/*", folder);
    WIN32_FIND_DATAW file;
    HANDLE *search = arena_resource(arena, sizeof *search, end_search);
    *search = FindFirstFileW(WIDE(pattern), &file);
    FileNames names = {0};
    for (bool more = *search != INVALID_HANDLE_VALUE; more; more = FindNextFileW(*search, &file))
        PUSH(arena, names, narrow(arena, file.cFileName));
    return names;
}

/* ---- Open files ---- */

static int descriptor_of(HANDLE handle)
{
    int file = handle ? _open_osfhandle((intptr_t)handle, _O_NOINHERIT) : -1;
    if (handle && file < 0)
        CloseHandle(handle);
    return file;
}

static HANDLE handle_of(int file)
{
    return file < 0 ? INVALID_HANDLE_VALUE : (HANDLE)_get_osfhandle(file);
}

int system_open(const char *path)
{
    return descriptor_of(open_handle(path, GENERIC_READ, 0, OPEN_EXISTING));
}

int system_create(char *path)
{
    HANDLE handle;
    unsigned number = (unsigned)(system_clock() / 100 + system_process());
    do
        snprintf(path + strlen(path) - 6, 7, "%06x", number++ & 0xFFFFFF);
    while (!(handle = open_handle(path, GENERIC_WRITE, 0, CREATE_NEW)) && errno == EEXIST);
    return descriptor_of(handle);
}

bool system_close(int file)
{
    return !_close(file);
}

bool system_status(int file, FileStatus *status)
{
    return describe(handle_of(file), status);
}

static OVERLAPPED position_at(uint64_t offset)
{
    return (OVERLAPPED){.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
}

int64_t system_read(int file, void *data, size_t size, uint64_t offset)
{
    DWORD count = 0;
    OVERLAPPED position = position_at(offset);
    BOOL has_read = ReadFile(handle_of(file), data, (DWORD)min(size, MAX_TRANSFER), &count, &position);
    return succeeds(has_read || GetLastError() == ERROR_HANDLE_EOF) ? (int64_t)count : -1;
}

int64_t system_write(int file, const void *data, size_t size, uint64_t offset)
{
    DWORD count;
    OVERLAPPED position = position_at(offset);
    BOOL has_written = WriteFile(handle_of(file), data, (DWORD)min(size, MAX_TRANSFER), &count, &position);
    return succeeds(has_written) ? (int64_t)count : -1;
}

size_t system_map_unit(void)
{
    SYSTEM_INFO system;
    GetSystemInfo(&system);
    return system.dwAllocationGranularity;
}

void *system_map(int file, uint64_t offset, size_t size)
{
    HANDLE section = CreateFileMappingW(handle_of(file), NULL, PAGE_READONLY, 0, 0, NULL);
    void *address =
        section ? MapViewOfFile(section, FILE_MAP_READ, (DWORD)(offset >> 32), (DWORD)offset, size) : NULL;
    succeeds(address != NULL);
    if (section)
        CloseHandle(section);
    return address;
}

void system_unmap(void *address, size_t size)
{
    (void)size;
    UnmapViewOfFile(address);
}

/* Pages that were never locked leave the working set. */
void system_return_pages(void *address, size_t size)
{
    VirtualUnlock(address, size);
}

/* Windows gives them only to a privileged process, and only when it allocates. */
void system_prefer_huge_pages(void *address, size_t size)
{
    (void)address, (void)size;
}

/* MinGW's own are the x87's, which are wrong for large arguments. Constants are folded with the system's. */
#ifdef __MINGW32__
#define FROM_SYSTEM(name)                  \
    extern double (*__imp_##name)(double); \
    double name(double x)                  \
    {                                      \
        return __imp_##name(x);            \
    }
FROM_SYSTEM(sin)
FROM_SYSTEM(cos)
#endif
#endif
