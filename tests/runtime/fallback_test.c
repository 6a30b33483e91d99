/* A driver whose compiler refuses some kernels. */
#include "support/session.h"
#include "support/stand_in.h"

static int refusals; /* the programs that it has yet to refuse */
static int logs, warnings;

static cl_program create_program(cl_context context, cl_uint count, const char **sources, const size_t *sizes,
                                 cl_int *code)
{
    const char *broken = "kernel void broken(void) { no_such_name; }";
    return REAL(clCreateProgramWithSource)(context, count, refusals-- > 0 ? &broken : sources, sizes, code);
}

static cl_int allow_one_item(cl_kernel kernel, cl_device_id id, cl_kernel_work_group_info what, size_t size,
                             void *answer, size_t *needed)
{
    (void)kernel, (void)id, (void)what, (void)size, (void)needed;
    *(size_t *)answer = 1;
    return CL_SUCCESS;
}

static void *replace(const char *name, void *real)
{
    if (!strcmp(name, "clGetKernelWorkGroupInfo"))
        return (void *)allow_one_item;
    return !strcmp(name, "clCreateProgramWithSource") ? (void *)create_program : real;
}

static void count_message(void *user, fusecl_log_level level, const char *message)
{
    (void)user;
    logs += level == FUSECL_LOG_ERROR && strstr(message, "no_such_name");
    warnings += level == FUSECL_LOG_WARNING && strstr(message, "slower");
}

static TestSession *open_session(int refused, const char *schedule)
{
    TestGraph *g = g_new(21);
    const char *x = g_input(g, "float32[4,16]"), *y = g_input(g, "float32[16,16]");
    if (strcmp(schedule, "mali") != 0)
        g_output(g, g_op(g, "ReduceSum", "", g_input(g, "float32[4096]")));
    g_output(g, g_op(g, "Relu", "", g_op(g, "MatMul", "", x, y)));
    refusals = refused;
    logs = warnings = 0;
    fusecl_device *device;
    assert_ok(fusecl_device_open(FUSECL_OPTIONS(fusecl_device_options, .library = stand_in_library(replace),
                                                .host = FUSECL_OPTIONS(fusecl_host, .log = count_message)),
                                 &device, &error));
    TestSession *s = s_new_on(device, g, FUSECL_OPTIONS(fusecl_session_options, .schedule = schedule));
    fusecl_device_release(device);
    return s;
}

TEST(a_session_falls_back_to_unfused_kernels_and_then_to_scalar_ones)
{
    for (int refused = 1; refused <= 2; refused++) {
        TestSession *s = open_session(refused, "mali");
        s_check(s);
        s_check(s);
        assert_true(logs == refused && warnings == refused);
        assert_string_equal(s_steps(s), "kernel(MatMul_0) kernel(Relu_1)");
        assert_int_equal(!strstr(s_plan(s)->steps[0]->source, "float4"), refused == 2);
        s_free(s);
    }
}

TEST(if_nothing_builds_the_call_gives_the_log_and_the_next_starts_afresh)
{
    TestSession *s = open_session(3, "mali");
    assert_fails(s_try_run(s, &error), FUSECL_DEVICE_ERROR, "no_such_name");
    s_check(s);
    assert_string_equal(s_steps(s), "kernel(MatMul_0 Relu_1)");
    s_free(s);
}

TEST(work_groups_shrink_to_what_the_driver_allows_a_kernel)
{
    TestSession *s = open_session(0, "amd");
    s_check(s);
    assert_int_equal(warnings, 1);
    assert_contains(s_steps(s), "kernel(MatMul_1 Relu_2)");
    s_free(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_session_falls_back_to_unfused_kernels_and_then_to_scalar_ones),
        cmocka_unit_test(work_groups_shrink_to_what_the_driver_allows_a_kernel),
        cmocka_unit_test(if_nothing_builds_the_call_gives_the_log_and_the_next_starts_afresh),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
