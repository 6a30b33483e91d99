/* Which operators a backend gets, and how it is shown them. No kernel is compiled. */
#include "base/table.h"
#include "partition/spy.h"

/* Each operator reads the one before it. The input is v0. */
#define CHAIN(...) chain((const char *[]){__VA_ARGS__, NULL})

static TestGraph *chain(const char *const *ops)
{
    TestGraph *g = g_new(21);
    const char *x = g_input(g, "float32[4,4]");
    for (; *ops; ops++)
        x = g_op(g, *ops, "", x);
    g_output(g, x);
    return g;
}

/* v3 = MatMul(v0, v1), v4 = Add(v2, v3), v5 = Relu(v4). */
static TestGraph *dense(bool constant_bias)
{
    TestGraph *g = g_new(21);
    const char *x = g_input(g, "float32[4,4]"), *w = g_weight(g, "float32[4,4]");
    const char *bias = constant_bias ? g_weight(g, "float32[4]") : g_input(g, "float32[4]");
    const char *product = g_op(g, "MatMul", "", x, w);
    g_output(g, g_op(g, "Relu", "", g_op(g, "Add", "", bias, product)));
    return g;
}

/* ---- Claiming ---- */

TEST(patterns_have_wildcards_constants_and_commuted_inputs)
{
    const fusecl_pattern entry = {"p", "Add(MatMul(*, const), const)", NULL};
    assert_regions(dense(true), "{v0 v1 v2: p[MatMul_0 Add_1]: v4}", PATTERNS(entry));
    assert_regions(dense(false), "", PATTERNS(entry));
    assert_regions(dense(true), "", PATTERNS({"p", "MatMul(const, *)", NULL}));
    assert_regions(dense(true), "", PATTERNS({"p", "MatMul(*)", NULL}));
    assert_regions(dense(true), "{v0 v1: p[MatMul_0]: v3}", PATTERNS({"p", "MatMul(*, ...)", NULL}));
    assert_regions(dense(true), "", PATTERNS({"p", "other::MatMul", NULL}));
}

TEST(patterns_have_optional_and_alternative_parts)
{
    const fusecl_pattern entry = {"p", "Relu?(Exp(Neg | Abs))", NULL};
    assert_regions(CHAIN("Neg", "Exp", "Relu"), "{v0: p[Neg_0 Exp_1 Relu_2]: v3}", PATTERNS(entry));
    assert_regions(CHAIN("Abs", "Exp", "Sin"), "{v0: p[Abs_0 Exp_1]: v2}", PATTERNS(entry));
    assert_regions(CHAIN("Sin", "Exp", "Relu"), "", PATTERNS(entry));
}

static bool check_captures(const fusecl_backend_context *context, const fusecl_node *composite)
{
    const fusecl_value *weights = fusecl_node_capture(composite, "w");
    assert_string_equal(context->schedule, fusecl_device_get_info(context->device)->schedule);
    assert_string_equal(weights->name, "v1");
    assert_true(weights->data && weights->rank == 2 && weights->count == 16);
    assert_string_equal(fusecl_node_capture(composite, "product")->producer->op, "MatMul");
    assert_null(fusecl_node_capture(composite, "absent"));
    return !fusecl_node_capture(composite, "end");
}

TEST(a_check_reads_captures_and_its_refusal_tries_a_shorter_match)
{
    assert_regions(dense(true), "{v0 v1 v2: p[MatMul_0 Add_1]: v4}",
                   PATTERNS({"p", "end=Relu?(Add(product=MatMul(*, w=const), *))", check_captures}));
}

TEST(a_name_used_twice_is_one_value)
{
    TestGraph *g = g_new(21);
    const char *x = g_input(g, "float32[4]"), *y = g_input(g, "float32[4]");
    g_output(g, g_op(g, "Mul", "", g_op(g, "Sigmoid", "", x), x));
    g_output(g, g_op(g, "Mul", "", x, g_op(g, "Sigmoid", "", y)));
    assert_regions(g, "{v0: silu[Sigmoid_0 Mul_1]: v3}", PATTERNS({"silu", "Mul(x=*, Sigmoid(x=*))", NULL}));
}

TEST(earlier_entries_win)
{
    const fusecl_pattern first = {"a", "Exp(Neg)", NULL}, second = {"b", "Relu(Exp)", NULL};
    assert_regions(CHAIN("Neg", "Exp", "Relu"), "{v0: a[Neg_0 Exp_1]: v2}", PATTERNS(first, second));
    assert_regions(CHAIN("Neg", "Exp", "Relu"), "{v1: b[Exp_1 Relu_2]: v3}", PATTERNS(second, first));
    assert_regions(CHAIN("Neg", "Exp", "Relu"), "{v0: a[Neg_0 Exp_1] Relu_2: v3}", PATTERNS(first),
                   OPERATORS({.op = "Exp"}, {.op = "Relu"}));
}

static bool is_steep(const fusecl_backend_context *context, const fusecl_node *node)
{
    (void)context;
    const fusecl_attribute *alpha = fusecl_node_attribute(node, "alpha");
    return alpha && alpha->count == 1 && !alpha->ints && alpha->floats[0] > 0.25f;
}

TEST(a_predicate_reads_attributes)
{
    TestGraph *g = g_new(21);
    const char *x = g_op(g, "LeakyRelu", "alpha=0.1", g_input(g, "float32[4]"));
    g_output(g, g_op(g, "LeakyRelu", "", g_op(g, "LeakyRelu", "alpha=0.5", x)));
    assert_regions(g, "{v1: LeakyRelu_1: v2}", OPERATORS({.op = "LeakyRelu", .supports = is_steep}));
}

TEST(a_malformed_backend_is_refused)
{
    static const char *const CASES[][2] = {
        {"Add(*, *", "backend 'spy', pattern 'p': expected ')' at character 9"},
        {"Add(*,)", "expected an operator"},
        {"Relu?", "an input for the optional operator"},
        {"Relu Relu", "expected the end"},
        {NULL, "no name or no text"},
    };
    TestSession *s = s_new(CHAIN("Neg"), NULL);
    fusecl_model *model = g_model(s->graph);
    fusecl_session *session;
    for (int i = 0; i < COUNT_OF(CASES); i++)
        assert_fails(fusecl_session_create(s->device, model,
                                           BACKENDS(SPY(s->graph, PATTERNS({"p", CASES[i][0], NULL}))),
                                           &session, &error),
                     FUSECL_INVALID_ARGUMENT, CASES[i][1]);
    char deep[1000] = "";
    memset(deep, '(', sizeof deep - 1);
    assert_fails(fusecl_session_create(s->device, model, BACKENDS(SPY(s->graph, PATTERNS({"p", deep, NULL}))),
                                       &session, &error),
                 FUSECL_INVALID_ARGUMENT, "limit");
    assert_fails(fusecl_session_create(s->device, model, BACKENDS(NULL), &session, &error),
                 FUSECL_INVALID_ARGUMENT, "NULL");
    assert_fails(fusecl_session_create(s->device, model,
                                       BACKENDS(FUSECL_OPTIONS(fusecl_backend, .name = "b")), &session,
                                       &error),
                 FUSECL_INVALID_ARGUMENT, "`enqueue` is NULL");
    s_free(s);
}

/* ---- Intermediates that are wanted elsewhere ---- */

static TestGraph *shared_intermediate(bool renamed, const char *reader)
{
    TestGraph *g = g_new(21);
    const char *x = g_op(g, "Neg", "", g_input(g, "float32[4]"));
    g_output(g, g_op(g, "Exp", "", x));
    x = renamed ? g_op(g, "Identity", "", x) : x;
    g_output(g, reader ? g_op(g, reader, "", x) : x);
    return g;
}

TEST(a_match_whose_intermediate_is_wanted_gives_way_to_a_shorter_one)
{
    const fusecl_pattern whole = {"whole", "Exp(Neg)", NULL}, part = {"part", "Exp", NULL};
    for (int renamed = 0; renamed < 2; renamed++) {
        assert_regions(shared_intermediate(renamed, NULL), "{v1: part[Exp_1]: v2}", PATTERNS(whole, part));
        assert_regions(shared_intermediate(renamed, "Sin"), "{v1: part[Exp_1]: v2}", PATTERNS(whole, part));
        assert_regions(shared_intermediate(renamed, "Sin"), "{v1: p[Exp_1]: v2}",
                       PATTERNS({"p", "Exp(Neg?(*))", NULL}));
    }
    assert_regions(CHAIN("Neg", "Identity", "Exp", "Identity"), "{v0: whole[Neg_0 Exp_2]: v3}",
                   PATTERNS(whole, part));
}

TEST(an_intermediate_cannot_also_be_an_input)
{
    TestGraph *g = g_new(21);
    const char *x = g_op(g, "Neg", "", g_input(g, "float32[4]"));
    g_output(g, g_op(g, "Sub", "", x, x));
    assert_regions(g, "", PATTERNS({"p", "Sub(Neg, *)", NULL}));
}

/* ---- Merging ---- */

static TestGraph *diamond(void)
{
    TestGraph *g = g_new(21);
    const char *x = g_op(g, "Exp", "", g_op(g, "Neg", "", g_input(g, "float32[4]")));
    const char *side = g_op(g, "Sin", "", x);
    g_output(g, g_op(g, "Add", "", x, side));
    return g;
}

TEST(neighbours_merge_unless_that_makes_a_cycle)
{
    assert_regions(diamond(), "{v0: Neg_0 Exp_1 Sin_2 Add_3: v4}",
                   OPERATORS({.op = "Neg"}, {.op = "Exp"}, {.op = "Sin"}, {.op = "Add"}));
    assert_regions(diamond(), "{v0: Neg_0 Exp_1: v2} {v2 v3: Add_3: v4}",
                   OPERATORS({.op = "Neg"}, {.op = "Exp"}, {.op = "Add"}));
    assert_regions(diamond(), "{v0: Neg_0: v1} {v1: Exp_1: v2}", OPERATORS({.op = "Neg"}, {.op = "Exp"}),
                   .no_merge = true);
}

/* Each pair could merge alone, but the two regions would wait for each other. */
TEST(two_backends_make_no_cycle_between_them)
{
    TestGraph *g = g_new(21);
    const char *x = g_input(g, "float32[4]"), *a = g_op(g, "Neg", "", x), *b = g_op(g, "Exp", "", x);
    g_output(g, g_op(g, "Add", "", a, b));
    g_output(g, g_op(g, "Mul", "", a, b));
    TestSession *s = s_new(g, BACKENDS(SPY(g, .name = "a", OPERATORS({.op = "Neg"}, {.op = "Add"})),
                                       SPY(g, .name = "b", OPERATORS({.op = "Exp"}, {.op = "Mul"}))));
    assert_true(s_plan(s)->step_count >= 3);
    s_free(s);
}

enum { RANDOM_NODES = 24 };

static TestGraph *random_graph(uint64_t seed)
{
    static const char *const OPS[] = {"Add", "Mul", "Sub", "Max", "Sin", "Cos", "Identity"};
    TestGraph *g = g_new(21);
    const char *values[RANDOM_NODES + 1] = {g_input(g, "float32[4]")};
    bool is_read[RANDOM_NODES + 1] = {0};
    for (int n = 1; n <= RANDOM_NODES; n++) {
        uint64_t bits = hash_mix(seed, (uint64_t)n);
        int op = (int)(bits % COUNT_OF(OPS)), a = n - 1 - (int)((bits >> 16) % (n < 3 ? n : 3));
        int b = op < 4 ? (int)((bits >> 32) % n) : a;
        values[n] = g_node(g, 1, OPS[op], "", op < 4 ? 2 : 1, (const char *[]){values[a], values[b]})[0];
        is_read[a] = is_read[b] = true;
    }
    for (int n = 1; n <= RANDOM_NODES; n++)
        if (!is_read[n])
            g_output(g, values[n]);
    return g;
}

static void assert_reads_follow_writes(const fusecl_plan *plan)
{
    bool written[8 * RANDOM_NODES] = {0};
    for (size_t s = 0; s < plan->step_count; s++)
        for (int writes = 0; writes < 2; writes++)
            for (size_t i = 0; i < plan->steps[s]->value_count; i++) {
                const fusecl_step_value *value = plan->steps[s]->values[i];
                assert_true(value->buffer < COUNT_OF(written));
                if (value->written && writes)
                    written[value->buffer] = true;
                if (!value->written && !writes && !strcmp(value->role, "activation"))
                    assert_true(written[value->buffer]);
            }
}

TEST(patterns_and_predicates_give_the_same_acyclic_regions)
{
    fusecl_device *device;
    assert_ok(fusecl_device_open(NULL, &device, &error));
    for (uint64_t seed = 0; seed < (test_is_full() ? 5000 : 200); seed++) {
        TestGraph *g = random_graph(seed), *h = random_graph(seed);
        const fusecl_backend *rival = SPY(g, .name = "rival", OPERATORS({.op = "Sub"}, {.op = "Cos"}));
        const fusecl_backend *by_predicate = SPY(g, OPERATORS({.op = "Add"}, {.op = "Mul"}, {.op = "Sin"}));
        const fusecl_backend *by_pattern =
            SPY(h, PATTERNS({"p", "Sin | Mul", NULL}, {"q", "Add(*, *)", NULL}), .inline_composites = true);
        TestSession *s = s_new_on(device, g, BACKENDS(by_predicate, rival));
        TestSession *t = s_new_on(device, h, BACKENDS(by_pattern, rival));
        assert_string_equal(s_steps(s), s_steps(t));
        assert_string_equal(spy_regions(by_predicate), spy_regions(by_pattern));
        assert_reads_follow_writes(s_plan(s));
        s_free(t);
        s_free(s);
    }
    fusecl_device_release(device);
}

TEST(one_operator_is_a_region_unless_a_minimum_is_set)
{
    assert_regions(CHAIN("Exp"), "{v0: Exp_0: v1}", OPERATORS({.op = "Exp"}));
    assert_regions(CHAIN("Exp", "Sin", "Exp", "Exp"), "{v0: Exp_0: v1} {v2: Exp_2 Exp_3: v4}",
                   OPERATORS({.op = "Exp"}));
    assert_regions(CHAIN("Exp", "Sin", "Exp", "Exp"), "{v2: Exp_2 Exp_3: v4}", OPERATORS({.op = "Exp"}),
                   .min_region_size = 2);
}

/* ---- Composites ---- */

TEST(inlining_undoes_matching_for_that_backend_alone)
{
    TestGraph *g = CHAIN("Neg", "Exp", "Neg", "Exp", "Sin", "Cos");
    const fusecl_backend *flat = SPY(g, PATTERNS({"p", "Exp(Neg)", NULL}), .inline_composites = true);
    const fusecl_backend *nested = SPY(g, PATTERNS({"q", "Cos(Sin)", NULL}));
    TestSession *s = s_new(g, BACKENDS(flat, nested));
    assert_string_equal(s_steps(s), "spy(Neg_0 Exp_1 Neg_2 Exp_3) spy(Sin_4 Cos_5)");
    assert_string_equal(spy_regions(flat), "{v0: Neg_0 Exp_1 Neg_2 Exp_3: v4}");
    assert_string_equal(spy_regions(nested), "{v4: q[Sin_4 Cos_5]: v6}");
    s_free(s);
    assert_regions(CHAIN("Neg", "Exp", "Neg", "Exp"), "{v0: p[Neg_0 Exp_1] p[Neg_2 Exp_3]: v4}",
                   PATTERNS({"p", "Exp(Neg)", NULL}));
}

TEST(arithmetic_on_shapes_stays_with_fusecl)
{
    TestGraph *g = g_new(21);
    const char *x = g_input(g, "float32[n=2,6]"), *shape = g_op(g, "Shape", "", x);
    const char *target = g_op(g, "Add", "", shape, g_ints(g, 1, -2));
    const char *y = g_op(g, "Reshape", "", x, target);
    g_output(g, g_op(g, "Add", "", y, y));
    assert_regions(g, "{v4: Add_3: v5}", OPERATORS({.op = "Add"}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_have_wildcards_constants_and_commuted_inputs),
        cmocka_unit_test(patterns_have_optional_and_alternative_parts),
        cmocka_unit_test(a_check_reads_captures_and_its_refusal_tries_a_shorter_match),
        cmocka_unit_test(a_name_used_twice_is_one_value),
        cmocka_unit_test(earlier_entries_win),
        cmocka_unit_test(a_predicate_reads_attributes),
        cmocka_unit_test(a_malformed_backend_is_refused),
        cmocka_unit_test(a_match_whose_intermediate_is_wanted_gives_way_to_a_shorter_one),
        cmocka_unit_test(an_intermediate_cannot_also_be_an_input),
        cmocka_unit_test(neighbours_merge_unless_that_makes_a_cycle),
        cmocka_unit_test(two_backends_make_no_cycle_between_them),
        cmocka_unit_test(patterns_and_predicates_give_the_same_acyclic_regions),
        cmocka_unit_test(one_operator_is_a_region_unless_a_minimum_is_set),
        cmocka_unit_test(inlining_undoes_matching_for_that_backend_alone),
        cmocka_unit_test(arithmetic_on_shapes_stays_with_fusecl),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
