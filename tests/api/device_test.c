/* Devices and tensors. */
#include "support/session.h"

#include <ctype.h>
#include <fusecl/opencl.h>

typedef struct Listing {
    int count;
    char first[256];
} Listing;

static void note_device(void *user, const fusecl_device_info *info)
{
    Listing *listing = user;
    assert_true(*info->name && *info->schedule && info->compute_units > 0 && info->memory_bytes > 0);
    if (!listing->count++)
        strncpy(listing->first, info->name, sizeof listing->first - 1);
}

static fusecl_status open_named(const char *name, fusecl_device **device, fusecl_error *error)
{
    return fusecl_device_open(FUSECL_OPTIONS(fusecl_device_options, .name = name), device, error);
}

TEST(a_device_is_chosen_by_position_or_by_part_of_its_name)
{
    Listing listing = {0};
    assert_ok(fusecl_device_list(NULL, note_device, &listing, &error));
    char shouted[sizeof listing.first] = "";
    for (size_t i = 1; listing.first[i]; i++)
        shouted[i - 1] = (char)toupper(listing.first[i]);

    fusecl_device *device;
    const char *const names[] = {"0", shouted};
    for (int i = 0; i < COUNT_OF(names); i++) {
        assert_ok(open_named(names[i], &device, &error));
        assert_string_equal(fusecl_device_get_info(device)->name, listing.first);
        assert_non_null(fusecl_device_get_function(device, "clFlush"));
        assert_null(fusecl_device_get_function(device, "clNonesuch"));
        fusecl_device_release(device);
    }
    assert_fails(open_named("99", &device, &error), FUSECL_NO_DEVICE, listing.first);
    assert_fails(open_named("nonesuch", &device, &error), FUSECL_NO_DEVICE, "no device matches 'nonesuch'");
    assert_null(device);
}

TEST(options_of_older_and_newer_releases_are_read)
{
    fusecl_device *device;
    fusecl_device_options older = {.struct_size = offsetof(fusecl_device_options, name), .name = "unread"};
    assert_ok(fusecl_device_open(&older, &device, &error));
    fusecl_device_release(device);

    struct {
        fusecl_device_options known;
        size_t unknown;
    } newer = {.known.struct_size = sizeof newer};
    assert_ok(fusecl_device_open(&newer.known, &device, &error));
    fusecl_device_release(device);
    newer.unknown = 1;
    assert_fails(fusecl_device_open(&newer.known, &device, &error), FUSECL_UNSUPPORTED, "newer fusecl");
    assert_fails(fusecl_device_open(&(fusecl_device_options){0}, &device, &error), FUSECL_INVALID_ARGUMENT,
                 "struct_size");
}

TEST(null_handles_are_refused_or_ignored)
{
    fusecl_tensor *tensor;
    fusecl_session *session;
    const fusecl_plan *plan;
    void *data;
    assert_fails(fusecl_device_open(NULL, NULL, &error), FUSECL_INVALID_ARGUMENT, "fusecl_device_open");
    assert_fails(fusecl_device_list(NULL, NULL, NULL, &error), FUSECL_INVALID_ARGUMENT, "fusecl_device_list");
    assert_fails(fusecl_tensor_create(NULL, FUSECL_BOOL, 1, NULL, NULL, &tensor, &error),
                 FUSECL_INVALID_ARGUMENT, "needs dimensions");
    assert_fails(fusecl_tensor_write(NULL, &data, &error), FUSECL_INVALID_ARGUMENT, "needs a tensor");
    assert_fails(fusecl_session_create(NULL, NULL, NULL, &session, &error), FUSECL_INVALID_ARGUMENT,
                 "a model");
    assert_fails(fusecl_session_run(NULL, NULL, 0, NULL, 0, &error), FUSECL_INVALID_ARGUMENT, "a session");
    assert_int_equal(fusecl_session_plan(NULL, NULL, 0, &plan, NULL), FUSECL_INVALID_ARGUMENT);
    assert_true(!tensor && !session && !plan && !fusecl_device_get_info(NULL) &&
                !fusecl_tensor_get_info(NULL));
    fusecl_device_release(NULL);
    fusecl_tensor_release(NULL);
    fusecl_session_release(NULL);
}

TEST(a_tensor_keeps_what_is_written_and_outlives_its_device)
{
    TestGraph *g = g_new(21);
    fusecl_device *device;
    assert_ok(fusecl_device_open(NULL, &device, &error));
    static const char *const SOURCES[] = {"float32[2,3]", "int64[]", "bool[5]", "int4[3]", "float32[2,0]"};
    fusecl_tensor *tensors[COUNT_OF(SOURCES)];
    for (int i = 0; i < COUNT_OF(SOURCES); i++) {
        HostTensor first = g_tensor(g, SOURCES[i]);
        assert_tensor(tensors[i] = tensor_from(device, first), first);
    }
    fusecl_device_release(device);

    assert_int_equal(fusecl_tensor_get_info(tensors[3])->bytes, 2);
    for (int i = 0; i < COUNT_OF(SOURCES); i++) {
        HostTensor second = g_tensor(g, SOURCES[i]);
        void *data;
        assert_ok(fusecl_tensor_write(tensors[i], &data, &error));
        memcpy(data, second.data, fusecl_tensor_get_info(tensors[i])->bytes);
        assert_tensor(tensors[i], second);
        fusecl_tensor_release(tensors[i]);
    }
    g_free(g);
}

TEST(an_impossible_tensor_is_refused)
{
    static const struct {
        int type, rank;
        int64_t dims[MAX_TENSOR_RANK + 1];
        fusecl_status status;
        const char *words;
    } CASES[] = {
        {8, 1, {1}, FUSECL_INVALID_ARGUMENT, "element type 8"},
        {FUSECL_FLOAT32, 2, {2, -1}, FUSECL_INVALID_ARGUMENT, "dimension of -1"},
        {FUSECL_FLOAT32, -1, {0}, FUSECL_INVALID_ARGUMENT, "rank"},
        {FUSECL_FLOAT32, MAX_TENSOR_RANK + 1, {0}, FUSECL_INVALID_ARGUMENT, "rank"},
        {FUSECL_FLOAT32, 2, {1LL << 40, 1LL << 40}, FUSECL_INVALID_ARGUMENT, "elements"},
        {FUSECL_FLOAT64, 2, {1 << 20, 1 << 20}, FUSECL_OUT_OF_MEMORY, "the device can allocate"},
    };
    fusecl_device *device;
    fusecl_tensor *tensor;
    assert_ok(fusecl_device_open(NULL, &device, &error));
    for (int i = 0; i < COUNT_OF(CASES); i++) {
        assert_fails(fusecl_tensor_create(device, (fusecl_type)CASES[i].type, CASES[i].rank, CASES[i].dims,
                                          NULL, &tensor, &error),
                     CASES[i].status, CASES[i].words);
        assert_null(tensor);
    }
    fusecl_device_release(device);
}

TEST(a_tensor_is_decoded_from_a_tensor_proto)
{
    /* dims: 2, data_type: UINT8, raw_data: 7 9 */
    static const char PROTO[] = {0x08, 2, 0x10, FUSECL_UINT8, 0x4A, 2, 7, 9};
    fusecl_device *device;
    fusecl_tensor *tensor;
    assert_ok(fusecl_device_open(NULL, &device, &error));
    assert_ok(fusecl_tensor_decode(device, PROTO, sizeof PROTO, &tensor, &error));
    assert_tensor(tensor, (HostTensor){FUSECL_UINT8, 1, (int64_t[]){2}, 2, (uint8_t[]){7, 9}});
    fusecl_tensor_release(tensor);
    assert_fails(fusecl_tensor_decode(device, PROTO, sizeof PROTO - 1, &tensor, &error), FUSECL_INVALID_MODEL,
                 "truncated");
    fusecl_device_release(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_device_is_chosen_by_position_or_by_part_of_its_name),
        cmocka_unit_test(options_of_older_and_newer_releases_are_read),
        cmocka_unit_test(null_handles_are_refused_or_ignored),
        cmocka_unit_test(a_tensor_keeps_what_is_written_and_outlives_its_device),
        cmocka_unit_test(an_impossible_tensor_is_refused),
        cmocka_unit_test(a_tensor_is_decoded_from_a_tensor_proto),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
