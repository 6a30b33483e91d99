#include "support/test.h"

#include "support/build.h"

static void assert_refused(TestGraph *g, fusecl_status status, const char *message)
{
    fusecl_model *model;
    fusecl_error error;
    assert_int_equal(fusecl_builder_finish(g->builder, &model, &error), status);
    assert_null(model);
    assert_contains(error.message, message);
    g_free(g);
}

TEST(nodes_keep_their_edges_and_attributes)
{
    TestGraph *g = g_new(19);
    const char *x = g_input(g, "float32[n=2,3]");
    const char **y = g_op_n(g, 2, "my.domain::Op", "i=-3 f=[0.5,2] s='a b' t=<float16[2] = 1 -2.5>", x, NULL,
                            g_ints(g, 4, 5));
    g_output(g, g_op(g, "Relu", "", y[1]));
    const Graph *graph = &g_model(g)->graph;

    const Node *op = graph->nodes.at[0], *relu = graph->nodes.at[1];
    assert_string_equal(op->domain, "my.domain");
    assert_int_equal(op->opset, 1);
    assert_ptr_equal(op->inputs.at[0], graph->inputs.at[0]);
    assert_null(op->inputs.at[1]);
    assert_memory_equal(op->inputs.at[2]->constant->data, ((int64_t[]){4, 5}), 16);
    assert_int_equal(node_attribute(op, "i")->ints[0], -3);
    assert_memory_equal(node_attribute(op, "f")->floats, ((float[]){0.5F, 2}), 8);
    assert_string_equal(node_attribute(op, "s")->strings[0], "a b");
    assert_memory_equal(node_attribute(op, "t")->tensor->data, ((uint16_t[]){0x3C00, 0xC100}), 4);
    assert_null(node_attribute(op, "absent"));

    assert_string_equal(relu->name, "Relu_1");
    assert_int_equal(relu->opset, 19);
    assert_ptr_equal(relu->inputs.at[0], op->outputs.at[1]);
    assert_ptr_equal(graph->outputs.at[0]->producer, relu);
    g_free(g);
}

TEST(inputs_declare_free_dimensions)
{
    TestGraph *g = g_new(19);
    g_output(g, g_input(g, "int8[batch=2,3]"));
    const fusecl_value_info *input = fusecl_model_input(g_model(g), 0);
    assert_int_equal(input->type, FUSECL_INT8);
    assert_memory_equal(input->dims, ((int64_t[]){-1, 3}), 16);
    assert_string_equal(input->dim_names[0], "batch");
    assert_null(input->dim_names[1]);
    assert_null(fusecl_model_input(g_model(g), 1));
    g_free(g);
}

TEST(the_first_failure_is_the_one_reported)
{
    TestGraph *g = g_new(19);
    g_output(g, g_op(g, "Relu", "", "missing"));
    g_output(g, "other");
    assert_refused(g, FUSECL_INVALID_MODEL, "node 'Relu_0': the value 'missing' is not defined");
}

TEST(mistakes_are_named)
{
    assert_refused(g_new(19), FUSECL_INVALID_MODEL, "no outputs");

    TestGraph *g = g_new(19);
    fusecl_builder_add_input(g->builder, g_input(g, "bool[]"), FUSECL_BOOL, 0, NULL, NULL);
    assert_refused(g, FUSECL_INVALID_MODEL, "defined twice");

    g = g_new(19);
    g_output(g, g_op(g, "Elu", "alpha=1.0 alpha=2.0", g_scalar(g, 1)));
    assert_refused(g, FUSECL_INVALID_MODEL, "'alpha' is given twice");

    g = g_new(19);
    fusecl_builder_set_ints(g->builder, "axis", (int64_t[]){1}, 1);
    assert_refused(g, FUSECL_INVALID_ARGUMENT, "before any node");

    g = g_new(19);
    fusecl_builder_add_constant(g->builder, "w", FUSECL_FLOAT32, 1, (int64_t[]){2}, NULL);
    assert_refused(g, FUSECL_INVALID_ARGUMENT, "constant 'w': `data` is NULL");

    g = g_new(19);
    g_output(g, g_scalar(g, 1));
    g_model(g);
    g_output(g, "ignored");
    assert_refused(g, FUSECL_INVALID_ARGUMENT, "already");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nodes_keep_their_edges_and_attributes),
        cmocka_unit_test(inputs_declare_free_dimensions),
        cmocka_unit_test(the_first_failure_is_the_one_reported),
        cmocka_unit_test(mistakes_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
