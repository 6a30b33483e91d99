#include "partition/spy.h"
#include "support/tamper.h"

#include <stdio.h>

static char victim[256]; /* a kernel's name */
static Treatment harm;
static const fusecl_plan *run_plan; /* if there is one, the victims are the kernels that it lacks */

static Treatment treat(const char *kernel)
{
    bool is_hit = !strcmp(kernel, victim) || run_plan;
    for (size_t i = 0; run_plan && i < run_plan->step_count; i++)
        is_hit &= strcmp(kernel, run_plan->steps[i]->name) != 0;
    return is_hit ? harm : (Treatment){0};
}

static fusecl_device *device;

static const fusecl_verdict *verify(TestSession *s)
{
    const fusecl_verdict *verdict;
    assert_ok(fusecl_session_verify(s->session, s->inputs, s->input_count, &verdict, &error));
    return verdict;
}

static TestSession *network(void)
{
    TestGraph *g = g_new(21);
    const char *x = g_input(g, "float32[6,128]");
    x = g_op(g, "Relu", "", g_op(g, "MatMul", "", x, g_weight(g, "float32[128,48]")));
    g_output(g, x);
    g_output(g, x = g_op(g, "Softmax", "axis=0", x));
    g_output(g, g_op(g, "TopK", "", x, g_ints(g, 2)));
    return s_new_on(device, g, FUSECL_OPTIONS(fusecl_session_options, .schedule = "mali"));
}

static int first_written(const fusecl_step *step)
{
    int i = 0;
    while (!step->values[i]->written)
        i++;
    return i;
}

TEST(the_step_with_one_wrong_element_is_named)
{
    TestSession *s = network(), *twin = network();
    const fusecl_plan *plan = s_plan(twin);
    const fusecl_verdict *verdict = verify(s);
    assert_true(!verdict->difference && !verdict->overflow && !verdict->unchecked_count);
    assert_true(verdict->step_count > plan->step_count && plan->step_count > 3);
    assert_true(verdict->element_count > 128 * 48 + 2 * 6 * 48);

    for (size_t i = 0; i < 3; i++) {
        const fusecl_step *step = plan->steps[i];
        snprintf(victim, sizeof victim, "%s", step->name);
        harm = (Treatment){.spoilt_argument = 1 + first_written(step)};
        verdict = verify(s);
        assert_non_null(verdict->difference);
        assert_contains(verdict->difference, arena_printf(&s->graph->arena, "step %zu (", i));
        assert_contains(verdict->difference, step->nodes[0]->name);
        assert_contains(verdict->difference, "): 1 of the ");
        assert_string_equal(verdict->source, step->source);
    }
    *victim = '\0';
    s_check(s);
    s_free(twin);
    s_free(s);
}

TEST(the_last_pass_of_a_loop_is_verified)
{
    TestGraph *g = g_new(21);
    g_output(g, g_op(g, "RNN", "hidden_size=8", g_input(g, "float32[5,1,2]"), g_weight(g, "float32[1,8,2]"),
                     g_weight(g, "float32[1,8,8]")));
    TestSession *s = s_new_on(device, g, NULL);
    assert_null(verify(s)->difference);
    const fusecl_plan *plan = s_plan(s);
    const fusecl_step *loop = plan->steps[plan->step_count - 1];
    assert_contains(loop->note, "the kernel makes the 5 passes");
    harm = (Treatment){.spoilt_argument = 1};
    while (strcmp(loop->values[harm.spoilt_argument - 1]->role, "output") != 0)
        harm.spoilt_argument++;
    snprintf(victim, sizeof victim, "%s", loop->name);
    assert_contains(verify(s)->difference, "1 of the 8 elements");
    *victim = '\0';
    s_free(s);
}

TEST(a_kernel_that_writes_nothing_is_found_even_after_a_good_run)
{
    TestSession *s = network(), *twin = network();
    s_check(s);
    snprintf(victim, sizeof victim, "%s", s_plan(s)->steps[0]->name);
    harm = (Treatment){.is_skipped = true};
    assert_contains(verify(s)->difference,
                    "step 0 (MatMul 'MatMul_0', Relu 'Relu_1'): 288 of the 288 elements");
    assert_contains(verify(s)->difference, "nan, not");

    *victim = '\0';
    run_plan = s_plan(twin);
    assert_contains(verify(s)->difference, "a step that prepares weights");
    run_plan = NULL;
    s_free(twin);
    s_free(s);
}

/* The device's sums of these differ from the host's in their last bits, and lie on either side of the floor.
 */
TEST(rounding_is_no_difference)
{
    TestGraph *g = g_new(21);
    const char *x = g_input(g, "float32[8,400] = 0.1"), *y = g_input(g, "float32[400,16] = 0.1");
    g_output(g, g_op(g, "Floor", "", g_op(g, "MatMul", "", x, y)));
    g_output(g, g_op(g, "ReduceSum", "", g_input(g, "float32[300] = 1000.1 -1000 -0.1")));
    TestSession *s = s_new_on(device, g, NULL);
    assert_null(verify(s)->difference);
    s_free(s);
}

TEST(the_first_float16_tensor_to_overflow_is_named)
{
    TestGraph *g = g_new(21);
    const char *x = g_input(g, "float16[4] = 1 2 300 -inf");
    x = g_op(g, "Mul", "", g_op(g, "Abs", "", x), x);
    g_output(g, g_op(g, "Add", "", x, x));
    TestSession *s = s_new_on(device, g, NULL);
    const fusecl_verdict *verdict = verify(s);
    assert_null(verdict->difference);
    assert_contains(verdict->overflow, "float16[4], in node 'Add_2', has values beyond 65504");

    fusecl_tensor_release(s->inputs[0]);
    s->inputs[0] = tensor_from(device, g_tensor(g, "float16[4] = 1 2 100 -inf"));
    assert_null(verify(s)->overflow);
    s_free(s);
}

TEST(half_precision_is_verified_as_it_is)
{
    TestGraph *g = g_new(21);
    const char *x = g_op(g, "MatMul", "", g_input(g, "float32[96,64]"), g_weight(g, "float32[64,80]"));
    g_output(g, g_op(g, "MatMul", "", x, g_weight(g, "float32[80,64]")));
    TestSession *s = s_new_on(
        device, g, FUSECL_OPTIONS(fusecl_session_options, .schedule = "adreno", .precision = "fp16"));
    const fusecl_verdict *verdict = verify(s);
    assert_true(!verdict->difference && !verdict->overflow);
    fusecl_tensor_release(s->inputs[0]);
    s->inputs[0] = tensor_from(device, g_tensor(g, "float32[96,64] = 30000"));
    assert_contains(verify(s)->overflow, "float16[96,80], in node 'MatMul_0'");
    s_free(s);
}

TEST(each_side_of_a_cut_is_verified)
{
    TestGraph *g = g_new(21);
    const char *x = g_op(g, "Exp", "", g_input(g, "float32[4]"));
    const char *shape = g_op(g, "ReduceMax", "keepdims=0", g_input(g, "int64[2,600] = 1 2"), g_ints(g, 1));
    g_output(g, g_op(g, "Reshape", "", x, shape));
    TestSession *s = s_new_on(device, g, NULL);
    const fusecl_verdict *verdict = verify(s);
    assert_true(!verdict->difference && !verdict->unchecked_count && verdict->element_count == 6);
    s_free(s);
}

static fusecl_status keep_shape(const fusecl_backend_context *context, const fusecl_node *node,
                                fusecl_shape *shapes, fusecl_error *error)
{
    (void)context, (void)error;
    shapes[0] = (fusecl_shape){FUSECL_FLOAT32, 1, {node->inputs[0]->dims[0]}};
    return FUSECL_OK;
}

/* A copy is right for the absolute value of an exponential, and wrong for its negative. */
TEST(a_backend_is_held_against_the_operators_that_it_claims)
{
    static const char *const OPS[] = {"Abs", "Neg", "test::Custom"};
    for (int i = 0; i < COUNT_OF(OPS); i++) {
        TestGraph *g = g_new(21);
        g_output(g, g_op(g, OPS[i], "", g_op(g, "Exp", "", g_input(g, "float32[6]"))));
        TestSession *s =
            s_new_on(device, g,
                     BACKENDS(SPY(g, OPERATORS({.op = OPS[i], .infer = i == 2 ? keep_shape : NULL}),
                                  .enqueue = spy_copy)));
        const fusecl_verdict *verdict = verify(s);
        assert_true(verdict->step_count == 2 && verdict->unchecked_count == (i == 2) && !verdict->source);
        if (i == 1)
            assert_contains(verdict->difference, "step 1, by spy (Neg 'Neg_1'): 6 of the 6");
        else
            assert_null(verdict->difference);
        s_free(s);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_step_with_one_wrong_element_is_named),
        cmocka_unit_test(the_last_pass_of_a_loop_is_verified),
        cmocka_unit_test(a_kernel_that_writes_nothing_is_found_even_after_a_good_run),
        cmocka_unit_test(rounding_is_no_difference),
        cmocka_unit_test(the_first_float16_tensor_to_overflow_is_named),
        cmocka_unit_test(half_precision_is_verified_as_it_is),
        cmocka_unit_test(each_side_of_a_cut_is_verified),
        cmocka_unit_test(a_backend_is_held_against_the_operators_that_it_claims),
    };
    device = tamper_open(treat, (fusecl_device_options){0});
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    fusecl_device_release(device);
    return failures;
}
