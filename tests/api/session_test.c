/* Sessions: repeated runs, changing shapes, mistakes, lifetimes, threads and the host's allocator. */
#include "support/session.h"

#include <pthread.h>

/* Two kernels with an activation between them, and a weight that is packed at load. */
static TestGraph *network(void)
{
    TestGraph *g = g_new(21);
    const char *x = g_input(g, "float32[batch=2,16]");
    x = g_op(g, "Relu", "", g_op(g, "MatMul", "", x, g_weight(g, "float32[16,16]")));
    g_output(g, g_op(g, "Softmax", "", x));
    return g;
}

static void feed(TestSession *s, const char *tensor)
{
    fusecl_tensor_release(s->inputs[0]);
    s->inputs[0] = tensor_from(s->device, g_tensor(s->graph, tensor));
}

static void feed_batch(TestSession *s, int batch)
{
    feed(s, arena_printf(&s->graph->arena, "float32[%d,16]", batch));
}

TEST(each_run_sees_what_was_last_written)
{
    TestSession *s = s_new(network(), NULL);
    for (int run = 0; run < 4; run++) {
        void *data;
        assert_ok(fusecl_tensor_write(s->inputs[0], &data, &error));
        memcpy(data, g_tensor(s->graph, "float32[2,16]").data, sizeof(float[2][16]));
        s_check(s);
        feed_batch(s, 2);
        s_check(s);
    }
    s_free(s);
}

TEST(an_output_can_be_the_next_input)
{
    TestSession *s = s_new(network(), NULL);
    for (int run = 0; run < 4; run++) {
        s_check(s);
        fusecl_tensor *output = s->outputs[0];
        s->outputs[0] = s->inputs[0];
        s->inputs[0] = output;
    }
    s_free(s);
}

static const char *sources(TestSession *s)
{
    const fusecl_plan *plan = s_plan(s);
    const char *all = "";
    for (size_t i = 0; i < plan->step_count; i++)
        all = arena_printf(&s->graph->arena, "%s%s", all, plan->steps[i]->source);
    return all;
}

TEST(batches_of_2_3_and_5_have_the_same_kernels)
{
    TestSession *s = s_new(network(), NULL);
    const char *first = sources(s);
    assert_contains(first, "kernel");
    static const int BATCHES[] = {3, 5, 2};
    for (int i = 0; i < COUNT_OF(BATCHES); i++) {
        feed_batch(s, BATCHES[i]);
        assert_string_equal(sources(s), first);
        s_check(s);
    }
    s_free(s);
}

TEST(a_session_takes_more_shapes_than_it_keeps_plans_for)
{
    TestSession *s = s_new(network(), NULL);
    for (int run = 0; run < 50; run++) {
        feed_batch(s, run * 7 % 23);
        s_check(s);
    }
    s_free(s);
}

TEST(a_session_works_after_each_mistake)
{
    TestSession *s = s_new(network(), NULL), *other = s_new(network(), NULL);
    fusecl_session *session = s->session;
    fusecl_tensor **in = s->inputs, **out = s->outputs, *two[] = {in[0], in[0]};
    const fusecl_status wrong = FUSECL_INVALID_ARGUMENT;
    assert_fails(fusecl_session_run(session, NULL, 0, out, 1, &error), wrong, "input 'v0' is missing");
    assert_fails(fusecl_session_run(session, two, 2, out, 1, &error), wrong, "2 inputs were given");
    assert_fails(fusecl_session_run(session, in, 1, out, 0, &error), wrong, "room for 0 outputs");
    assert_fails(fusecl_session_run(session, in, 1, in, 1, &error), wrong, "also an input");
    assert_fails(fusecl_session_run(session, other->inputs, 1, out, 1, &error), wrong, "another device");
    assert_fails(fusecl_session_run(session, in, 1, other->inputs, 1, &error), wrong, "another device");
    s_check(s);

    feed(s, "float32[2,15]");
    assert_fails(s_try_run(s, &error), wrong,
                 "input 'v0': the model wants float32[batch,16], but was given float32[2,15]");
    feed(s, "int32[2,16]");
    assert_fails(s_try_run(s, &error), wrong, "given int32[2,16]");
    assert_int_equal(s_try_run(s, NULL), wrong);
    feed_batch(s, 2);
    s_check(s);
    s_free(other);
    s_free(s);
}

TEST(a_session_is_refused_for_unknown_operators_and_schedules)
{
    TestSession *s = s_new(network(), NULL);
    fusecl_session *session;
    assert_fails(fusecl_session_create(s->device, g_model(s->graph),
                                       FUSECL_OPTIONS(fusecl_session_options, .schedule = "tpu"), &session,
                                       &error),
                 FUSECL_INVALID_ARGUMENT, "no schedule 'tpu'; the schedules are auto, cpu");
    TestGraph *g = g_new(21);
    g_output(g, g_op(g, "Twiddle", "", g_op(g, "Frob", "", g_input(g, "float32[2]"))));
    assert_fails(fusecl_session_create(s->device, g_model(g), NULL, &session, &error), FUSECL_UNSUPPORTED,
                 "Frob (opset 21, node 'Frob_0'): the operator is not supported; Twiddle");
    assert_null(session);
    g_free(g);
    s_free(s);
}

/* ---- A host that counts its memory, and runs out of it on demand ---- */

typedef struct Ledger {
    long live, calls;
} Ledger;

static void *allocate(void *user, size_t bytes)
{
    Ledger *ledger = user;
    ledger->calls++;
    ledger->live++;
    return malloc(bytes);
}

static void deallocate(void *user, void *memory)
{
    ((Ledger *)user)->live--;
    free(memory);
}

static fusecl_status open_counted(Ledger *ledger, fusecl_device **device, fusecl_error *error)
{
    const fusecl_host *host =
        FUSECL_OPTIONS(fusecl_host, .user = ledger, .allocate = allocate, .deallocate = deallocate);
    return fusecl_device_open(FUSECL_OPTIONS(fusecl_device_options, .host = host), device, error);
}

TEST(a_repeated_run_allocates_nothing)
{
    Ledger ledger = {0};
    fusecl_device *device;
    assert_ok(open_counted(&ledger, &device, &error));
    TestSession *s = s_new_on(device, network(), NULL);
    s_check(s);
    long calls = ledger.calls;
    s_check(s);
    assert_int_equal(ledger.calls, calls);
    s_free(s);
    fusecl_device_release(device);
}

TEST(handles_are_released_in_any_order)
{
    for (int order = 0; order < 24; order += test_is_full() ? 1 : 5) {
        Ledger ledger = {0};
        fusecl_device *device;
        assert_ok(open_counted(&ledger, &device, &error));
        TestSession *s = s_new_on(device, network(), NULL);
        enum { DEVICE, MODEL, SESSION, OUTPUT } handles[] = {DEVICE, MODEL, SESSION, OUTPUT};
        for (int left = COUNT_OF(handles), choices = order; left; choices /= left--) {
            if (s->session)
                assert_ok(s_try_run(s, &error));
            switch (handles[choices % left]) {
            case DEVICE: fusecl_device_release(device); break;
            case MODEL: fusecl_model_release(s->graph->model), s->graph->model = NULL; break;
            case SESSION: fusecl_session_release(s->session), s->session = NULL; break;
            case OUTPUT: fusecl_tensor_release(s->outputs[0]), s->outputs[0] = NULL; break;
            }
            handles[choices % left] = handles[left - 1];
        }
        s_free(s);
        assert_int_equal(ledger.live, 0);
    }
}

/* ---- Threads ---- */

static void *run_often(void *session)
{
    for (int run = 0; run < 20; run++)
        if (s_try_run(session, NULL))
            return session;
    return NULL;
}

TEST(sessions_on_several_threads_share_a_device)
{
    fusecl_device *device;
    assert_ok(fusecl_device_open(NULL, &device, &error));
    TestSession *sessions[3];
    pthread_t threads[COUNT_OF(sessions)];
    for (int i = 0; i < COUNT_OF(sessions); i++)
        sessions[i] = s_new_on(device, network(), NULL);
    for (int i = 0; i < COUNT_OF(sessions); i++)
        assert_false(pthread_create(&threads[i], NULL, run_often, sessions[i]));
    for (int i = 0; i < COUNT_OF(sessions); i++) {
        void *failed;
        assert_false(pthread_join(threads[i], &failed));
        assert_null(failed);
        s_check(sessions[i]);
        s_free(sessions[i]);
    }
    fusecl_device_release(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_run_sees_what_was_last_written),
        cmocka_unit_test(an_output_can_be_the_next_input),
        cmocka_unit_test(batches_of_2_3_and_5_have_the_same_kernels),
        cmocka_unit_test(a_session_takes_more_shapes_than_it_keeps_plans_for),
        cmocka_unit_test(a_session_works_after_each_mistake),
        cmocka_unit_test(a_session_is_refused_for_unknown_operators_and_schedules),
        cmocka_unit_test(a_repeated_run_allocates_nothing),
        cmocka_unit_test(handles_are_released_in_any_order),

        cmocka_unit_test(sessions_on_several_threads_share_a_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
