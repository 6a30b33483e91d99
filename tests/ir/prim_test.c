/* The constructors, and the evaluator against values that are known by hand. */
#include "ir/evaluate.h"
#include "lower/lowering.h"
#include "support/lab.h"

#include <math.h>

#define DIMS(...)                                                                        \
    (Shape[])                                                                            \
    {                                                                                    \
        shape_of(lab->x, COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__}) \
    }
#define assert_floats(node, ...)                                                                  \
    assert_memory_equal(ir_evaluate(&lab->arena, node, lab->inputs.at), ((float[]){__VA_ARGS__}), \
                        sizeof((float[]){__VA_ARGS__}))

static const float COUNTING[] = {1, 2, 3, 4, 5, 6};

static Prim *two_by_three(Lab *lab)
{
    return lab_input(lab, FUSECL_FLOAT32, DIMS(2, 3), COUNTING);
}

LAB_TEST(views_move_elements)
{
    Prim *a = two_by_three(lab);
    assert_floats(ir_transpose(lab->ir, a, (int[]){1, 0}), 1, 4, 2, 5, 3, 6);
    assert_floats(ir_slice(lab->ir, a, 1, expr_int(lab->x, 2), -2, expr_int(lab->x, 2)), 3, 1, 6, 4);
    assert_floats(ir_concat(lab->ir, (Prim *[]){a, a}, 2, 1), 1, 2, 3, 1, 2, 3, 4, 5, 6, 4, 5, 6);

    Index shifted = ir_coordinates(lab->x, &a->shape);
    shifted.at[1] = expr_offset(lab->x, shifted.at[1], -1);
    assert_floats(ir_padded_view(lab->ir, a, &a->shape, &shifted, (Scalar){.f = 9}), 9, 1, 2, 9, 4, 5);
}

LAB_TEST(a_gather_clamps_its_indices)
{
    Prim *indices = lab_input(lab, FUSECL_INT32, DIMS(3), (int32_t[]){4, -7, 99});
    Prim *a = ir_reshape(lab->ir, two_by_three(lab), DIMS(6));
    Index index = {{ir_gathered(lab->ir, 0, a->shape.dims[0])}};
    assert_floats(ir_gather(lab->ir, a, DIMS(3), &index, &indices, 1), 5, 1, 6);
}

LAB_TEST(reductions_and_contractions_sum)
{
    Prim *a = two_by_three(lab);
    assert_floats(ir_reduce(lab->ir, OP_ADD, a, 1), 5, 7, 9);
    assert_floats(ir_reduce(lab->ir, OP_MUL, a, 2), 6, 120);
    assert_floats(ir_contract(lab->ir, ir_reshape(lab->ir, a, DIMS(2, 1, 3)), a, 1), 14, 32, 32, 77);
    assert_floats(ir_reduce(lab->ir, OP_MAX, ir_constant(lab->ir, FUSECL_FLOAT32, DIMS(0), NULL), 1),
                  -INFINITY);
}

LAB_TEST(equal_nodes_are_one_and_views_cancel)
{
    Prim *a = two_by_three(lab);
    assert_ptr_equal(ir_map(lab->ir, OP_EXP, a, NULL, NULL), ir_map(lab->ir, OP_EXP, a, NULL, NULL));
    assert_ptr_equal(ir_reshape(lab->ir, ir_reshape(lab->ir, a, DIMS(3, 2)), &a->shape), a);
    assert_ptr_equal(ir_transpose(lab->ir, ir_transpose(lab->ir, a, (int[]){1, 0}), (int[]){1, 0}), a);
}

LAB_TEST(only_small_constants_are_folded_on_the_host)
{
    Prim *small = ir_constant(lab->ir, FUSECL_FLOAT32, DIMS(6), COUNTING);
    Prim *large = ir_constant(lab->ir, FUSECL_INT8, DIMS(5000), NEW_ARRAY(&lab->arena, char, 5000));
    assert_int_equal(ir_map(lab->ir, OP_NEG, small, NULL, NULL)->kind, PRIM_CONSTANT);
    Prim *negated = ir_map(lab->ir, OP_NEG, large, NULL, NULL);
    assert_true(negated->kind == PRIM_MAP && negated->facts.fixed);
    assert_false(ir_cast(lab->ir, large, FUSECL_FLOAT32)->facts.fixed); /* that would widen it */
}

LAB_TEST(shape_arithmetic_keeps_free_dimensions)
{
    Expr n = expr_dim(lab->x, 7, 1);
    Prim *three = ir_scalar(lab->ir, FUSECL_INT64, (Scalar){.i = 3});
    Prim *product = ir_map(lab->ir, OP_MUL, ir_iota(lab->ir, &(Shape){0}, n), three, NULL);
    assert_ptr_equal(extent_at(&(Lowering){.ir = lab->ir, .x = lab->x}, product, 0),
                     expr_scale(lab->x, n, 3));
}

LAB_TEST(graphs_print_and_verify)
{
    Prim *turned = ir_transpose(lab->ir, two_by_three(lab), (int[]){1, 0});
    Prim *result = ir_map(lab->ir, OP_EXP, turned, NULL, NULL);
    lab_output(lab, result);
    Text text = {.arena = &lab->arena};
    ir_print(&text, lab->ir);
    assert_string_equal(text_string(&text), "%0: float32[2, 3] = input 0\n"
                                            "%1: float32[3, 2] = view %0 at [i1, i0]\n"
                                            "%2: float32[3, 2] = map exp %1\n"
                                            "return %2\n");
    assert_null(ir_verify(lab->ir));
    result->inputs[0] = turned->inputs[0];
    assert_non_null(ir_verify(lab->ir));
}

TEST(scalars_wrap_saturate_and_round)
{
    assert_int_equal(scalar_apply(OP_ADD, FUSECL_INT8, FUSECL_INT8, (Scalar[]){{.i = 127}, {.i = 1}}).i,
                     -128);
    assert_int_equal(scalar_apply(OP_DIV, FUSECL_INT32, FUSECL_INT32, (Scalar[]){{.i = -7}, {.i = 2}}).i, -3);
    assert_int_equal(scalar_apply(OP_DIV, FUSECL_INT32, FUSECL_INT32, (Scalar[]){{.i = 7}, {.i = 0}}).i, 0);
    assert_int_equal(scalar_of(FUSECL_UINT8, 300).i, 255);
    assert_int_equal(scalar_of(FUSECL_INT64, NAN).i, 0);
    assert_true(scalar_of(FUSECL_FLOAT16, 2049).f == 2048 && isinf(scalar_of(FUSECL_FLOAT16, 65520).f));
    assert_true(scalar_load(FUSECL_FLOAT16, &(uint16_t){1}, 0).f == 0x1p-24);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(views_move_elements),
        cmocka_unit_test(a_gather_clamps_its_indices),
        cmocka_unit_test(reductions_and_contractions_sum),
        cmocka_unit_test(equal_nodes_are_one_and_views_cancel),
        cmocka_unit_test(only_small_constants_are_folded_on_the_host),
        cmocka_unit_test(shape_arithmetic_keeps_free_dimensions),
        cmocka_unit_test(graphs_print_and_verify),
        cmocka_unit_test(scalars_wrap_saturate_and_round),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
