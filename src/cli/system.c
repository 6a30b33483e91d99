/* What the command asks of POSIX or of Windows. There, its manifest makes all text UTF-8. */
#define _XOPEN_SOURCE 700 /* NOLINT: for realpath */
#include "cli.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>

#ifdef _WIN32
#include <direct.h>
#include <errno.h>
#include <io.h>
#include <windows.h>

const char SEPARATORS[] = "/\\:";

void system_start(void (*end_by_signal)(int))
{
    DWORD mode;
    SetConsoleOutputCP(CP_UTF8);
    if (GetConsoleMode(GetStdHandle(STD_ERROR_HANDLE), &mode))
        SetConsoleMode(GetStdHandle(STD_ERROR_HANDLE), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    signal(SIGINT, end_by_signal);
}

void signals_hold(bool hold)
{
    SetConsoleCtrlHandler(NULL, hold);
}

double now_ms(void)
{
    LARGE_INTEGER count, rate;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&rate);
    return 1e3 * (double)count.QuadPart / (double)rate.QuadPart;
}

const char *cache_home(const char **rest)
{
    *rest = "\\fusecl";
    return getenv("LOCALAPPDATA");
}

char *path_resolve(const char *path)
{
    return _fullpath(NULL, path, 0);
}

/* Making a drive or a share is refused, and not for its being there. */
bool folder_make(const char *path)
{
    return GetFileAttributesA(path) != INVALID_FILE_ATTRIBUTES || !_mkdir(path) || *path == '\\';
}

FILE *file_create(const char *path, int rights)
{
    (void)rights;
    int file = _open(path, _O_WRONLY | _O_CREAT | _O_EXCL | _O_BINARY, _S_IREAD | _S_IWRITE);
    return file < 0 ? NULL : _fdopen(file, "wb");
}

bool file_replace(const char *from, const char *to)
{
    errno = EACCES;
    return MoveFileExA(from, to, MOVEFILE_REPLACE_EXISTING);
}

/* A file that is open cannot be deleted. */
void file_discard(const char *path)
{
    _fcloseall();
    _unlink(path);
}

bool utf16_convert(char *bytes, size_t *size, char *to, size_t room)
{
    if (*size % 2 || room > INT_MAX)
        return false;
    if (*bytes == '\xfe')
        _swab(bytes, bytes, (int)*size);
    *size = (size_t)WideCharToMultiByte(CP_UTF8, WC_ERR_INVALID_CHARS, (const wchar_t *)bytes,
                                        (int)(*size / 2), to, (int)room, NULL, NULL);
    return *size;
}

#else
#include <errno.h>
#include <iconv.h>
#include <time.h>
#include <unistd.h>

const char SEPARATORS[] = "/";

void system_start(void (*end_by_signal)(int))
{
    /* Else the next file to be opened would take its place. */
    if (fcntl(STDOUT_FILENO, F_GETFD) < 0)
        die("standard output is closed");
    static const int ENDINGS[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM};
    for (size_t i = 0; i < sizeof ENDINGS / sizeof *ENDINGS; i++)
        if (signal(ENDINGS[i], end_by_signal) == SIG_IGN)
            signal(ENDINGS[i], SIG_IGN);
    /* A write past the limit on a file's size then fails, as one on a full disk does. */
    signal(SIGXFSZ, SIG_IGN);
}

void signals_hold(bool hold)
{
    static sigset_t before;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, hold ? &all : &before, hold ? &before : NULL);
}

double now_ms(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e3 * (double)time.tv_sec + 1e-6 * (double)time.tv_nsec;
}

/* XDG_CACHE_HOME counts only if it is an absolute path. */
const char *cache_home(const char **rest)
{
    const char *xdg = getenv("XDG_CACHE_HOME");
    bool is_set = xdg && *xdg == '/';
    *rest = is_set ? "/fusecl" : "/.cache/fusecl";
    return is_set ? xdg : getenv("HOME");
}

char *path_resolve(const char *path)
{
    return realpath(path, NULL);
}

bool folder_make(const char *path)
{
    return !mkdir(path, 0777) || errno == EEXIST;
}

FILE *file_create(const char *path, int rights)
{
    FILE *file = fopen(path, "wbx");
    if (file && rights >= 0)
        fchmod(fileno(file), (mode_t)rights);
    return file;
}

bool file_replace(const char *from, const char *to)
{
    return !rename(from, to);
}

void file_discard(const char *path)
{
    unlink(path);
}

bool utf16_convert(char *bytes, size_t *size, char *to, size_t room)
{
    char *end = to;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return false;
    bool is_whole = iconv(converter, &bytes, size, &end, &room) != (size_t)-1;
    iconv_close(converter);
    *size = (size_t)(end - to);
    return is_whole;
}
#endif
