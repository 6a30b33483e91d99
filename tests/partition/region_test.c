/* A claimed region: outlined, rewritten, given back, and run. */
#include "partition/spy.h"

#define CL(name) FUSECL_CL(context->device, name)
#define COMPILE(name)                                                                        \
    static fusecl_status name(const fusecl_backend_context *context __attribute__((unused)), \
                              fusecl_region *region __attribute__((unused)),                 \
                              fusecl_error *error __attribute__((unused)))

static TestGraph *exp_of_neg(void)
{
    TestGraph *g = g_new(21);
    g_output(g, g_op(g, "Exp", "", g_op(g, "Neg", "", g_input(g, "float32[4]"))));
    return g;
}

/* The first input goes to each output, by way of the scratch if there is any. */
static fusecl_status enqueue_copy(const fusecl_backend_context *context, const fusecl_region *region,
                                  const cl_mem *inputs, const cl_mem *outputs, cl_mem scratch,
                                  fusecl_error *error)
{
    (void)error;
    cl_command_queue queue = context->opencl->queue;
    size_t bytes = region->outputs[0]->count * sizeof(float), size = 0;
    assert_int_equal(scratch != NULL, region->scratch_bytes > 0);
    if (scratch) {
        CL(clGetMemObjectInfo)(scratch, CL_MEM_SIZE, sizeof size, &size, NULL);
        assert_int_equal(size, region->scratch_bytes);
        assert_false(CL(clEnqueueCopyBuffer)(queue, inputs[0], scratch, 0, 0, bytes, 0, NULL, NULL));
    }
    for (size_t k = 0; k < region->output_count; k++)
        assert_false(CL(clEnqueueCopyBuffer)(queue, scratch ? scratch : inputs[0], outputs[k], 0, 0, bytes, 0,
                                             NULL, NULL));
    return FUSECL_OK;
}

/* ---- Outlining ---- */

COMPILE(inspect_norm)
{
    const fusecl_node *conv = region->nodes[0], *norm = region->nodes[1];
    assert_string_equal(norm->op, "BatchNormalization");
    assert_true(fusecl_node_attribute(norm, "epsilon")->floats[0] == 0.25f);
    assert_memory_equal(conv->inputs[1]->data, ((float[]){3, 4}), 2 * sizeof(float));
    assert_memory_equal(norm->inputs[1]->data, ((float[]){5, 6}), 2 * sizeof(float));
    assert_null(conv->inputs[0]->data);
    return spy_compile(context, region, error);
}

TEST(no_pass_touches_a_region)
{
    TestGraph *g = g_new(21);
    const char *x = g_op(g, "Neg", "", g_input(g, "float32[1,1,3,3]"));
    x = g_op(g, "Conv", "", x, g_weight(g, "float32[2,1,1,1] = 3 4"));
    const char *scale = g_weight(g, "float32[2] = 5 6"), *rest = g_weight(g, "float32[2] = 1");
    g_output(g,
             g_op(g, "Relu", "", g_op(g, "BatchNormalization", "epsilon=0.25", x, scale, rest, rest, rest)));
    const fusecl_backend *spy =
        SPY(g, OPERATORS({.op = "Conv"}, {.op = "BatchNormalization"}), .compile = inspect_norm);
    TestSession *s = s_new(g, BACKENDS(spy));
    assert_string_equal(s_steps(s), "kernel(Neg_0) spy(Conv_1 BatchNormalization_2) kernel(Relu_3)");
    assert_string_equal(spy_regions(spy), "{v1 v2 v4 v5: Conv_1 BatchNormalization_2: v6}");
    s_free(s);
}

/* ---- Rewriting ---- */

/* Neg(x) as copy(x * 2) * -0.5 */
COMPILE(surround_a_copy)
{
    const fusecl_value *two = fusecl_region_add_constant(region, FUSECL_FLOAT32, 0, NULL, &(float){2});
    const fusecl_value *half = fusecl_region_add_constant(region, FUSECL_FLOAT32, 0, NULL, &(float){-0.5f});
    const fusecl_value *doubled =
        fusecl_region_add_node(region, "Mul", (const fusecl_value *[]){region->inputs[0], two}, 2);
    fusecl_region_set_inputs(region, &doubled, 1);
    fusecl_region_replace_output(
        region, 0,
        fusecl_region_add_node(region, "Mul", (const fusecl_value *[]){region->outputs[0], half}, 2));
    return FUSECL_OK;
}

TEST(nodes_that_a_backend_adds_fuse_with_their_neighbours)
{
    TestGraph *g = exp_of_neg();
    TestSession *s = s_new(
        g, BACKENDS(SPY(g, OPERATORS({.op = "Neg"}), .compile = surround_a_copy, .enqueue = enqueue_copy)));
    assert_string_equal(s_steps(s), "kernel(Neg_0) spy(Neg_0) kernel(Neg_0 Exp_1)");
    s_check(s);
    s_free(s);
}

COMPILE(read_own_output)
{
    fusecl_region_set_inputs(region, region->outputs, 1);
    assert_null(fusecl_region_add_node(region, "Abs", region->inputs, 1));
    return FUSECL_OK;
}

COMPILE(change_the_shape)
{
    fusecl_region_replace_output(region, 0,
                                 fusecl_region_add_constant(region, FUSECL_FLOAT32, 0, NULL, &(float){1}));
    return FUSECL_OK;
}

COMPILE(add_an_unknown_node)
{
    fusecl_region_add_node(region, "Frob", region->inputs, 1);
    return FUSECL_OK;
}

COMPILE(run_out_of_memory)
{
    return FUSECL_OUT_OF_MEMORY;
}

TEST(a_backend_that_fails_is_named)
{
    const struct {
        __typeof__(spy_compile) *compile;
        fusecl_status status;
        const char *words;
    } cases[] = {
        {read_own_output, FUSECL_INVALID_ARGUMENT, "backend 'spy': a region's input depends on its own"},
        {change_the_shape, FUSECL_INVALID_ARGUMENT, "replaced an output of float32[4] by float32[]"},
        {add_an_unknown_node, FUSECL_UNSUPPORTED, "Frob"},
        {run_out_of_memory, FUSECL_OUT_OF_MEMORY, "backend 'spy': it failed"},
        {NULL, FUSECL_DEVICE_ERROR, "backend 'spy': a spy runs nothing"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        TestGraph *g = exp_of_neg();
        TestSession *s =
            s_new(g, BACKENDS(SPY(g, OPERATORS({.op = "Neg"}, {.op = "Exp"}), .compile = cases[i].compile)));
        for (int attempt = 0; attempt < 2; attempt++)
            assert_fails(s_try_run(s, &error), cases[i].status, cases[i].words);
        s_free(s);
    }
}

/* ---- Declining ---- */

COMPILE(decline)
{
    fusecl_region_replace_output(region, 0, region->inputs[0]);
    strcpy(error->message, "not today");
    return FUSECL_UNSUPPORTED;
}

TEST(a_declined_region_returns_to_generated_kernels_with_its_reason)
{
    TestGraph *g = exp_of_neg();
    TestSession *s = s_new(g, BACKENDS(SPY(g, OPERATORS({.op = "Neg"}), .compile = decline)));
    assert_string_equal(s_steps(s), "kernel(Neg_0 Exp_1)");
    assert_string_equal(s_plan(s)->steps[0]->note, "spy declined: not today");
    s_check(s);
    s_free(s);
}

/* ---- Custom operators ---- */

static fusecl_status infer_twins(const fusecl_backend_context *context, const fusecl_node *node,
                                 fusecl_shape *shapes, fusecl_error *error)
{
    (void)context, (void)error;
    shapes[0] = (fusecl_shape){FUSECL_FLOAT32, 1, {(int64_t)node->inputs[0]->count}};
    shapes[1] = (fusecl_shape){FUSECL_INT32, 2, {1, (int64_t)node->inputs[0]->count}};
    return FUSECL_OK;
}

static const fusecl_operator TWINS = {.op = "test::Twins", .infer = infer_twins};

static TestGraph *twins(void)
{
    TestGraph *g = g_new(21);
    const char **both =
        g_op_n(g, 2, "test::Twins", "", g_op(g, "Identity", "", g_input(g, "float32[n=2,2] = 1 -2 0 4")));
    g_output(g, g_op(g, "Neg", "", both[0]));
    g_output(g, both[1]);
    return g;
}

COMPILE(ask_for_scratch)
{
    region->scratch_bytes = 4096;
    return FUSECL_OK;
}

TEST(a_custom_operator_states_its_types_and_gets_planned_scratch)
{
    TestGraph *g = twins();
    TestSession *s = s_new(g, BACKENDS(SPY(g, OPERATORS(TWINS), .compile = ask_for_scratch,
                                           .enqueue = enqueue_copy, .min_region_size = 2)));
    assert_string_equal(s_steps(s), "spy(Twins_1) kernel(Neg_2)");
    assert_true(s_plan(s)->activation_bytes >= 4096 + 16);
    assert_ok(s_try_run(s, &error));
    assert_tensor(s->outputs[0], g_tensor(g, "float32[4] = -1 2 0 -4"));
    assert_tensor(s->outputs[1], g_tensor(g, "int32[1,4] = 0x3F800000 0xC0000000 0 0x40800000"));

    fusecl_tensor_release(s->inputs[0]);
    s->inputs[0] = tensor_from(s->device, g_tensor(g, "float32[3,2] = 7"));
    assert_ok(s_try_run(s, &error));
    assert_tensor(s->outputs[0], g_tensor(g, "float32[6] = -7"));
    s_free(s);
}

TEST(a_custom_operator_that_nobody_runs_is_an_error)
{
    TestGraph *g = twins();
    TestSession *s = s_new(g, BACKENDS(SPY(g, OPERATORS(TWINS), .compile = decline)));
    assert_fails(s_try_run(s, &error), FUSECL_UNSUPPORTED,
                 "only a backend can run Twins, and spy declined: not today");
    fusecl_session *session;
    assert_fails(fusecl_session_create(s->device, g_model(g), NULL, &session, &error), FUSECL_UNSUPPORTED,
                 "test::Twins");
    s_free(s);
}

/* ---- Graphs that are cut at a value which only a run can tell ---- */

static int enqueues;

static fusecl_status count_enqueue(const fusecl_backend_context *context, const fusecl_region *region,
                                   const cl_mem *inputs, const cl_mem *outputs, cl_mem scratch,
                                   fusecl_error *error)
{
    enqueues++;
    return enqueue_copy(context, region, inputs, outputs, scratch, error);
}

/* On these inputs Abs is a copy. The first element of its result is the number of rows. */
TEST(each_side_of_a_cut_has_its_own_regions)
{
    TestGraph *g = g_new(21);
    const char *x = g_op(g, "Identity", "", g_op(g, "Abs", "", g_input(g, "float32[600] = 2 1 4 5 6 7")));
    const char *rows = g_op(g, "Cast", "to=7", g_op(g, "Slice", "", x, g_ints(g, 0), g_ints(g, 1)));
    const char *y = g_op(g, "Reshape", "", x, g_op(g, "Concat", "axis=0", rows, g_ints(g, -1)));
    g_output(g, g_op(g, "Abs", "", y));
    g_output(g, g_op(g, "Abs", "", x));
    TestSession *s = s_new(g, BACKENDS(SPY(g, OPERATORS({.op = "Abs"}), .enqueue = count_enqueue)));
    for (int run = 0; run < 10; run++) {
        static const int ROWS[] = {2, 3, 2, 6, 1};
        fusecl_tensor_release(s->inputs[0]);
        s->inputs[0] = tensor_from(s->device, g_tensor(g, arena_printf(&g->arena, "float32[600] = %d %d 4",
                                                                       ROWS[run % COUNT_OF(ROWS)], run)));
        enqueues = 0;
        s_check(s);
        assert_int_equal(enqueues, 3);
    }
    assert_contains(s_steps(s), "spy(Abs_0) kernel(");
    assert_contains(s_steps(s), "spy(Abs_6) spy(Abs_7)");
    s_free(s);
}

TEST(a_custom_operator_can_decide_a_shape)
{
    TestGraph *g = g_new(21);
    const char **both = g_op_n(g, 2, "test::Twins", "", g_input(g, "float32[2] = 1 2"));
    g_output(g, g_op(g, "Reshape", "", both[1], g_op(g, "Cast", "to=7", both[0])));
    TestSession *s = s_new(g, BACKENDS(SPY(g, OPERATORS(TWINS), .enqueue = enqueue_copy)));
    assert_ok(s_try_run(s, &error));
    assert_tensor(s->outputs[0], g_tensor(g, "int32[1,2] = 0x3F800000 0x40000000"));
    s_free(s);
}

/* ---- Lifetimes ---- */

static int releases, closings;

static void count_release(const fusecl_backend_context *context, const fusecl_region *region)
{
    (void)context, (void)region;
    releases++;
}

static void count_closing(cl_context context)
{
    (void)context;
    closings++;
}

TEST(each_region_is_released_once_and_each_device_closes_once)
{
    fusecl_device *device;
    assert_ok(fusecl_device_open(NULL, &device, &error));
    for (int round = 0; round < 3; round++) {
        TestGraph *g = exp_of_neg();
        TestSession *s = s_new_on(device, g,
                                  BACKENDS(SPY(g, OPERATORS({.op = "Neg"}, {.op = "Exp"}), .no_merge = true,
                                               .compile = round ? NULL : decline, .release = count_release,
                                               .device_closing = count_closing)));
        s_plan(s);
        s_plan(s);
        s_free(s);
        assert_int_equal(releases, 2 * round);
    }
    assert_int_equal(closings, 0);
    fusecl_device_release(device);
    assert_int_equal(closings, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_pass_touches_a_region),
        cmocka_unit_test(nodes_that_a_backend_adds_fuse_with_their_neighbours),
        cmocka_unit_test(a_backend_that_fails_is_named),
        cmocka_unit_test(a_declined_region_returns_to_generated_kernels_with_its_reason),
        cmocka_unit_test(a_custom_operator_states_its_types_and_gets_planned_scratch),
        cmocka_unit_test(a_custom_operator_that_nobody_runs_is_an_error),
        cmocka_unit_test(each_side_of_a_cut_has_its_own_regions),
        cmocka_unit_test(a_custom_operator_can_decide_a_shape),
        cmocka_unit_test(each_region_is_released_once_and_each_device_closes_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
