/* The child of a fork has the driver's locks and queues, without its threads. */
#include "runtime/device.h"
#include "support/session.h"

#include <fusecl/opencl.h>
#include <sys/wait.h>
#include <unistd.h>

static TestSession *negation(void)
{
    TestGraph *g = g_new(21);
    g_output(g, g_op(g, "Neg", "", g_input(g, "float32[8]")));
    return s_new(g, NULL);
}

/* A failed assertion aborts the child, and an alarm ends one that hangs. */
static void in_child(void (*body)(TestSession *s), TestSession *s)
{
    pid_t child = fork();
    if (!child) {
        setenv("CMOCKA_TEST_ABORT", "1", true);
        alarm(120);
        body(s);
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void run_afresh(TestSession *s)
{
    s = negation();
    s_check(s);
    s_free(s);
}

/* This goes first, while no driver is open. */
TEST(a_child_works_if_its_parent_never_opened_a_driver)
{
    in_child(run_afresh, NULL);
}

#define assert_refused(call) assert_fails(call, FUSECL_DEVICE_ERROR, "spawn")

static void ignore(void *user, const fusecl_device_info *info)
{
    (void)user, (void)info;
}

static void open_nothing(TestSession *s)
{
    (void)s;
    fusecl_device *device;
    assert_refused(fusecl_device_open(NULL, &device, &error));
    assert_refused(fusecl_device_list(NULL, ignore, NULL, &error));
}

static void use_and_release(TestSession *s)
{
    /* Any call of the driver now crashes, and the device's lock is as another thread might have left it. */
    *(Driver *)s->device->cl = (Driver){0};
    pthread_mutex_lock(s->device->mutex);

    fusecl_session *session;
    fusecl_tensor *tensor;
    const fusecl_plan *plan;
    const fusecl_verdict *verdict;
    const void *result;
    void *data;
    cl_mem memory;
    open_nothing(s);
    assert_refused(fusecl_session_create(s->device, g_model(s->graph), NULL, &session, &error));
    assert_refused(fusecl_session_run(s->session, s->inputs, 1, s->outputs, 1, &error));
    assert_refused(fusecl_session_enqueue(s->session, s->inputs, 1, s->outputs, 1, NULL, &error));
    assert_refused(fusecl_session_plan(s->session, s->inputs, 1, &plan, &error));
    assert_refused(fusecl_session_profile(s->session, s->inputs, 1, s->outputs, 1, &plan, &error));
    assert_refused(fusecl_session_verify(s->session, s->inputs, 1, &verdict, &error));
    assert_refused(fusecl_session_tune(s->session, s->inputs, 1, 1, NULL, &error));
    assert_refused(fusecl_tensor_create(s->device, FUSECL_FLOAT32, 0, NULL, NULL, &tensor, &error));
    assert_refused(fusecl_session_prepare(s->session, NULL, 0, NULL, 0, &error));
    fusecl_session_trim(s->session);
    assert_refused(fusecl_tensor_resize(s->inputs[0], FUSECL_FLOAT32, 0, NULL, &error));
    assert_refused(fusecl_tensor_read(s->outputs[0], &result, &error));
    assert_refused(fusecl_tensor_write(s->inputs[0], &data, &error));
    assert_refused(fusecl_tensor_get_memory(s->outputs[0], &memory, &error));
    s_free(s);
}

TEST(a_child_is_refused_and_its_parent_goes_on)
{
    TestSession *s = negation();
    s_check(s);
    in_child(use_and_release, s);
    s_check(s);
    s_free(s);
    in_child(open_nothing, NULL); /* the driver's threads have outlived the device */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_child_works_if_its_parent_never_opened_a_driver),
        cmocka_unit_test(a_child_is_refused_and_its_parent_goes_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
