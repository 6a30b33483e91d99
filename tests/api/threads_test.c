/* Sessions of one model on several threads. This also runs under ThreadSanitizer. */
#include "support/session.h"
#include "support/stand_in.h"

#include <pthread.h>

enum { THREADS = 3, ROUNDS = 4 };

static atomic_int uploads;

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *data, cl_int *code)
{
    uploads += (flags & CL_MEM_READ_ONLY) != 0;
    return REAL(clCreateBuffer)(context, flags, size, data, code);
}

static void *replace(const char *name, void *real)
{
    return !strcmp(name, "clCreateBuffer") ? (void *)create_buffer : real;
}

typedef struct Worker {
    fusecl_device *device;
    fusecl_model *model;
    fusecl_session *session; /* outlasts the thread */
    fusecl_tensor *input, *output;
} Worker;

/* Also makes, runs and releases a session of its own, while other threads borrow that session's weights. */
static void *work(void *argument)
{
    Worker *w = argument;
    fusecl_session *passing = NULL;
    bool failed = fusecl_session_create(w->device, w->model, NULL, &passing, NULL) ||
                  fusecl_session_run(passing, &w->input, 1, &w->output, 1, NULL) ||
                  fusecl_session_run(w->session, &w->input, 1, &w->output, 1, NULL);
    fusecl_session_release(passing);
    for (int run = 0; run < 10 && !failed; run++)
        failed = fusecl_session_enqueue(w->session, &w->input, 1, &w->output, 1, NULL, NULL);
    return failed ? w : NULL;
}

TEST(sessions_share_one_copy_of_the_weights_and_move_between_threads)
{
    TestGraph *g = g_new(21);
    const char *x = g_input(g, "float32[batch=2,16]");
    x = g_op(g, "Relu", "", g_op(g, "MatMul", "", x, g_weight(g, "float32[16,16]")));
    g_output(g, g_op(g, "Softmax", "", x));
    fusecl_device *device;
    assert_ok(fusecl_device_open(FUSECL_OPTIONS(fusecl_device_options, .library = stand_in_library(replace)),
                                 &device, &error));
    TestSession *s = s_new_on(device, g, NULL);

    Worker workers[THREADS];
    for (Worker *w = workers; w < workers + THREADS; w++) {
        *w = (Worker){.device = device, .model = g->model, .input = tensor_from(device, g->inputs.at[0])};
        assert_ok(fusecl_session_create(device, g->model, NULL, &w->session, &error));
    }
    for (int round = 0; round < ROUNDS; round++) {
        pthread_t threads[THREADS];
        for (int i = 0; i < THREADS; i++)
            assert_false(pthread_create(&threads[i], NULL, work, &workers[i]));
        for (int i = 0; i < THREADS; i++) {
            void *failed;
            assert_false(pthread_join(threads[i], &failed) || failed);
        }
    }
    s_check(s);
    assert_int_equal(uploads, 1);

    HostTensor wanted = g->inputs.at[0];
    assert_ok(fusecl_tensor_read(s->outputs[0], &wanted.data, &error));
    for (Worker *w = workers; w < workers + THREADS; w++) {
        fusecl_session_release(w->session);
        assert_tensor(w->output, wanted);
        fusecl_tensor_release(w->input);
        fusecl_tensor_release(w->output);
    }
    s_free(s);
    fusecl_device_release(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sessions_share_one_copy_of_the_weights_and_move_between_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
