/* Groups that share a launch on CPU devices, a block at a time. */
#include "base/arith.h"
#include "support/lab.h"

#define OP(name, ...) g_op(g, name, "", __VA_ARGS__)

static TestGraph *graph_on_two_cores(Lab *lab)
{
    lab->target.family = FAMILY_CPU;
    lab->target.compute_units = 2;
    lab->target.local_bytes = 1 << 18;
    return lab_graph(lab);
}

static const Step *last_step(const Plan *plan)
{
    return plan->steps.at[plan->steps.count - 1];
}

static TestGraph *attention(Lab *lab, const char *shape)
{
    TestGraph *g = graph_on_two_cores(lab);
    const char *q = g_input(g, shape), *k = g_input(g, shape), *v = g_input(g, shape);
    const char *scores = OP("MatMul", q, g_op(g, "Transpose", "perm=[0,2,1]", k));
    g_output(g, OP("MatMul", OP("Softmax", scores), v));
    return g;
}

LAB_TEST(attention_stores_no_scores)
{
    const Plan *plan = lab_try(lab, attention(lab, "float32[6,130,16]"));
    assert_contains(lab_groups(lab, plan), "MatMul Softmax MatMul]");
    assert_true(last_step(plan)->items->present > 1);
    for (int i = 0; i < plan->pools.count; i++)
        assert_true(plan->pools.at[i] < (int64_t)130 * 130 * 4);
}

static TestGraph *inverted_bottleneck(Lab *lab)
{
    TestGraph *g = graph_on_two_cores(lab);
    const char *x =
        OP("Relu", OP("Conv", g_input(g, "float32[1,4,41,23]"), g_weight(g, "float32[48,4,1,1]")));
    x = g_op(g, "Conv", "group=48 pads=[1,1,1,1] strides=[2,1]", x, g_weight(g, "float32[48,1,3,3]"));
    g_output(g, OP("Conv", x, g_weight(g, "float32[16,48,1,1]")));
    return g;
}

LAB_TEST(a_depthwise_convolution_joins_its_neighbours)
{
    const Plan *plan = lab_try(lab, inverted_bottleneck(lab));
    assert_string_equal(lab_groups(lab, plan), "[Conv Relu Conv Conv]");
    assert_true(last_step(plan)->items->present > 1);
    assert_int_equal(plan->pools.count, 0);
}

/* Depthwise convolutions between two products, which two blocks share. Weights are small, to keep sums so. */
static const Plan *try_halves(Lab *lab, const char *image, const char *const *windows, int count)
{
    TestGraph *g = graph_on_two_cores(lab);
    lab->target.vector_width = 4;
    const char *x = OP("Conv", g_input(g, image), g_weight(g, "float32[96,16,1,1] in -0.2..0.2"));
    for (int i = 0; i < count; i++)
        x = g_op(g, "Conv", windows[i], x, g_weight(g, "float32[96,1,3,3] in -0.5..0.5"));
    g_output(g, OP("Conv", x, g_weight(g, "float32[16,96,1,1] in -0.2..0.2")));
    const Plan *plan = lab_try(lab, g);
    assert_int_equal(lab_launches(plan), 1);
    assert_int_equal(last_step(plan)->items->present, 2);
    return plan;
}

/* Each half of 14 lines has padding on one side, and so needs one line of the other's. */
LAB_TEST(two_blocks_compute_no_lines_for_the_padding)
{
    const Plan *plan = try_halves(lab, "float32[1,16,14,14]", (const char *[]){"group=96 pads=[1,1,1,1]"}, 1);
    int64_t largest = 0;
    for (int i = 0; i < plan->buffers.count; i++)
        if (plan->buffers.at[i]->kind == BUFFER_LOCAL)
            largest = max64(largest, buffer_bytes(plan->buffers.at[i]));
    assert_int_equal(largest, 8 * 14 * 96 * 4);
}

LAB_TEST(two_blocks_reach_through_windows_with_any_padding)
{
    static const char *const WINDOWS[] = {"group=96 pads=[0,1,2,1]",
                                          "group=96 pads=[2,1,0,1]",
                                          "group=96 pads=[4,1,3,1] strides=[2,1]",
                                          "group=96 pads=[1,1,1,1]",
                                          "group=96 pads=[2,1,2,1] dilations=[2,1]",
                                          "group=96 pads=[0,1,0,1]"};
    for (int i = 0; i + 1 < COUNT_OF(WINDOWS); i++)
        try_halves(lab, "float32[1,16,15,14]", WINDOWS + i, 2);
}

LAB_TEST(blocks_keep_within_local_memory)
{
    TestGraph *g = inverted_bottleneck(lab);
    lab->target.local_bytes = 1 << 10;
    lab_lower(lab, g, false);
    const Plan *plan = lab_compile(lab);
    int64_t bytes = 0;
    for (int i = 0; i < plan->buffers.count; i++)
        bytes += plan->buffers.at[i]->kind == BUFFER_LOCAL ? plan->buffers.at[i]->room : 0;
    assert_true(bytes <= lab->target.local_bytes && lab_launches(plan) > 1);
}

/* Two products in a row, both of which are outputs. */
static TestGraph *two_returned_products(Lab *lab, const char *input, const char *first, const char *second)
{
    TestGraph *g = graph_on_two_cores(lab);
    const char *hidden = OP("MatMul", g_input(g, input), g_weight(g, first));
    g_output(g, OP("MatMul", hidden, g_weight(g, second)));
    g_output(g, hidden);
    return g;
}

LAB_TEST(a_value_that_is_read_later_still_reaches_memory)
{
    TestGraph *g = two_returned_products(lab, "float32[40,8]", "float32[8,16]", "float32[16,4]");
    assert_int_equal(lab_launches(lab_try(lab, g)), 1);
}

/* An odd extent moves the last block back, so that two cores would write rows that one of them reads. */
LAB_TEST(blocks_that_overlap_read_nothing_that_they_store_in_memory)
{
    TestGraph *g = two_returned_products(lab, "float32[1009,32]", "float32[32,64]", "float32[64,32]");
    assert_int_equal(lab_launches(lab_try(lab, g)), 2);
}

static TestGraph *crossed_softmaxes(Lab *lab, const char *input)
{
    TestGraph *g = graph_on_two_cores(lab);
    const char *x = g_input(g, input);
    for (int i = 0; i < 3; i++)
        x = g_op(g, "Softmax", i % 2 ? "axis=1" : "axis=2", x);
    g_output(g, x);
    return g;
}

LAB_TEST(a_stretch_is_one_launch_only_while_it_is_tiny)
{
    assert_int_equal(lab_launches(lab_try(lab, crossed_softmaxes(lab, "float32[n=1,40,48]"))), 1);
    assert_int_equal(lab_launches(lab_try(lab, crossed_softmaxes(lab, "float32[n=20,40,48]"))), 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attention_stores_no_scores),
        cmocka_unit_test(a_depthwise_convolution_joins_its_neighbours),
        cmocka_unit_test(two_blocks_compute_no_lines_for_the_padding),
        cmocka_unit_test(two_blocks_reach_through_windows_with_any_padding),
        cmocka_unit_test(blocks_keep_within_local_memory),
        cmocka_unit_test(a_value_that_is_read_later_still_reaches_memory),
        cmocka_unit_test(blocks_that_overlap_read_nothing_that_they_store_in_memory),
        cmocka_unit_test(a_stretch_is_one_launch_only_while_it_is_tiny),
    };
    return cmocka_run_group_tests(tests, lab_open_device, lab_close_device);
}
