/* An application's own context, queue and buffers, and runs that do not wait. */
#include "support/session.h"
#include "support/stand_in.h"

enum { COUNT = 8 };
static const float ONES[COUNT] = {1, 1, 1, 1, 1, 1, 1, 1};

typedef struct App {
    fusecl_opencl opencl;
    fusecl_device *device;
    TestSession *s; /* adds 1 */
} App;

static fusecl_opencl create_objects(cl_command_queue_properties properties)
{
    TestGraph *g = g_new(21);
    g_output(g, g_input(g, "float32[1]"));
    TestSession *s = s_new(g, NULL);
    fusecl_opencl opencl = {.device = fusecl_session_get_opencl(s->session)->device};
    s_free(s);
    opencl.context = REAL(clCreateContext)(NULL, 1, &opencl.device, NULL, NULL, NULL);
    opencl.queue = REAL(clCreateCommandQueue)(opencl.context, opencl.device, properties, NULL);
    return opencl;
}

static void release_objects(fusecl_opencl opencl)
{
    assert_false(REAL(clReleaseCommandQueue)(opencl.queue) || REAL(clReleaseContext)(opencl.context));
}

static fusecl_status open_on(fusecl_opencl opencl, fusecl_device **device, fusecl_error *error)
{
    return fusecl_device_open(FUSECL_OPTIONS(fusecl_device_options, .opencl = &opencl), device, error);
}

static TestSession *add_one(fusecl_device *device)
{
    TestGraph *g = g_new(21);
    g_output(g, g_op(g, "Add", "", g_input(g, "float32[n=8] = 1"), g_scalar(g, 1)));
    return s_new_on(device, g, NULL);
}

static App app_open(bool shares_queue)
{
    App app = {.opencl = create_objects(0)};
    fusecl_opencl shared = {app.opencl.context, app.opencl.device, shares_queue ? app.opencl.queue : NULL};
    assert_ok(open_on(shared, &app.device, &error));
    app.s = add_one(app.device);
    return app;
}

/* The application lets go first. */
static void app_close(App app)
{
    release_objects(app.opencl);
    fusecl_device_release(app.device);
    s_free(app.s);
}

/* The tensor is left as the buffer's only owner. */
static cl_mem wrap(const App *app, cl_mem_flags flags, int64_t count, fusecl_tensor **tensor)
{
    cl_mem memory = REAL(clCreateBuffer)(app->opencl.context, flags | CL_MEM_COPY_HOST_PTR,
                                         (size_t)count * sizeof(float), (void *)ONES, NULL);
    fusecl_tensor_release(*tensor);
    assert_ok(fusecl_tensor_wrap(app->device, memory, FUSECL_FLOAT32, 1, &count, tensor, &error));
    REAL(clReleaseMemObject)(memory);
    return memory;
}

static float last_element(const App *app, cl_mem memory)
{
    float values[COUNT];
    assert_false(REAL(clEnqueueReadBuffer)(app->opencl.queue, memory, CL_TRUE, 0, sizeof values, values, 0,
                                           NULL, NULL));
    return values[COUNT - 1];
}

TEST(a_run_goes_between_the_applications_commands_in_its_buffers)
{
    App app = app_open(true);
    TestSession *s = app.s;
    assert_ptr_equal(fusecl_session_get_opencl(s->session)->queue, app.opencl.queue);
    cl_mem in = wrap(&app, CL_MEM_READ_ONLY, COUNT, s->inputs),
           out = wrap(&app, CL_MEM_READ_WRITE, COUNT, s->outputs);
    for (int frame = 0; frame < 3; frame++) {
        float value = 10.0f * (float)frame;
        REAL(clEnqueueFillBuffer)(app.opencl.queue, in, &value, sizeof value, 0, sizeof ONES, 0, NULL, NULL);
        assert_ok(fusecl_session_enqueue(s->session, s->inputs, 1, s->outputs, 1, NULL, &error));
        assert_true(last_element(&app, out) == value + 1);
    }
    const fusecl_plan *plan;
    assert_ok(fusecl_session_profile(s->session, s->inputs, 1, s->outputs, 1, &plan, &error));
    assert_ptr_equal(fusecl_session_get_opencl(s->session)->queue, app.opencl.queue);
    app_close(app);
}

static cl_int status_of(cl_event event)
{
    cl_int status;
    assert_false(
        REAL(clGetEventInfo)(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    return status;
}

/* The first session's queue is held up by a gate, so a call that waited would never return. */
TEST(enqueued_runs_do_not_wait_but_follow_each_other_across_sessions)
{
    App app = app_open(false);
    TestSession *first = app.s, *second = add_one(app.device);
    s_check(first);
    s_check(second);
    void *data;
    assert_ok(fusecl_tensor_write(first->inputs[0], &data, &error));
    memcpy(data, g_tensor(first->graph, "float32[8] = 40").data, sizeof ONES);

    cl_event gate = REAL(clCreateUserEvent)(app.opencl.context, NULL), done;
    REAL(clEnqueueBarrierWithWaitList)(fusecl_session_get_opencl(first->session)->queue, 1, &gate, NULL);
    assert_ok(fusecl_session_enqueue(first->session, first->inputs, 1, first->outputs, 1, NULL, &error));
    assert_ok(fusecl_session_enqueue(second->session, first->outputs, 1, second->outputs, 1, &done, &error));
    assert_int_not_equal(status_of(done), CL_COMPLETE);
    REAL(clSetUserEventStatus)(gate, CL_COMPLETE);
    assert_tensor(second->outputs[0], g_tensor(first->graph, "float32[8] = 42"));
    assert_int_equal(status_of(done), CL_COMPLETE);

    cl_mem memory;
    assert_ok(fusecl_tensor_get_memory(second->outputs[0], &memory, &error));
    assert_true(last_element(&app, memory) == 42);
    REAL(clReleaseEvent)(gate);
    REAL(clReleaseEvent)(done);
    s_free(second);
    app_close(app);
}

static fusecl_status enqueue_index(TestSession *s, const char *index, fusecl_tensor **output,
                                   fusecl_error *error)
{
    fusecl_tensor *input = tensor_from(s->device, g_tensor(s->graph, index));
    fusecl_status status = fusecl_session_enqueue(s->session, &input, 1, output, 1, NULL, error);
    fusecl_tensor_release(input);
    return status;
}

TEST(a_wrong_index_in_an_enqueued_run_is_reported_for_that_run)
{
    const fusecl_status wrong = FUSECL_INVALID_ARGUMENT;
    TestGraph *g = g_new(21);
    g_output(g, g_op(g, "Gather", "", g_weight(g, "float32[3] = 10 20 30"), g_input(g, "int64[1] = 0")));
    TestSession *s = s_new(g, NULL);
    const fusecl_opencl *opencl = fusecl_session_get_opencl(s->session);
    fusecl_tensor *bad = NULL, *good = NULL;
    const void *data;
    s_check(s);

    cl_event gate = REAL(clCreateUserEvent)(opencl->context, NULL);
    REAL(clEnqueueBarrierWithWaitList)(opencl->queue, 1, &gate, NULL);
    assert_ok(enqueue_index(s, "int64[1] = 3", &bad, &error));
    assert_ok(enqueue_index(s, "int64[1] = 1", &good, &error));
    REAL(clSetUserEventStatus)(gate, CL_COMPLETE);
    REAL(clReleaseEvent)(gate);
    assert_tensor(good, g_tensor(g, "float32[1] = 20"));
    assert_fails(fusecl_tensor_read(bad, &data, &error), wrong, "node 'Gather_0'");
    s_check(s);

    assert_ok(enqueue_index(s, "int64[1] = -4", &bad, &error));
    assert_fails(s_try_run(s, &error), wrong, "enqueued earlier");
    assert_ok(enqueue_index(s, "int64[1] = -4", &bad, &error));
    REAL(clFinish)(opencl->queue);
    assert_fails(enqueue_index(s, "int64[1] = 2", &bad, &error), wrong, "enqueued earlier");
    assert_ok(enqueue_index(s, "int64[1] = 2", &bad, &error));
    assert_tensor(bad, g_tensor(g, "float32[1] = 30"));

    assert_ok(enqueue_index(s, "int64[1] = 3", &bad, &error));
    s_free(s);
    assert_fails(fusecl_tensor_read(bad, &data, &error), wrong, "from -3 to 2");
    fusecl_tensor_release(bad);
    fusecl_tensor_release(good);
}

TEST(unfit_buffers_are_refused)
{
    const fusecl_status wrong = FUSECL_INVALID_ARGUMENT;
    App app = app_open(true), other = app_open(true);
    TestSession *s = app.s;
    fusecl_tensor *tensor;
    cl_mem small = wrap(&app, CL_MEM_READ_WRITE, COUNT / 2, s->outputs);
    assert_fails(s_try_run(s, &error), wrong, "32 bytes does not fit in the application's buffer of 16");
    assert_fails(fusecl_tensor_wrap(app.device, small, FUSECL_FLOAT32, 1, (int64_t[]){5}, &tensor, &error),
                 wrong, "does not fit");
    assert_fails(fusecl_tensor_wrap(other.device, small, FUSECL_FLOAT32, 0, NULL, &tensor, &error), wrong,
                 "context");
    assert_null(tensor);
    wrap(&app, CL_MEM_READ_ONLY, COUNT, s->outputs);
    assert_fails(s_try_run(s, &error), wrong, "CL_MEM_READ_ONLY");

    cl_mem out = wrap(&app, CL_MEM_READ_WRITE, COUNT, s->outputs);
    assert_ok(fusecl_tensor_wrap(app.device, out, FUSECL_FLOAT32, 1, (int64_t[]){COUNT}, &tensor, &error));
    assert_fails(fusecl_session_run(s->session, &tensor, 1, s->outputs, 1, &error), wrong, "also an input");
    fusecl_tensor_release(tensor);
    s_check(s);
    app_close(other);
    app_close(app);
}

TEST(unfit_queues_are_refused)
{
    const fusecl_status wrong = FUSECL_INVALID_ARGUMENT;
    fusecl_opencl ours = create_objects(0),
                  unordered = create_objects(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    fusecl_device *device;
    assert_fails(open_on(unordered, &device, &error), wrong, "in order");
    assert_fails(open_on((fusecl_opencl){unordered.context, ours.device, ours.queue}, &device, &error), wrong,
                 "another context");
    assert_fails(open_on((fusecl_opencl){.device = ours.device}, &device, &error), wrong, "lack a context");
    release_objects(ours);
    release_objects(unordered);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_goes_between_the_applications_commands_in_its_buffers),
        cmocka_unit_test(enqueued_runs_do_not_wait_but_follow_each_other_across_sessions),
        cmocka_unit_test(a_wrong_index_in_an_enqueued_run_is_reported_for_that_run),
        cmocka_unit_test(unfit_buffers_are_refused),
        cmocka_unit_test(unfit_queues_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
