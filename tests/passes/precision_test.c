/* Half precision: what shrinks, and what must not. */
#include "schedule/schedule.h"
#include "support/lab.h"

#define OP(name, ...) g_op(g, name, "", __VA_ARGS__)

static int64_t bytes_in_runs(const Plan *plan, BufferKind kind)
{
    int64_t bytes = 0;
    for (int s = 0; s < plan->steps.count; s++)
        for (int i = 0; !plan->steps.at[s]->at_load && i < plan->steps.at[s]->arguments.count; i++) {
            const Buffer *buffer = plan->steps.at[s]->arguments.at[i].buffer;
            bytes += buffer->kind == kind ? buffer_bytes(buffer) : 0;
        }
    return bytes;
}

LAB_TEST(weights_tables_and_operands_take_half_the_memory)
{
    TestGraph *g = lab_graph(lab);
    const char *x = OP("Gather", g_weight(g, "float32[100,64]"), g_input(g, "int64[9] in 0..99"));
    x = OP("Tanh", OP("MatMul", x, g_weight(g, "float32[64,80]")));
    g_output(g, OP("MatMul", x, g_weight(g, "float32[80,64]")));
    lab_lower(lab, g, false);
    lab->target.local_bytes = 0;
    const Family families[] = {FAMILY_CPU, FAMILY_ADRENO};
    for (int i = 0; i < COUNT_OF(families); i++) {
        lab->label = family_name(lab->target.family = families[i]);
        lab->target.half_precision = false;
        const Plan *whole = lab_compile(lab);
        lab->target.half_precision = true;
        const Plan *half = lab_compile(lab);
        assert_int_equal(2 * bytes_in_runs(half, BUFFER_WEIGHT), bytes_in_runs(whole, BUFFER_WEIGHT));
        assert_int_equal(2 * bytes_in_runs(half, BUFFER_ACTIVATION), bytes_in_runs(whole, BUFFER_ACTIVATION));
        lab_check(lab, half, 3e-2);
    }
}

/* A CPU's product would widen each element again for every tile that reads it. */
LAB_TEST(only_a_gpu_keeps_the_activations_of_a_float16_model_as_halves)
{
    TestGraph *g = lab_graph(lab);
    const char *x = OP("Tanh", OP("MatMul", g_input(g, "float16[9,64]"), g_weight(g, "float16[64,80]")));
    g_output(g, OP("MatMul", x, g_weight(g, "float16[80,64]")));
    lab_lower(lab, g, false);
    lab->target.local_bytes = 0;
    const Family families[] = {FAMILY_CPU, FAMILY_ADRENO};
    for (int i = 0; i < COUNT_OF(families); i++) {
        lab->label = family_name(lab->target.family = families[i]);
        const Plan *plan = lab_compile(lab);
        const Step *last = plan->steps.at[plan->steps.count - 1];
        for (const Argument *a = last->arguments.at; a < last->arguments.at + last->arguments.count; a++)
            if (a->buffer->kind == BUFFER_ACTIVATION)
                assert_int_equal(a->buffer->type, i ? FUSECL_FLOAT16 : FUSECL_FLOAT32);
        assert_true(bytes_in_runs(plan, BUFFER_ACTIVATION) > 0);
        lab_check(lab, plan, 3e-2);
    }
}

/* Each of these products is far past 65,504, and so is every sum. */
LAB_TEST(sums_norms_and_softmax_do_not_overflow)
{
    TestGraph *g = lab_graph(lab);
    const char *q = g_input(g, "float32[6,16] in 200..300"), *k = g_input(g, "float32[16,40] in 200..300");
    const char *scores = OP("MatMul", q, k);
    g_output(g, OP("Softmax", OP("Mul", scores, g_scalar(g, 1e-5f))));
    g_output(g, OP("LayerNormalization", scores, g_weight(g, "float32[40]")));
    g_output(g, OP("ReduceSum", scores));
    lab->target.half_precision = true;
    lab->target.family = FAMILY_MALI;
    lab_lower(lab, g, false);
    lab_check(lab, lab_compile(lab), 1e-3);
}

/* Few CPU devices have the extension, so this only reads the kernel. */
LAB_TEST(a_device_with_halves_multiplies_in_them)
{
    TestGraph *g = lab_graph(lab);
    g_output(g, OP("MatMul", g_input(g, "float32[8,64]"), g_weight(g, "float32[64,80]")));
    lab_lower(lab, g, false);
    lab->target.family = FAMILY_MALI;
    for (int choice = 0; choice < 4; choice++) {
        lab->target.half_precision = choice & 1;
        lab->target.has_float16 = choice & 2;
        const Plan *plan = lab_compile(lab);
        const Step *step = plan->steps.at[plan->steps.count - 1];
        assert_int_equal(strstr(step->source, "cl_khr_fp16") != NULL, choice == 3);
        assert_int_equal(step->counts.half_multiply_adds > 0, choice == 3);
        assert_int_equal(step->counts.multiply_adds > 0, choice != 3);
        assert_contains(step->source, "float4 sum");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(weights_tables_and_operands_take_half_the_memory),
        cmocka_unit_test(only_a_gpu_keeps_the_activations_of_a_float16_model_as_halves),
        cmocka_unit_test(sums_norms_and_softmax_do_not_overflow),
        cmocka_unit_test(a_device_with_halves_multiplies_in_them),
    };
    return cmocka_run_group_tests(tests, lab_open_device, lab_close_device);
}
