/* The functions in kernels/ keep the error bounds that they state, over floats of every exponent. */
#include "support/lab.h"

#include <math.h>

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static void check_function(Lab *lab, Op op, double (*exact)(double), double bound)
{
    static const float SPECIAL[] = {0, -0.0f, INFINITY, -INFINITY, NAN, 88.72283f, 88.72284f, 1e30f, -1e30f};
    int64_t count = test_is_full() ? 1 << 24 : 1 << 20;
    float *inputs = NEW_ARRAY(&lab->arena, float, count);
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits = (uint32_t)lab_random(lab, (int64_t)1 << 32);
        memcpy(&inputs[i], &bits, sizeof bits);
        if (i % 4) /* most of them where the function bends */
            inputs[i] = (float)((bits / 0x1p31 - 1) * (i % 4 == 1 ? 100 : 10));
    }
    memcpy(inputs, SPECIAL, sizeof SPECIAL);
    lab_output(lab, ir_map(lab->ir, op,
                           lab_input(lab, FUSECL_FLOAT32, (Shape[]){shape_of(lab->x, 1, &count)}, inputs),
                           NULL, NULL));
    const float *results = lab_run(lab, lab_compile(lab))[0];

    for (int64_t i = 0; i < count; i++) {
        double want = exact(inputs[i]);
        float rounded = (float)want, got = results[i];
        bool right = isnan(want) ? isnan(got)
                     : isinf(rounded) || isinf(inputs[i]) || inputs[i] == 0
                         ? got == rounded && !signbit(got) == !signbit(rounded)
                         : fabs(got - want) <= (fabs(want) < 2e-38 ? 2e-38 : bound * fabs(want));
        if (!right || (op != OP_EXP && fabsf(got) > 1))
            fail_msg("%s(%.9g) is %.9g, not %.9g", op_info(op)->name, inputs[i], got, want);
    }
}

LAB_TEST(exp_keeps_its_bound)
{
    check_function(lab, OP_EXP, exp, 3e-7);
}

LAB_TEST(sigmoid_keeps_its_bound)
{
    check_function(lab, OP_SIGMOID, sigmoid, 4e-7);
}

LAB_TEST(tanh_keeps_its_bound)
{
    check_function(lab, OP_TANH, tanh, 6e-7);
}

LAB_TEST(erf_keeps_its_bound)
{
    check_function(lab, OP_ERF, erf, 6e-7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exp_keeps_its_bound),
        cmocka_unit_test(sigmoid_keeps_its_bound),
        cmocka_unit_test(tanh_keeps_its_bound),
        cmocka_unit_test(erf_keeps_its_bound),
    };
    return cmocka_run_group_tests(tests, lab_open_device, lab_close_device);
}
