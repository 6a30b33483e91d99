/* The backend in examples/. */
#include "backend.h"
#include "support/session.h"

static TestSession *with_example(TestGraph *g)
{
    const fusecl_backend *backend = &example_backend;
    return s_new(g, FUSECL_OPTIONS(fusecl_session_options, .backends = &backend, .backend_count = 1));
}

static TestGraph *residual_block(const char *attributes, bool with_bias, const char *skip)
{
    TestGraph *g = g_new(21);
    const char *x = g_input(g, "float32[2,3,5,7]"), *weights = g_weight(g, "float32[4,3,3,3]");
    x = g_op(g, "Conv", attributes, x, weights, with_bias ? g_weight(g, "float32[4]") : NULL);
    x = g_op(g, "BatchNormalization", "epsilon=0.01", x, g_weight(g, "float32[4]"), g_weight(g, "float32[4]"),
             g_weight(g, "float32[4]"), g_weight(g, "float32[4] in 0.5..2"));
    g_output(g, g_op(g, "Relu", "", g_op(g, "Add", "", g_input(g, skip), x)));
    return g;
}

TEST(a_residual_block_is_one_step_of_its_own_kernel)
{
    for (int with_bias = 0; with_bias < 2; with_bias++) {
        TestSession *s = with_example(residual_block("pads=[1,1,1,1]", with_bias, "float32[2,4,5,7]"));
        assert_string_equal(s_steps(s), "example(Conv_0 BatchNormalization_1 Add_2 Relu_3)");
        assert_int_equal(s_plan(s)->weight_bytes, (4 * 3 * 3 * 3 + 4) * sizeof(float));
        s_check(s);
        s_free(s);
    }
}

TEST(blocks_that_its_kernel_cannot_run_are_left_alone)
{
    static const char *const CASES[][2] = {
        {"", "float32[2,4,3,5]"},
        {"pads=[1,1,1,1] strides=[2,2]", "float32[2,4,3,4]"},
        {"pads=[1,1,1,1]", "float32[4,1,1]"},
    };
    for (int i = 0; i < COUNT_OF(CASES); i++) {
        TestSession *s = with_example(residual_block(CASES[i][0], false, CASES[i][1]));
        assert_null(strstr(s_steps(s), "example"));
        s_free(s);
    }
}

static TestSession *squared_length(const char *input)
{
    TestGraph *g = g_new(21);
    g_output(g, g_op(g, "Sqrt", "", g_op(g, "example::SquaredLength", "", g_input(g, input))));
    return with_example(g);
}

TEST(its_custom_operator_runs_between_generated_kernels)
{
    TestSession *s = squared_length("float32[3,2] = 3 4 0 -2 5 12");
    assert_string_equal(s_steps(s), "example(SquaredLength_0) kernel(Sqrt_1)");
    assert_ok(s_try_run(s, &error));
    assert_tensor(s->outputs[0], g_tensor(s->graph, "float32[3] = 5 2 13"));
    s_free(s);
}

TEST(its_custom_operator_takes_empty_tensors_and_refuses_other_types)
{
    TestSession *s = squared_length("float32[3,0]");
    assert_ok(s_try_run(s, &error));
    assert_tensor(s->outputs[0], g_tensor(s->graph, "float32[3] = 0"));
    s_free(s);

    s = squared_length("float32[0,3]");
    assert_ok(s_try_run(s, &error));
    assert_tensor(s->outputs[0], g_tensor(s->graph, "float32[0]"));
    s_free(s);

    s = squared_length("int32[3,2]");
    assert_fails(s_try_run(s, &error), FUSECL_INVALID_MODEL, "backend 'example': it takes one float32");
    s_free(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_residual_block_is_one_step_of_its_own_kernel),
        cmocka_unit_test(blocks_that_its_kernel_cannot_run_are_left_alone),
        cmocka_unit_test(its_custom_operator_runs_between_generated_kernels),
        cmocka_unit_test(its_custom_operator_takes_empty_tensors_and_refuses_other_types),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
