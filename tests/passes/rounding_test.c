/* Fusing never changes a result by more than rounding, even where the next operator magnifies it. In these
 * random graphs a value of extreme size feeds both a reduction and a difference or a comparison, so a kernel
 * computes it twice, and the last bit of one copy against the other decides the result. */
#include "support/random_graph.h"

#include <math.h>

typedef struct Maker {
    Lab *lab;
    Shape shape;
} Maker;

#define PICK(m, type, ...) ((type[]){__VA_ARGS__}[lab_random((m)->lab, COUNT_OF(((type[]){__VA_ARGS__})))])

static Prim *map(const Maker *m, Op op, Prim *a, Prim *b)
{
    Prim *result = ir_map(m->lab->ir, op, a, b, NULL);
    return m->lab->ir->unfused ? ir_stored(m->lab->ir, result) : result;
}

static double any_number(const Maker *m, double size)
{
    return size * ((double)lab_random(m->lab, 1 << 24) / (1 << 23) - 1);
}

static Prim *any_input(const Maker *m, double size)
{
    float *data = NEW_ARRAY(&m->lab->arena, float, shape_count(&m->shape));
    for (int64_t i = 0; i < shape_count(&m->shape); i++)
        data[i] = (float)any_number(m, size);
    return lab_input(m->lab, FUSECL_FLOAT32, &m->shape, data);
}

static Prim *any_operand(const Maker *m, double size)
{
    return lab_random(m->lab, 2)
               ? any_input(m, size)
               : ir_scalar(m->lab->ir, FUSECL_FLOAT32, scalar_of(FUSECL_FLOAT32, any_number(m, size)));
}

static Prim *any_value(const Maker *m)
{
    Prim *value = any_input(m, PICK(m, double, 1, 1, 1e-3, 300));
    for (int64_t steps = lab_random(m->lab, 3); steps; steps--) {
        Op op = PICK(m, Op, OP_ADD, OP_MUL, OP_DIV, OP_TANH, OP_SIGMOID, OP_ERF, OP_SIN, OP_ATAN);
        value = map(m, op, value, op_info(op)->arity > 1 ? any_operand(m, 3) : NULL);
    }
    double size = PICK(m, double, 1e-25, 1.0 / 255, 3.3e12, 1e25);
    value = map(m, OP_MUL, value, any_operand(m, size));
    return lab_random(m->lab, 3) ? value : map(m, OP_ADD, value, any_operand(m, size));
}

/* All of it is exact but the maps, so fused and unfused must agree to the bit. */
static Prim *magnified(const Maker *m, Prim *value)
{
    Ir *ir = m->lab->ir;
    int axis = (int)lab_random(m->lab, m->shape.rank);
    Op op = PICK(m, Op, OP_MIN, OP_MAX);
    Shape kept = m->shape;
    kept.dims[axis] = expr_int(ir->exprs, 1);
    Prim *extreme = ir_reshape(ir, ir_reduce(ir, op, value, 1u << axis), &kept);
    Prim *low = op == OP_MIN ? extreme : value, *high = op == OP_MIN ? value : extreme;
    switch (lab_random(m->lab, 4)) {
    case 0: return map(m, OP_SQRT, map(m, OP_SUB, high, low), NULL);
    case 1: return map(m, OP_EXP, map(m, OP_SUB, low, high), NULL);
    case 2: return map(m, OP_EQ, low, high);
    default: return map(m, OP_LT, low, high);
    }
}

static const void *const *run(Lab *lab, unsigned long seed, bool unfused)
{
    Maker maker = {.lab = lab}, *m = &maker;
    lab->seed = seed;
    lab->inputs.count = 0;
    lab->ir = ir_create(&lab->arena, lab->x);
    lab->ir->unfused = unfused;
    lab->target.family = lab_random(lab, 2) ? FAMILY_CPU : (Family)lab_random(lab, FAMILY_COUNT);
    lab->any_candidate = lab_random(lab, 2);
    m->shape = shape_of(lab->x, 2, (int64_t[]){PICK(m, int, 3, 6, 19), PICK(m, int, 3, 24, 41)});
    for (int i = 0; i < 2; i++)
        lab_output(lab, magnified(m, any_value(m)));
    return lab_run(lab, lab_compile(lab));
}

static void check_graph(unsigned long seed)
{
    OPEN_LAB(lab);
    const void *const *fused = run(lab, seed, false), *const *unfused = run(lab, seed, true);
    for (int k = 0; k < lab->ir->outputs.count; k++) {
        const Prim *node = lab->ir->outputs.at[k];
        for (int64_t i = 0; i < shape_count(&node->shape); i++) {
            Scalar got = scalar_load(node->type, fused[k], i), want = scalar_load(node->type, unfused[k], i);
            if (got.i != want.i || (node->type == FUSECL_FLOAT32 && isnan(got.f)))
                fail_msg("seed %lu: output %d[%d] is %.9g fused, and %.9g unfused", seed, k, (int)i, got.f,
                         want.f);
        }
    }
    lab_close(lab);
}

TEST(fused_and_unfused_agree_to_the_bit)
{
    Seeds seeds = seeds_to_try(6, 100);
    for (unsigned long seed = seeds.first; seed <= seeds.last; seed++)
        check_graph(seed);
}

/* A square of results shares no arithmetic, so nothing reaches a result whose window does not hold it. */
LAB_TEST(a_convolution_keeps_each_value_within_its_windows)
{
    enum { CHANNELS = 64, SIDE = 16, ODD = 5 };
    static const float ODD_VALUES[] = {INFINITY, NAN, -1e9f};
    static float image[CHANNELS][SIDE][SIDE];
    for (int i = 0; i < COUNT_OF(ODD_VALUES); i++) {
        for (int channel = 0; channel < CHANNELS; channel++)
            image[channel][ODD][ODD] = ODD_VALUES[i];
        TestGraph *g = lab_graph(lab);
        g_output(g, g_op(g, "Conv", "pads=[1,1,1,1]", g_input_data(g, "float32[1,64,16,16]", image),
                         g_weight(g, "float32[64,64,3,3]")));
        lab_lower(lab, g, false);
        const float *results = lab_run(lab, lab_compile(lab))[0];
        for (int at = 0; at < CHANNELS * SIDE * SIDE; at++)
            assert_int_equal(results[at] == 0, abs(at / SIDE % SIDE - ODD) > 1 || abs(at % SIDE - ODD) > 1);
    }
}

/* The product's kernel stores its result as halves for the next product, and itself finds the rest of it. */
LAB_TEST(a_value_that_is_stored_as_a_half_is_one_for_all_its_readers)
{
    lab->target.half_precision = true;
    lab->target.family = FAMILY_MALI;
    TestGraph *g = lab_graph(lab);
    const char *x = g_op(g, "MatMul", "", g_input(g, "float32[4,8]"), g_input(g, "float32[8,2]"));
    g_output(g, g_op(g, "Neg", "", x));
    g_output(g, g_op(g, "MatMul", "", x, g_input(g, "float32[2,2] = -1 0 0 -1")));
    lab_lower(lab, g, false);
    const void *const *results = lab_run(lab, lab_compile(lab));
    assert_memory_equal(results[0], results[1], 8 * sizeof(float));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fused_and_unfused_agree_to_the_bit),
        cmocka_unit_test(a_convolution_keeps_each_value_within_its_windows),
        cmocka_unit_test(a_value_that_is_stored_as_a_half_is_one_for_all_its_readers),
    };
    return cmocka_run_group_tests(tests, lab_open_device, lab_close_device);
}
