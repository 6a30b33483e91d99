/* What the GPU schedules do, on whichever device runs the tests. support/layer.py runs this again. */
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

static void need_large_groups(const Lab *lab)
{
    if (lab->target.max_group_size < 64)
        skip();
}

static const Step *last_step(const Plan *plan)
{
    return plan->steps.at[plan->steps.count - 1];
}

/* Has the lab take, of each question's candidates, the best whose code has these bits under the mask. */
typedef struct Wish {
    uint32_t mask, bits;
} Wish;

static uint32_t choose_as_wished(void *user, uint64_t key, const uint32_t *codes, int count)
{
    (void)key;
    const Wish *wish = user;
    for (int i = 0; i < count; i++)
        if ((codes[i] & wish->mask) == wish->bits)
            return codes[i];
    return codes[0];
}

#define WISH(mask, bits) (&(Tuner){.choose = choose_as_wished, .user = &(Wish){mask, bits}})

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
        const Plan *plan = lab_try(lab, two_convolutions(lab, family));
        Counts counts = last_step(plan)->counts;
        double loads = counts.global_loads + counts.image_loads + counts.local_loads;
        assert_in_range(counts.multiply_adds, NEEDED, 1.5 * NEEDED);
        assert_true(loads < 0.7 * counts.multiply_adds); /* a tile uses each value several times */
        assert_int_equal(counts.image_loads > 0, family == FAMILY_ADRENO && lab->target.max_texels);
        assert_true(counts.global_loads && !counts.local_loads);
        bool is_phone = family == FAMILY_MALI || family == FAMILY_ADRENO;
        assert_contains(last_step(plan)->schedule, is_phone ? "step" : "uniform");
        assert_contains(last_step(plan)->source,
                        is_phone ? "global const float *from" : "*(global float16 *)");
    }
}

/* Three parts, so that the second tap's first goes into the half that the first tap's last was read from. */
LAB_TEST(staged_parts_take_turns_in_local_memory)
{
    TestGraph *g = graph_for(lab, FAMILY_AMD, 1);
    lab->target.core = CORE_POWERVR;
    lab->tuner = WISH(0xffff0000, 8 << 24);
    g_output(g, OP("Conv", g_input(g, "float32[1,24,17,16]"), g_weight(g, "float32[32,24,2,1]")));
    const Step *step = last_step(lab_try(lab, g));
    assert_contains(step->schedule, "stage(k2, 8)");
    assert_true(step->counts.barriers == (double)step->items->present * 2 * (1 + 3));
}

/* Neither the pixels nor the channels fill the last work-groups. */
LAB_TEST(crews_stage_both_operands)
{
    need_large_groups(lab);
    TestGraph *g = graph_for(lab, FAMILY_AMD, 1);
    lab->target.core = CORE_NVIDIA;
    lab->tuner = WISH(0xffff0fff, 8 << 24 | 3 << 16 | 2 << 8 | 3);
    g_output(g, g_op(g, "Conv", "pads=[1,0,0,0]", g_input(g, "float32[1,24,9,10]"),
                     g_weight(g, "float32[54,24,2,1]")));
    const Step *step = last_step(lab_try(lab, g));
    assert_contains(step->schedule, "stage(k2, 8) crew(x2, 4) group(64)");
    /* A work-group's tile is 48 pixels by 32 channels, and it loads each operand of that once. */
    assert_true(step->counts.global_loads * 48 * 32 == step->counts.multiply_adds * (48 + 32));
}

/* PoCL 3 and Oclgrind have no block reads, so there the kernel is only verified. */
LAB_TEST(sub_groups_read_weights_in_blocks)
{
    bool can_run = lab->target.has_block_reads;
    lab_lower(lab, two_convolutions(lab, FAMILY_INTEL), false);
    lab->target.has_block_reads = true;
    double loads = last_step(lab_compile(lab))->counts.global_loads;
    lab->tuner = WISH(1 << 14, 1 << 14);
    const Plan *plan = lab_compile(lab);
    assert_contains(last_step(plan)->schedule, "uniform broadcast");
    assert_true(last_step(plan)->counts.global_loads < loads / 3);
    if (can_run)
        lab_check(lab, plan, 1e-5);
}

LAB_TEST(a_transposition_goes_through_local_memory_where_that_is_fast)
{
    need_large_groups(lab);
    for (Family family = FAMILY_MALI; family < FAMILY_COUNT; family++) {
        TestGraph *g = graph_for(lab, family, 1);
        const char *x = g_input(g, family % 2 ? "float32[2,61,94]" : "float32[2,n=33,94]");
        g_output(g, g_op(g, "Transpose", "perm=[0,2,1]", OP("Add", x, g_weight(g, "float32[94]"))));
        const Step *step = lab_try(lab, g)->steps.at[0];
        assert_contains(step->schedule, "split(x1, 8) split(x2, 8)");
        assert_int_equal(step->counts.local_loads > 0, family == FAMILY_INTEL || family == FAMILY_AMD);
    }
}

LAB_TEST(squares_are_turned_only_while_the_registers_hold_them)
{
    need_large_groups(lab);
    for (int operands = 2; operands <= 4; operands += 2) {
        TestGraph *g = graph_for(lab, FAMILY_MALI, 1);
        const char *x = g_input(g, "float32[2,61,94]");
        for (int i = 1; i < operands; i++)
            x = OP("Add", x, g_input(g, "float32[2,61,94]"));
        g_output(g, g_op(g, "Transpose", "perm=[0,2,1]", x));
        const Step *step = lab_try(lab, g)->steps.at[0];
        assert_int_equal(strstr(step->schedule, "split(x1, 8) split(x2, 8)") != NULL, operands == 2);
    }
}

LAB_TEST(whole_waves_share_the_channels_of_few_pixels)
{
    need_large_groups(lab);
    TestGraph *g = graph_for(lab, FAMILY_AMD, 4);
    g_output(g, OP("MatMul", g_input(g, "float32[29,128]"), g_weight(g, "float32[128,32]")));
    assert_contains(last_step(lab_try(lab, g))->schedule, "uniform share(k0, ");
}

/* The first and the last lines of the window lie outside the tensor, where only a pointer may go. */
LAB_TEST(a_depthwise_tile_loads_each_pixel_of_a_line_once)
{
    TestGraph *g = graph_for(lab, FAMILY_MALI, 1);
    const char *x = OP("Conv", g_input(g, "float32[1,1,32,28]"), g_weight(g, "float32[8,1,1,1]"));
    g_output(g, g_op(g, "Conv", "pads=[1,1,1,1] group=8", x, g_weight(g, "float32[8,1,3,3]")));
    const Step *step = last_step(lab_try(lab, g));
    assert_contains(step->schedule, "unroll(x4, 7)");
    assert_true(step->counts.global_loads * 7 * 3 == step->counts.multiply_adds * (9 + 3));
}

LAB_TEST(a_weak_device_gets_plain_kernels)
{
    lab->target.max_texels = 0;
    lab->target.max_group_size = 1;
    for (Family family = FAMILY_MALI; family < FAMILY_COUNT; family++) {
        lab_lower(lab, two_convolutions(lab, family), false);
        Counts counts = last_step(lab_compile(lab))->counts;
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

/* PoCL and Oclgrind have none, so there the kernel is only verified. */
LAB_TEST(sub_groups_add_up_their_own_parts)
{
    bool can_run = lab->target.sub_group_language;
    TestGraph *g = graph_for(lab, FAMILY_INTEL, 4);
    g_output(g, OP("Softmax", g_input(g, "float32[3,1001]")));
    lab_lower(lab, g, false);
    lab->target.sub_group_language = can_run ? lab->target.sub_group_language : 2;
    lab->tuner = WISH(15 << 20, 3 << 20);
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
    const Step *step = last_step(lab_try(lab, g));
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
        cmocka_unit_test(staged_parts_take_turns_in_local_memory),
        cmocka_unit_test(crews_stage_both_operands),
        cmocka_unit_test(sub_groups_read_weights_in_blocks),
        cmocka_unit_test(a_transposition_goes_through_local_memory_where_that_is_fast),
        cmocka_unit_test(squares_are_turned_only_while_the_registers_hold_them),
        cmocka_unit_test(whole_waves_share_the_channels_of_few_pixels),
        cmocka_unit_test(a_depthwise_tile_loads_each_pixel_of_a_line_once),
        cmocka_unit_test(a_weak_device_gets_plain_kernels),
        cmocka_unit_test(tiles_shrink_until_the_device_is_full),
        cmocka_unit_test(teams_share_long_rows),
        cmocka_unit_test(sub_groups_add_up_their_own_parts),
        cmocka_unit_test(teams_share_a_product_with_one_row),
        cmocka_unit_test(blocks_of_four_channels_are_outermost),
    };
    return cmocka_run_group_tests(tests, lab_open_device, lab_close_device);
}
