/* Convolutions in strips: where they are made, and that they keep a direct sum's results. */
#include "support/lab.h"

#include <math.h>

enum { CHANNELS = 96, HEIGHT = 19, WIDTH = 15, PIXELS = HEIGHT * WIDTH, WEIGHTS = CHANNELS * CHANNELS * 9 };

/* Narrow vectors make a small convolution worth it. */
static TestGraph *graph_on_a_cpu(Lab *lab)
{
    lab->target.family = FAMILY_CPU;
    lab->target.vector_width = 4;
    lab->target.local_bytes = 1 << 18;
    return lab_graph(lab);
}

static bool has_strips(const Plan *plan)
{
    bool has = false;
    for (int s = 0; s < plan->steps.count; s++)
        for (int i = 0; i < plan->steps.at[s]->work.count; i++)
            has |= plan->steps.at[s]->work.at[i]->op == OP_ABS;
    return has;
}

static void check_strips(Lab *lab, TestGraph *g)
{
    lab_lower(lab, g, false);
    const Plan *plan = lab_compile(lab);
    assert_true(has_strips(plan));
    lab_check(lab, plan, 2e-4);
}

static void try_convolution(Lab *lab, const char *image, const char *filter, const char *attributes)
{
    TestGraph *g = graph_on_a_cpu(lab);
    g_output(g, g_op(g, "Relu", "", g_op(g, "Conv", attributes, g_input(g, image), g_weight(g, filter))));
    check_strips(lab, g);
}

LAB_TEST(strips_serve_any_window_with_three_taps_on_one_axis)
{
    try_convolution(lab, "float32[2,96,15,11]", "float32[88,96,3,3]", "pads=[1,1,1,1]");
    try_convolution(lab, "float32[1,96,17,20]", "float32[96,96,3,3]", "");
    try_convolution(lab, "float32[1,64,16,24]", "float32[64,64,5,3]", "pads=[2,0,1,1] strides=[2,1]");
    try_convolution(lab, "float32[1,256,71]", "float32[256,256,3]", "pads=[1,1]");
    try_convolution(lab, "float32[1,48,8,6,7]", "float32[48,48,3,3,3]",
                    "pads=[1,1,2,1,1,2] dilations=[1,1,2]");
}

LAB_TEST(strips_serve_free_sizes)
{
    try_convolution(lab, "float32[n=2,64,h=5,w=9]", "float32[64,64,3,3]", "pads=[1,1,1,1]");
    try_convolution(lab, "float32[n=1,64,h=1,w=1]", "float32[64,64,3,3]", "pads=[1,1,1,1]");
}

LAB_TEST(strips_read_through_a_transpose_and_a_slice_of_channels)
{
    TestGraph *g = graph_on_a_cpu(lab);
    const char *x = g_op(g, "Transpose", "perm=[0,3,1,2]", g_input(g, "float32[1,16,15,80]"));
    x = g_op(g, "Slice", "", x, g_ints(g, 9), g_ints(g, 73), g_ints(g, 1));
    g_output(g, g_op(g, "Conv", "pads=[1,1,1,1]", x, g_weight(g, "float32[64,64,3,3]")));
    check_strips(lab, g);
}

/* ---- Uneven values ---- */

typedef struct Case {
    float image[CHANNELS][HEIGHT][WIDTH], filter[CHANNELS][CHANNELS][3][3];
} Case;

static Case *even_case(Lab *lab)
{
    Case *c = NEW(&lab->arena, Case);
    for (int i = 0; i < CHANNELS * PIXELS; i++)
        ((float *)c->image)[i] = (float)lab_random(lab, 1000) / 1000;
    for (int i = 0; i < WEIGHTS; i++)
        ((float *)c->filter)[i] = ((float)lab_random(lab, 2000) - 999.5f) / 1000;
    return c;
}

static const Plan *compile_case(Lab *lab, const Case *c, const char *attributes)
{
    TestGraph *g = graph_on_a_cpu(lab);
    g_output(g, g_op(g, "Conv", attributes, g_input_data(g, "float32[1,96,19,15]", c->image),
                     g_weight_data(g, "float32[96,96,3,3]", c->filter)));
    lab_lower(lab, g, false);
    return lab_compile(lab);
}

/* The error may be no more than a direct sum's: a small part of the magnitudes of the result's own terms. */
static void check_result(const Case *c, int out, int y, int x, float got)
{
    double sum = 0, magnitude = 0;
    for (int in = 0; in < CHANNELS; in++)
        for (int row = y ? y - 1 : 0; row <= y + 1 && row < HEIGHT; row++)
            for (int column = x ? x - 1 : 0; column <= x + 1 && column < WIDTH; column++) {
                double term =
                    (double)c->image[in][row][column] * c->filter[out][in][row - y + 1][column - x + 1];
                sum += term;
                magnitude += fabs(term);
            }
    if (isfinite(sum) ? !(fabs(got - sum) <= 1e-5 * magnitude) : isnan(sum) ? !isnan(got) : got != sum)
        fail_msg("at [%d, %d, %d] the result is %g, not %g", out, y, x, got, sum);
}

static void check_case(Lab *lab, const Case *c, bool in_strips)
{
    const Plan *plan = compile_case(lab, c, "pads=[1,1,1,1]");
    assert_int_equal(has_strips(plan), in_strips);
    const float *results = lab_run(lab, plan)[0];
    for (int i = 0; i < CHANNELS * PIXELS; i++)
        check_result(c, i / PIXELS, i % PIXELS / WIDTH, i % WIDTH, results[i]);
}

LAB_TEST(an_odd_value_reaches_only_its_own_windows)
{
    static const float ODD[] = {-1e9f, 1e4f, 30, INFINITY, NAN, 3e38f};
    for (size_t i = 0; i < COUNT_OF(ODD); i++) {
        Case *c = even_case(lab);
        for (int k = 0; k < 4; k++) /* one on each line of a strip */
            c->image[7 * k][5 * k][4 * k] = ODD[i];
        check_case(lab, c, true);
    }
}

LAB_TEST(windows_of_zeros_give_zeros)
{
    Case *c = even_case(lab);
    for (int i = 0; i < CHANNELS * PIXELS; i++)
        ((float *)c->image)[i] *= (float)(i % PIXELS / WIDTH % 7 > 2);
    check_case(lab, c, true);
}

LAB_TEST(values_that_would_overflow_in_a_strip_stay_finite)
{
    Case *c = even_case(lab);
    for (int i = 0; i < CHANNELS * PIXELS; i++)
        ((float *)c->image)[i] *= 3e38f;
    for (int i = 0; i < WEIGHTS; i++)
        ((float *)c->filter)[i] *= 1e-25f;
    check_case(lab, c, true);
}

LAB_TEST(a_large_channel_with_faint_weights_hides_no_marker)
{
    Case *c = even_case(lab);
    for (int i = 0; i < PIXELS; i++)
        c->image[0][i / WIDTH][i % WIDTH] = 1e9f;
    for (int i = 0; i < CHANNELS * 9; i++)
        c->filter[i / 9][0][i % 9 / 3][i % 3] *= 1e-9f;
    c->image[1][8][7] = 1e8f;
    check_case(lab, c, true);
}

LAB_TEST(a_filter_that_ignores_taps_keeps_its_direct_sum)
{
    Case *c = even_case(lab);
    c->filter[5][6][1][2] = 0;
    check_case(lab, c, false);
    c = even_case(lab);
    for (int i = 0; i < CHANNELS * CHANNELS * 3; i++)
        c->filter[i / 3 / CHANNELS][i / 3 % CHANNELS][2][i % 3] *= 1e-9f;
    check_case(lab, c, false);
}

LAB_TEST(strips_need_full_precision_and_a_pixel_in_every_window)
{
    const Case *c = even_case(lab);
    assert_false(has_strips(compile_case(lab, c, "pads=[3,3,3,3]")));
    lab->target.half_precision = true;
    assert_false(has_strips(compile_case(lab, c, "pads=[1,1,1,1]")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strips_serve_any_window_with_three_taps_on_one_axis),
        cmocka_unit_test(strips_serve_free_sizes),
        cmocka_unit_test(strips_read_through_a_transpose_and_a_slice_of_channels),
        cmocka_unit_test(an_odd_value_reaches_only_its_own_windows),
        cmocka_unit_test(windows_of_zeros_give_zeros),
        cmocka_unit_test(values_that_would_overflow_in_a_strip_stay_finite),
        cmocka_unit_test(a_large_channel_with_faint_weights_hides_no_marker),
        cmocka_unit_test(a_filter_that_ignores_taps_keeps_its_direct_sum),
        cmocka_unit_test(strips_need_full_precision_and_a_pixel_in_every_window),
    };
    return cmocka_run_group_tests(tests, lab_open_device, lab_close_device);
}
