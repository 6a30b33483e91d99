/* The driver's clock is the test's own, so it decides which kernel is fastest. */
#include "partition/spy.h"
#include "runtime/device.h"
#include "support/tamper.h"

#include <inttypes.h>
#include <stdio.h>

enum { MAX_KERNELS = 4, USUAL_MICROSECONDS = 1000, PLENTY_OF_SECONDS = 3600 };

/* Kernels are treated by the order in which they are first launched: the cost model's own comes first. */
static char kernels[64][256];
static Treatment treatments[MAX_KERNELS];

static Treatment treat(const char *kernel)
{
    int k = 0;
    while (*kernels[k] && strcmp(kernels[k], kernel) != 0)
        k++;
    snprintf(kernels[k], sizeof *kernels, "%s", kernel);
    Treatment treatment = k < MAX_KERNELS ? treatments[k] : (Treatment){0};
    treatment.microseconds += USUAL_MICROSECONDS;
    return treatment;
}

/* This cache keeps only tuning's entry. */
static struct Entry {
    char key[33];
    uint8_t bytes[128];
    size_t size;
} entry;

static size_t get(void *user, const char *key, void *data, size_t capacity)
{
    (void)user;
    if (strcmp(key, entry.key) != 0)
        return 0;
    if (entry.size && entry.size <= capacity)
        memcpy(data, entry.bytes, entry.size);
    return entry.size;
}

static void put(void *user, const char *key, const void *data, size_t size)
{
    (void)user;
    if (strcmp(key, entry.key) != 0)
        return;
    assert_true(size <= sizeof entry.bytes);
    memcpy(entry.bytes, data, entry.size = size);
}

static fusecl_device *device;

static int start_afresh(void **state __attribute__((unused)))
{
    memset(kernels, 0, sizeof kernels);
    memset(treatments, 0, sizeof treatments);
    entry = (struct Entry){0};
    device = tamper_open(treat, (fusecl_device_options){.cache_get = get, .cache_put = put});
    CacheKey key = device_cache_key(device, "choices, version 1");
    snprintf(entry.key, sizeof entry.key, "%016" PRIx64 "%016" PRIx64, key.words[0], key.words[1]);
    return 0;
}

static int close_device(void **state __attribute__((unused)))
{
    fusecl_device_release(device);
    return 0;
}

static TestSession *product(fusecl_session_options options)
{
    TestGraph *g = g_new(21);
    const char *a = g_input(g, "float32[3,8]"), *b = g_input(g, "float32[8,8]");
    g_output(g, g_op(g, "MatMul", "", a, b));
    options.struct_size = sizeof options;
    options.schedule = "mali";
    return s_new_on(device, g, &options);
}

static const fusecl_tuning *tune(TestSession *s, double seconds)
{
    const fusecl_tuning *tuning;
    assert_ok(fusecl_session_tune(s->session, s->inputs, s->input_count, seconds, &tuning, &error));
    return tuning;
}

static void assert_new_sessions_use(int kernel)
{
    TestSession *s = product((fusecl_session_options){0});
    assert_string_equal(s_plan(s)->steps[0]->name, kernels[kernel]);
    s_free(s);
}

TEST(the_fastest_candidate_that_is_right_is_kept)
{
    treatments[1] = (Treatment){.microseconds = -900, .is_skipped = true};
    treatments[2] = (Treatment){.is_refused = true};
    treatments[3] = (Treatment){.microseconds = -500};
    TestSession *s = product((fusecl_session_options){0});
    const fusecl_tuning *tuning = tune(s, PLENTY_OF_SECONDS);
    assert_true(tuning->before_ms == 1 && tuning->after_ms == 0.5);
    assert_true(tuning->candidate_count > 3 && tuning->rejected_count && tuning->changed_count == 1);
    assert_contains(tamper_warnings(),
                    arena_printf(&s->graph->arena, "tuning drops %s: 24 of the 24", kernels[1]));
    assert_contains(tamper_warnings(), "could not launch");
    assert_string_equal(s_plan(s)->steps[0]->name, kernels[3]);
    s_check(s);
    assert_new_sessions_use(3);

    tuning = tune(s, PLENTY_OF_SECONDS);
    assert_true(tuning->before_ms == 0.5 && !tuning->changed_count);
    entry.bytes[entry.size - 1] ^= 1;
    assert_new_sessions_use(0);
    s_free(s);
}

static bool stop_at_a_candidate(void *user, double done)
{
    assert_true(done >= *(double *)user && done <= 1);
    *(double *)user = done;
    return !*kernels[1];
}

TEST(the_search_ends_with_its_time_or_when_it_is_cancelled)
{
    treatments[1] = (Treatment){.microseconds = -500};
    double done = 0;
    TestSession *s =
        product((fusecl_session_options){.progress = stop_at_a_candidate, .progress_user = &done});
    assert_true(!tune(s, 1e-9)->candidate_count && done == 1);
    done = 0;
    assert_fails(fusecl_session_tune(s->session, s->inputs, 2, PLENTY_OF_SECONDS, NULL, &error),
                 FUSECL_CANCELLED, "cancelled");
    assert_fails(fusecl_session_tune(s->session, s->inputs, 2, 0, NULL, &error), FUSECL_INVALID_ARGUMENT,
                 "seconds");
    assert_fails(fusecl_session_tune(s->session, s->inputs, 1, 1, NULL, &error), FUSECL_INVALID_ARGUMENT,
                 "missing");
    assert_string_equal(s_plan(s)->steps[0]->name, kernels[0]);
    assert_int_equal(entry.size, 0);
    s_free(s);
}

static bool expects_to_win;

static bool forecast(const fusecl_backend_context *context, const fusecl_region *region)
{
    (void)context, (void)region;
    return expects_to_win;
}

static void assert_tuning_gives(const char *input, int repeats, const char *before, const char *after)
{
    TestGraph *g = g_new(21);
    const char *x = g_input(g, input);
    for (int i = 0; i < repeats; i++)
        x = g_op(g, "Neg", "", g_op(g, "Abs", "", x));
    g_output(g, x);
    TestSession *s = s_new_on(
        device, g, BACKENDS(SPY(g, OPERATORS({.op = "Abs"}), .enqueue = spy_copy, .is_faster = forecast)));
    assert_string_equal(s_steps(s), before);
    tune(s, PLENTY_OF_SECONDS);
    assert_string_equal(s_steps(s), after);
    s_check(s);
    s_free(s);
}

TEST(a_backend_loses_the_regions_that_keep_kernels_apart)
{
    expects_to_win = true;
    assert_tuning_gives("float32[4] = 1", 2, "spy(Abs_0) kernel(Neg_1) spy(Abs_2) kernel(Neg_3)",
                        "kernel(Abs_0 Neg_1 Abs_2 Neg_3)");
}

TEST(a_backend_wins_a_region_if_it_is_faster_and_right)
{
    expects_to_win = false;
    treatments[0] = treatments[2] = (Treatment){.microseconds = 500};
    assert_tuning_gives("float32[1] = 1", 1, "kernel(Abs_0 Neg_1)", "spy(Abs_0) kernel(Neg_1)");
    assert_tuning_gives("float32[1,1] = -1", 1, "kernel(Abs_0 Neg_1)", "kernel(Abs_0 Neg_1)");
    assert_contains(tamper_warnings(), "tuning drops spy");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_fastest_candidate_that_is_right_is_kept, start_afresh,
                                        close_device),
        cmocka_unit_test_setup_teardown(the_search_ends_with_its_time_or_when_it_is_cancelled, start_afresh,
                                        close_device),
        cmocka_unit_test_setup_teardown(a_backend_loses_the_regions_that_keep_kernels_apart, start_afresh,
                                        close_device),
        cmocka_unit_test_setup_teardown(a_backend_wins_a_region_if_it_is_faster_and_right, start_afresh,
                                        close_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
