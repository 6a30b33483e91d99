/* Products of quantised tensors multiply their bytes, and give just what the widened codes would.
 * support/layer.py runs this again. */
#include "support/lab.h"

#define FORMAT(...) arena_printf(&lab->arena, __VA_ARGS__)

static const char *bytes(Lab *lab, bool is_signed, const char *dims)
{
    return FORMAT(is_signed ? "int8[%s] in -128..127" : "uint8[%s] in 0..255", dims);
}

static TestGraph *graph_for(Lab *lab, int turn)
{
    lab->target.family = (Family)(turn % FAMILY_COUNT);
    if (!dots_take_vectors(lab->target.dots)) /* their plain forms run anywhere */
        lab->target.dots = DOTS_PAIRS;
    lab->target.compute_units = 1;
    lab->label = FORMAT("case %d: ", turn);
    return lab_graph(lab);
}

static bool has_dots(const Plan *plan)
{
    bool found = false;
    for (int i = 0; i < plan->steps.count; i++)
        found |= !plan->steps.at[i]->at_load && strstr(plan->steps.at[i]->schedule, "dots");
    return found;
}

/* Each operand is signed or not, and its zero point is absent, constant, or one for each line and given late.
 */
LAB_TEST(zero_points_follow_the_sum)
{
    lab->any_candidate = true;
    for (int turn = 0; turn < 12; turn += test_is_full() ? 1 : 5) {
        TestGraph *g = graph_for(lab, turn % 2 ? turn : 0);
        bool a_signed = turn & 1, b_signed = turn & 2;
        const char *a = g_input(g, bytes(lab, a_signed, "7,136")),
                   *b = g_weight(g, bytes(lab, b_signed, "136,35"));
        const char *p = turn < 4   ? NULL
                        : turn < 8 ? g_weight(g, bytes(lab, a_signed, ""))
                                   : g_input(g, bytes(lab, a_signed, "7"));
        const char *q = turn % 3 ? g_weight(g, bytes(lab, b_signed, turn % 3 > 1 ? "35" : "")) : NULL;
        g_output(g, g_op(g, "MatMulInteger", "", a, b, p, q));
        assert_true(has_dots(lab_try(lab, g)));
    }
}

LAB_TEST(padding_is_the_zero_point)
{
    for (int turn = 0; turn < FAMILY_COUNT; turn += test_is_full() ? 1 : 3) {
        TestGraph *g = graph_for(lab, turn);
        const char *x = g_input(g, bytes(lab, turn & 1, "1,32,5,n=4")),
                   *w = g_weight(g, bytes(lab, turn & 2, "30,16,3,3"));
        g_output(g, g_op(g, "ConvInteger", "pads=[1,1,1,1] group=2", x, w,
                         g_weight(g, bytes(lab, turn & 1, "")), g_weight(g, bytes(lab, turn & 2, "30"))));
        assert_true(has_dots(lab_try(lab, g)));
    }
}

LAB_TEST(padding_without_a_known_code_stays_widened)
{
    TestGraph *g = graph_for(lab, 0);
    const char *x = g_input(g, bytes(lab, false, "1,16,4,4")),
               *w = g_weight(g, bytes(lab, true, "30,16,3,3"));
    g_output(g, g_op(g, "ConvInteger", "pads=[1,1,1,1]", x, w, g_input(g, "uint8[] = 77")));
    assert_false(has_dots(lab_try(lab, g)));
}

static TestGraph *dequantised_product(Lab *lab, int axis, const char *scales)
{
    TestGraph *g = graph_for(lab, 3);
    const char *x = g_op(g, "DequantizeLinear", "", g_input(g, bytes(lab, false, "5,128")),
                         g_scalar(g, 0x1p-9f), g_weight(g, "uint8[] = 131"));
    const char *w =
        g_op(g, "DequantizeLinear", FORMAT("axis=%d", axis), g_weight(g, bytes(lab, true, "128,40")),
             g_weight(g, FORMAT("float32[%s] = 0.001 0.003", scales)));
    g_output(g, g_op(g, "Relu", "", g_op(g, "MatMul", "", x, w)));
    return g;
}

LAB_TEST(scales_follow_the_sum_unless_they_vary_along_it)
{
    assert_true(has_dots(lab_try(lab, dequantised_product(lab, 1, "40"))));
    assert_false(has_dots(lab_try(lab, dequantised_product(lab, 0, "128"))));
}

/* Neighbouring products add up in 16 bits on x86, for as long as the weights' range allows. */
LAB_TEST(the_extreme_codes_do_not_overflow)
{
    static const char *const WEIGHTS[] = {"-128..-127", "126..127", "-64..64", "63..64", "64..65", "-8..-7"};
    lab->target.dots = DOTS_PAIRS;
    for (int i = 0; i < COUNT_OF(WEIGHTS); i++) {
        TestGraph *g = graph_for(lab, FAMILY_CPU);
        g_output(g, g_op(g, "MatMulInteger", "", g_input(g, "uint8[3,128] in 254..255"),
                         g_weight(g, FORMAT("int8[128,40] in %s", WEIGHTS[i]))));
        assert_true(has_dots(lab_try(lab, g)));
    }
}

/* The last block is not full. */
LAB_TEST(blocks_of_few_bits_multiply_bytes)
{
    for (int turn = 0; turn < 15; turn += test_is_full() ? 1 : 4) {
        TestGraph *g = graph_for(lab, turn % 2 ? turn / 2 : turn / 10);
        int bits = 2 << turn % 3;
        const char *a = g_input(g, FORMAT("float32[%s,280]", turn & 4 ? "1" : "n=5"));
        const char *b = g_weight(g, bytes(lab, false, FORMAT("70,9,%d", 4 * bits)));
        const char *zeros =
            turn & 8 ? g_weight(g, bytes(lab, false, FORMAT("70,%d", (9 * bits + 7) / 8))) : NULL;
        g_output(g, g_op(g, "com.microsoft::MatMulNBits",
                         FORMAT("K=280 N=70 bits=%d block_size=32 accuracy_level=4", bits), a, b,
                         g_weight(g, "float32[70,9] in -0.01..0.01"), zeros));
        assert_true(has_dots(lab_try(lab, g)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(zero_points_follow_the_sum),
        cmocka_unit_test(padding_is_the_zero_point),
        cmocka_unit_test(padding_without_a_known_code_stays_widened),
        cmocka_unit_test(scales_follow_the_sum_unless_they_vary_along_it),
        cmocka_unit_test(the_extreme_codes_do_not_overflow),
        cmocka_unit_test(blocks_of_few_bits_multiply_bytes),
    };
    return cmocka_run_group_tests(tests, lab_open_device, lab_close_device);
}
