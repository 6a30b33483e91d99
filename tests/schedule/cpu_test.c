/* Tiles and blocks on CPU devices. */
#include "schedule/schedule.h"
#include "support/lab.h"

LAB_TEST(tiles_follow_the_vector_width_and_fit_the_registers)
{
    TestGraph *g = lab_graph(lab);
    g_output(g, g_op(g, "MatMul", "", g_input(g, "float32[512,64]"), g_weight(g, "float32[64,512]")));
    lab_lower(lab, g, false);
    const Prim *product = lab->ir->outputs.at[0];
    for (int width = 4; width <= 16; width *= 2) {
        Target target = {.family = FAMILY_CPU, .vector_width = width, .compute_units = 2};
        const Schedule *tile = &choose_tiles(lab->ir, &target, NULL, false)[product->id];
        Vectors vectors = schedule_vectors(tile);
        assert_int_equal(vectors.lanes, width);
        assert_in_range(schedule_amount(tile, CHOICE_UNROLL, 0) * vectors.count, 8, width == 16 ? 30 : 14);
    }
}

static int64_t tile_registers(Lab *lab, Target target)
{
    target.vector_width = 4;
    const Schedule *tile = &choose_tiles(lab->ir, &target, NULL, false)[lab->ir->outputs.at[0]->id];
    return (schedule_amount(tile, CHOICE_UNROLL, 0) + 1) * schedule_vectors(tile).count + 1;
}

LAB_TEST(four_lanes_have_the_registers_of_their_instruction_set)
{
    TestGraph *g = lab_graph(lab);
    g_output(g, g_op(g, "MatMul", "", g_input(g, "float32[128,64]"), g_weight(g, "float32[64,384]")));
    lab_lower(lab, g, false);
    assert_int_equal(tile_registers(lab, (Target){.has_fma = true}), 16);
    assert_in_range(tile_registers(lab, (Target){.has_fma = false}), 12, 15);
    assert_in_range(tile_registers(lab, (Target){.has_fma = true, .is_arm64 = true}), 24, 30);
}

LAB_TEST(weights_too_large_for_the_cache_are_cut_into_blocks)
{
    enum { M = 520, K = 1024, N = 512 };
    TestGraph *g = lab_graph(lab);
    const char *x = g_input(g, "float32[520,1024] in -2..2"), *w = g_input(g, "float32[1024,512] in -2..2");
    g_output(g, g_op(g, "MatMul", "", x, w));
    lab_lower(lab, g, false);
    lab->target.family = FAMILY_CPU;
    const Schedule *tile = &choose_tiles(lab->ir, &lab->target, NULL, false)[lab->ir->outputs.at[0]->id];
    assert_non_null(schedule_find(tile, CHOICE_SPLIT, 1));

    const float *a = lab->inputs.at[0], *b = lab->inputs.at[1], *y = lab_run(lab, lab_compile(lab))[0];
    for (int n = 0; n < N; n++) {
        double sum = 0;
        for (int k = 0; k < K; k++)
            sum += a[(M - 1 - n) * K + k] * b[k * N + n];
        assert_float_equal(y[(M - 1 - n) * N + n], sum, 1e-2);
    }
}

LAB_TEST(a_dilated_window_has_masks_only_at_its_borders)
{
    TestGraph *g = lab_graph(lab);
    lab->target.family = FAMILY_CPU;
    g_output(g, g_op(g, "Conv", "dilations=[4] pads=[8,8]", g_input(g, "float32[1,5,n=61]"),
                     g_weight(g, "float32[32,5,5]")));
    const Plan *plan = lab_try(lab, g);
    assert_contains(plan->steps.at[plan->steps.count - 2]->schedule, "peel");
}

LAB_TEST(indices_are_wide_only_beyond_a_guard)
{
    Expr n = expr_dim(lab->x, 5, 1);
    lab_output(lab,
               ir_map(lab->ir, OP_NEG,
                      lab_input(lab, FUSECL_INT8, &(Shape){2, {n, expr_int(lab->x, 64)}}, NULL), NULL, NULL));
    lab->target.max_allocation = INT64_MAX;
    assert_false(lab_compile(lab)->steps.at[0]->wide);
    expr_bind(n, 1 << 20);
    assert_true(exprs_settle(lab->x, 1));
    expr_bind(n, 1 << 25);
    assert_false(exprs_settle(lab->x, 1));
    assert_true(lab_compile(lab)->steps.at[0]->wide);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tiles_follow_the_vector_width_and_fit_the_registers),
        cmocka_unit_test(four_lanes_have_the_registers_of_their_instruction_set),
        cmocka_unit_test(weights_too_large_for_the_cache_are_cut_into_blocks),
        cmocka_unit_test(a_dilated_window_has_masks_only_at_its_borders),
        cmocka_unit_test(indices_are_wide_only_beyond_a_guard),
    };
    return cmocka_run_group_tests(tests, lab_open_device, lab_close_device);
}
