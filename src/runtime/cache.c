/* An entry is one file, named "fusecl-" and its key in hex. It is written under a longer name and renamed, so
 * a reader sees all of it or none. Its modification time is that of its last use. */
#include "runtime/cache.h"

#include "base/arith.h"
#include "base/host.h"
#include "base/system.h"
#include "base/table.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { FORMAT_VERSION = 1, KEY_DIGITS = 32, DEFAULT_LIMIT = 256 << 20 };
/* Linux keeps a file on huge pages if it is written in aligned pieces of their size. */
enum { PIECE_BYTES = 2 << 20 };
static const char PREFIX[] = "fusecl-", UNFINISHED[] = ".XXXXXX";

typedef struct Header {
    uint8_t version;
    char magic[7];
    CacheKey key;
    uint64_t size, checksum; /* of the bytes that follow */
} Header;

static Header header_of(CacheKey key, uint64_t size, uint64_t checksum)
{
    return (Header){FORMAT_VERSION, "fusecl", key, size, checksum};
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
        system_close(*(int *)resource);
}

static bool read_all(int file, void *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        int64_t count = system_read(file, (char *)data + done, size - done, offset + done);
        if (count <= 0)
            return false;
        done += (size_t)count;
    }
    return true;
}

/* A descriptor that lasts as long as `scratch`, or -1. */
static int open_entry(const Cache *cache, Arena *scratch, CacheKey key, size_t *size)
{
    const char *path = path_of(cache, scratch, key, "");
    int *file = arena_resource(scratch, sizeof *file, close_file);
    *file = system_open(path);
    FileStatus status;
    if (*file < 0 || !system_status(*file, &status) || status.fault || status.size > cache->limit ||
        status.size > SIZE_MAX / 2)
        return -1;
    system_touch(path);
    *size = (size_t)status.size;
    return *file;
}

/* The file is closed at once, since Windows does not replace one that is open. */
static const Header *read_file(const Cache *cache, Arena *scratch, CacheKey key, size_t *size)
{
    Arena *opened = arena_child(scratch);
    int file = open_entry(cache, opened, key, size);
    void *entry = file < 0 ? NULL : arena_alloc(scratch, *size, 1);
    bool is_whole = entry && read_all(file, entry, *size, 0);
    arena_free(opened);
    return is_whole ? entry : NULL;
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
    Header wanted = header_of(key, *size, hash_bytes(0, entry + 1, *size));
    return memcmp(entry, &wanted, sizeof wanted) ? NULL : entry + 1;
}

MappedFile cache_map(const Cache *cache, Arena *arena, Arena *scratch, CacheKey key, uint64_t *checksum)
{
    size_t size;
    Header header;
    int file = open_entry(cache, scratch, key, &size);
    if (file < 0 || !read_all(file, &header, sizeof header, 0))
        return (MappedFile){0};
    MappedFile whole = file_map_part(arena, file, 0, size);
    system_prefer_huge_pages((void *)whole.bytes, size);
    Digest *digest = digest_create(scratch);
    for (size_t done = sizeof header, count; done < size; done += count) {
        count = (size_t)min64(PIECE_BYTES - (int64_t)(done % PIECE_BYTES), (int64_t)(size - done));
        digest_add(digest, whole.bytes + done, count);
        file_return_pages(arena);
    }
    Header wanted = header_of(key, size - sizeof header, *checksum = digest_value(digest));
    return memcmp(&header, &wanted, sizeof wanted)
               ? (MappedFile){0}
               : (MappedFile){whole.bytes + sizeof header, size - sizeof header};
}

int64_t cache_padding(uint64_t size, int64_t alignment)
{
    return floor_mod(-(int64_t)(sizeof(Header) + size), alignment);
}

/* ---- Keeping within the limit ---- */

typedef struct Entry {
    const char *path;
    FileStatus status;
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
    int64_t p = ((const Entry *)a)->status.modified, q = ((const Entry *)b)->status.modified;
    return (p < q) - (p > q);
}

static void trim(const Cache *cache, Arena *scratch)
{
    FileNames names = system_list(scratch, cache->folder);
    VEC(Entry) entries = {0};
    for (int i = 0; i < names.count; i++) {
        Entry entry = {.path = arena_printf(scratch, "%s/%s", cache->folder, names.at[i])};
        if (is_entry(names.at[i]) && system_status_of(entry.path, &entry.status))
            PUSH(scratch, entries, entry);
    }
    if (entries.count)
        qsort(entries.at, (size_t)entries.count, sizeof(Entry), newest_first);
    uint64_t total = 0;
    for (int i = 0; i < entries.count; i++) {
        total += entries.at[i].status.size;
        if (total > cache->limit)
            system_remove(entries.at[i].path);
    }
}

/* ---- Writing ---- */

struct Draft {
    const Cache *cache;
    Arena *scratch;
    CacheKey key;
    const char *unfinished; /* NULL unless there is such a file */
    int file;               /* -1 unless it is open */
    int cause;              /* the errno of the first failure */
    uint64_t end;           /* of the file, with what is still in `piece` */
    char *piece;
    Digest *digest;
};

static void drop_draft(void *resource)
{
    Draft *draft = resource;
    close_file(&draft->file);
    if (draft->unfinished)
        system_remove(draft->unfinished);
    *draft = (Draft){.file = -1};
}

/* A failure shows when the file is created. */
static void make_folders(char *path)
{
    for (char *c = path + 1; *c; c++) {
        char separator = *c;
        if (!system_is_separator(separator))
            continue;
        *c = '\0';
        system_make_folder(path);
        *c = separator;
    }
}

Draft *cache_begin(const Cache *cache, Arena *scratch, CacheKey key, uint64_t size)
{
    if (sizeof(Header) + size > cache->limit)
        return NULL;
    char *path = path_of(cache, scratch, key, UNFINISHED);
    Digest *digest = digest_create(scratch);
    char *piece = arena_alloc(scratch, (size_t)min64(PIECE_BYTES, (int64_t)(sizeof(Header) + size)), 1);
    make_folders(path);
    Draft *draft = arena_resource(scratch, sizeof *draft, drop_draft);
    int file = system_create(path);
    *draft = (Draft){cache,          scratch, key,   file < 0 ? NULL : path, file, file < 0 ? errno : 0,
                     sizeof(Header), piece,   digest};
    return draft;
}

static void write_all(Draft *draft, const void *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size && !draft->cause;) {
        int64_t count = system_write(draft->file, (const char *)data + done, size - done, offset + done);
        draft->cause = count < 0 ? errno : 0;
        done += (size_t)count;
    }
}

void draft_add(Draft *draft, const void *data, size_t size)
{
    digest_add(draft->digest, data, size);
    for (size_t done = 0, count; done < size; done += count) {
        size_t held = draft->end % PIECE_BYTES;
        count = (size_t)min64((int64_t)(size - done), (int64_t)(PIECE_BYTES - held));
        memcpy(draft->piece + held, (const char *)data + done, count);
        draft->end += count;
        if (held + count == PIECE_BYTES)
            write_all(draft, draft->piece, PIECE_BYTES, draft->end - PIECE_BYTES);
    }
}

void draft_align(Draft *draft, int64_t alignment)
{
    while (cache_padding(draft->end - sizeof(Header), alignment))
        draft_add(draft, "", 1);
}

/* There is no fsync: after a power cut, the checksum tells. */
void draft_finish(Draft *draft)
{
    const Cache *cache = draft->cache;
    Arena *scratch = draft->scratch;
    const char *path = path_of(cache, scratch, draft->key, "");
    Header header = header_of(draft->key, draft->end - sizeof header, digest_value(draft->digest));
    size_t held = draft->end % PIECE_BYTES;
    write_all(draft, draft->piece, held, draft->end - held);
    write_all(draft, &header, sizeof header, 0);
    int cause = draft->cause;
    if (!cause) {
        cause = system_close(draft->file) && system_rename(draft->unfinished, path) ? 0 : errno;
        *draft = (Draft){.unfinished = cause ? draft->unfinished : NULL, .file = -1};
    }
    drop_draft(draft);
    if (cause)
        host_log(&scratch->host, FUSECL_LOG_WARNING,
                 arena_printf(scratch, "cannot write to the cache in %s: %s", cache->folder,
                              system_cause(cause, (char[MAX_CAUSE]){0})));
    trim(cache, scratch);
}

void cache_write(const Cache *cache, Arena *scratch, CacheKey key, const void *data, size_t size)
{
    if (!cache_exists(cache) || sizeof(Header) + (uint64_t)size > cache->limit)
        return;
    if (cache->folder) {
        Draft *draft = cache_begin(cache, scratch, key, size);
        draft_add(draft, data, size);
        draft_finish(draft);
        return;
    }
    Header *entry = arena_alloc(scratch, sizeof *entry + size, 1);
    *entry = header_of(key, size, hash_bytes(0, data, size));
    memcpy(entry + 1, data, size);
    cache->put(cache->user, name_of(scratch, key), entry, sizeof *entry + size);
}
