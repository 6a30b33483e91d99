/* The simplifier against plain arithmetic. */
#include "base/arith.h"
#include "support/lab.h"

#include <inttypes.h>

enum { VARS = 3, DIMS = 2, POINTS = 24 };

/* An expression, and what plain arithmetic gives for it at each of some points. */
typedef struct Sample {
    Expr expr;
    int64_t at[POINTS];
} Sample;

/* The first point is at the present sizes. The others have other sizes, for which the expression must hold
 * too. */
typedef struct Domain {
    Lab *lab;
    Sample dims[DIMS], vars[VARS];
} Domain;

static Sample constant(Domain *s, int64_t value)
{
    Sample sample = {.expr = expr_int(s->lab->x, value)};
    for (int p = 0; p < POINTS; p++)
        sample.at[p] = value;
    return sample;
}

static Sample apply(Domain *s, char op, Sample a, Sample b)
{
    static const char OPS[] = "+-*/%<>";
    static Expr (*const BUILD[])(Exprs *, Expr, Expr) = {expr_add, expr_sub, expr_mul, expr_div,
                                                         expr_mod, expr_min, expr_max};
    ptrdiff_t which = strchr(OPS, op) - OPS;
    Sample result = {.expr = BUILD[which](s->lab->x, a.expr, b.expr)};
    for (int p = 0; p < POINTS; p++) {
        int64_t u = a.at[p], v = b.at[p], divisor = max64(v, 1);
        result.at[p] =
            (int64_t[]){u + v,       u - v,      u * v, floor_div(u, divisor), floor_mod(u, divisor),
                        min64(u, v), max64(u, v)}[which];
    }
    return result;
}

static Sample any_extent(Domain *s)
{
    static const int SIZES[] = {1, 2, 3, 4, 6, 7, 8, 12, 16, 24};
    Sample size = constant(s, SIZES[lab_random(s->lab, COUNT_OF(SIZES))]);
    if (lab_random(s->lab, 4))
        return size;
    char op = "*+<"[lab_random(s->lab, 3)];
    Sample extent = apply(s, op, s->dims[lab_random(s->lab, DIMS)], size);
    for (int64_t stride; (stride = lab_random(s->lab, 4)) > 1;) /* as after padded, strided windows */
        extent = apply(s, '/', apply(s, '+', extent, constant(s, stride - 1)), constant(s, stride));
    return extent;
}

static Sample any_expression(Domain *s, int depth)
{
    if (!depth)
        return lab_random(s->lab, 3)   ? s->vars[lab_random(s->lab, VARS)]
               : lab_random(s->lab, 2) ? any_extent(s)
                                       : constant(s, lab_random(s->lab, 19) - 9);
    Sample a = any_expression(s, depth - 1), extent = any_extent(s);
    char op = "+++-**//%%<>j"[lab_random(s->lab, 13)];
    if (op != 'j')
        return apply(s, op, a,
                     strchr("*/%", op) ? extent : any_expression(s, (int)lab_random(s->lab, depth)));
    /* Two digits of one number, as a reshape joins them */
    Sample high = apply(s, '/', a, extent), low = apply(s, '%', a, extent);
    high = lab_random(s->lab, 2) ? high : apply(s, '%', high, any_extent(s));
    Sample joined = apply(s, '+', apply(s, '*', high, extent), low);
    joined.expr = expr_substitute(s->lab->x, joined.expr, NULL, 0);
    return joined;
}

static int64_t evaluate(const Domain *s, Expr e, int p)
{
    if (e->kind == EXPR_VAR || e->kind == EXPR_DIM)
        return (e->kind == EXPR_VAR ? s->vars : s->dims)[e->id].at[p];
    int64_t a = e->a ? evaluate(s, e->a, p) : e->constant, b = e->b ? evaluate(s, e->b, p) : 1;
    for (int i = 0; i < e->term_count; i++)
        a += e->terms[i].scale * evaluate(s, e->terms[i].atom, p);
    if (b <= 0 && (e->kind == EXPR_DIV || e->kind == EXPR_MOD))
        fail_msg("a divisor is not positive");
    switch (e->kind) {
    case EXPR_MUL: return a * b;
    case EXPR_DIV: return floor_div(a, b);
    case EXPR_MOD: return floor_mod(a, b);
    case EXPR_MIN: return min64(a, b);
    case EXPR_MAX: return max64(a, b);
    default: return a;
    }
}

static void check_expression(uint64_t seed)
{
    OPEN_LAB(lab);
    Domain s = {.lab = lab};
    lab->seed = seed;
    for (int d = 0; d < DIMS; d++) {
        for (int p = 0; p < POINTS; p++)
            s.dims[d].at[p] = 1 + lab_random(lab, p % 2 ? 3 : 30);
        s.dims[d].expr = expr_dim(lab->x, s.dims[d].at[0], 1);
    }
    for (int v = 0; v < VARS; v++) {
        Sample extent = any_extent(&s);
        s.vars[v].expr = expr_var(lab->x, v, extent.expr);
        for (int p = 0; p < POINTS; p++) /* often at one end of its range */
            s.vars[v].at[p] =
                min64(max64(lab_random(lab, 2 * extent.at[p]) - extent.at[p] / 2, 0), extent.at[p] - 1);
    }
    Sample sample = any_expression(&s, 1 + (int)(seed % 4));
    Expr e = sample.expr;
    bool never = expr_never_negative(lab->x, e), always = expr_always_negative(lab->x, e);
    for (int p = 0; p < POINTS; p++) {
        int64_t plain = sample.at[p];
        if (evaluate(&s, e, p) != plain || plain < e->lo || plain > e->hi || (plain < 0 ? never : always)) {
            Text text = {.arena = &lab->arena};
            expr_print(&text, e);
            fail_msg("seed %" PRIu64 ": %s, or what is known of it, is wrong at point %d", seed,
                     text_string(&text), p);
        }
    }
    assert_int_equal(expr_evaluate(e, (int64_t[]){s.vars[0].at[0], s.vars[1].at[0], s.vars[2].at[0]}),
                     sample.at[0]);
    lab_close(lab);
}

TEST(random_expressions_keep_their_values_and_bounds_at_every_size)
{
    for (uint64_t seed = 0; seed < (test_is_full() ? 500000 : 30000); seed++)
        check_expression(seed);
}

LAB_TEST(splitting_an_index_and_joining_it_leaves_no_trace)
{
    Exprs *x = lab->x;
    Expr shape[] = {expr_dim(x, 5, 1), expr_int(x, 6), expr_dim(x, 9, 1), expr_int(x, 4)}, index[4];
    Expr total = expr_scale(x, expr_mul(x, shape[0], shape[2]), 24), position = expr_var(x, 0, total);
    expr_unflatten(x, 4, shape, position, index);
    assert_ptr_equal(expr_flatten(x, 4, shape, index), position);
}

LAB_TEST(halving_twice_is_dividing_by_four)
{
    Exprs *x = lab->x;
    Expr size = expr_dim(x, 5, 1);
    assert_ptr_equal(expr_ceil_div(x, expr_ceil_div(x, size, 2), 2), expr_ceil_div(x, size, 4));
}

LAB_TEST(a_lane_comes_out_of_a_division)
{
    Exprs *x = lab->x;
    Expr vector = expr_var(x, 0, expr_int(x, 100)), lane = expr_var(x, 1, expr_int(x, 16));
    Expr position = expr_add(x, expr_scale(x, vector, 16), lane);
    assert_ptr_equal(expr_div(x, position, expr_int(x, 64)), expr_div(x, vector, expr_int(x, 4)));
}

LAB_TEST(extents_before_and_after_strides_compare)
{
    Exprs *x = lab->x;
    Expr before = expr_ceil_div(x, expr_dim(x, 9, 1), 2), after = expr_ceil_div(x, before, 2);
    Expr spare = expr_sub(x, before, expr_scale(x, after, 2));
    assert_true(expr_never_negative(x, expr_offset(x, spare, 1)));
    assert_false(expr_never_negative(x, spare));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(extents_before_and_after_strides_compare),
        cmocka_unit_test(random_expressions_keep_their_values_and_bounds_at_every_size),
        cmocka_unit_test(splitting_an_index_and_joining_it_leaves_no_trace),
        cmocka_unit_test(halving_twice_is_dividing_by_four),
        cmocka_unit_test(a_lane_comes_out_of_a_division),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
