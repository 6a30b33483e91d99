/* The folder of entries, and the programs that are kept in it. */
#include "base/host.h"
#include "runtime/binaries.h"
#include "support/session.h"

#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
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
static __typeof__(clGetProgramInfo) *real_describe;
static int compilations, linked_binaries;
static const char *last_source;

static cl_program count_source(cl_context context, cl_uint count, const char **sources, const size_t *sizes,
                               cl_int *code)
{
    compilations++;
    last_source = arena_printf(&arena, "%s", *sources);
    return real_create(context, count, sources, sizes, code);
}

/* Only a program that has been linked has kernels. */
static cl_int count_binary(cl_program program, cl_program_info what, size_t room, void *answer, size_t *size)
{
    size_t kernels = 0;
    real_describe(program, CL_PROGRAM_NUM_KERNELS, sizeof kernels, &kernels, NULL);
    linked_binaries += what == CL_PROGRAM_BINARY_SIZES && kernels;
    return real_describe(program, what, room, answer, size);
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
    real_describe = device->cl->GetProgramInfo;
    ((Driver *)device->cl)->GetProgramInfo = count_binary;
    return device;
}

static fusecl_device *open_cached(void)
{
    return open_with(FUSECL_OPTIONS(fusecl_device_options, .cache_folder = cache.folder));
}

/* A model with a kernel for `op`, and one for `other` unless that is NULL. */
static bool run_compiles(fusecl_device *device, const char *op, const char *other)
{
    TestGraph *g = g_new(21);
    g_output(g, g_op(g, op, "", g_input(g, "float32[4]")));
    if (other)
        g_output(g, g_op(g, other, "", g_input(g, "float32[5]")));
    TestSession *s = s_new_on(device, g, NULL);
    compilations = linked_binaries = 0;
    s_check(s);
    s_free(s);
    return compilations;
}

static bool compiles(fusecl_device *device, const char *op)
{
    bool compiled = run_compiles(device, op, NULL);
    fusecl_device_release(device);
    return compiled;
}

/* The key of the program that was compiled last, spelt out, since entries outlive releases. */
static CacheKey last_key(const fusecl_device *device)
{
    const fusecl_device_info *info = &device->hardware.info;
    const char *parts[] = {info->platform, info->vendor,       info->name, info->driver,
                           info->versions, "-cl-std=CL1.2 -w", last_source};
    CacheKey key = {{sizeof(void *)}};
    for (int i = 0; i < COUNT_OF(parts); i++)
        key = (CacheKey){{hash_bytes(key.words[0], parts[i], strlen(parts[i]) + 1),
                          hash_bytes(~key.words[1], parts[i], strlen(parts[i]) + 1)}};
    return key;
}

static const char *last_entry(void)
{
    fusecl_device *device = open_cached();
    CacheKey key = last_key(device);
    fusecl_device_release(device);
    return in_folder(arena_printf(&arena, "fusecl-%016" PRIx64 "%016" PRIx64, key.words[0], key.words[1]));
}

static bool is_on_pocl(const fusecl_device *device)
{
    return strstr(device->hardware.info.platform, "Portable Computing Language");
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
    assert_int_equal(files().count, 3 + 2); /* each driver has a catalogue */
}

TEST(a_kernel_is_found_whatever_it_was_compiled_with)
{
    fusecl_device *first = open_cached(), *second = open_cached();
    assert_true(run_compiles(first, "Neg", "Abs"));
    assert_false(run_compiles(first, "Neg", NULL));
    assert_false(run_compiles(second, "Neg", NULL));
    assert_false(run_compiles(second, "Neg", "Abs"));
    assert_int_equal(second->loaded.count, 1);
    fusecl_device_release(first);
    fusecl_device_release(second);

    assert_false(unlink(last_entry()));
    assert_true(compiles(open_cached(), "Neg"));
    assert_false(compiles(open_cached(), "Neg"));
}

TEST(a_damaged_or_refused_binary_is_built_again)
{
    assert_true(compiles(open_cached(), "Neg"));
    flip_bit(last_entry(), HEADER_BYTES + 100);
    assert_true(compiles(open_cached(), "Neg"));
    assert_false(compiles(open_cached(), "Neg"));

    fusecl_device *fussy = open_cached();
    ((Driver *)fussy->cl)->CreateProgramWithBinary = refuse_binary;
    assert_true(compiles(fussy, "Neg"));
}

TEST(a_program_is_in_the_cache_before_its_device_closes)
{
    fusecl_device *device = open_cached();
    assert_true(run_compiles(device, "Neg", NULL));
    assert_int_equal(linked_binaries > 0, !is_on_pocl(device));
    assert_false(compiles(open_cached(), "Neg"));
    fusecl_device_release(device);
    assert_int_equal(linked_binaries, 0);
}

TEST(without_its_own_cache_pocl_is_asked_for_machine_code)
{
    assert_true(compiles(open_cached(), "Neg"));
    assert_false(setenv("POCL_KERNEL_CACHE", "0", true));
    fusecl_device *first = open_cached(), *second = open_cached();
    assert_false(unsetenv("POCL_KERNEL_CACHE"));
    assert_int_equal(run_compiles(first, "Neg", NULL), is_on_pocl(first));
    assert_int_equal(linked_binaries > 0, is_on_pocl(first));
    assert_false(compiles(second, "Neg"));
    fusecl_device_release(first);
}

/* Release 0.1 kept the driver's whole binary on PoCL too, and had no catalogue. */
TEST(the_entries_of_the_first_release_are_used)
{
    fusecl_device *device = open_with(NULL);
    assert_true(run_compiles(device, "Neg", NULL));
    cl_program program = device->cl->CreateProgramWithSource(device->context, 1, &last_source, NULL, NULL);
    assert_false(device->cl->BuildProgram(program, 1, &device->hardware.id, "-cl-std=CL1.2 -w", NULL, NULL));
    device->cache = cache;
    binary_save(device, &arena, program, last_key(device));
    device->cl->ReleaseProgram(program);
    fusecl_device_release(device);

    assert_false(compiles(open_cached(), "Neg"));
    assert_int_equal(files().count, 1);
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
        cmocka_unit_test_setup_teardown(a_kernel_is_found_whatever_it_was_compiled_with, make_folder,
                                        remove_folder),
        cmocka_unit_test_setup_teardown(a_program_is_in_the_cache_before_its_device_closes, make_folder,
                                        remove_folder),
        cmocka_unit_test_setup_teardown(without_its_own_cache_pocl_is_asked_for_machine_code, make_folder,
                                        remove_folder),
        cmocka_unit_test_setup_teardown(the_entries_of_the_first_release_are_used, make_folder,
                                        remove_folder),
        cmocka_unit_test_setup_teardown(an_application_can_keep_the_entries_itself, make_folder,
                                        remove_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
