/* Where activations are placed. */
#include "support/lab.h"

enum { LAYERS = 9, BYTES = 32 * 32 * 4 };

static TestGraph *stack_of_layers(Lab *lab)
{
    lab->target.local_bytes = 0; /* or the layers would be one chain */
    TestGraph *g = lab_graph(lab);
    const char *weights = g_weight(g, "float32[32,32]"), *x = g_input(g, "float32[32,32]");
    for (int i = 0; i < LAYERS; i++)
        x = g_op(g, "Mul", "", g_op(g, "MatMul", "", x, weights), g_scalar(g, 0.25f));
    g_output(g, x);
    return g;
}

LAB_TEST(a_stack_needs_room_for_two_activations)
{
    const Plan *plan = lab_try(lab, stack_of_layers(lab));
    assert_int_equal(lab_launches(plan), LAYERS);
    assert_int_equal(plan->pools.count, 1);
    assert_int_equal(plan->pools.at[0], 2 * BYTES);
}

LAB_TEST(pools_keep_within_the_largest_allocation)
{
    lab->target.max_allocation = 3 * BYTES / 2;
    const Plan *plan = lab_try(lab, stack_of_layers(lab));
    assert_int_equal(plan->pools.count, 2);
    assert_true(plan->pools.at[0] == BYTES && plan->pools.at[1] == BYTES);
}

/* The narrow layers fit side by side in the pool that the wide one has left. */
LAB_TEST(no_step_writes_to_the_pool_of_an_image_that_it_reads)
{
    lab->target.family = FAMILY_ADRENO;
    lab->target.local_bytes = 0;
    if (!lab->target.max_texels)
        skip();
    TestGraph *g = lab_graph(lab);
    const char *x = g_op(g, "MatMul", "", g_input(g, "float32[32,32]"), g_weight(g, "float32[32,128]"));
    x = g_op(g, "MatMul", "", g_op(g, "Tanh", "", x), g_weight(g, "float32[128,32]"));
    const char *weights = g_weight(g, "float32[32,32]");
    for (int i = 0; i < 4; i++)
        x = g_op(g, "MatMul", "", g_op(g, "Tanh", "", x), weights);
    g_output(g, g_op(g, "Softmax", "", x));
    lab_lower(lab, g, false);
    const Plan *plan = lab_compile(lab);
    int pairs = 0;
    for (int s = 0; s < plan->steps.count; s++) {
        const Argument *first = plan->steps.at[s]->arguments.at,
                       *end = first + plan->steps.at[s]->arguments.count;
        for (const Argument *read = first; read < end; read++)
            for (const Argument *write = first; write < end; write++)
                if (read->image && write->written && read->buffer->kind == BUFFER_ACTIVATION &&
                    write->buffer->kind == BUFFER_ACTIVATION) {
                    assert_int_not_equal(read->buffer->number, write->buffer->number);
                    pairs++;
                }
    }
    assert_true(pairs >= 4);
}

LAB_TEST(indices_are_64_bits_wide_only_where_they_must_be)
{
    for (int shift = 0; shift <= 40; shift += 40) {
        int64_t start = (int64_t)1 << shift;
        Shape shape = shape_of(lab->x, 1, &(int64_t){20});
        lab->ir->outputs.count = 0;
        lab_output(lab,
                   ir_iota(lab->ir, &shape, expr_scale(lab->x, expr_var(lab->x, 0, shape.dims[0]), start)));
        const Plan *plan = lab_compile(lab);
        assert_int_equal(plan->steps.at[0]->wide, start > 1);
        lab_check(lab, plan, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stack_needs_room_for_two_activations),
        cmocka_unit_test(pools_keep_within_the_largest_allocation),
        cmocka_unit_test(no_step_writes_to_the_pool_of_an_image_that_it_reads),
        cmocka_unit_test(indices_are_64_bits_wide_only_where_they_must_be),
    };
    return cmocka_run_group_tests(tests, lab_open_device, lab_close_device);
}
