/* What tuning stored in an earlier release still chooses the same tiles. */
#include "runtime/answers.h"
#include "support/session.h"

/* Keys and codes as release 0.1.0 made them, for the convolution below. */
static const struct {
    const char *family;
    Answer answer;
    const char *schedule;
} STORED[] = {
    {"cpu", {0x7d0672e1b385020b, 0x203}, "vectorise(x2, 8) unroll(x2, 2) unroll(x4, 3) "},
    {"mali", {0xceec60e052a4077e, 0x204}, "vectorise(x2, 4) unroll(x2, 2) spread(x3, 4) "},
    {"adreno",
     {0x6405112164cc59b7, 0x10102},
     "spread(x3, 2) order(x2 x3) vectorise(k2, 4) roll(k0 k1) share(k2, 2) "},
    {"intel", {0x4f9e71a8028eb5bd, 0x20000402}, "unroll(x2, 4) spread(x3, 2) "},
    {"amd", {0xbddbcabe4c201677, 0x20000303}, "stage(k2, 32) group(64) "},
};

typedef struct Entry {
    uint8_t bytes[256];
    size_t size;
} Entry;

static size_t get(void *user, const char *key __attribute__((unused)), void *data, size_t capacity)
{
    const Entry *entry = user;
    if (entry->size && entry->size <= capacity)
        memcpy(data, entry->bytes, entry->size);
    return entry->size;
}

static void put(void *user, const char *key __attribute__((unused)), const void *data, size_t size)
{
    Entry *entry = user;
    assert_in_range(size, 1, sizeof entry->bytes);
    memcpy(entry->bytes, data, entry->size = size);
}

static bool is_scheduled(fusecl_device *device, int row)
{
    TestGraph *g = g_new(18);
    g_output(g, g_op(g, "Conv", "pads=[1,1,1,1] strides=[2,2]", g_input(g, "float32[1,32,9,9]"),
                     g_weight(g, "float32[24,32,3,3]")));
    TestSession *s =
        s_new_on(device, g, FUSECL_OPTIONS(fusecl_session_options, .schedule = STORED[row].family));
    bool found = strstr(s_plan(s)->steps[0]->schedule, STORED[row].schedule);
    s_free(s);
    return found;
}

TEST(choices_of_version_1_choose_the_same_tiles)
{
    Entry entry = {0};
    fusecl_device *device;
    assert_ok(fusecl_device_open(
        FUSECL_OPTIONS(fusecl_device_options, .cache_get = get, .cache_put = put, .cache_user = &entry),
        &device, &error));
    Target *target = &device->hardware.target;
    target->vector_width = 8;
    target->compute_units = 2;
    target->max_texels = 0;
    uint64_t words[2 * COUNT_OF(STORED)];
    for (int i = 0; i < COUNT_OF(STORED); i++) {
        assert_false(is_scheduled(device, i));
        words[2 * i] = STORED[i].answer.key;
        words[2 * i + 1] = STORED[i].answer.code;
    }
    Arena scratch = arena_like(&device->arena);
    cache_write(&device->cache, &scratch, device_cache_key(device, "choices, version 1"), words,
                sizeof words);
    arena_free(&scratch);
    for (int i = 0; i < COUNT_OF(STORED); i++)
        assert_true(is_scheduled(device, i));
    fusecl_device_release(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(choices_of_version_1_choose_the_same_tiles)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
