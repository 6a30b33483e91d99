/* The small parts of src/base: arithmetic, text, tables, types and options. */
#include "support/test.h"

#include "base/arith.h"
#include "base/host.h"
#include "base/table.h"
#include "base/text.h"
#include "base/type.h"

static Arena new_arena(void)
{
    Arena arena = {0};
    host_read(&arena.host, NULL, NULL);
    return arena;
}

TEST(division_rounds_as_it_says)
{
    for (int64_t a = -20; a <= 20; a++)
        for (int64_t divisor = 1; divisor <= 7; divisor++) {
            assert_in_range(floor_mod(a, divisor), 0, divisor - 1);
            assert_int_equal(floor_div(a, divisor) * divisor + floor_mod(a, divisor), a);
            assert_int_equal(ceil_div(a, divisor), -floor_div(-a, divisor));
        }
}

TEST(overflow_saturates)
{
    assert_int_equal(saturating_add(INT64_MAX, 1), INT64_MAX);
    assert_int_equal(saturating_add(INT64_MIN, -1), INT64_MIN);
    assert_int_equal(saturating_mul(INT64_MIN, -1), INT64_MAX);
    assert_int_equal(saturating_mul(INT64_MAX, -2), INT64_MIN);
    assert_int_equal(saturating_mul(-3, 4), -12);
}

TEST(text_grows)
{
    Arena arena = new_arena();
    Text text = {.arena = &arena};
    assert_string_equal(text_string(&text), "");
    for (int i = 0; i < 1000; i++)
        text_printf(&text, "%03d", i);
    text_append(&text, "end, and more", 3);
    assert_int_equal(strlen(text_string(&text)), 3003);
    assert_string_equal(text_string(&text) + 2994, "998999end");
    arena_free(&arena);
}

static bool same_int(const void *item, const void *key)
{
    return *(const int *)item == *(const int *)key;
}

TEST(a_table_tells_apart_items_whose_hashes_collide)
{
    Arena arena = new_arena();
    Table table = {0};
    int items[500];
    for (int i = 0; i < COUNT_OF(items); i++) {
        items[i] = i;
        assert_null(table_find(&table, (uint64_t)i % 7, same_int, &i));
        table_add(&arena, &table, (uint64_t)i % 7, &items[i]);
    }
    for (int i = 0; i < COUNT_OF(items); i++)
        assert_ptr_equal(table_find(&table, (uint64_t)i % 7, same_int, &i), &items[i]);
    arena_free(&arena);
}

TEST(narrow_elements_share_bytes)
{
    assert_int_equal(type_bytes(FUSECL_INT4, 3), 2);
    assert_int_equal(type_bytes(FUSECL_UINT2, 5), 2);
    assert_int_equal(type_bytes(FUSECL_BOOL, 3), 3);
    assert_int_equal(fusecl_type_bits((fusecl_type)1000), 0);
}

TEST(options_of_other_releases_are_read)
{
    struct Old {
        size_t struct_size, first;
    } old = {sizeof old, 5};
    struct New {
        size_t struct_size, first, second;
    } newer = {0, 0, 9};

    assert_int_equal(options_read(&newer, sizeof newer, &old, NULL), FUSECL_OK);
    assert_int_equal(newer.first, 5);
    assert_int_equal(newer.second, 0);

    newer = (struct New){sizeof newer, 6, 0};
    assert_int_equal(options_read(&old, sizeof old, &newer, NULL), FUSECL_OK);
    assert_int_equal(old.first, 6);

    newer.second = 1;
    assert_int_equal(options_read(&old, sizeof old, &newer, NULL), FUSECL_UNSUPPORTED);
    newer.struct_size = 0;
    assert_int_equal(options_read(&old, sizeof old, &newer, NULL), FUSECL_INVALID_ARGUMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(division_rounds_as_it_says),
        cmocka_unit_test(overflow_saturates),
        cmocka_unit_test(text_grows),
        cmocka_unit_test(a_table_tells_apart_items_whose_hashes_collide),
        cmocka_unit_test(narrow_elements_share_bytes),
        cmocka_unit_test(options_of_other_releases_are_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
