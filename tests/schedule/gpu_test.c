/* What the GPU schedules do, on whichever device runs the tests. runtime/devices_test.py runs this again. */
#include "ir/group.h"
#include "schedule/schedule.h"
#include "support/lab.h"

#define OP(name, ...) g_op(g, name, "", __VA_ARGS__)

static TestGraph *graph_for(Lab *lab, Family family, int compute_units)
{
    lab->target.family = family;
    lab->target.compute_units = compute_units;
    lab->label = family_name(family);
    return lab_graph(lab);
}

static Counts last_counts(const Plan *plan)
{
    return plan->steps.at[plan->steps.count - 1]->counts;
}

static TestGraph *two_convolutions(Lab *lab, Family family)
{
    TestGraph *g = graph_for(lab, family, 1);
    const char *x = OP("Conv", g_input(g, "float32[1,3,15,17]"), g_weight(g, "float32[16,3,1,1]"));
    g_output(g, g_op(g, "Conv", "pads=[1,0,1,0]", x, g_weight(g, "float32[44,16,3,1]")));
    return g;
}

LAB_TEST(each_family_reads_its_operands_in_its_own_way)
{
    enum { NEEDED = 44 * 15 * 17 * 16 * 3 };
    for (Family family = FAMILY_MALI; family < FAMILY_COUNT; family++) {
        Counts counts = last_counts(lab_try(lab, two_convolutions(lab, family)));
        double loads = counts.global_loads + counts.image_loads + counts.local_loads;
        assert_in_range(counts.multiply_adds, NEEDED, 1.5 * NEEDED);
        assert_true(loads < 0.7 * counts.multiply_adds); /* a tile uses each value several times */
        assert_true(counts.image_loads == (family == FAMILY_ADRENO && lab->target.max_texels ? loads : 0));
        /* A work-group loads each weight once, and its work-items find it in local memory. */
        bool stages = family == FAMILY_INTEL || family == FAMILY_AMD;
        assert_true(stages ? counts.local_loads > counts.global_loads : !counts.local_loads);
    }
}

LAB_TEST(a_weak_device_gets_plain_kernels)
{
    lab->target.max_texels = 0;
    lab->target.max_group_size = 1;
    for (Family family = FAMILY_MALI; family < FAMILY_COUNT; family++) {
        lab_lower(lab, two_convolutions(lab, family), false);
        Counts counts = last_counts(lab_compile(lab));
        assert_true(counts.global_loads && !counts.image_loads && !counts.local_bytes && !counts.barriers);
    }
}

LAB_TEST(tiles_shrink_until_the_device_is_full)
{
    for (Family family = FAMILY_MALI; family < FAMILY_COUNT; family++) {
        int sums[2];
        for (int large = 0; large < 2; large++) {
            TestGraph *g = graph_for(lab, family, large ? 256 : 1);
            g_output(g, OP("MatMul", g_input(g, "float32[256,12]"), g_weight(g, "float32[12,128]")));
            lab_lower(lab, g, false);
            const Schedule *tile =
                &choose_tiles(lab->ir, &lab->target, NULL, false)[lab->ir->outputs.at[0]->id];
            sums[large] = (int)schedule_amount(tile, CHOICE_SPREAD, 0) * schedule_vectors(tile).count;
        }
        assert_true(sums[0] >= 6 && sums[1] == 1);
    }
}

LAB_TEST(teams_share_long_rows)
{
    TestGraph *g = graph_for(lab, FAMILY_MALI, 4);
    g_output(g, OP("Softmax", g_input(g, "float32[n=3,301]")));
    g_output(g, OP("ArgMax", g_input(g, "int32[70,5]")));
    const Plan *plan = lab_try(lab, g);
    for (int i = 0; i < 2; i++) {
        assert_contains(plan->steps.at[i]->schedule, "share(r, ");
        assert_true(plan->steps.at[i]->counts.local_loads > 0);
    }
}

static uint32_t choose_sub_groups(void *user, uint64_t key, const uint32_t *codes, int count)
{
    (void)user, (void)key;
    for (int i = 0; i < count; i++)
        if (codes[i] >> 20 == 3)
            return codes[i];
    return codes[0];
}

/* PoCL and Oclgrind have none, so there the kernel is only verified. */
LAB_TEST(sub_groups_add_up_their_own_parts)
{
    bool can_run = lab->target.sub_group_language;
    TestGraph *g = graph_for(lab, FAMILY_INTEL, 4);
    g_output(g, OP("Softmax", g_input(g, "float32[3,1001]")));
    lab_lower(lab, g, false);
    lab->target.sub_group_language = can_run ? lab->target.sub_group_language : 2;
    lab->tuner = &(Tuner){.choose = choose_sub_groups};
    const Plan *plan = lab_compile(lab);
    assert_contains(plan->steps.at[0]->schedule, "share(r, 32) sub_groups group(32)");
    assert_true(plan->steps.at[0]->needs & NEEDS_SUB_GROUPS);
    if (can_run)
        lab_check(lab, plan, 1e-5);
}

LAB_TEST(teams_share_a_product_with_one_row)
{
    TestGraph *g = graph_for(lab, FAMILY_AMD, 4);
    g_output(g, OP("Relu", OP("MatMul", g_input(g, "float32[1,132]"), g_weight(g, "float32[132,10]"))));
    const Plan *plan = lab_try(lab, g);
    const Step *step = plan->steps.at[plan->steps.count - 1];
    assert_contains(step->schedule, "share(k0, 8)");
    assert_true(step->counts.barriers == (double)step->items->present);
    assert_true(step->counts.multiply_adds == (double)step->items->present * 4 * 132 / 8);
}

LAB_TEST(blocks_of_four_channels_are_outermost)
{
    Shape shape = shape_of(lab->x, 3, (int64_t[]){2, 8, 5});
    Index own = ir_coordinates(lab->x, &shape);
    Expr address = layout_address(lab->x, &shape, &own, (Layout){.axis = 1, .lanes = 4});
    assert_int_equal(expr_evaluate(address, (int64_t[]){1, 6, 3}), ((1 * 2 + 1) * 5 + 3) * 4 + 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_family_reads_its_operands_in_its_own_way),
        cmocka_unit_test(a_weak_device_gets_plain_kernels),
        cmocka_unit_test(tiles_shrink_until_the_device_is_full),
        cmocka_unit_test(teams_share_long_rows),
        cmocka_unit_test(sub_groups_add_up_their_own_parts),
        cmocka_unit_test(teams_share_a_product_with_one_row),
        cmocka_unit_test(blocks_of_four_channels_are_outermost),
    };
    return cmocka_run_group_tests(tests, lab_open_device, lab_close_device);
}
