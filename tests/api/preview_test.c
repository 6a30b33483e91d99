/* Planning without a device, and the tensors that have none. */
#include "support/session.h"

static void count_steps(void *count, const fusecl_plan *plan)
{
    *(size_t *)count = plan->step_count;
}

static TestGraph *reshape(void)
{
    TestGraph *g = g_new(21);
    const char *x = g_input(g, "float32[6]"), *to = g_input(g, "int64[2] = 2 3");
    g_output(g, g_op(g, "Relu", "", g_op(g, "Reshape", "", x, to)));
    return g;
}

TEST(a_shape_that_is_an_input_needs_its_values_and_no_other_input_does)
{
    TestGraph *g = reshape();
    fusecl_tensor *inputs[2];
    size_t steps = 0;
    assert_ok(fusecl_tensor_create(NULL, FUSECL_FLOAT32, 1, (int64_t[]){6}, NULL, &inputs[0], &error));
    assert_ok(fusecl_tensor_create(NULL, FUSECL_INT64, 1, (int64_t[]){2}, NULL, &inputs[1], &error));
    assert_fails(fusecl_model_plan(g_model(g), NULL, NULL, inputs, 2, count_steps, &steps, &error),
                 FUSECL_NO_DEVICE, "(Reshape): it depends on the values");
    void *data;
    assert_ok(fusecl_tensor_write(inputs[1], &data, &error));
    memcpy(data, g->inputs.at[1].data, 2 * sizeof(int64_t));
    assert_tensor(inputs[1], g->inputs.at[1]);
    assert_ok(fusecl_model_plan(g_model(g), "mali:g57", NULL, inputs, 2, count_steps, &steps, &error));
    assert_int_equal(steps, 1);
    fusecl_tensor_release(inputs[0]);
    fusecl_tensor_release(inputs[1]);
    g_free(g);
}

TEST(tensors_with_and_without_a_device_do_not_mix)
{
    TestSession *s = s_new(reshape(), NULL);
    const fusecl_status wrong = FUSECL_INVALID_ARGUMENT;
    const fusecl_model *model = g_model(s->graph);
    assert_fails(fusecl_model_plan(model, NULL, NULL, s->inputs, 2, count_steps, NULL, &error), wrong,
                 "a tensor of a device");
    assert_fails(fusecl_model_plan(model, NULL, FUSECL_OPTIONS(fusecl_session_options, .backend_count = 1),
                                   NULL, 0, count_steps, NULL, &error),
                 wrong, "no backends");
    s->outputs[0] = tensor_from(NULL, s->graph->inputs.at[0]);
    assert_fails(s_try_run(s, &error), wrong, "output");
    fusecl_tensor_release(s->inputs[0]);
    s->inputs[0] = tensor_from(NULL, s->graph->inputs.at[0]);
    assert_fails(s_try_run(s, &error), wrong, "a tensor of no device");
    s_free(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_shape_that_is_an_input_needs_its_values_and_no_other_input_does),
        cmocka_unit_test(tensors_with_and_without_a_device_do_not_mix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
