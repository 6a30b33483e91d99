/* What POSIX and Windows must do alike, in the build's own folder, under names that are not ASCII. */
#include "base/file.h"
#include "base/host.h"
#include "base/system.h"
#include "support/test.h"

#include <errno.h>

static Trap trap;
static Arena arena = {.trap = &trap};
static const char *folder;

static const char *in_folder(const char *name)
{
    return arena_printf(&arena, "%s/%s", folder, name);
}

static const char *create(const char *name, const void *data, size_t size)
{
    char *draft = arena_printf(&arena, "%s.XXXXXX", in_folder(name));
    int file = system_create(draft);
    assert_int_equal(system_write(file, data, size, 0), size);
    assert_true(system_close(file) && system_rename(draft, in_folder(name)));
    return in_folder(name);
}

static int set_up(void **state)
{
    (void)state;
    host_read(&arena.host, NULL, NULL);
    folder = arena_printf(&arena, "%s/tests/папка 模型", getenv("FUSECL_BUILD"));
    system_make_folder(folder);
    FileNames names = system_list(&arena, folder);
    for (int i = 0; i < names.count; i++)
        system_remove(in_folder(names.at[i]));
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    arena_free(&arena);
    return 0;
}

TEST(a_file_is_replaced_listed_and_removed)
{
    create("é", "old", 3);
    const char *path = create("é", "newer", 5);
    char text[8] = "";
    int file = system_open(path);
    assert_int_equal(system_read(file, text, sizeof text, 2), 3);
    assert_int_equal(system_read(file, text, sizeof text, 5), 0);
    assert_string_equal(text, "wer");
    system_close(file);

    FileNames names = system_list(&arena, folder);
    for (int i = 0; i < names.count; i++)
        assert_true(*names.at[i] == '.' || !strcmp(names.at[i], "é"));
    assert_int_equal(names.count, 3);
    system_remove(path);
    assert_true(system_open(path) < 0 && errno == ENOENT);
}

TEST(a_status_tells_files_from_folders_and_follows_a_touch)
{
    FileStatus before, after;
    assert_true(system_status_of(folder, &before) && before.fault == EISDIR);
    const char *path = create("touched", "abc", 3);
    assert_true(system_status_of(path, &before) && !before.fault && before.size == 3);
    system_sleep(30000000);
    system_touch(path);
    assert_true(system_status_of(path, &after) && after.identity == before.identity);
    assert_true(before.modified < after.modified && after.modified <= system_date());
    assert_false(system_status(-1, &after));
}

TEST(a_path_resolves_to_one_spelling_that_opens)
{
    const char *path = create("real", "abc", 3), *real = system_resolve(&arena, path);
    assert_true(system_is_rooted(real) && !system_is_rooted("weights/0.bin"));
    assert_string_equal(system_resolve(&arena, in_folder("../папка 模型/./real")), real);
    assert_contains(real, "/папка 模型/real");
    assert_true(system_close(system_open(real)));
    assert_null(system_resolve(&arena, in_folder("missing")));
}

TEST(a_part_of_a_file_is_mapped_from_any_offset)
{
    enum { SIZE = 200000, OFFSET = 70001 };
    uint8_t *bytes = NEW_ARRAY(&arena, uint8_t, SIZE);
    for (int i = 0; i < SIZE; i++)
        bytes[i] = (uint8_t)(i % 251);
    int file = system_open(create("mapped", bytes, SIZE));
    Arena *mapped = arena_child(&arena);
    MappedFile part = file_map_part(mapped, file, OFFSET, SIZE - OFFSET);
    system_close(file);
    for (int pass = 0; pass < 2; pass++) {
        assert_memory_equal(part.bytes, bytes + OFFSET, SIZE - OFFSET);
        file_return_pages(mapped);
    }
    arena_free(mapped);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_is_replaced_listed_and_removed),
        cmocka_unit_test(a_status_tells_files_from_folders_and_follows_a_touch),
        cmocka_unit_test(a_path_resolves_to_one_spelling_that_opens),
        cmocka_unit_test(a_part_of_a_file_is_mapped_from_any_offset),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
