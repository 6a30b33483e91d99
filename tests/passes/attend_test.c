/* Attention as one kernel. The evaluator is given the graph as it was lowered, so these check the pass and
 * the kernel together. support/layer.py runs them again. */
#include "schedule/schedule.h"
#include "support/lab.h"

#include <math.h>

#define OP(name, ...) g_op(g, name, "", __VA_ARGS__)

static TestGraph *graph_for(Lab *lab, Family family)
{
    lab->target.family = family;
    lab->target.compute_units = 1;
    lab->label = family_name(family);
    return lab_graph(lab);
}

static const char *scores_of(TestGraph *g, const char *queries, const char *keys)
{
    return OP("MatMul", g_input(g, queries), g_op(g, "Transpose", "perm=[0,2,1]", g_input(g, keys)));
}

static const Step *only_step(const Plan *plan)
{
    assert_int_equal(lab_launches(plan), 1);
    const Step *const *step = (const Step *const *)plan->steps.at;
    while ((*step)->at_load || !step_runs(*step))
        step++;
    assert_contains((*step)->name, "attention");
    return *step;
}

static const Plan *compiled(Lab *lab, TestGraph *g)
{
    lab_lower(lab, g, false);
    return lab_compile(lab);
}

LAB_TEST(long_sequences_need_no_memory_and_no_score_is_computed_twice)
{
    const char *head = "float32[1,12,1024,64]";
    for (Family family = FAMILY_MALI; family < FAMILY_COUNT; family++) {
        TestGraph *g = graph_for(lab, family);
        g_output(g,
                 g_op(g, "Attention", "is_causal=1", g_input(g, head), g_input(g, head), g_input(g, head)));
        const Plan *plan = compiled(lab, g);
        assert_true(only_step(plan)->counts.multiply_adds == 2.0 * 12 * 1024 * 1024 * 64);
        assert_int_equal(plan->pools.count, 0);
    }
}

LAB_TEST(layers_that_share_a_causal_mask_each_make_their_own)
{
    TestGraph *g = graph_for(lab, FAMILY_MALI);
    const char *x = g_input(g, "float32[1,2,n=9,8]");
    for (int layer = 0; layer < 2; layer++)
        x = g_op(g, "Attention", "is_causal=1", x, x, x);
    g_output(g, x);
    assert_string_equal(lab_groups(lab, compiled(lab, g)), "[Attention] [Attention Attention]");
}

static const char *input_of(TestGraph *g, const char *type, int rows, int columns)
{
    return g_input(g, arena_printf(&g->arena, "%s%d,%d]", type, rows, columns));
}

static TestGraph *grouped_heads(Lab *lab, Family family)
{
    int queries = 1 + (int)lab_random(lab, 11), keys = 2 + (int)lab_random(lab, lab_random(lab, 2) ? 4 : 70);
    int depth = 2 + (int)lab_random(lab, 11), features = 2 + (int)lab_random(lab, 23);
    TestGraph *g = graph_for(lab, family);
    const char *q = input_of(g, "float32[2,", queries, 4 * depth),
               *k = input_of(g, "float32[2,", keys, 2 * depth),
               *v = input_of(g, "float32[2,", keys, 2 * features),
               *mask = input_of(g, "bool[", queries, keys);
    const char *attributes = arena_printf(&g->arena, "is_causal=%d softcap=2.0 q_num_heads=4 kv_num_heads=2",
                                          (int)lab_random(lab, 2));
    g_output(g, OP("Relu", g_op(g, "Attention", attributes, q, k, v, mask)));
    return g;
}

LAB_TEST(heads_may_be_grouped_masked_and_of_any_size)
{
    lab->any_candidate = true;
    for (int seed = 1; seed <= (test_is_full() ? 40 : 2); seed++) {
        lab->seed = (uint64_t)seed;
        const Plan *plan = lab_try(lab, grouped_heads(lab, FAMILY_MALI + seed % 4));
        assert_contains(plan->steps.at[plan->steps.count - 1]->name, "attention");
    }
}

LAB_TEST(the_softmax_may_be_spelled_out_and_the_product_turned_round)
{
    TestGraph *g = graph_for(lab, FAMILY_INTEL);
    const char *s = OP("Add", scores_of(g, "float32[2,5,8]", "float32[2,12,8]"), g_input(g, "float32[5,12]"));
    s = g_op(g, "Transpose", "perm=[0,2,1]", s);
    const char *e = OP("Exp", OP("Sub", s, OP("ReduceMax", s, g_ints(g, 1))));
    const char *p = OP("Mul", g_input(g, "float32[2,12,1]"), OP("Div", e, OP("ReduceSum", e, g_ints(g, 1))));
    g_output(g, OP("MatMul", g_weight(g, "float32[2,6,12]"), p));
    only_step(lab_try(lab, g));
}

LAB_TEST(what_only_looks_like_attention_is_left_alone)
{
    enum { OTHER_AXIS, WEIGHTS_WANTED, SCORES_WANTED, NOT_LINEAR, ON_A_CPU, CASES };
    for (int i = 0; i < CASES; i++) {
        TestGraph *g = graph_for(lab, i == ON_A_CPU ? FAMILY_CPU : FAMILY_MALI);
        const char *s = scores_of(g, "float32[2,8,4]", "float32[2,8,4]"),
                   *p = g_op(g, "Softmax", i == OTHER_AXIS ? "axis=1" : "axis=2", s);
        g_output(g, OP("MatMul", i == NOT_LINEAR ? OP("Sqrt", p) : p, g_input(g, "float32[2,8,4]")));
        if (i == WEIGHTS_WANTED || i == SCORES_WANTED)
            g_output(g, i == WEIGHTS_WANTED ? p : s);
        const Plan *plan = compiled(lab, g);
        for (int k = 0; k < plan->steps.count; k++)
            assert_null(strstr(plan->steps.at[k]->name, "attention"));
    }
}

LAB_TEST(scores_that_are_too_much_for_the_kernel_are_stored)
{
    TestGraph *g = graph_for(lab, FAMILY_ADRENO);
    const char *s = scores_of(g, "float32[1,3,4]", "float32[1,6,4]");
    for (int i = 0; i < 70; i++)
        s = OP("Neg", s);
    g_output(g, OP("MatMul", OP("Softmax", s), g_input(g, "float32[1,6,4]")));
    assert_int_equal(lab_launches(lab_try(lab, g)), 2);
}

/* The team's last member has no keys, and the rows that would be its own are NaN. */
LAB_TEST(a_member_without_keys_reads_no_values)
{
    float rows[8 * 4];
    for (int i = 0; i < COUNT_OF(rows); i++)
        rows[i] = i < 6 * 4 ? (float)i : NAN;
    TestGraph *g = graph_for(lab, FAMILY_ADRENO);
    const char *s = scores_of(g, "float32[1,3,4]", "float32[1,6,4]");
    for (int i = 0; i < 70; i++)
        s = OP("Neg", s);
    const char *v =
        OP("Slice", g_input_data(g, "float32[1,8,4]", rows), g_ints(g, 0), g_ints(g, 6), g_ints(g, 1));
    g_output(g, OP("MatMul", OP("Softmax", s), v));
    lab_try(lab, g);
}

/* Each row of the mask tries something, on keys that fill several blocks and end within one. */
LAB_TEST(rows_without_a_softmax_are_as_the_graph_has_them)
{
    enum { ROWS = 7, KEYS = 71, FEATURES = 8 };
    float mask[ROWS][KEYS] = {0}, values[KEYS][FEATURES];
    for (int key = 0; key < KEYS; key++) {
        mask[0][key] = -INFINITY;
        mask[1][key] = key < KEYS - 1 ? -INFINITY : 0;
        mask[2][key] = -3.4028235e38f;
        mask[3][key] = key % 9 == 8 ? 1e30f : -1e30f;
        for (int feature = 0; feature < FEATURES; feature++)
            values[key][feature] = feature ? (float)(key * feature % 7) : 3e38f;
    }
    mask[4][40] = NAN;
    mask[5][40] = values[KEYS - 1][1] = INFINITY;
    values[3][2] = NAN;
    enum { PLAIN, OPERATOR, PYTORCH, FORMS };
    for (int form = 0; form < FORMS; form++) {
        TestGraph *g = graph_for(lab, FAMILY_MALI + form);
        const char *bias = g_input_data(g, "float32[7,71]", mask),
                   *v = g_input_data(g, "float32[1,71,8]", values), *queries = "float32[1,7,4]",
                   *keys = "float32[1,71,4]";
        if (form == OPERATOR) {
            g_output(g, g_op(g, "Attention", "q_num_heads=1 kv_num_heads=1", g_input(g, queries),
                             g_input(g, keys), v, bias));
        } else {
            const char *p = OP("Softmax", OP("Add", scores_of(g, queries, keys), bias));
            g_output(g, OP("MatMul", form == PLAIN ? p : OP("Where", OP("IsNaN", p), g_scalar(g, 0), p), v));
        }
        only_step(lab_try(lab, g));
    }
}

LAB_TEST(halves_are_read_but_scores_stay_wide)
{
    TestGraph *g = graph_for(lab, FAMILY_ADRENO);
    const char *s = scores_of(g, "float16[2,5,8] in 100..104", "float16[2,9,8] in 100..101");
    g_output(g, OP("MatMul", OP("Softmax", s), g_input(g, "float16[2,9,8]")));
    const Plan *plan = compiled(lab, g);
    assert_contains(plan->steps.at[plan->steps.count - 1]->name, "attention");
    lab_check(lab, plan, 2e-2);
}

LAB_TEST(one_plan_serves_any_queries_and_keys_and_teams_share_the_keys_of_few)
{
    TestGraph *g = graph_for(lab, FAMILY_MALI);
    const char *s = scores_of(g, "float32[2,q=13,8]", "float32[2,k=300,8]");
    g_output(g, OP("MatMul", OP("Softmax", s), g_input(g, "float32[2,k=300,16]")));
    const Plan *plan = compiled(lab, g);
    static const int SIZES[][2] = {{13, 300}, {1, 300}, {1, 1}, {1, 0}, {9, 0}, {0, 5}, {3, 130}, {9, 2}};
    for (int i = 0; i < COUNT_OF(SIZES); i++) {
        for (int dim = 0; dim < 2; dim++)
            expr_bind(lab->x->dims.at[dim].at[0], SIZES[i][dim]);
        assert_true(exprs_settle(lab->x, 2));
        lab_check(lab, plan, 1e-5);
        if (SIZES[i][0] == 1)
            assert_contains(only_step(plan)->schedule, "share(k0, ");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_sequences_need_no_memory_and_no_score_is_computed_twice),
        cmocka_unit_test(layers_that_share_a_causal_mask_each_make_their_own),
        cmocka_unit_test(heads_may_be_grouped_masked_and_of_any_size),
        cmocka_unit_test(the_softmax_may_be_spelled_out_and_the_product_turned_round),
        cmocka_unit_test(what_only_looks_like_attention_is_left_alone),
        cmocka_unit_test(scores_that_are_too_much_for_the_kernel_are_stored),
        cmocka_unit_test(a_member_without_keys_reads_no_values),
        cmocka_unit_test(rows_without_a_softmax_are_as_the_graph_has_them),
        cmocka_unit_test(halves_are_read_but_scores_stay_wide),
        cmocka_unit_test(one_plan_serves_any_queries_and_keys_and_teams_share_the_keys_of_few),
    };
    return cmocka_run_group_tests(tests, lab_open_device, lab_close_device);
}
