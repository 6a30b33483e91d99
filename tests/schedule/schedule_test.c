/* Contractions under each family's schedule. Any of them runs on any device. */
#include "schedule/schedule.h"
#include "support/lab.h"

static const char *conv(TestGraph *g, const char *x, const char *weights, const char *attributes)
{
    return g_op(g, "Relu", "", g_op(g, "Conv", attributes, x, g_weight(g, weights)));
}

static TestGraph *small_network(Lab *lab, int batch)
{
    TestGraph *g = lab_graph(lab);
    const char *x = g_input(g, arena_printf(&lab->arena, "float32[n=%d,3,17,15]", batch));
    x = conv(g, x, "float32[20,3,3,3]", "strides=[2,2] pads=[1,0,1,2]");
    x = conv(g, x, "float32[20,1,3,3]", "group=20 dilations=[2,1] pads=[2,1,2,1]");
    x = conv(g, x, "float32[18,10,1,1]", "group=2");
    x = g_op(g, "Flatten", "",
             g_op(g, "GlobalAveragePool", "", g_op(g, "MaxPool", "kernel_shape=[3,3] pads=[1,1,1,1]", x)));
    g_output(g, g_op(g, "Gemm", "transB=1", x, g_weight(g, "float32[7,18]"), g_weight(g, "float32[7]")));
    return g;
}

LAB_TEST(every_family_runs_a_network)
{
    for (Family family = 0; family < FAMILY_COUNT; family++) {
        lab->label = family_name(lab->target.family = family);
        lab_try(lab, small_network(lab, 2));
    }
}

LAB_TEST(batches_of_2_3_and_5_share_their_kernels)
{
    const Plan *first = lab_try(lab, small_network(lab, 2));
    for (int batch = 3; batch <= 5; batch += 2) {
        const Plan *plan = lab_try(lab, small_network(lab, batch));
        assert_int_equal(plan->steps.count, first->steps.count);
        for (int i = 0; i < plan->steps.count; i++)
            assert_string_equal(plan->steps.at[i]->source, first->steps.at[i]->source);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_family_runs_a_network),
        cmocka_unit_test(batches_of_2_3_and_5_share_their_kernels),
    };
    return cmocka_run_group_tests(tests, lab_open_device, lab_close_device);
}
