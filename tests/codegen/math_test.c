/* The functions in kernels/ keep the error bounds that they state, over floats of every exponent. */
#include "support/lab.h"

#include <float.h>
#include <math.h>

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static void check_function(Lab *lab, Op op, double (*exact)(double), double bound)
{
    static const float SPECIAL[] = {0,   -0.0f,  INFINITY,   -INFINITY,  NAN,   88.72283f, 88.72284f,
                                    -87, -87.3f, -87.33654f, -87.33655f, 1e30f, -1e30f};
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
                         : fabs(got - want) <= (fabs(want) < FLT_MIN ? FLT_MIN : bound * fabs(want));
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

/* ---- The driver's functions ---- */

static Prim *vector_input(Lab *lab, int64_t count, const float *data)
{
    return lab_input(lab, FUSECL_FLOAT32, (Shape[]){shape_of(lab->x, 1, &count)}, data);
}

LAB_TEST(no_lane_disturbs_another)
{
    static const float LARGE[] = {9e6f, INFINITY, NAN, -1e30f, 200, 5e4f},
                       SMALL[] = {0.001f, -0.7f, 1.7e-4f, 3, 40, -1e-20f, 0.3f};
    enum { COUNT = 8 * COUNT_OF(LARGE) };
    float inputs[COUNT];
    for (int i = 0; i < COUNT; i++)
        inputs[i] = i % 8 ? SMALL[i % 8 - 1] : LARGE[i / 8];
    Prim *x = vector_input(lab, COUNT, inputs),
         *reversed = ir_slice(lab->ir, x, 0, expr_int(lab->x, COUNT - 1), -1, x->shape.dims[0]);
    for (Op op = OP_NEG; op < OP_SELECT; op++)
        if (op_info(op)->domain == ON_FLOATS || op == OP_REM)
            lab_output(lab, ir_map(lab->ir, op, x, op_info(op)->arity > 1 ? reversed : NULL, NULL));
    lab_check(lab, lab_compile(lab), 2e-6);
}

/* ---- Quotients ---- */

static bool divides_exactly(Lab *lab, Op later, bool unfused)
{
    static const float ONE = 1;
    lab->ir = ir_create(&lab->arena, lab->x);
    Prim *x = vector_input(lab, 1, &ONE), *quotient = ir_map(lab->ir, OP_DIV, x, x, NULL);
    quotient = unfused ? ir_stored(lab->ir, quotient) : quotient;
    lab_output(lab, later == OP_CAST ? ir_cast(lab->ir, quotient, FUSECL_INT32)
                                     : ir_map(lab->ir, later, quotient, NULL, NULL));
    return lab_compile(lab)->steps.at[0]->needs & NEEDS_EXACT_DIVISION;
}

LAB_TEST(a_quotient_that_is_rounded_later_is_exact)
{
    lab->target.has_exact_division = true;
    for (int unfused = 0; unfused < 2; unfused++) {
        assert_true(divides_exactly(lab, OP_CAST, unfused) && divides_exactly(lab, OP_FLOOR, unfused));
        assert_false(divides_exactly(lab, OP_EXP, unfused));
    }
}

/* The source, with what is assigned there a few units of its last place low, as OpenCL allows a driver. */
static const char *made_low(Lab *lab, const char *source, const char *assignment)
{
    const char *at = strstr(source, assignment);
    assert_non_null(at);
    return arena_printf(&lab->arena, "%.*s= 0.9999998f *%s", (int)(at - source), source, at + 1);
}
LAB_TEST(whole_quotients_and_roots_are_exact_on_a_device_that_cannot_be_asked)
{
    enum { COUNT = 512 };
    float products[COUNT], divisors[COUNT];
    for (int i = 0; i < COUNT; i++) {
        divisors[i] = (float)(i % 2 ? 16381 : i + 1); /* some have more bits than half a float */
        products[i] = divisors[i] * (float)(i + 1);
    }
    lab->target.has_exact_division = false;
    Prim *a = vector_input(lab, COUNT, products), *b = vector_input(lab, COUNT, divisors);
    lab_output(lab, ir_cast(lab->ir, ir_map(lab->ir, OP_DIV, a, b, NULL), FUSECL_INT32));
    lab_output(lab, ir_cast(lab->ir, ir_map(lab->ir, OP_SQRT, a, NULL, NULL), FUSECL_INT32));
    const Plan *plan = lab_compile(lab);
    Step *step = plan->steps.at[0];
    step->source = made_low(lab, made_low(lab, step->source, "= a / b"), "= sqrt(x)");
    lab_check(lab, plan, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exp_keeps_its_bound),
        cmocka_unit_test(sigmoid_keeps_its_bound),
        cmocka_unit_test(tanh_keeps_its_bound),
        cmocka_unit_test(erf_keeps_its_bound),
        cmocka_unit_test(no_lane_disturbs_another),
        cmocka_unit_test(a_quotient_that_is_rounded_later_is_exact),
        cmocka_unit_test(whole_quotients_and_roots_are_exact_on_a_device_that_cannot_be_asked),
    };
    return cmocka_run_group_tests(tests, lab_open_device, lab_close_device);
}
