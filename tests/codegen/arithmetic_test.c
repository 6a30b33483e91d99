/* Every operation and cast, on the awkward values of every type, as vectors and as scalars. */
#include "support/lab.h"

#include <float.h>
#include <locale.h>
#include <math.h>

static const Type TYPES[] = {FUSECL_BOOL,   FUSECL_INT8,    FUSECL_UINT8,   FUSECL_INT16,
                             FUSECL_UINT16, FUSECL_INT32,   FUSECL_UINT32,  FUSECL_INT64,
                             FUSECL_UINT64, FUSECL_FLOAT16, FUSECL_FLOAT32, FUSECL_FLOAT64};
static const double AWKWARD[] = {0,  -0.0, 1,   -1,    2,   0.5,      -2.5,      7,  -9,
                                 31, 64,   300, 70000, 3e9, INFINITY, -INFINITY, NAN};
enum { COUNT = COUNT_OF(AWKWARD) };

/* Two of these, with steps 1 and COUNT, hold every pair. */
static Prim *awkward_input(Lab *lab, Type type, int step)
{
    Scalar *data = NEW_ARRAY(&lab->arena, Scalar, COUNT * COUNT);
    for (int i = 0; i < COUNT * COUNT; i++)
        scalar_store(type, data, i, scalar_of(type, AWKWARD[i / step % COUNT]));
    return lab_input(lab, type, (Shape[]){shape_of(lab->x, 1, &(int64_t){COUNT * COUNT})}, data);
}

static bool is_library_function(Op op)
{
    return op_info(op)->domain == ON_FLOATS && op_info(op)->cost >= 32;
}

static int count_types(const Lab *lab)
{
    return COUNT_OF(TYPES) - !lab->target.has_float64;
}

static void check_type(Type type, bool as_scalars)
{
    OPEN_LAB(lab);
    if (type == FUSECL_FLOAT64 && !lab->target.has_float64) {
        lab_close(lab);
        return;
    }
    lab->label = arena_printf(&lab->arena, "%s: ", fusecl_type_name(type));
    Prim *a = awkward_input(lab, type, 1), *b = awkward_input(lab, type, COUNT);
    lab->target.family = FAMILY_CPU;
    lab->target.vector_width = as_scalars ? 1 : 16;
    /* Calls to the library also spill the vectors of halves, the last of which is not aligned. */
    bool with_library = type == (as_scalars ? FUSECL_FLOAT32 : FUSECL_FLOAT16) || test_is_full();
    with_library &= as_scalars || !test_spares_library();
    for (Op op = OP_NEG; op < OP_SELECT; op++)
        if (op_accepts(op, type) && (with_library || !is_library_function(op)))
            lab_output(lab, ir_map(lab->ir, op, a, op_info(op)->arity > 1 ? b : NULL, NULL));
    lab_output(lab, ir_map(lab->ir, OP_SELECT, ir_cast(lab->ir, b, FUSECL_BOOL), a, b));
    for (int i = 0; i < count_types(lab); i++)
        lab_output(lab, ir_cast(lab->ir, a, TYPES[i]));
    lab_check(lab, lab_compile(lab), type == FUSECL_FLOAT16 ? 1e-3 : 1e-6);
    lab_close(lab);
}

TEST(vectors_agree_with_the_evaluator)
{
    for (int i = 0; i < COUNT_OF(TYPES); i++)
        check_type(TYPES[i], false);
}

TEST(scalars_agree_with_the_evaluator)
{
    for (int i = 0; i < COUNT_OF(TYPES); i++)
        check_type(TYPES[i], true);
}

/* ---- Literals ---- */

LAB_TEST(widened_ints_are_ordered_beside_any_constant)
{
    static const int64_t CONSTANTS[] = {3, -1, INT32_MAX, (int64_t)INT32_MAX + 1, (int64_t)INT32_MIN - 1};
    static const Op OPS[] = {OP_LT, OP_LE, OP_MIN, OP_MAX};
    Prim *wide = ir_cast(lab->ir, awkward_input(lab, FUSECL_INT32, 1), FUSECL_INT64);
    for (int i = 0; i < COUNT_OF(CONSTANTS) * COUNT_OF(OPS); i++) {
        Prim *constant = ir_scalar(lab->ir, FUSECL_INT64, (Scalar){.i = CONSTANTS[i / COUNT_OF(OPS)]});
        lab_output(lab, ir_map(lab->ir, OPS[i % COUNT_OF(OPS)], wide, constant, NULL));
        lab_output(lab, ir_map(lab->ir, OPS[i % COUNT_OF(OPS)], constant, wide, NULL));
    }
    lab->target.vector_width = 2;
    lab_check(lab, lab_compile(lab), 0);
}

static void add_literal(Lab *lab, Prim *condition, Type type, Scalar value)
{
    Prim *other = ir_cast(lab->ir, condition, type);
    lab_output(lab, ir_map(lab->ir, OP_SELECT, condition, ir_scalar(lab->ir, type, value), other));
}

static void check_literals(Lab *lab)
{
    static const double FLOATS[] = {0.1,     -0.0,    1e10,    16777215, 1.0 / 3,   FLT_MAX, FLT_MIN,
                                    DBL_MAX, DBL_MIN, 0x1p-24, INFINITY, -INFINITY, NAN};
    static const bool YES = true;
    Prim *condition = lab_input(lab, FUSECL_BOOL, &(Shape){0}, &YES);
    for (int t = 0; t < count_types(lab); t++)
        for (int i = type_is_float(TYPES[t]) ? 0 : COUNT_OF(FLOATS) - 3; i < COUNT_OF(FLOATS);
             i++) /* integers: their ends, and 0 */
            add_literal(lab, condition, TYPES[t], scalar_of(TYPES[t], FLOATS[i]));
    const Plan *plan = lab_compile(lab);
    const void *const *results = lab_run(lab, plan);
    for (int i = 0; i < plan->buffers.count; i++)
        assert_int_not_equal(plan->buffers.at[i]->kind, BUFFER_WEIGHT);
    for (int k = 0; k < lab->ir->outputs.count; k++) {
        const Prim *literal = lab->ir->outputs.at[k]->inputs[1];
        if (type_is_float(literal->type) && isnan(scalar_load(literal->type, literal->data, 0).f))
            assert_true(isnan(scalar_load(literal->type, results[k], 0).f));
        else
            assert_memory_equal(results[k], literal->data, (size_t)prim_bytes(literal));
    }
}

LAB_TEST(literals_are_exact)
{
    check_literals(lab);
}

LAB_TEST(literals_are_exact_where_the_decimal_point_is_a_comma)
{
    assert_non_null(setlocale(LC_NUMERIC, "de_DE.UTF-8"));
    assert_string_equal(arena_printf(&lab->arena, "%g", 0.5), "0,5");
    check_literals(lab);
    setlocale(LC_NUMERIC, "C");
}

/* ---- Types that a device may lack ---- */

TEST(a_type_that_the_device_lacks_is_refused)
{
    Lab *const lab = lab_open();
    ON_FAILURE (&lab->trap, &lab->error) {
        assert_int_equal(lab->trap.status, FUSECL_UNSUPPORTED);
        assert_contains(lab->error.message, "float64, which this device lacks");
        lab_close(lab);
        return;
    }
    lab->target.has_float64 = false;
    lab_output(lab, ir_cast(lab->ir, awkward_input(lab, FUSECL_FLOAT32, 1), FUSECL_FLOAT64));
    lab_compile(lab);
    fail_msg("it compiled");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(vectors_agree_with_the_evaluator),
        cmocka_unit_test(scalars_agree_with_the_evaluator),
        cmocka_unit_test(widened_ints_are_ordered_beside_any_constant),
        cmocka_unit_test(literals_are_exact),
        cmocka_unit_test(literals_are_exact_where_the_decimal_point_is_a_comma),
        cmocka_unit_test(a_type_that_the_device_lacks_is_refused),
    };
    return cmocka_run_group_tests(tests, lab_open_device, lab_close_device);
}
