/* 3 x 3 convolutions in Winograd's form, against the direct sum. */
#include "support/lab.h"

static const Plan *convolve(Lab *lab, const char *input, const char *weights, const char *attributes)
{
    lab->target = (Target){.family = FAMILY_CPU,
                           .vector_width = 4,
                           .compute_units = 1,
                           .max_arguments = 32,
                           .max_allocation = lab->target.max_allocation,
                           .alignment = lab->target.alignment,
                           .local_bytes = lab->target.local_bytes};
    TestGraph *g = lab_graph(lab);
    const char *y = g_op(g, "Conv", attributes, g_input(g, input), g_weight(g, weights));
    g_output(g, g_op(g, "Relu", "", y));
    lab_lower(lab, g, false);
    return lab_compile(lab);
}

static bool transforms(const Plan *plan)
{
    bool found = false;
    for (int i = 0; i < plan->steps.count; i++)
        found |= strstr(plan->steps.at[i]->name, "transform") != NULL;
    return found;
}

LAB_TEST(squares_may_overhang_the_image)
{
    const Plan *plan = convolve(lab, "float32[1,30,23,26]", "float32[34,30,3,3]", "pads=[1,0,1,2]");
    assert_true(transforms(plan));
    lab_check(lab, plan, 2e-4);
}

LAB_TEST(groups_and_free_sizes_are_served)
{
    const Plan *plan = convolve(lab, "float32[n=2,48,h=9,w=11]", "float32[48,24,3,3]", "group=2");
    assert_true(transforms(plan));
    lab_check(lab, plan, 2e-4);
}

LAB_TEST(strides_dilations_and_few_channels_keep_the_direct_sum)
{
    assert_true(transforms(convolve(lab, "float32[1,64,56,56]", "float32[64,64,3,3]", "")));
    assert_false(transforms(convolve(lab, "float32[1,64,56,56]", "float32[64,64,3,3]", "strides=[1,2]")));
    assert_false(transforms(convolve(lab, "float32[1,64,56,56]", "float32[64,64,3,3]", "dilations=[2,1]")));
    assert_false(transforms(convolve(lab, "float32[1,3,56,56]", "float32[64,3,3,3]", "")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(squares_may_overhang_the_image),
        cmocka_unit_test(groups_and_free_sizes_are_served),
        cmocka_unit_test(strides_dilations_and_few_channels_keep_the_direct_sum),
    };
    return cmocka_run_group_tests(tests, lab_open_device, lab_close_device);
}
