/* Backends that fail on the device. */
#include "partition/spy.h"
#include "support/stand_in.h"

static int warnings;
static bool refuses_copies;

static void count_warning(void *user, fusecl_log_level level, const char *message)
{
    (void)user;
    warnings +=
        level == FUSECL_LOG_WARNING && strstr(message, "backend 'spy'") && strstr(message, "no copies");
}

static cl_int copy(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset, size_t to_offset,
                   size_t bytes, cl_uint count, const cl_event *events, cl_event *event)
{
    return refuses_copies ? CL_OUT_OF_RESOURCES
                          : REAL(clEnqueueCopyBuffer)(queue, from, to, from_offset, to_offset, bytes, count,
                                                      events, event);
}

static void *replace(const char *name, void *real)
{
    return !strcmp(name, "clEnqueueCopyBuffer") ? (void *)copy : real;
}

static fusecl_status no_copies(const fusecl_backend_context *context, fusecl_region *region,
                               fusecl_error *error)
{
    (void)context, (void)region;
    strcpy(error->message, "no copies");
    return FUSECL_DEVICE_ERROR;
}

static fusecl_status try_copy(const fusecl_backend_context *context, const fusecl_region *region,
                              const cl_mem *inputs, const cl_mem *outputs, cl_mem scratch,
                              fusecl_error *error)
{
    (void)scratch;
    cl_int code = FUSECL_CL(context->device,
                            clEnqueueCopyBuffer)(context->opencl->queue, inputs[0], outputs[0], 0, 0,
                                                 region->outputs[0]->count * sizeof(float), 0, NULL, NULL);
    return code ? no_copies(context, NULL, error) : FUSECL_OK;
}

static bool always(const fusecl_backend_context *context, const fusecl_region *region)
{
    (void)context, (void)region;
    return true;
}

/* On this input Abs is a copy. */
static TestSession *open_session(fusecl_backend backend, bool refuses)
{
    TestGraph *g = g_new(21);
    g_output(g, g_op(g, "Abs", "", g_input(g, "float32[3] = 1 2 3")));
    backend.operators = COPY_ARRAY(&g->arena, fusecl_operator, &(fusecl_operator){.op = "Abs"}, 1);
    backend.operator_count = 1;
    backend.enqueue = try_copy;
    warnings = 0;
    refuses_copies = refuses;
    fusecl_device *device;
    assert_ok(fusecl_device_open(FUSECL_OPTIONS(fusecl_device_options, .library = stand_in_library(replace),
                                                .host = FUSECL_OPTIONS(fusecl_host, .log = count_warning)),
                                 &device, &error));
    TestSession *s = s_new_on(device, g, BACKENDS(spy_create(g, backend)));
    fusecl_device_release(device);
    return s;
}

static void assert_it_falls_back(TestSession *s)
{
    s_check(s);
    s_check(s);
    assert_int_equal(warnings, 1);
    assert_string_equal(s_steps(s), "kernel(Abs_0)");
    assert_contains(s_plan(s)->steps[0]->note, "no copies");
    s_free(s);
}

TEST(generated_kernels_replace_a_backend_that_is_only_for_speed)
{
    assert_it_falls_back(open_session((fusecl_backend){.is_faster = always}, true));
    assert_it_falls_back(open_session((fusecl_backend){.is_faster = always, .compile = no_copies}, false));

    TestSession *s = open_session((fusecl_backend){.is_faster = always}, false);
    s_check(s);
    assert_string_equal(s_steps(s), "spy(Abs_0)");
    refuses_copies = true;
    assert_it_falls_back(s);

    s = open_session((fusecl_backend){.is_faster = always}, true);
    assert_ok(fusecl_session_tune(s->session, s->inputs, s->input_count, 1e-6, NULL, &error));
    assert_it_falls_back(s);
}

TEST(any_other_fails_the_call_and_is_tried_again_in_the_next)
{
    TestSession *s = open_session((fusecl_backend){0}, true);
    assert_fails(s_try_run(s, &error), FUSECL_DEVICE_ERROR,
                 "node 'Abs_0' (Abs): backend 'spy': no copies; without");
    refuses_copies = false;
    s_check(s);
    assert_string_equal(s_steps(s), "spy(Abs_0)");
    assert_int_equal(warnings, 0);
    s_free(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(generated_kernels_replace_a_backend_that_is_only_for_speed),
        cmocka_unit_test(any_other_fails_the_call_and_is_tried_again_in_the_next),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
