/* What an application that has a screen to draw, and a user who waits, asks of the library. */
#include "support/session.h"
#include "support/stand_in.h"

#include <stdio.h>

static struct Seen {
    int flushes, builds, low_queues, low_contexts;
} seen;
static const char *extensions; /* that the device claims */
static bool has_old_driver;
static const char *gpu_name, *gpu_language; /* NULL, or what it poses as */

static cl_int flush(cl_command_queue queue)
{
    seen.flushes++;
    return REAL(clFlush)(queue);
}

static cl_program create_program(cl_context context, cl_uint count, const char **sources, const size_t *sizes,
                                 cl_int *code)
{
    seen.builds++;
    return REAL(clCreateProgramWithSource)(context, count, sources, sizes, code);
}

static cl_int get_info(cl_device_id id, cl_device_info what, size_t size, void *answer, size_t *needed)
{
    if (what == CL_DEVICE_TYPE && gpu_name) {
        *(cl_device_type *)answer = CL_DEVICE_TYPE_GPU;
        return CL_SUCCESS;
    }
    const char *text = what == CL_DEVICE_EXTENSIONS         ? extensions
                       : what == CL_DEVICE_NAME             ? gpu_name
                       : what == CL_DEVICE_OPENCL_C_VERSION ? gpu_language
                                                            : NULL;
    if (!text)
        return REAL(clGetDeviceInfo)(id, what, size, answer, needed);
    size_t length = (size_t)snprintf(answer, size, "%s", text);
    if (needed)
        *needed = length + 1;
    return CL_SUCCESS;
}

static cl_command_queue create_queue(cl_context context, cl_device_id id, const cl_ulong *properties,
                                     cl_int *code)
{
    seen.low_queues += properties[2] == 0x1096 && properties[3] == 4 && !properties[4];
    return REAL(clCreateCommandQueue)(context, id, properties[1], code);
}

static cl_context create_context(const cl_context_properties *properties, cl_uint count,
                                 const cl_device_id *ids, void *notify, void *user, cl_int *code)
{
    (void)notify, (void)user;
    seen.low_contexts += properties[2] == 0x40C9 && properties[3] == 0x40CC && !properties[4];
    return REAL(clCreateContext)(NULL, count, ids, NULL, NULL, code);
}

static void *replace(const char *name, void *real)
{
    if (!strcmp(name, "clCreateCommandQueueWithProperties"))
        return has_old_driver ? NULL : (void *)create_queue;
    return !strcmp(name, "clFlush")                     ? (void *)flush
           : !strcmp(name, "clGetDeviceInfo")           ? (void *)get_info
           : !strcmp(name, "clCreateContext")           ? (void *)create_context
           : !strcmp(name, "clCreateProgramWithSource") ? (void *)create_program
                                                        : real;
}

/* Two steps for each pair, with two kernels among them all. */
static TestSession *open_chain(int pairs, bool low_priority, fusecl_session_options options)
{
    TestGraph *g = g_new(21);
    const char *x = g_input(g, "float32[4]");
    for (int i = 0; i < pairs; i++)
        x = g_op(g, "Neg", "", g_op(g, "Abs", "", x));
    g_output(g, x);

    seen = (struct Seen){0};
    options.struct_size = sizeof options;
    options.no_fuse = true;
    fusecl_device *device;
    assert_ok(fusecl_device_open(FUSECL_OPTIONS(fusecl_device_options, .library = stand_in_library(replace),
                                                .low_priority = low_priority),
                                 &device, &error));
    TestSession *s = s_new_on(device, g, &options);
    fusecl_device_release(device);
    return s;
}

TEST(a_run_is_flushed_in_pieces_if_that_is_asked_for)
{
    extensions = "";
    for (size_t steps = 0; steps < 5; steps += 2) {
        TestSession *s = open_chain(3, false, (fusecl_session_options){.flush_steps = steps});
        s_check(s);
        s_check(s);
        assert_int_equal(s_plan(s)->step_count, 6);
        assert_int_equal(seen.flushes, steps ? 2 * (6 / steps) : 0);
        s_free(s);
    }
}

TEST(some_gpus_are_flushed_without_being_asked)
{
    static const struct {
        const char *name, *language;
        int steps;
    } GPUS[] = {
        {"Mali-G57 MC2 r0p1", "OpenCL C 2.0", 24},
        {"PowerVR GE8320", "OpenCL C 1.2", 4},
        {"PowerVR B-Series BXM-8-256", "OpenCL C 1.2", 16},
        {"QUALCOMM Adreno(TM)", "OpenCL C 2.0 Adreno(TM) 618", 16},
        {"QUALCOMM Adreno(TM) 610", "OpenCL C 2.0", 16},
        {"QUALCOMM Adreno(TM)", "OpenCL C 2.0 Adreno(TM) 630", 0},
        {"Qualcomm(R) Adreno(TM) X1-85 GPU", "OpenCL C 3.0", 0},
        {"Radeon RX 580", "OpenCL C 2.0", 0},
    };
    extensions = "";
    for (int i = 0; i < COUNT_OF(GPUS); i++) {
        gpu_name = GPUS[i].name;
        gpu_language = GPUS[i].language;
        TestSession *s = open_chain(24, false, (fusecl_session_options){.schedule = "cpu"});
        s_check(s);
        assert_int_equal(seen.flushes, GPUS[i].steps ? 48 / GPUS[i].steps : 0);
        s_free(s);
    }
    gpu_name = gpu_language = NULL;
}

TEST(low_priority_uses_what_the_driver_has)
{
    static const struct {
        const char *extensions;
        bool is_old, is_asked;
        int queues, contexts;
    } CASES[] = {
        {"cl_khr_priority_hints", false, true, 2, 0},
        {"cl_khr_priority_hints", true, true, 0, 0},
        {"cl_qcom_priority_hint", true, true, 0, 1},
        {"cl_qcom_priority_hint cl_khr_priority_hints", false, false, 0, 0},
        {"", false, true, 0, 0},
    };
    for (int i = 0; i < COUNT_OF(CASES); i++) {
        extensions = CASES[i].extensions;
        has_old_driver = CASES[i].is_old;
        TestSession *s = open_chain(3, CASES[i].is_asked, (fusecl_session_options){0});
        s_check(s);
        assert_int_equal(seen.low_queues, CASES[i].queues);
        assert_int_equal(seen.low_contexts, CASES[i].contexts);
        s_free(s);
    }
}

typedef struct Watcher {
    int calls, cancelling_call;
    double done;
} Watcher;

static bool watch(void *user, double done)
{
    Watcher *watcher = user;
    assert_true(done <= 1 && (watcher->cancelling_call || done >= watcher->done));
    watcher->done = done;
    return ++watcher->calls != watcher->cancelling_call;
}

TEST(compiling_reports_its_progress_and_can_be_cancelled_at_any_point)
{
    extensions = "";
    Watcher whole = {0};
    TestSession *s =
        open_chain(3, false, (fusecl_session_options){.progress = watch, .progress_user = &whole});
    s_check(s);
    int calls = whole.calls;
    s_check(s);
    assert_true(calls > 6 && whole.done == 1 && whole.calls == calls);
    s_free(s);

    for (int call = 1; call <= calls; call++) {
        Watcher watcher = {.cancelling_call = call};
        s = open_chain(3, false, (fusecl_session_options){.progress = watch, .progress_user = &watcher});
        assert_fails(s_try_run(s, &error), FUSECL_CANCELLED, "cancelled");
        assert_int_equal(seen.builds, call > 1);
        s_check(s);
        assert_true(seen.builds == 1 && watcher.done == 1);
        s_free(s);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_is_flushed_in_pieces_if_that_is_asked_for),
        cmocka_unit_test(some_gpus_are_flushed_without_being_asked),
        cmocka_unit_test(low_priority_uses_what_the_driver_has),
        cmocka_unit_test(compiling_reports_its_progress_and_can_be_cancelled_at_any_point),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
