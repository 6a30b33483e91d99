/* The folder of entries, and the programs that are kept in it. */
#include "base/host.h"
#include "runtime/device.h"
#include "support/session.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HEADER_BYTES = 40 };

static Arena arena;
static Cache cache;
static char warning[1000];

static void note_warning(void *user, fusecl_log_level level, const char *message)
{
    (void)user;
    if (level == FUSECL_LOG_WARNING)
        snprintf(warning, sizeof warning, "%s", message);
}

static const char *in_folder(const char *name)
{
    return arena_printf(&arena, "%s/%s", cache.folder, name);
}

/* In order of name. */
typedef VEC(const char *) Paths;

static Paths files(void)
{
    Paths paths = {0};
    glob_t found = {0};
    glob(in_folder("*"), 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        PUSH(&arena, paths, arena_printf(&arena, "%s", found.gl_pathv[i]));
    globfree(&found);
    return paths;
}

static int make_folder(void **state __attribute__((unused)))
{
    host_read(&arena.host, FUSECL_OPTIONS(fusecl_host, .log = note_warning), NULL);
    const char *base = getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp";
    cache = (Cache){.folder = mkdtemp(arena_printf(&arena, "%s/fusecl-test-XXXXXX", base)), .limit = 1 << 30};
    return !cache.folder;
}

static int remove_folder(void **state __attribute__((unused)))
{
    Paths paths = files();
    for (int i = 0; i < paths.count; i++)
        unlink(paths.at[i]);
    int failed = rmdir(cache.folder);
    arena_free(&arena);
    return failed;
}

/* ---- Entries ---- */

static void put(uint64_t key, const char *text)
{
    cache_write(&cache, &arena, (CacheKey){{key}}, text, strlen(text) + 1);
}

static const char *get(uint64_t key)
{
    size_t size;
    return cache_read(&cache, &arena, (CacheKey){{key}}, &size);
}

static void flip_bit(const char *path, off_t at)
{
    int file = open(path, O_RDWR);
    char byte;
    assert_int_equal(pread(file, &byte, 1, at), 1);
    assert_int_equal(pwrite(file, &(char){(char)(byte ^ 1)}, 1, at), 1);
    close(file);
}

TEST(an_entry_that_differs_in_any_byte_is_missing)
{
    put(1, "payload");
    const char *path = files().at[0];
    for (off_t at = 0; at < HEADER_BYTES + (off_t)sizeof "payload"; at++) {
        flip_bit(path, at);
        assert_null(get(1));
        flip_bit(path, at);
        assert_string_equal(get(1), "payload");
    }
    for (off_t size = 0; size < HEADER_BYTES + 20; size++) {
        put(1, "payload");
        assert_false(truncate(path, size));
        assert_int_equal(get(1) != NULL, size == HEADER_BYTES + sizeof "payload");
    }
    put(2, "another");
    assert_false(rename(files().at[1], path));
    assert_null(get(1));
}

/* Creates the file if it is missing. */
static void backdate(const char *path, time_t when)
{
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
    if (!lseek(file, 0, SEEK_END))
        assert_false(ftruncate(file, 1000));
    assert_false(futimens(file, (struct timespec[]){{.tv_sec = when}, {.tv_sec = when}}));
    close(file);
}

TEST(the_least_recently_used_entries_go_and_other_files_stay)
{
    cache.limit = 3 * (HEADER_BYTES + sizeof "one");
    put(1, "one");
    put(2, "two");
    put(3, "six");
    for (int i = 0; i < 3; i++)
        backdate(files().at[i], 100 + i);
    const char *abandoned = arena_printf(&arena, "%s.a1B2c3", files().at[0]);
    backdate(abandoned, 1);
    backdate(in_folder("fusecl-notes"), 1);

    assert_non_null(get(1));
    put(4, "ten");
    put(5, arena_printf(&arena, "%200s", "too large to keep"));
    assert_true(get(1) && !get(2) && get(3) && get(4) && !get(5));
    assert_true(access(abandoned, F_OK) && !access(in_folder("fusecl-notes"), F_OK));
    assert_int_equal(files().count, 4);
}

TEST(a_folder_that_cannot_be_written_gives_a_warning)
{
    backdate(in_folder("file"), 1);
    Cache blocked = {.folder = in_folder("file/folder"), .limit = cache.limit};
    cache_write(&blocked, &arena, (CacheKey){0}, "", 1);
    assert_contains(warning, "file/folder: Not a directory");
}

/* ---- Programs ---- */

static __typeof__(clCreateProgramWithSource) *real_create;
static int compilations;

static cl_program count_source(cl_context context, cl_uint count, const char **sources, const size_t *sizes,
                               cl_int *code)
{
    compilations++;
    return real_create(context, count, sources, sizes, code);
}

static cl_program refuse_binary(cl_context context, cl_uint count, const cl_device_id *ids,
                                const size_t *sizes, const unsigned char **binaries, cl_int *statuses,
                                cl_int *code)
{
    (void)context, (void)count, (void)ids, (void)sizes, (void)binaries, (void)statuses;
    *code = CL_INVALID_BINARY;
    return NULL;
}

static fusecl_device *open_with(const fusecl_device_options *options)
{
    fusecl_device *device;
    assert_ok(fusecl_device_open(options, &device, &error));
    real_create = device->cl->CreateProgramWithSource;
    ((Driver *)device->cl)->CreateProgramWithSource = count_source;
    return device;
}

static fusecl_device *open_cached(void)
{
    return open_with(FUSECL_OPTIONS(fusecl_device_options, .cache_folder = cache.folder));
}

static bool run_compiles(fusecl_device *device, const char *op)
{
    TestGraph *g = g_new(21);
    g_output(g, g_op(g, op, "", g_input(g, "float32[4]")));
    TestSession *s = s_new_on(device, g, NULL);
    compilations = 0;
    s_check(s);
    s_free(s);
    return compilations;
}

static bool compiles(fusecl_device *device, const char *op)
{
    bool compiled = run_compiles(device, op);
    fusecl_device_release(device);
    return compiled;
}

TEST(a_program_is_compiled_once_for_each_source_and_driver)
{
    assert_true(compiles(open_cached(), "Neg"));
    assert_false(compiles(open_cached(), "Neg"));
    assert_true(compiles(open_cached(), "Abs"));

    fusecl_device *updated = open_cached();
    updated->hardware.info.driver = "newer";
    assert_true(compiles(updated, "Neg"));
    assert_false(compiles(open_cached(), "Neg"));
    assert_int_equal(files().count, 3);
}

TEST(a_damaged_or_refused_binary_is_built_again)
{
    assert_true(compiles(open_cached(), "Neg"));
    flip_bit(files().at[0], HEADER_BYTES + 100);
    assert_true(compiles(open_cached(), "Neg"));
    assert_false(compiles(open_cached(), "Neg"));

    fusecl_device *fussy = open_cached();
    ((Driver *)fussy->cl)->CreateProgramWithBinary = refuse_binary;
    assert_true(compiles(fussy, "Neg"));
}

TEST(a_program_is_saved_after_its_first_run_unless_that_is_slow)
{
    for (int is_slow = 1; is_slow >= 0; is_slow--) {
        fusecl_device *device = open_cached();
        device->hardware.has_slow_binaries = is_slow;
        assert_true(run_compiles(device, is_slow ? "Neg" : "Abs"));
        assert_int_equal(files().count, is_slow ? 0 : 2);
        fusecl_device_release(device);
    }
}

/* ---- The application's store ---- */

typedef struct Shelf {
    char key[40];
    char *data;
    size_t size;
} Shelf;

static size_t shelf_get(void *user, const char *key, void *data, size_t capacity)
{
    const Shelf *shelf = user;
    size_t size = strcmp(key, shelf->key) ? 0 : shelf->size;
    if (size && size <= capacity)
        memcpy(data, shelf->data, size);
    return size;
}

static void shelf_put(void *user, const char *key, const void *data, size_t size)
{
    Shelf *shelf = user;
    assert_int_equal(snprintf(shelf->key, sizeof shelf->key, "%s", key), 32);
    shelf->data = COPY_ARRAY(&arena, char, data, shelf->size = size);
}

TEST(an_application_can_keep_the_entries_itself)
{
    Shelf shelf = {0};
    fusecl_device_options *options = FUSECL_OPTIONS(fusecl_device_options, .cache_get = shelf_get,
                                                    .cache_put = shelf_put, .cache_user = &shelf);
    assert_true(compiles(open_with(options), "Neg"));
    assert_false(compiles(open_with(options), "Neg"));
    shelf.data[shelf.size / 2] ^= 1;
    assert_true(compiles(open_with(options), "Neg"));
    shelf.size = 3;
    assert_true(compiles(open_with(options), "Neg"));
    assert_false(compiles(open_with(options), "Neg"));

    fusecl_device *device;
    options->cache_put = NULL;
    assert_fails(fusecl_device_open(options, &device, &error), FUSECL_INVALID_ARGUMENT, "both cache_get and");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(an_entry_that_differs_in_any_byte_is_missing, make_folder,
                                        remove_folder),
        cmocka_unit_test_setup_teardown(the_least_recently_used_entries_go_and_other_files_stay, make_folder,
                                        remove_folder),
        cmocka_unit_test_setup_teardown(a_folder_that_cannot_be_written_gives_a_warning, make_folder,
                                        remove_folder),
        cmocka_unit_test_setup_teardown(a_program_is_compiled_once_for_each_source_and_driver, make_folder,
                                        remove_folder),
        cmocka_unit_test_setup_teardown(a_damaged_or_refused_binary_is_built_again, make_folder,
                                        remove_folder),
        cmocka_unit_test_setup_teardown(a_program_is_saved_after_its_first_run_unless_that_is_slow,
                                        make_folder, remove_folder),
        cmocka_unit_test_setup_teardown(an_application_can_keep_the_entries_itself, make_folder,
                                        remove_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
