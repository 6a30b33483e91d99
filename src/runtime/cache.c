/* An entry is one file, named "fusecl-" and its key in hex. It is written under a longer name and renamed, so
 * a reader sees all of it or none. Its modification time is that of its last use. */
#include "runtime/cache.h"

#include "base/host.h"
#include "base/table.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FORMAT_VERSION = 1, KEY_DIGITS = 32, DEFAULT_LIMIT = 256 << 20 };
static const char PREFIX[] = "fusecl-", UNFINISHED[] = ".XXXXXX";

typedef struct Header {
    uint8_t version;
    char magic[7];
    CacheKey key;
    uint64_t size, checksum; /* of the bytes that follow */
} Header;

static Header header_of(CacheKey key, const void *data, size_t size)
{
    return (Header){FORMAT_VERSION, "fusecl", key, size, hash_bytes(0, data, size)};
}

Cache cache_open(Arena *arena, const fusecl_device_options *options)
{
    const char *folder = options->cache_folder;
    if (folder && !*folder)
        fail(arena->trap, FUSECL_INVALID_ARGUMENT, "the name of the cache's folder is empty");
    if (!options->cache_get != !options->cache_put || (folder && options->cache_get))
        fail(arena->trap, FUSECL_INVALID_ARGUMENT,
             "a cache is either cache_folder, or both cache_get and cache_put");
    return (Cache){.folder = folder ? arena_printf(arena, "%s", folder) : NULL,
                   .limit = options->cache_bytes ? options->cache_bytes : DEFAULT_LIMIT,
                   .get = options->cache_get,
                   .put = options->cache_put,
                   .user = options->cache_user};
}

CacheKey cache_key(CacheKey key, const char *text)
{
    size_t size = strlen(text) + 1;
    return (CacheKey){{hash_bytes(key.words[0], text, size), hash_bytes(~key.words[1], text, size)}};
}

static const char *name_of(Arena *scratch, CacheKey key)
{
    return arena_printf(scratch, "%016" PRIx64 "%016" PRIx64, key.words[0], key.words[1]);
}

static char *path_of(const Cache *cache, Arena *scratch, CacheKey key, const char *suffix)
{
    return arena_printf(scratch, "%s/%s%s%s", cache->folder, PREFIX, name_of(scratch, key), suffix);
}

/* ---- Reading ---- */

static void close_file(void *resource)
{
    if (*(int *)resource >= 0)
        close(*(int *)resource);
}

static bool read_all(int file, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = read(file, (char *)data + done, size - done);
        if (!count || (count < 0 && errno != EINTR))
            return false;
        done += count < 0 ? 0 : (size_t)count;
    }
    return true;
}

static const Header *read_file(const Cache *cache, Arena *scratch, CacheKey key, size_t *size)
{
    const char *path = path_of(cache, scratch, key, "");
    int *file = arena_resource(scratch, sizeof *file, close_file);
    *file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (*file < 0 || fstat(*file, &status) || !S_ISREG(status.st_mode) ||
        (uint64_t)status.st_size > cache->limit)
        return NULL;
    futimens(*file, NULL);
    *size = (size_t)status.st_size;
    void *entry = arena_alloc(scratch, *size, 1);
    return read_all(*file, entry, *size) ? entry : NULL;
}

static const Header *ask_application(const Cache *cache, Arena *scratch, CacheKey key, size_t *size)
{
    const char *name = name_of(scratch, key);
    *size = cache->get(cache->user, name, NULL, 0);
    if (!*size || *size > cache->limit)
        return NULL;
    void *entry = arena_alloc(scratch, *size, 1);
    return cache->get(cache->user, name, entry, *size) == *size ? entry : NULL;
}

const void *cache_read(const Cache *cache, Arena *scratch, CacheKey key, size_t *size)
{
    const Header *entry = cache->folder ? read_file(cache, scratch, key, size)
                          : cache->get  ? ask_application(cache, scratch, key, size)
                                        : NULL;
    if (!entry || *size < sizeof *entry)
        return NULL;
    *size -= sizeof *entry;
    Header wanted = header_of(key, entry + 1, *size);
    return memcmp(entry, &wanted, sizeof wanted) ? NULL : entry + 1;
}

/* ---- Keeping within the limit ---- */

typedef struct Entry {
    const char *name;
    struct timespec used;
    uint64_t bytes;
} Entry;

/* Also one that a process left unfinished. Whatever else is in the folder is not ours to count or delete. */
static bool is_entry(const char *name)
{
    if (strncmp(name, PREFIX, strlen(PREFIX)) != 0 ||
        strspn(name + strlen(PREFIX), "0123456789abcdef") != KEY_DIGITS)
        return false;
    const char *rest = name + strlen(PREFIX) + KEY_DIGITS;
    return !*rest || (*rest == '.' && strlen(rest) == strlen(UNFINISHED));
}

static int newest_first(const void *a, const void *b)
{
    struct timespec p = ((const Entry *)a)->used, q = ((const Entry *)b)->used;
    return p.tv_sec != q.tv_sec ? (p.tv_sec < q.tv_sec ? 1 : -1) : (int)(q.tv_nsec - p.tv_nsec);
}

static void close_folder(void *resource)
{
    if (*(DIR **)resource)
        closedir(*(DIR **)resource);
}

static void trim(const Cache *cache, Arena *scratch)
{
    DIR **folder = arena_resource(scratch, sizeof(DIR *), close_folder);
    *folder = opendir(cache->folder);
    VEC(Entry) entries = {0};
    struct stat status;
    for (struct dirent *file; *folder && (file = readdir(*folder));)
        if (is_entry(file->d_name) && !fstatat(dirfd(*folder), file->d_name, &status, AT_SYMLINK_NOFOLLOW))
            PUSH(
                scratch, entries,
                (Entry){arena_printf(scratch, "%s", file->d_name), status.st_mtim, (uint64_t)status.st_size});
    if (entries.count)
        qsort(entries.at, (size_t)entries.count, sizeof(Entry), newest_first);
    uint64_t total = 0;
    for (int i = 0; i < entries.count; i++) {
        total += entries.at[i].bytes;
        if (total > cache->limit)
            unlinkat(dirfd(*folder), entries.at[i].name, 0);
    }
}

/* ---- Writing ---- */

/* A failure shows when the file is created. */
static void make_folders(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
}

static bool write_all(int file, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(file, (const char *)data + done, size - done);
        if (count < 0 && errno != EINTR)
            return false;
        done += count < 0 ? 0 : (size_t)count;
    }
    return true;
}

/* Returns 0, or an errno. There is no fsync: after a power cut, the checksum tells. */
static int replace(const char *path, char *unfinished, const void *entry, size_t size)
{
    make_folders(unfinished);
    int file = mkstemp(unfinished);
    if (file < 0)
        return errno;
    bool written = write_all(file, entry, size);
    int cause = written ? 0 : errno;
    if (close(file) || (written && rename(unfinished, path)))
        cause = errno;
    if (cause)
        unlink(unfinished);
    return cause;
}

static void write_file(const Cache *cache, Arena *scratch, CacheKey key, const void *entry, size_t size)
{
    int cause =
        replace(path_of(cache, scratch, key, ""), path_of(cache, scratch, key, UNFINISHED), entry, size);
    if (cause) {
        char reason[128] = "";
        strerror_r(cause, reason, sizeof reason);
        host_log(&scratch->host, FUSECL_LOG_WARNING,
                 arena_printf(scratch, "cannot write to the cache in %s: %s", cache->folder, reason));
    }
    trim(cache, scratch);
}

void cache_write(const Cache *cache, Arena *scratch, CacheKey key, const void *data, size_t size)
{
    if (!cache_exists(cache) || sizeof(Header) + (uint64_t)size > cache->limit)
        return;
    Header *entry = arena_alloc(scratch, sizeof *entry + size, 1);
    *entry = header_of(key, data, size);
    memcpy(entry + 1, data, size);
    if (cache->folder)
        write_file(cache, scratch, key, entry, sizeof *entry + size);
    else
        cache->put(cache->user, name_of(scratch, key), entry, sizeof *entry + size);
}
