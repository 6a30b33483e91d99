/* A test graph on the default device, through the public API:
 *
 *     TestSession *s = s_new(g, NULL);
 *     assert_string_equal(s_steps(s), "kernel(Conv_0 Relu_1) clblast(MatMul_2)");
 *     s_check(s);
 *     s_free(s);
 */
#ifndef FUSECL_TESTS_SUPPORT_SESSION_H
#define FUSECL_TESTS_SUPPORT_SESSION_H

#include "support/build.h"
#include "support/test.h"

/* `call` may pass &error, which these declare. */
#define assert_ok(call)                    \
    do {                                   \
        fusecl_error error;                \
        if (call)                          \
            fail_msg("%s", error.message); \
    } while (0)
#define assert_fails(call, wanted, words)       \
    do {                                        \
        fusecl_error error = {0};               \
        assert_int_equal(call, wanted);         \
        assert_int_equal(error.status, wanted); \
        assert_contains(error.message, words);  \
    } while (0)

typedef struct TestSession {
    TestGraph *graph;
    fusecl_device *device;
    fusecl_session *session;
    fusecl_tensor **inputs, **outputs; /* the inputs hold the graph's data */
    size_t input_count, output_count;
} TestSession;

/* Opens a device for the graph, which it takes over. `options` may be NULL. */
TestSession *s_new(TestGraph *g, const fusecl_session_options *options);
/* Likewise, on a device that the caller goes on holding. */
TestSession *s_new_on(fusecl_device *device, TestGraph *g, const fusecl_session_options *options);
void s_free(TestSession *s);

fusecl_status s_try_plan(TestSession *s, const fusecl_plan **plan, fusecl_error *error);
fusecl_status s_try_run(TestSession *s, fusecl_error *error);
const fusecl_plan *s_plan(TestSession *s);
/* Each step as its kind, or its backend, and its nodes. This compiles no kernel. */
const char *s_steps(TestSession *s);
/* Runs, and compares each output with the evaluator's. */
void s_check(TestSession *s);

fusecl_tensor *tensor_from(fusecl_device *device, HostTensor source);
/* Floats may differ by a few roundings of the largest element. */
void assert_tensor(fusecl_tensor *tensor, HostTensor wanted);

#endif
