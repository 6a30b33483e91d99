/* Steps that share a launch on PoCL, seen by wrapping the driver's entry point. */
#include "runtime/device.h"
#include "support/session.h"

static Driver real;
static int launches, failing; /* the launch with that number fails */
static size_t groups;

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset,
                     const size_t *global, const size_t *local, cl_uint waits, const cl_event *events,
                     cl_event *event)
{
    groups = global[0] / local[0];
    return ++launches == failing
               ? CL_OUT_OF_RESOURCES
               : real.EnqueueNDRangeKernel(queue, kernel, rank, offset, global, local, waits, events, event);
}

/* `cores` is 0 for the device's own number. */
static TestSession *watched(TestGraph *g, int cores)
{
    fusecl_device *device;
    assert_ok(fusecl_device_open(NULL, &device, &error));
    if (cores)
        device->hardware.target.compute_units = cores;
    real = *device->cl;
    ((Driver *)device->cl)->EnqueueNDRangeKernel = launch;
    launches = failing = 0;
    TestSession *s = s_new_on(device, g, NULL);
    s->device = device;
    return s;
}

/* Checks a first run, and then another, whose launches it counts. */
static int count_launches(TestSession *s)
{
    s_check(s);
    launches = 0;
    s_check(s);
    return launches;
}

/* Rows and columns are mixed in turn, so each step reads what every core wrote in the one before. */
static const char *mix(TestGraph *g, const char *x, int layers)
{
    for (int layer = 0; layer < layers; layer++) {
        const char *w = g_op(g, "Mul", "", g_weight(g, "float32[128,128]"), g_scalar(g, 0.15f));
        x = g_op(g, "MatMul", "", g_op(g, "Transpose", "perm=[0,2,1]", x), w);
    }
    return x;
}

static TestGraph *mixer(void)
{
    TestGraph *g = g_new(21);
    g_output(g, mix(g, g_input(g, "float32[batch=1,128,128]"), 18));
    return g;
}

TEST(a_run_is_one_launch_at_every_size)
{
    TestSession *s = watched(mixer(), 0);
    assert_true(s_plan(s)->step_count >= 8);
    assert_int_equal(count_launches(s), 1);
    for (int batch = 2; batch >= 0; batch--) {
        fusecl_tensor_release(s->inputs[0]);
        const char *type = arena_printf(&s->graph->arena, "float32[%d,128,128]", batch);
        s->graph->inputs.at[0] = g_tensor(s->graph, type);
        s->inputs[0] = tensor_from(s->device, s->graph->inputs.at[0]);
        assert_true(count_launches(s) <= 1);
    }
    s_free(s);
}

/* With more work-groups than threads, some start only once others have ended. */
TEST(no_work_group_depends_on_another_running_beside_it)
{
    for (int cores = 1; cores < 300; cores *= 13) {
        TestSession *s = watched(mixer(), cores);
        s_check(s);
        assert_int_equal(groups, cores);
        s_free(s);
    }
}

/* Outputs that have nothing to do with each other, and so a step each. */
static TestGraph *sums(int count, bool alike)
{
    TestGraph *g = g_new(21);
    for (int i = 0; i < count; i++) {
        const char *x = g_input(g, arena_printf(&g->arena, "float32[%d]", alike ? 3 : 3 + i));
        g_output(g, g_op(g, "ReduceSum", "", x));
    }
    return g;
}

TEST(steps_with_more_buffers_than_a_kernel_takes_go_in_several_launches)
{
    TestSession *s = watched(sums(CONVOY_BUFFERS + 1, true), 0);
    assert_int_equal(count_launches(s), 3);
    s_free(s);
}

TEST(weights_in_a_slab_are_one_buffer_and_outlast_the_session_that_made_it)
{
    TestGraph *g = g_new(21);
    const char *x = g_input(g, "float32[2,128]");
    for (int layer = 0; layer <= CONVOY_BUFFERS; layer++)
        x = g_op(g, "MatMul", "", x, g_op(g, "Mul", "", g_weight(g, "float32[128,128]"), g_scalar(g, 0.15f)));
    g_output(g, x);
    TestSession *s = watched(g, 0);
    assert_int_equal(count_launches(s), 1);

    fusecl_session *first = s->session;
    assert_ok(fusecl_session_create(s->device, g_model(g), NULL, &s->session, &error));
    s_check(s);
    fusecl_session_release(first);
    assert_int_equal(count_launches(s), 1);
    s_free(s);
}

TEST(many_routines_go_in_several_kernels)
{
    TestSession *s = watched(sums(70, false), 0);
    assert_in_range(count_launches(s), 2, 3);
    s_free(s);
}

TEST(a_failed_launch_leaves_no_step_waiting)
{
    TestSession *s = watched(sums(CONVOY_BUFFERS + 1, true), 0);
    s_check(s);
    for (int call = 1; call <= 3; call++) {
        failing = launches + call;
        assert_fails(s_try_run(s, &error), FUSECL_DEVICE_ERROR, "launch a kernel");
        assert_int_equal(count_launches(s), 3);
    }
    s_free(s);
}

TEST(an_index_out_of_range_is_reported_from_within_one)
{
    TestGraph *g = g_new(21);
    const char *x = mix(g, g_input(g, "float32[1,128,128]"), 18);
    g_output(g, g_op(g, "Gather", "axis=2", x, g_input(g, "int64[2] = 5 128")));
    TestSession *s = watched(g, 0);
    assert_fails(s_try_run(s, &error), FUSECL_INVALID_ARGUMENT, "Gather");
    s_free(s);
}

TEST(a_profile_times_each_step)
{
    TestSession *s = watched(mixer(), 0);
    s_check(s);
    launches = 0;
    const fusecl_plan *plan;
    assert_ok(fusecl_session_profile(s->session, s->inputs, s->input_count, s->outputs, s->output_count,
                                     &plan, &error));
    assert_int_equal(launches, plan->step_count);
    for (size_t i = 1; i < plan->step_count; i++)
        assert_true(plan->steps[i]->start_ms > plan->steps[i - 1]->start_ms);
    s_free(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_is_one_launch_at_every_size),
        cmocka_unit_test(no_work_group_depends_on_another_running_beside_it),
        cmocka_unit_test(steps_with_more_buffers_than_a_kernel_takes_go_in_several_launches),
        cmocka_unit_test(weights_in_a_slab_are_one_buffer_and_outlast_the_session_that_made_it),
        cmocka_unit_test(many_routines_go_in_several_kernels),
        cmocka_unit_test(a_failed_launch_leaves_no_step_waiting),
        cmocka_unit_test(an_index_out_of_range_is_reported_from_within_one),
        cmocka_unit_test(a_profile_times_each_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
