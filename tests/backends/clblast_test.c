/* CLBlast takes many seconds to compile each routine, precision and set of parameters. So the tests share
 * one device, whose indirect path starts at 64 cubed, as on a phone. Unless they run in full, its kernels
 * also get the smallest tiles, which compile several times as fast. */
#include "backends/forward.h"
#include "runtime/device.h"
#include "support/session.h"
#include "support/stand_in.h"

#include <clblast_c.h>
#include <fusecl/clblast.h>
#include <fusecl/opencl.h>
#include <stdio.h>
#include <threads.h>

static fusecl_device *device;

/* `parameters` are written "NAME=1 OTHER=2". */
static void override(const char *kernel, CLBlastPrecision precision, const char *parameters)
{
    char text[200], *rest = strcpy(text, parameters);
    const char *names[20];
    size_t values[20], count = 0;
    while ((names[count] = strtok_r(NULL, " =", &rest)))
        values[count++] = strtoul(strtok_r(NULL, " =", &rest), NULL, 10);
    assert_false(CLBlastOverrideParameters(device->hardware.id, kernel, precision, count, names, values));
}

/* CLBlast can reach this library's functions only by way of fusecl. */
static void open_as_on_a_pixel(void)
{
    assert_ok(fusecl_device_open(FUSECL_OPTIONS(fusecl_device_options, .library = stand_in_library(NULL)),
                                 &device, &error));
}

static int open_device(void **state __attribute__((unused)))
{
    open_as_on_a_pixel();
    assert_true(forward_to(device));
    const CLBlastPrecision precisions[] = {CLBlastPrecisionSingle, CLBlastPrecisionDouble};
    for (int i = 0; i < COUNT_OF(precisions); i++)
        override("GemmRoutine", precisions[i], "XGEMM_MIN_INDIRECT_SIZE=64");
    if (test_is_full())
        return 0;
    override("XgemmDirect", CLBlastPrecisionSingle,
             "WGD=2 KWID=1 MDIMAD=2 MDIMCD=2 NDIMBD=2 NDIMCD=2 PADA=0 PADB=0 VWMD=1 VWND=1");
    override("Xgemm", CLBlastPrecisionSingle,
             "GEMMK=0 KREG=1 KWG=2 KWI=1 MDIMA=2 MDIMC=2 MWG=2 NDIMB=2 NDIMC=2 NWG=2 SA=0 SB=0 STRM=0 STRN=0 "
             "VWM=1 VWN=1");
    return 0;
}

static int close_device(void **state __attribute__((unused)))
{
    fusecl_device_release(device);
    return 0;
}

static TestSession *offload(TestGraph *g, fusecl_clblast_policy policy, const char *schedule)
{
    const fusecl_backend *backend = fusecl_clblast_backend(policy);
    return s_new_on(device, g,
                    FUSECL_OPTIONS(fusecl_session_options, .schedule = schedule, .backends = &backend,
                                   .backend_count = 1));
}

/* Returns the plan's activations, in bytes. The second run meets whatever the first left in the buffers. */
static uint64_t check(TestGraph *g, const char *steps)
{
    TestSession *s = offload(g, FUSECL_CLBLAST_ALWAYS, NULL);
    assert_string_equal(s_steps(s), steps);
    s_check(s);
    for (size_t k = 0; k < s->output_count; k++) {
        void *data;
        assert_ok(fusecl_tensor_write(s->outputs[k], &data, &error));
        memset(data, 0xFF, fusecl_tensor_get_info(s->outputs[k])->bytes); /* NaN */
    }
    s_check(s);
    const fusecl_verdict *verdict;
    assert_ok(fusecl_session_verify(s->session, s->inputs, s->input_count, &verdict, &error));
    assert_true(!verdict->difference && !verdict->unchecked_count);
    uint64_t bytes = s_plan(s)->activation_bytes;
    s_free(s);
    return bytes;
}

static TestGraph *product(const char *a, const char *b)
{
    TestGraph *g = g_new(21);
    const char *left = g_input(g, a), *right = g_input(g, b);
    g_output(g, g_op(g, "MatMul", "", left, right));
    return g;
}

static TestGraph *scaled_transposes(const char *a, const char *b, const char *perm)
{
    TestGraph *g = g_new(21);
    const char *left = g_op(g, "Transpose", perm, g_input(g, a));
    const char *right = g_op(g, "Transpose", perm, g_input(g, b));
    right = g_op(g, "Mul", "", g_scalar(g, 3), right);
    g_output(g, g_op(g, "Div", "", g_op(g, "MatMul", "", left, right), g_scalar(g, -8)));
    return g;
}

static const char LONE[] = "clblast(MatMul_0)";
static const char ABSORBED[] = "clblast(Transpose_0 Transpose_1 Mul_2 MatMul_3 Div_4)";

TEST(matrices_vectors_and_broadcast_batches)
{
    static const char *const CASES[][2] = {
        {"float32[5,7]", "float32[7,3]"},       {"float32[7]", "float32[7,3]"},
        {"float32[5,7]", "float32[7]"},         {"float32[7]", "float32[7]"},
        {"float32[2,3,5,7]", "float32[7,4]"},   {"float32[2,5,7]", "float32[7]"},
        {"float32[2,5,7]", "float32[2,7,3]"},   {"float32[5,7]", "float32[2,3,7,4]"},
        {"float32[7]", "float32[2,7,3]"},       {"float32[2,1,5,7]", "float32[3,7,4]"},
        {"float32[3,5,7]", "float32[1,1,7,4]"},
    };
    for (int i = 0; i < COUNT_OF(CASES); i++)
        assert_int_equal(check(product(CASES[i][0], CASES[i][1]), LONE), 0);
}

TEST(transposes_and_factors_become_arguments)
{
    check(scaled_transposes("float32[7,5]", "float32[3,7]", ""), ABSORBED);
    check(scaled_transposes("float32[2,7,5]", "float32[1,3,7]", "perm=[0,2,1]"), ABSORBED);
}

static void assert_offloads(TestGraph *g, const char *step)
{
    TestSession *s = offload(g, FUSECL_CLBLAST_ALWAYS, NULL);
    assert_contains(s_steps(s), step);
    s_free(s);
}

TEST(what_cannot_be_an_argument_stays_outside)
{
    assert_offloads(scaled_transposes("float32[5,2,7]", "float32[7,2,3]", "perm=[1,0,2]"),
                    "clblast(Mul_2 MatMul_3 Div_4)");
    /* A factor that is no scalar, one that adds an axis, and one that would hide a NaN. */
    static const char *const FACTORS[] = {"float32[3] = 2", "float32[1,1,1] = 2", "float32[] = 0"};
    for (int i = 0; i < COUNT_OF(FACTORS); i++) {
        TestGraph *g = g_new(21);
        const char *x = g_input(g, "float32[3,3]");
        g_output(g, g_op(g, "Mul", "", g_op(g, "MatMul", "", x, x), g_weight(g, FACTORS[i])));
        assert_offloads(g, LONE);
    }
}

TEST(bias_and_activation_follow_in_one_kernel)
{
    TestGraph *g = g_new(21);
    const char *a = g_input(g, "float32[7,5]"), *b = g_weight(g, "float32[3,7]");
    const char *y = g_op(g, "Gemm", "transA=1 transB=1 alpha=0.5 beta=-2.0", a, b, g_weight(g, "float32[3]"));
    g_output(g, g_op(g, "Relu", "", y));
    check(g, "clblast(Gemm_0) kernel(Gemm_0 Relu_1)");

    g = g_new(21);
    a = g_input(g, "float32[5,7]"), b = g_weight(g, "float32[7,3]");
    g_output(g, g_op(g, "Gemm", "beta=0.0", a, b, g_weight(g, "float32[3] = nan")));
    check(g, "clblast(Gemm_0)");
}

TEST(empty_and_integer_products_are_generated)
{
    check(product("float32[0,7]", "float32[7,3]"), "");
    static const char *const CASES[][2] = {{"float32[5,0]", "float32[0,3]"}, {"int32[5,7]", "int32[7,3]"}};
    for (int i = 0; i < COUNT_OF(CASES); i++) {
        TestSession *s = offload(product(CASES[i][0], CASES[i][1]), FUSECL_CLBLAST_ALWAYS, NULL);
        assert_null(strstr(s_steps(s), "clblast"));
        s_check(s);
        s_free(s);
    }
}

/* A sum that is kept in float16 stops at 2048, where adding 1 no longer changes it. */
TEST(float16_sums_stay_in_float32_under_either_policy)
{
    for (fusecl_clblast_policy policy = FUSECL_CLBLAST_AUTO; policy <= FUSECL_CLBLAST_ALWAYS; policy++) {
        TestSession *s = offload(product("float16[256,256]", "float16[256,256]"), policy, "amd");
        assert_null(strstr(s_steps(s), "clblast"));
        assert_contains(s_plan(s)->steps[0]->note, "the sums of a float16 product");
        s_free(s);
    }
    TestSession *s =
        offload(product("float16[1,4096] = 1", "float16[4096,1] = 1"), FUSECL_CLBLAST_ALWAYS, NULL);
    assert_ok(s_try_run(s, &error));
    assert_tensor(s->outputs[0], g_tensor(s->graph, "float16[1,1] = 4096"));
    s_free(s);
}

TEST(float64_runs_on_both_paths)
{
    if (!device->hardware.target.has_float64)
        skip();
    assert_offloads(product("float64[5,7]", "float64[7,3]"), LONE);
    if (!test_is_full())
        return;
    check(product("float64[5,7]", "float64[7,3]"), LONE);
    check(product("float64[2,5,7]", "float64[2,7,3]"), LONE);
    assert_true(check(product("float64[2,65,70]", "float64[2,70,67]"), LONE) > 0);
}

/* Only the indirect path needs scratch. GemmStridedBatched gets the first two cases wrong. */
TEST(the_indirect_path_honours_offsets_and_broadcasts)
{
    assert_true(check(product("float32[2,128,128]", "float32[2,128,128]"), LONE) > 0);
    assert_true(check(product("float32[128,128]", "float32[2,128,128]"), LONE) > 0);
    assert_true(check(product("float32[65,70]", "float32[70,67]"), LONE) > 0);
    assert_true(check(scaled_transposes("float32[2,70,65]", "float32[1,67,70]", "perm=[0,2,1]"), ABSORBED) >
                0);

    TestGraph *g = g_new(21);
    const char *x = g_input(g, "float32[2,64,64]"), *square = g_op(g, "MatMul", "", x, x);
    g_output(g, g_op(g, "MatMul", "", square, g_op(g, "MatMul", "", square, x)));
    check(g, "clblast(MatMul_0) clblast(MatMul_1) clblast(MatMul_2)");
}

static void set_tiles(int kernel, int rows, int columns)
{
    char parameters[200];
    snprintf(parameters, sizeof parameters,
             "GEMMK=%d KREG=1 KWG=1 KWI=1 MDIMA=2 MDIMC=2 MWG=%d NDIMB=2 NDIMC=2 NWG=%d SA=0 SB=0 STRM=0 "
             "STRN=0 VWM=1 VWN=1",
             kernel, rows, columns);
    override("Xgemm", CLBlastPrecisionDouble, parameters);
}

static bool is_offloaded(const char *a, const char *b)
{
    TestSession *s = offload(product(a, b), FUSECL_CLBLAST_ALWAYS, NULL);
    bool offloads = strstr(s_steps(s), "clblast");
    if (!offloads)
        assert_contains(s_plan(s)->steps[0]->note, "CLBlast 1.6.3");
    s_free(s);
    return offloads;
}

/* No later test uses float64, whose parameters this changes. */
TEST(the_parameters_decide_whether_an_old_clblast_is_trusted)
{
    if (!device->hardware.target.has_float64)
        skip();
    bool is_mended =
        CLBLAST_VERSION_MAJOR * 10000 + CLBLAST_VERSION_MINOR * 100 + CLBLAST_VERSION_PATCH >= 10603;
    static const int TILES[][2] = {{64, 64}, {16, 128}, {128, 64}, {48, 48}, {96, 32}, {4, 2}};
    for (int kernel = 0; kernel < 2; kernel++)
        for (int i = 0; i < COUNT_OF(TILES); i++) {
            set_tiles(kernel, TILES[i][0], TILES[i][1]);
            bool is_sound = is_mended || !kernel || TILES[i][0] == TILES[i][1];
            assert_int_equal(is_offloaded("float64[128,128]", "float64[128,128]"), is_sound);
            assert_int_equal(is_offloaded("float64[2,65,70]", "float64[2,70,67]"), is_sound);
            assert_true(is_offloaded("float64[2,5,7]", "float64[2,7,3]")); /* the direct path */
        }
    TestSession *s = offload(product("float64[65,70]", "float64[70,67]"), FUSECL_CLBLAST_ALWAYS, NULL);
    s_check(s);
    s_free(s);
}

static bool auto_offloads(const char *schedule, const char *a, const char *b)
{
    TestSession *s = offload(product(a, b), FUSECL_CLBLAST_AUTO, schedule);
    bool offloads = strstr(s_steps(s), "clblast");
    s_free(s);
    return offloads;
}

TEST(auto_follows_the_schedule)
{
    static const char *const GPUS[] = {"mali", "adreno", "intel", "amd"};
    for (int i = 0; i < COUNT_OF(GPUS); i++)
        assert_true(auto_offloads(GPUS[i], "float32[256,256]", "float32[256,256]"));
    assert_false(auto_offloads("mali", "float32[255,256]", "float32[256,256]"));
    assert_false(auto_offloads("mali", "float32[256,255]", "float32[255,256]"));
    assert_false(auto_offloads("mali", "float32[256,256]", "float32[256,255]"));
    assert_false(auto_offloads("cpu", "float32[1024,1024]", "float32[1024,1024]"));
    assert_false(auto_offloads("mali", "float32[n=256,256]", "float32[256,256]"));
    assert_null(fusecl_clblast_backend((fusecl_clblast_policy)2));
}

TEST(a_free_dimension_is_offloaded_shape_by_shape_if_that_is_asked_for)
{
    static const char *const ROWS[] = {"float32[5,7]", "float32[9,7]", "float32[5,7]"};
    TestSession *s = offload(product("float32[n=5,7]", "float32[7,3]"), FUSECL_CLBLAST_ALWAYS, NULL);
    for (int i = 0; i < COUNT_OF(ROWS); i++) {
        fusecl_tensor_release(s->inputs[0]);
        s->inputs[0] = tensor_from(device, g_tensor(s->graph, ROWS[i]));
        assert_contains(s_steps(s), "clblast");
        s_check(s);
    }
    s_free(s);
}

static void *replace_finish(const char *name, void *real)
{
    return !strcmp(name, "clFinish") ? stand_in_real("clFlush") : real;
}

TEST(a_second_driver_is_declined)
{
    fusecl_device *shared = device;
    assert_ok(fusecl_device_open(
        FUSECL_OPTIONS(fusecl_device_options, .library = stand_in_library(replace_finish)), &device, &error));
    TestSession *s = offload(product("float32[5,7]", "float32[7,3]"), FUSECL_CLBLAST_ALWAYS, NULL);
    assert_contains(s_plan(s)->steps[0]->note, "another OpenCL library");
    s_free(s);
    fusecl_device_release(device);
    device = shared;
    stand_in_library(NULL);
}

/* The driver's threads let go of the last event, and so of its context, a little after it has finished. */
static cl_uint settled_references(cl_context context)
{
    cl_uint references = 0;
    for (int tries = 0; references != 1 && tries < 10000; tries++) {
        thrd_sleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
        FUSECL_CL(device, clGetContextInfo)
        (context, CL_CONTEXT_REFERENCE_COUNT, sizeof references, &references, NULL);
    }
    return references;
}

/* This goes last, since closing a device empties CLBlast's cache for all of them. */
TEST(closing_a_device_leaks_no_context)
{
    fusecl_device *shared = device;
    for (int round = 0; round < (test_is_full() ? 20 : 2); round++) {
        open_as_on_a_pixel();
        cl_context context = device->context;
        FUSECL_CL(shared, clRetainContext)(context);
        check(product("float32[5,7]", "float32[7,3]"), LONE);
        fusecl_device_release(device);
        device = shared;
        assert_int_equal(settled_references(context), 1);
        FUSECL_CL(shared, clReleaseContext)(context);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matrices_vectors_and_broadcast_batches),
        cmocka_unit_test(transposes_and_factors_become_arguments),
        cmocka_unit_test(what_cannot_be_an_argument_stays_outside),
        cmocka_unit_test(bias_and_activation_follow_in_one_kernel),
        cmocka_unit_test(empty_and_integer_products_are_generated),
        cmocka_unit_test(float16_sums_stay_in_float32_under_either_policy),
        cmocka_unit_test(float64_runs_on_both_paths),
        cmocka_unit_test(the_indirect_path_honours_offsets_and_broadcasts),
        cmocka_unit_test(the_parameters_decide_whether_an_old_clblast_is_trusted),
        cmocka_unit_test(auto_follows_the_schedule),
        cmocka_unit_test(a_free_dimension_is_offloaded_shape_by_shape_if_that_is_asked_for),
        cmocka_unit_test(a_second_driver_is_declined),
        cmocka_unit_test(closing_a_device_leaks_no_context),
    };
    return cmocka_run_group_tests(tests, open_device, close_device);
}
