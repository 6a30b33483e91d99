/* How a GPU's driver is handed its work: in pieces that suit a watchdog, and in recordings. The device is the
 * real one, which is made to say that it is a GPU. */
#include "engine/session.h"
#include "schedule/schedule.h"
#include "support/session.h"
#include "support/stand_in.h"

#define OP(name, ...) g_op(g, name, "", __VA_ARGS__)

enum { EXTENSIONS_WITH_VERSION = 0x1060, LAYERS = 6 };

typedef struct Extension {
    cl_uint version;
    char name[64];
} Extension;

static struct Disguise {
    bool is_cpu;
    cl_uint version;            /* of every extension, unless 0 */
    cl_int creating, replaying; /* what those calls fail with, unless 0 */
} disguise;

static struct Calls {
    int launches, flushes, recordings, replays;
} calls;

static int alive; /* recordings */
static void *(*real_create)(cl_uint, const cl_command_queue *, const cl_ulong *, cl_int *);
static cl_int (*real_enqueue)(cl_uint, cl_command_queue *, void *, cl_uint, const cl_event *, cl_event *);
static cl_int (*real_release)(void *);

static cl_int describe(cl_device_id id, cl_device_info what, size_t room, void *answer, size_t *size)
{
    cl_int code = REAL(clGetDeviceInfo)(id, what, room, answer, size);
    if (what == CL_DEVICE_TYPE && !disguise.is_cpu)
        *(cl_device_type *)answer = CL_DEVICE_TYPE_GPU;
    if (what == CL_DEVICE_MAX_COMPUTE_UNITS)
        *(cl_uint *)answer = 1;
    for (size_t i = 0; what == EXTENSIONS_WITH_VERSION && disguise.version && i < room / sizeof(Extension);
         i++)
        ((Extension *)answer)[i].version = disguise.version;
    return code;
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset,
                     const size_t *global, const size_t *local, cl_uint waits, const cl_event *events,
                     cl_event *event)
{
    calls.launches++;
    return REAL(clEnqueueNDRangeKernel)(queue, kernel, rank, offset, global, local, waits, events, event);
}

static cl_int flush(cl_command_queue queue)
{
    calls.flushes++;
    return REAL(clFlush)(queue);
}

static void *create(cl_uint count, const cl_command_queue *queues, const cl_ulong *properties, cl_int *code)
{
    calls.recordings++;
    *code = disguise.creating;
    alive += !*code;
    return *code ? NULL : real_create(count, queues, properties, code);
}

static cl_int enqueue(cl_uint count, cl_command_queue *queues, void *buffer, cl_uint waits,
                      const cl_event *events, cl_event *event)
{
    calls.replays++;
    return disguise.replaying ? disguise.replaying
                              : real_enqueue(count, queues, buffer, waits, events, event);
}

static cl_int release(void *buffer)
{
    alive--;
    return real_release(buffer);
}

static void *find_extension(cl_platform_id platform, const char *name)
{
    void *real = REAL(clGetExtensionFunctionAddressForPlatform)(platform, name);
    if (!strcmp(name, "clCreateCommandBufferKHR"))
        return real_create = (__typeof__(real_create))real, (void *)create;
    if (!strcmp(name, "clEnqueueCommandBufferKHR"))
        return real_enqueue = (__typeof__(real_enqueue))real, (void *)enqueue;
    if (!strcmp(name, "clReleaseCommandBufferKHR"))
        return real_release = (__typeof__(real_release))real, (void *)release;
    return real;
}

static void *replace(const char *name, void *real)
{
    return !strcmp(name, "clGetDeviceInfo")                            ? (void *)describe
           : !strcmp(name, "clEnqueueNDRangeKernel")                   ? (void *)launch
           : !strcmp(name, "clFlush")                                  ? (void *)flush
           : !strcmp(name, "clGetExtensionFunctionAddressForPlatform") ? (void *)find_extension
                                                                       : real;
}

static TestSession *open_session(TestGraph *g, struct Disguise as, const fusecl_session_options *options)
{
    fusecl_device *device;
    disguise = as;
    assert_ok(fusecl_device_open(FUSECL_OPTIONS(fusecl_device_options, .library = stand_in_library(replace)),
                                 &device, &error));
    TestSession *s = s_new_on(device, g, options);
    s->device = device;
    return s;
}

static void feed(TestSession *s, const char *tensor)
{
    fusecl_tensor_release(s->inputs[0]);
    s->inputs[0] = tensor_from(s->device, g_tensor(s->graph, tensor));
}

/* ---- Watchdogs ---- */

/* Ones times ones, since the evaluator would take long. Returns the calls of a repeated run. */
static struct Calls multiply(TestSession *s, float wanted)
{
    assert_ok(s_try_run(s, &error));
    fusecl_tensor_release(s->outputs[0]);
    s->outputs[0] = NULL;
    calls = (struct Calls){0};
    assert_ok(s_try_run(s, &error));
    const void *data;
    assert_ok(fusecl_tensor_read(s->outputs[0], &data, &error));
    for (size_t i = 0; i < fusecl_tensor_get_info(s->outputs[0])->count; i++)
        assert_true(((const float *)data)[i] == wanted);
    return calls;
}

static TestSession *products(const char *input, int count, const char *schedule)
{
    TestGraph *g = g_new(21);
    const char *x = g_input(g, input), *w = g_weight(g, "float32[512,512] = 0.001953125");
    for (int i = 0; i < count; i++)
        x = OP("MatMul", x, w);
    g_output(g, x);
    return open_session(g, (struct Disguise){.is_cpu = true},
                        FUSECL_OPTIONS(fusecl_session_options, .schedule = schedule));
}

static int64_t rows_for(const TestSession *s, double share)
{
    return (int64_t)(share * (double)traits_of(&s->session->recipe.target).watchdog.most_work /
                     (2 * 512 * 512));
}

TEST(a_long_step_is_cut_into_launches_that_are_handed_over_one_by_one)
{
    TestSession *s = products("float32[n=9,512] = 1", 1, "mali");
    assert_int_equal(multiply(s, 1).launches, 1);
    int64_t rows = rows_for(s, 2.5);
    feed(s, arena_printf(&s->graph->arena, "float32[%d,512] = 2", (int)rows));
    assert_true(multiply(s, 2).launches == 3 && calls.flushes == 2);

    const char *fixed = arena_printf(&s->graph->arena, "float32[%d,512] = 3", (int)rows);
    for (int is_cpu = 0; is_cpu < 2; is_cpu++) {
        TestSession *other = products(fixed, 1, is_cpu ? "cpu" : "mali");
        assert_int_equal(multiply(other, 3).launches, is_cpu ? 1 : 3);
        s_free(other);
    }
    s_free(s);
}

TEST(short_steps_are_handed_over_before_they_add_up)
{
    TestSession *s = products("float32[n=9,512] = 1", 3, "mali");
    assert_int_equal(multiply(s, 1).flushes, 0);
    feed(s, arena_printf(&s->graph->arena, "float32[%d,512] = 2", (int)rows_for(s, 0.4)));
    assert_true(multiply(s, 2).launches == 3 && calls.flushes == 1);
    s_free(s);
}

/* ---- Recordings ---- */

/* Only the first and the last of its steps touch the caller's tensors. */
static TestSession *layers(struct Disguise as, size_t flush_steps)
{
    TestGraph *g = g_new(21);
    const char *x = g_input(g, "float32[n=3]");
    for (int i = 0; i < LAYERS + 2; i++)
        x = OP("Neg", x);
    g_output(g, x);
    return open_session(g, as,
                        FUSECL_OPTIONS(fusecl_session_options, .no_fuse = true, .flush_steps = flush_steps));
}

/* Each run has new tensors, with new elements. Returns the calls of the last. */
static struct Calls run(TestSession *s, int size, int times)
{
    for (int i = 0; i < times; i++) {
        HostTensor x = g_tensor(s->graph, arena_printf(&s->graph->arena, "float32[%d]", size));
        fusecl_tensor_release(s->inputs[0]);
        fusecl_tensor_release(s->outputs[0]);
        s->inputs[0] = tensor_from(s->device, x);
        s->outputs[0] = NULL;
        calls = (struct Calls){0};
        assert_ok(s_try_run(s, &error));
        assert_tensor(s->outputs[0], x);
    }
    return calls;
}

static TestSession *recording_layers(struct Disguise as, size_t flush_steps)
{
    TestSession *s = layers(as, flush_steps);
    const Hardware *hardware = &s->device->hardware;
    /* Wine passes on the extension's name, but not its functions. */
    if (!hardware->records ||
        !REAL(clGetExtensionFunctionAddressForPlatform)(hardware->platform, "clCreateCommandBufferKHR")) {
        s_free(s);
        skip();
    }
    return s;
}

#define assert_calls(got, ...)                                                   \
    do {                                                                         \
        struct Calls made = (got);                                               \
        assert_memory_equal(&made, &((struct Calls){__VA_ARGS__}), sizeof made); \
    } while (0)

TEST(recordings_follow_tensors_sizes_and_pools)
{
    TestSession *s = recording_layers((struct Disguise){0}, 0);
    assert_calls(run(s, 90, 2), .launches = LAYERS + 2);
    assert_calls(run(s, 90, 1), .launches = 2, .recordings = 1, .replays = 1);
    assert_calls(run(s, 90, 2), .launches = 2, .replays = 1);
    for (int size = 80; size < 85; size++) /* they never settle */
        assert_calls(run(s, size, 1), .launches = LAYERS + 2);
    assert_int_equal(alive, 0);
    assert_calls(run(s, 70, 3), .launches = 2, .replays = 1);
    assert_calls(run(s, 9000, 3), .launches = 2, .replays = 1); /* in larger pools */
    fusecl_session_trim(s->session);
    assert_int_equal(alive, 0);
    assert_calls(run(s, 9000, 4), .launches = 2, .replays = 1);

    const fusecl_plan *plan;
    calls = (struct Calls){0};
    assert_ok(fusecl_session_profile(s->session, s->inputs, 1, s->outputs, 1, &plan, &error));
    assert_calls(calls, .launches = LAYERS + 2);
    s_free(s);
    assert_int_equal(alive, 0);
}

TEST(a_recording_is_no_longer_than_the_driver_is_to_be_handed)
{
    TestSession *s = recording_layers((struct Disguise){0}, 4);
    assert_calls(run(s, 90, 4), .launches = LAYERS + 2 - 4, .flushes = 2, .replays = 1);
    s_free(s);
}

TEST(steps_are_launched_if_the_driver_declines_or_is_busy)
{
    TestSession *s = recording_layers((struct Disguise){.creating = CL_OUT_OF_RESOURCES}, 0);
    assert_calls(run(s, 90, 4), .launches = LAYERS + 2);
    disguise = (struct Disguise){.replaying = CL_INVALID_OPERATION};
    assert_calls(run(s, 70, 3), .launches = LAYERS + 2, .replays = 1);
    disguise.replaying = CL_OUT_OF_RESOURCES;
    assert_fails(s_try_run(s, &error), FUSECL_DEVICE_ERROR, "recorded");
    s_free(s);
}

TEST(nothing_is_recorded_on_a_cpu_or_by_an_unknown_version)
{
    const struct Disguise others[] = {{.is_cpu = true}, {.version = 9 << 12 | 9}, {.version = 1 << 22}};
    for (int i = 0; i < COUNT_OF(others); i++) {
        TestSession *s = layers(others[i], 0);
        assert_false(s->device->hardware.records);
        s_free(s);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_step_is_cut_into_launches_that_are_handed_over_one_by_one),
        cmocka_unit_test(short_steps_are_handed_over_before_they_add_up),
        cmocka_unit_test(recordings_follow_tensors_sizes_and_pools),
        cmocka_unit_test(a_recording_is_no_longer_than_the_driver_is_to_be_handed),
        cmocka_unit_test(steps_are_launched_if_the_driver_declines_or_is_busy),
        cmocka_unit_test(nothing_is_recorded_on_a_cpu_or_by_an_unknown_version),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
