/* Which operators share a kernel, and that the values are right when they do. */
#include "support/lab.h"

/* Without local memory there are no chains, and so a step is a group. */
static TestGraph *unchained_graph(Lab *lab)
{
    lab->target.local_bytes = 0;
    return lab_graph(lab);
}

#define assert_groups(expected) assert_string_equal(lab_groups(lab, lab_try(lab, g)), expected)
#define OP(name, ...) g_op(g, name, "", __VA_ARGS__)

static const char *cut(TestGraph *g, const char *x, int start, int end, int axis)
{
    return OP("Slice", x, g_ints(g, start), g_ints(g, end), g_ints(g, axis));
}

static bool has_reason(const Plan *plan, const char *part)
{
    for (int i = 0; i < plan->buffers.count; i++)
        if (plan->buffers.at[i]->reason && strstr(plan->buffers.at[i]->reason, part))
            return true;
    return false;
}

/* ---- Elementwise, broadcast and injective operators ---- */

LAB_TEST(maps_join_an_injective_reader)
{
    TestGraph *g = unchained_graph(lab);
    g_output(g, OP("Squeeze", OP("Log", g_input(g, "float32[1,9,7,3] in 1..5")), g_ints(g, 0)));
    assert_groups("[Log Squeeze]");
}

LAB_TEST(injective_branches_meet_again)
{
    TestGraph *g = unchained_graph(lab);
    const char *x = OP("Add", g_input(g, "float32[10,1,20]"), g_weight(g, "float32[20]"));
    const char *left = OP("Squeeze", x, g_ints(g, 1));
    const char *right = OP("Reshape", g_op(g, "Transpose", "perm=[2,1,0]", x), g_ints(g, 10, 20));
    g_output(g, OP("Mul", left, right));
    assert_groups("[Add Squeeze Transpose Reshape Mul]");
}

LAB_TEST(groups_pass_through_concat_and_split)
{
    TestGraph *g = unchained_graph(lab);
    const char *joined = g_op(g, "Concat", "axis=1", OP("Neg", g_input(g, "float32[5,7]")),
                              OP("Abs", g_input(g, "float32[5,13]")));
    const char **halves = g_op_n(g, 2, "Split", "axis=1 num_outputs=2", OP("Relu", joined));
    g_output(g, OP("Sub", halves[0], halves[1]));
    assert_groups("[Neg Abs Concat Relu Split Sub]");
}

LAB_TEST(an_operator_that_fuses_with_nothing_is_a_kernel)
{
    TestGraph *g = unchained_graph(lab);
    g_output(g, OP("Exp", g_input(g, "float32[3,5]")));
    g_output(g, OP("Transpose", g_input(g, "float32[4,6]")));
    assert_groups("[Exp] [Transpose]");
}

LAB_TEST(siblings_share_a_pass)
{
    TestGraph *g = unchained_graph(lab);
    const char *x = g_input(g, "float32[33,20]");
    g_output(g, OP("Relu", x));
    g_output(g, OP("Sigmoid", x));
    assert_groups("[Relu Sigmoid]");
}

LAB_TEST(costly_work_is_not_repeated_under_a_broadcast)
{
    TestGraph *g = unchained_graph(lab);
    g_output(g, OP("Mul", OP("Tanh", g_input(g, "float32[40,1]")), OP("Neg", g_input(g, "float32[1,50]"))));
    const Plan *plan = lab_try(lab, g);
    assert_string_equal(lab_groups(lab, plan), "[Tanh] [Neg Mul]");
    assert_true(has_reason(plan, "too costly to repeat"));
}

LAB_TEST(without_fusion_each_operator_is_a_kernel)
{
    TestGraph *g = unchained_graph(lab);
    g_output(g, OP("Transpose", OP("Relu", OP("Add", g_input(g, "float32[4,5]"), g_scalar(g, 2)))));
    lab_lower(lab, g, true);
    const Plan *plan = lab_compile(lab);
    assert_string_equal(lab_groups(lab, plan), "[Add] [Relu] [Transpose]");
    lab_check(lab, plan, 0);
}

/* ---- Outputs ---- */

/* The instructions of all the kernels that do one operation on floats. */
typedef struct Tally {
    Op op;
    int count, lanes;
} Tally;

static void tally_block(Tally *tally, const Block *block)
{
    for (int i = 0; i < block->body.count; i++) {
        const Inst *inst = block->body.at[i];
        if (inst->inner)
            tally_block(tally, inst->inner);
        if (inst->uses && inst->opcode == INST_MAP && inst->op == tally->op && type_is_float(inst->type)) {
            tally->count++;
            tally->lanes += inst->lanes;
        }
    }
}

static void tally_kernel(Lab *lab, Compilation *c)
{
    if (c->kernel)
        tally_block(lab->state, c->kernel->root);
}

static const Tally *start_tally(Lab *lab, Op op)
{
    lab->after_pass = tally_kernel;
    return lab->state = COPY_ARRAY(&lab->arena, Tally, &(Tally){.op = op}, 1);
}

LAB_TEST(a_value_returned_twice_is_computed_once)
{
    TestGraph *g = unchained_graph(lab);
    const char *y = OP("Sin", g_input(g, "float32[6,16]"));
    g_output(g, y);
    g_output(g, y);
    const Tally *sines = start_tally(lab, OP_SIN);
    const Plan *plan = lab_try(lab, g);
    assert_string_equal(lab_groups(lab, plan), "[Sin]");
    assert_int_equal(sines->count, 1);
}

LAB_TEST(inputs_constants_and_values_that_are_read_may_be_outputs)
{
    TestGraph *g = unchained_graph(lab);
    const char *x = g_input(g, "float32[3,4]"), *y = OP("Neg", x);
    g_output(g, x);
    g_output(g, g_weight(g, "int32[5]"));
    g_output(g, g_scalar(g, 3));
    g_output(g, y);
    g_output(g, OP("Abs", y));
    assert_contains(lab_groups(lab, lab_try(lab, g)), "[Neg Abs]");
}

LAB_TEST(an_intermediate_that_another_group_reads_is_stored)
{
    TestGraph *g = unchained_graph(lab);
    const char *y = OP("Exp", g_input(g, "float32[8,8]"));
    g_output(g, OP("Neg", y));
    g_output(g, OP("MatMul", y, g_weight(g, "float32[8,4]")));
    assert_groups("[Exp Neg] [MatMul]");
}

/* ---- Scalars ---- */

LAB_TEST(a_scalar_is_a_literal_only_where_it_is_read)
{
    TestGraph *g = unchained_graph(lab);
    const char *shape = OP("Shape", OP("Mul", g_input(g, "float32[4,6]"), g_scalar(g, 7.25f)));
    g_output(g,
             OP("Mul", OP("Slice", g_input(g, "float32[9,9]"), g_ints(g, 0, 0), shape), g_scalar(g, 2.5f)));
    const Plan *plan = lab_try(lab, g);
    assert_int_equal(plan->steps.count, 1);
    assert_int_equal(plan->buffers.count, 2);
    assert_int_equal(plan->steps.at[0]->arguments.count, 2);
    assert_contains(plan->steps.at[0]->source, "2.5f");
    assert_null(strstr(plan->steps.at[0]->source, "7.25"));
}

/* ---- Concats ---- */

/* The tail of a detector: heads are flattened and joined, split into fields, decoded, and laid out as a
 * table. */
LAB_TEST(a_box_decoder_takes_three_launches)
{
    TestGraph *g = unchained_graph(lab);
    enum { HEADS = 3, CLASSES = 10, ANCHORS = 2 * (16 + 4 + 1) };
    const char *offsets[HEADS], *anchors[HEADS], *rows[CLASSES], *corners[4];
    for (int i = 0, side = 4; i < HEADS; i++, side /= 2) {
        const char *head = g_input(g, arena_printf(&lab->arena, "float32[1,12,%d,%d]", side, side));
        const char *box = OP("Add", cut(g, head, 4, 12, 1), g_weight(g, "float32[8,1,1]"));
        offsets[i] = OP("Flatten", g_op(g, "Transpose", "perm=[0,2,3,1]", box));
        const char *extent = cut(g, OP("Shape", OP("Mul", head, g_scalar(g, 0))), 2, 4, 0);
        anchors[i] = OP("Flatten", OP("Slice", g_input(g, "float32[1,1,5,5,8]"), g_ints(g, 0, 0), extent,
                                      g_ints(g, 2, 3)));
    }
    const char **fields[2];
    for (int i = 0; i < 2; i++) {
        const char *all = g_node(g, 1, "Concat", "axis=1", HEADS, i ? anchors : offsets)[0];
        fields[i] =
            g_op_n(g, 4, "Split", "axis=2 num_outputs=4", OP("Reshape", all, g_ints(g, 1, ANCHORS, 4)));
    }
    for (int k = 0; k < 2; k++) {
        const char *centre = OP("Add", OP("Mul", fields[0][k], fields[1][k + 2]), fields[1][k]);
        const char *half =
            OP("Mul", OP("Exp", OP("Mul", fields[0][k + 2], g_scalar(g, 0.2f))), fields[1][k + 2]);
        corners[k] = OP("Sub", centre, half);
        corners[k + 2] = OP("Add", centre, half);
    }
    const char *boxes = g_node(g, 1, "Concat", "axis=2", 4, corners)[0],
               *scores = g_input(g, "float32[1,42,10]");
    const char *kept = OP("Where", OP("Greater", scores, g_scalar(g, 0.1f)), scores, g_scalar(g, 0));
    for (int k = 0; k < CLASSES; k++)
        rows[k] = g_op(g, "Concat", "axis=2", cut(g, kept, k, k + 1, 2), boxes);
    g_output(g, g_node(g, 1, "Concat", "axis=1", CLASSES, rows)[0]);
    assert_in_range(lab_launches(lab_try(lab, g)), 1, 3);
}

LAB_TEST(products_store_straight_into_a_concat)
{
    TestGraph *g = unchained_graph(lab);
    const char *x = g_input(g, "float32[1,4,6,6]");
    const char *left = OP("Relu", OP("Conv", x, g_weight(g, "float32[8,4,1,1]")));
    const char *right = OP("Conv", x, g_weight(g, "float32[5,4,1,1]"));
    g_output(g, g_op(g, "Concat", "axis=1", left, right));
    const Plan *plan = lab_try(lab, g);
    assert_string_equal(lab_groups(lab, plan), "[Conv Relu Concat] [Conv Concat]");
    assert_int_equal(plan->pools.count, 0);
}

/* ---- Contractions ---- */

LAB_TEST(a_product_takes_its_tail_and_stores_through_a_view)
{
    TestGraph *g = unchained_graph(lab);
    const char *y = OP("Add", OP("MatMul", g_input(g, "float32[2,9,8]"), g_weight(g, "float32[8,24]")),
                       g_weight(g, "float32[24]"));
    g_output(g, g_op(g, "Transpose", "perm=[0,2,1,3]",
                     OP("Reshape", OP("Mul", y, OP("Sigmoid", y)), g_ints(g, 2, 9, 3, 8))));
    assert_groups("[MatMul Add Sigmoid Mul Reshape Transpose]");
}

LAB_TEST(a_batch_norm_is_folded_into_the_weights)
{
    TestGraph *g = unchained_graph(lab);
    const char *y = OP("Conv", g_input(g, "float32[1,3,6,6]"), g_weight(g, "float32[8,3,3,3]"));
    const char *mean = g_weight(g, "float32[8]"), *variance = g_weight(g, "float32[8] in 1..2");
    g_output(
        g, OP("BatchNormalization", y, g_weight(g, "float32[8]"), g_weight(g, "float32[8]"), mean, variance));
    const Plan *plan = lab_try(lab, g);
    assert_string_equal(lab_groups(lab, plan), "[Conv BatchNormalization]");
    assert_int_equal(plan->steps.at[plan->steps.count - 1]->arguments.count,
                     4); /* image, weights, shift, result */
}

/* ---- Rows ---- */

LAB_TEST(a_softmax_is_one_kernel_with_the_maps_around_it)
{
    TestGraph *g = unchained_graph(lab);
    const char *x =
        OP("Where", g_input(g, "bool[7,37] = 1 1 0 1 0 1 1"),
           OP("Mul", g_input(g, "float32[3,7,37]"), g_scalar(g, 9)), g_weight(g, "float32[] = -inf"));
    g_output(g, OP("Neg", OP("Softmax", x)));
    g_output(g, g_op(g, "Softmax", "axis=0", g_input(g, "float32[19,21]")));
    assert_groups("[Mul Where Softmax Neg] [Softmax]");
}

LAB_TEST(a_spelled_out_softmax_is_one_kernel)
{
    TestGraph *g = unchained_graph(lab);
    const char *x = g_input(g, "float32[5,40]"), *last = g_ints(g, -1);
    const char *power = OP("Exp", OP("Sub", x, OP("ReduceMax", x, last)));
    g_output(g, OP("Div", power, OP("ReduceSum", power, last)));
    assert_groups("[ReduceMax Sub Exp ReduceSum Div]");
}

LAB_TEST(a_layer_norm_is_one_kernel_and_exact_far_from_zero)
{
    TestGraph *g = unchained_graph(lab);
    const char *x = OP("Add", g_input(g, "float32[3,4] = 0 1 2 3"), g_scalar(g, 80000));
    g_output(g, OP("Relu", OP("LayerNormalization", x, g_weight(g, "float32[4] = 1"))));
    const Plan *plan = lab_try(lab, g);
    assert_string_equal(lab_groups(lab, plan), "[Add LayerNormalization Relu]");
    assert_float_equal(((const float *)lab_run(lab, plan)[0])[3], 1.341635, 1e-5); /* 1.5 / sqrt(1.25001) */
}

LAB_TEST(spelled_out_norms_are_one_kernel_each)
{
    TestGraph *g = unchained_graph(lab);
    const char *x = OP("Add", g_input(g, "float32[6,50]"), g_input(g, "float32[6,50]")),
               *last = g_ints(g, -1);
    const char *centred = OP("Sub", x, OP("ReduceMean", x, last));
    const char *spread = OP("Sqrt", OP("ReduceMean", OP("Pow", centred, g_scalar(g, 2)), last));
    g_output(g, OP("Mul", OP("Div", centred, spread), g_weight(g, "float32[50]")));
    const char *y = g_input(g, "float32[4,33]");
    g_output(g, OP("Mul", y, OP("Reciprocal", OP("Sqrt", OP("ReduceMean", OP("Mul", y, y), last)))));
    assert_groups("[Add ReduceMean Sub Pow ReduceMean Sqrt Div Mul] [Mul ReduceMean Sqrt Reciprocal Mul]");
}

LAB_TEST(an_rms_norm_is_one_kernel)
{
    TestGraph *g = unchained_graph(lab);
    g_output(g, OP("Tanh", OP("RMSNormalization", OP("Neg", g_input(g, "float32[4,33]")),
                              g_weight(g, "float32[33]"))));
    assert_groups("[Neg RMSNormalization Tanh]");
}

LAB_TEST(a_long_sum_is_shared_among_work_items)
{
    TestGraph *g = unchained_graph(lab);
    g_output(g, OP("ReduceSum", g_input(g, "float32[70001] = 0.1")));
    const Plan *plan = lab_try(lab, g);
    assert_int_equal(lab_launches(plan), 2);
    assert_true(plan->steps.at[0]->items->present > 1);
}

/* ---- Limits ---- */

LAB_TEST(kernels_keep_within_the_argument_limit)
{
    TestGraph *g = unchained_graph(lab);
    enum { INPUTS = 70 };
    const char *inputs[INPUTS], *sum = NULL;
    for (int i = 0; i < INPUTS; i++) {
        inputs[i] = g_input(g, "float32[n=3,2]");
        sum = sum ? OP("Add", sum, inputs[i]) : inputs[i];
    }
    g_output(g, sum);
    g_output(g, g_node(g, 1, "Concat", "axis=1", INPUTS, inputs)[0]);
    lab->target.max_arguments = 32;
    const Plan *plan = lab_try(lab, g);
    assert_true(has_reason(plan, "too many arguments"));
    assert_in_range(plan->steps.count, 3, 8);
    for (int i = 0; i < plan->steps.count; i++)
        assert_in_range(plan->steps.at[i]->arguments.count + plan->steps.at[i]->sizes.count, 2, 32);
}

/* ---- Vectors ---- */

LAB_TEST(vectors_run_through_transposes_and_odd_extents)
{
    TestGraph *g = unchained_graph(lab);
    g_output(g, OP("Exp", OP("Transpose", g_input(g, "float32[37,19]"))));
    g_output(g, OP("Softmax", OP("Transpose", g_input(g, "float32[41,3]"))));
    lab->target = (Target){.family = FAMILY_CPU,
                           .vector_width = 16,
                           .compute_units = 2,
                           .max_arguments = 32,
                           .max_allocation = 1 << 20};
    const Tally *powers = start_tally(lab, OP_EXP);
    assert_int_equal(lab_try(lab, g)->steps.count, 2);
    assert_int_equal(powers->count, 3); /* a softmax has one for its sum, and one for its results */
    assert_int_equal(powers->lanes, 3 * 16);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(maps_join_an_injective_reader),
        cmocka_unit_test(injective_branches_meet_again),
        cmocka_unit_test(groups_pass_through_concat_and_split),
        cmocka_unit_test(an_operator_that_fuses_with_nothing_is_a_kernel),
        cmocka_unit_test(siblings_share_a_pass),
        cmocka_unit_test(costly_work_is_not_repeated_under_a_broadcast),
        cmocka_unit_test(without_fusion_each_operator_is_a_kernel),
        cmocka_unit_test(a_value_returned_twice_is_computed_once),
        cmocka_unit_test(inputs_constants_and_values_that_are_read_may_be_outputs),
        cmocka_unit_test(an_intermediate_that_another_group_reads_is_stored),
        cmocka_unit_test(a_scalar_is_a_literal_only_where_it_is_read),
        cmocka_unit_test(a_box_decoder_takes_three_launches),
        cmocka_unit_test(products_store_straight_into_a_concat),
        cmocka_unit_test(a_product_takes_its_tail_and_stores_through_a_view),
        cmocka_unit_test(a_batch_norm_is_folded_into_the_weights),
        cmocka_unit_test(a_softmax_is_one_kernel_with_the_maps_around_it),
        cmocka_unit_test(a_spelled_out_softmax_is_one_kernel),
        cmocka_unit_test(a_layer_norm_is_one_kernel_and_exact_far_from_zero),
        cmocka_unit_test(spelled_out_norms_are_one_kernel_each),
        cmocka_unit_test(an_rms_norm_is_one_kernel),
        cmocka_unit_test(a_long_sum_is_shared_among_work_items),
        cmocka_unit_test(kernels_keep_within_the_argument_limit),
        cmocka_unit_test(vectors_run_through_transposes_and_odd_extents),
    };
    return cmocka_run_group_tests(tests, lab_open_device, lab_close_device);
}
