/* What loading and running ask of the driver, seen by wrapping its entry points. */
#include "runtime/device.h"
#include "support/session.h"

static Driver real;
static struct Calls {
    int buffers, uploads, builds, bindings, launches;
} calls, failing; /* the call with that number fails */

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *data, cl_int *code)
{
    calls.uploads += data != NULL;
    *code = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return ++calls.buffers == failing.buffers ? NULL : real.CreateBuffer(context, flags, size, data, code);
}

static cl_program create_program(cl_context context, cl_uint count, const char **sources, const size_t *sizes,
                                 cl_int *code)
{
    calls.builds++;
    return real.CreateProgramWithSource(context, count, sources, sizes, code);
}

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    return ++calls.bindings == failing.bindings ? CL_OUT_OF_RESOURCES
                                                : real.SetKernelArg(kernel, index, size, value);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset,
                     const size_t *global, const size_t *local, cl_uint waits, const cl_event *events,
                     cl_event *event)
{
    assert_true(global[0] > 0 && global[0] % local[0] == 0);
    return ++calls.launches == failing.launches
               ? CL_OUT_OF_RESOURCES
               : real.EnqueueNDRangeKernel(queue, kernel, rank, offset, global, local, waits, events, event);
}

static TestGraph *network(void)
{
    TestGraph *g = g_new(21);
    const char *x = g_input(g, "float32[batch=2,16]");
    x = g_op(g, "Relu", "", g_op(g, "MatMul", "", x, g_weight(g, "float32[16,16]")));
    g_output(g, g_op(g, "Softmax", "", x));
    return g;
}

static TestSession *watched(struct Calls to_fail)
{
    TestSession *s = s_new(network(), NULL);
    Driver *cl = (Driver *)s->device->cl;
    real = *cl;
    cl->CreateBuffer = create_buffer;
    cl->CreateProgramWithSource = create_program;
    cl->SetKernelArg = set_argument;
    cl->EnqueueNDRangeKernel = launch;
    calls = (struct Calls){0};
    failing = to_fail;
    return s;
}

TEST(a_repeated_run_only_launches)
{
    TestSession *s = watched((struct Calls){0});
    s_check(s);
    calls = (struct Calls){0};
    s_check(s);
    assert_memory_equal(&calls, &(struct Calls){.launches = (int)s_plan(s)->step_count}, sizeof calls);
    s_free(s);
}

TEST(a_new_batch_size_shares_the_kernels_and_the_packed_weights)
{
    TestSession *s = watched((struct Calls){0});
    s_check(s);
    assert_true(calls.uploads == 1 && calls.builds == 1);
    for (int rows = 5; rows >= 4; rows--) {
        fusecl_tensor_release(s->inputs[0]);
        const char *type = arena_printf(&s->graph->arena, "float32[%d,16]", rows);
        s->inputs[0] = tensor_from(s->device, g_tensor(s->graph, type));
        calls = (struct Calls){0};
        s_check(s);
        assert_true(calls.uploads == 0 && calls.builds == 0);
    }
    /* Only the widest batch so far may add idle launches. */
    assert_int_equal(calls.launches, s_plan(s)->step_count);
    s_free(s);
}

static bool asked_for_exact_division;

static cl_int build(cl_program program, cl_uint count, const cl_device_id *ids, const char *options,
                    void (*notify)(cl_program, void *), void *user)
{
    asked_for_exact_division = strstr(options, "correctly-rounded");
    return real.BuildProgram(program, count, ids, options, notify, user);
}

TEST(a_quotient_that_is_rounded_is_exact_where_the_device_can)
{
    for (int rounds = 0; rounds < 2; rounds++)
        for (int can = 0; can < 2; can++) {
            TestGraph *g = g_new(21);
            const char *x = g_input(g, "float32[4]");
            x = g_op(g, rounds ? "QuantizeLinear" : "Div", "", x, g_input(g, "float32[] = 0.3"));
            g_output(g, rounds ? x : g_op(g, "Exp", "", x));
            TestSession *s = s_new(g, NULL);
            real = *s->device->cl;
            ((Driver *)s->device->cl)->BuildProgram = build;
            bool has_it = s->device->hardware.target.has_exact_division &= can;
            s_check(s);
            assert_int_equal(asked_for_exact_division, rounds && has_it);
            s_free(s);
        }
}

static void assert_recovers(struct Calls to_fail, fusecl_status status, const char *words)
{
    TestSession *s = watched(to_fail);
    assert_fails(s_try_run(s, &error), status, words);
    s_check(s);
    s_free(s);
}

TEST(a_session_recovers_from_each_failure_of_the_driver)
{
    TestSession *s = watched((struct Calls){0});
    s_check(s);
    struct Calls all = calls;
    s_free(s);

    for (int call = 1; call <= all.buffers; call++)
        assert_recovers((struct Calls){.buffers = call}, FUSECL_OUT_OF_MEMORY, "the driver is out of memory");
    for (int call = 1; call <= all.bindings; call++)
        assert_recovers((struct Calls){.bindings = call}, FUSECL_DEVICE_ERROR, "argument: OpenCL error -5");
    for (int call = 1; call <= all.launches; call++)
        assert_recovers((struct Calls){.launches = call}, FUSECL_DEVICE_ERROR, "launch a kernel");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_repeated_run_only_launches),
        cmocka_unit_test(a_new_batch_size_shares_the_kernels_and_the_packed_weights),
        cmocka_unit_test(a_quotient_that_is_rounded_is_exact_where_the_device_can),
        cmocka_unit_test(a_session_recovers_from_each_failure_of_the_driver),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
