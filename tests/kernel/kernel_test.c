/* The kernel IR by itself: where instructions go, what the verifier refuses, and what is counted. */
#include "kernel/opencl.h"
#include "support/lab.h"

/* A kernel for work-groups of 4, with an input, an output and a local array. */
typedef struct Bench {
    Kernel *k;
    Memory *in, *out, *tile;
    Inst *member;
} Bench;

static Bench open_bench(Lab *lab)
{
    Kernel *k = kernel_create(&lab->arena);
    k->group_size = 4;
    Bench b = {.k = k, .member = emit_id(k, FUSECL_INT32, ID_LOCAL)};
    b.in = kernel_add_memory(k, (Memory){SPACE_GLOBAL, .type = FUSECL_FLOAT32});
    b.out = kernel_add_memory(k, (Memory){SPACE_GLOBAL, .type = FUSECL_FLOAT32});
    b.tile =
        kernel_add_memory(k, (Memory){SPACE_LOCAL, FUSECL_FLOAT32, .count = 4, "tile", .rewritten = true});
    return b;
}

static Inst *integer(const Bench *b, int value)
{
    return emit_literal(b->k, FUSECL_INT32, (Scalar){.i = value});
}

static Inst *load(const Bench *b, Memory *memory, Inst *address)
{
    return emit_load(b->k, memory, FUSECL_FLOAT32, 1, address, false);
}

static void store(const Bench *b, Memory *memory, Inst *value)
{
    emit_store(b->k, memory, value, b->member, false);
}

static Inst *loop(const Bench *b, int turns)
{
    return open_loop(b->k, integer(b, 0), integer(b, turns), 1, turns);
}

static const char *finish(const Bench *b)
{
    close_blocks(b->k, b->k->root);
    const char *broken = kernel_verify(b->k);
    return broken ? broken : "";
}

LAB_TEST(a_value_is_made_once_in_the_outermost_block_that_it_can)
{
    Bench b = open_bench(lab);
    Inst *i = loop(&b, 8), *invariant = load(&b, b.in, b.member), *varying = load(&b, b.in, i);
    assert_ptr_equal(invariant->block, b.k->root);
    assert_ptr_equal(varying->block, b.k->block);
    assert_ptr_equal(load(&b, b.in, i), varying);
    store(&b, b.out, invariant);
    assert_string_equal(finish(&b), "");
    assert_true(kernel_count(b.k).global_loads == 1);
}

LAB_TEST(no_load_crosses_a_barrier_or_a_store)
{
    Bench b = open_bench(lab);
    Inst *first = load(&b, b.in, b.member);
    store(&b, b.tile, first);
    Inst *before = load(&b, b.tile, integer(&b, 0));
    loop(&b, 8);
    Inst *top = load(&b, b.tile, integer(&b, 0)); /* the end of the turn before has changed it */
    assert_true(top != before && top->block == b.k->block);
    emit_barrier(b.k);
    Inst *again = load(&b, b.in, b.member), *after = load(&b, b.tile, integer(&b, 0));
    assert_true(again != first && again->block == b.k->block && after != top);
    store(&b, b.tile, emit_multiply_add(b.k, top, again, after));
    assert_ptr_not_equal(load(&b, b.tile, integer(&b, 0)), after);
    assert_string_equal(finish(&b), "");
}

LAB_TEST(the_text_of_a_load_stays_above_a_later_store)
{
    Bench b = open_bench(lab);
    Inst *old = emit_map(b.k, OP_NEG, ARGS(load(&b, b.tile, b.member)));
    store(&b, b.tile, load(&b, b.in, b.member));
    store(&b, b.out, old);
    Step step = {0};
    kernel_write(b.k, &(Dialect){0}, "swap", false, &lab->arena, &step);
    assert_contains(step.source, "    float x2 = tile0[id1];\n"
                                 "    tile0[id1] = in0[id1];\n"
                                 "    out1[id1] = -x2;\n");
}

LAB_TEST(the_verifier_refuses_each_kind_of_mistake)
{
    Bench b = open_bench(lab);
    store(&b, b.out, b.member);
    assert_contains(finish(&b), "its memory holds another type");

    b = open_bench(lab);
    store(&b, b.out, emit_map(b.k, OP_ADD, ARGS(load(&b, b.in, b.member), b.member)));
    assert_contains(finish(&b), "the wrong type");

    b = open_bench(lab);
    Inst *inner = load(&b, b.in, loop(&b, 8));
    close_blocks(b.k, b.k->root);
    store(&b, b.out, inner);
    assert_contains(finish(&b), "in this block or one around it");

    b = open_bench(lab);
    open_loop(b.k, b.member, integer(&b, 8), 4, 2);
    emit_barrier(b.k);
    assert_contains(finish(&b), "may not reach it");

    b = open_bench(lab);
    Inst *early = load(&b, b.in, b.member);
    emit_barrier(b.k);
    early->after = b.k->last_barrier;
    store(&b, b.out, early);
    assert_contains(finish(&b), "risen above");

    b = open_bench(lab);
    store(&b, b.tile, load(&b, b.in, b.member));
    Inst *late = load(&b, b.tile, b.member);
    late->after = NULL;
    store(&b, b.out, late);
    assert_contains(finish(&b), "sunk below");
}

/* Each of 8 turns adds a scalar times a vector to a sum. */
static Bench dot_product(Lab *lab)
{
    Bench b = open_bench(lab);
    Memory *sum =
        emit_variable(b.k, "sum", emit_lanes(b.k, emit_literal(b.k, FUSECL_FLOAT32, (Scalar){0}), 0, 4));
    Inst *i = loop(&b, 8), *x = load(&b, b.in, i), *w = emit_load(b.k, b.in, FUSECL_FLOAT32, 4, i, false);
    emit_assign(b.k, sum, emit_multiply_add(b.k, x, w, emit_read(b.k, sum)));
    close_blocks(b.k, b.k->root);
    emit_store(b.k, b.out, emit_read(b.k, sum), integer(&b, 0), false);
    assert_string_equal(finish(&b), "");
    return b;
}

LAB_TEST(loads_multiply_adds_and_registers_are_counted)
{
    Counts counts = kernel_count(dot_product(lab).k);
    assert_true(counts.multiply_adds == 8 * 4 && counts.global_loads == 8 * 5 && !counts.local_bytes);
    assert_int_equal(counts.registers, 4 + 1 + 4 + 1); /* the sum, the operands and the counter */
}

LAB_TEST(it_prints_for_people_and_for_drivers)
{
    Text text = {.arena = &lab->arena};
    const Kernel *k = dot_product(lab).k;
    kernel_print(&text, k);
    assert_contains(text_string(&text), "%8 = loop %6 0 8 1\n"
                                        "    %9: float32 = load global0 %6\n"
                                        "    %10: float32 x 4 = load global0 %6\n"
                                        "    %11: float32 x 4 = load private3 after %3\n"
                                        "    %12: float32 x 4 = multiply_add %9 %10 %11\n");
    Step step = {0};
    kernel_write(k, &(Dialect){.fused_multiply_add = true}, "dot", false, &lab->arena, &step);
    assert_contains(step.source, "sum0 = fma((float4)(in0[i1]), vload4(0, &in0[i1]), sum0);");
}

LAB_TEST(independent_formulas_take_turns_unless_a_statement_is_among_them)
{
    for (int stores = 0; stores < 2; stores++) {
        Bench b = open_bench(lab);
        Inst *x[] = {load(&b, b.in, integer(&b, 0)), load(&b, b.in, integer(&b, 1))}, *order[4];
        int first = b.k->block->body.count;
        for (int i = 0; i < 2; i++) {
            order[i] = emit_map(b.k, OP_NEG, ARGS(x[i]));
            order[i + 2] = emit_map(b.k, OP_EXP, ARGS(order[i]));
        }
        if (stores)
            store(&b, b.out, order[3]);
        kernel_interleave(b.k, first);
        for (int i = 0; i < 4; i++)
            assert_ptr_equal(b.k->block->body.at[first + i], order[stores ? i / 2 + i % 2 * 2 : i]);
        assert_null(kernel_verify(b.k));
    }
}

LAB_TEST(an_outlined_body_is_handed_the_local_arrays_and_its_place_in_the_range)
{
    Bench b = open_bench(lab);
    b.k->group_size = 1;
    b.member = emit_id(b.k, FUSECL_INT32, ID_GLOBAL);
    store(&b, b.tile, load(&b, b.in, kernel_add_size(b.k, FUSECL_INT32, expr_dim(lab->x, 1, 1))));
    store(&b, b.out, load(&b, b.tile, integer(&b, 0)));
    Step step = {0};
    kernel_write(b.k, &(Dialect){.outlines = true}, "copy", false, &lab->arena, &step);
    assert_contains(step.source, "__attribute__((noinline))\nvoid copy_item_");
    assert_contains(step.source, "    local float *restrict tile0,\n    size_t global_id)\n");
    assert_contains(step.source, "(in0, out1, n0, tile0, get_global_id(0));\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_value_is_made_once_in_the_outermost_block_that_it_can),
        cmocka_unit_test(no_load_crosses_a_barrier_or_a_store),
        cmocka_unit_test(the_text_of_a_load_stays_above_a_later_store),
        cmocka_unit_test(the_verifier_refuses_each_kind_of_mistake),
        cmocka_unit_test(loads_multiply_adds_and_registers_are_counted),
        cmocka_unit_test(it_prints_for_people_and_for_drivers),
        cmocka_unit_test(independent_formulas_take_turns_unless_a_statement_is_among_them),
        cmocka_unit_test(an_outlined_body_is_handed_the_local_arrays_and_its_place_in_the_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
