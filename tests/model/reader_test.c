/* The bare numbers are those of the fields in onnx.proto. The tests run in a folder of their own. */
#include "support/test.h"

#include "model/model.h"
#include "support/proto.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static fusecl_model *model;
static fusecl_error error;

/* ---- Writing models ---- */

static Bytes node_in(int field, const char *op, const char *inputs, const char *outputs, Bytes rest)
{
    return MESSAGE(field, proto_words(1, inputs), proto_words(2, outputs), proto_string(4, op), rest);
}

#define NODE(op, inputs, outputs, ...) node_in(1, op, inputs, outputs, CAT(__VA_ARGS__))
#define BODY_NODE(op, inputs, outputs, ...) node_in(7, op, inputs, outputs, CAT(__VA_ARGS__))
#define ATTRIBUTE(name, ...) MESSAGE(5, proto_string(1, name), __VA_ARGS__)
#define SUBGRAPH(name, ...) ATTRIBUTE(name, proto_int(20, 5), MESSAGE(6, __VA_ARGS__))
#define REFERENCE(name, target) ATTRIBUTE(name, proto_string(21, target))
#define LOCAL proto_string(7, "local")
#define FUNCTION(name, inputs, outputs, ...)                                              \
    MESSAGE(25, proto_string(1, name), proto_string(10, "local"), proto_words(4, inputs), \
            proto_words(5, outputs), __VA_ARGS__)
#define MODEL(...) CAT(proto_int(1, 8), MESSAGE(7, __VA_ARGS__), MESSAGE(8, proto_int(2, 17)))

static Bytes typed_input(const char *name, Bytes type)
{
    return MESSAGE(11, proto_string(1, name), MESSAGE(2, type));
}

static Bytes input(const char *name)
{
    return typed_input(name, MESSAGE(1, proto_int(1, FUSECL_FLOAT32)));
}

static Bytes output(const char *name)
{
    return MESSAGE(12, proto_string(1, name));
}

static Bytes tensor(const char *name, Type type, Bytes elements)
{
    return CAT(proto_string(8, name), proto_int(1, (int64_t)elements.size * 8 / fusecl_type_bits(type)),
               proto_int(2, type), proto_bytes(9, elements));
}

static Bytes external_model(const char *location, const char *offset)
{
    return MODEL(MESSAGE(5, proto_string(8, "w"), proto_int(1, 2), proto_int(2, FUSECL_UINT8),
                         proto_int(14, 1),
                         MESSAGE(13, proto_string(1, "location"), proto_string(2, location)),
                         MESSAGE(13, proto_string(1, "offset"), proto_string(2, offset))),
                 output("w"));
}

static Bytes sparse_model(int64_t rows, Bytes indices)
{
    return MODEL(MESSAGE(15, MESSAGE(1, tensor("w", FUSECL_INT16, ARRAY(int16_t, 7, -8))),
                         MESSAGE(2, indices), proto_int(3, rows), proto_int(3, 3)),
                 output("w"));
}

/* One of each thing that the reader knows. */
static Bytes varied_model(void)
{
    Bytes shape = MESSAGE(2, MESSAGE(1, proto_string(2, "n")), MESSAGE(1, proto_int(1, 2)));
    return CAT(
        FUNCTION("F", "a", "b", BODY_NODE("Elu", "a", "b", REFERENCE("alpha", "slope"))),
        MODEL(typed_input("x", MESSAGE(1, proto_int(1, FUSECL_FLOAT32), shape)),
              MESSAGE(5, tensor("w", FUSECL_FLOAT32, ARRAY(float, 1, 2))),
              MESSAGE(15, MESSAGE(1, tensor("s", FUSECL_INT8, ARRAY(int8_t, 1))),
                      MESSAGE(2, tensor("", FUSECL_INT64, ARRAY(int64_t, 2))), proto_int(3, 4)),
              NODE("If", "c", "z", SUBGRAPH("then_branch", NODE("Add", "y w", "t", NOTHING), output("t"))),
              NODE("Constant", "", "c", ATTRIBUTE("value_int", proto_int(3, 1))),
              NODE("F", "x", "y", LOCAL, ATTRIBUTE("slope", proto_float(2, 0.5F))), output("z")));
}

/* ---- Reading them ---- */

static void write_file(const char *path, Bytes bytes)
{
    unlink(path);
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes.at, 1, bytes.size, file), bytes.size);
    assert_int_equal(fclose(file), 0);
}

static fusecl_status try_load(Bytes bytes)
{
    fusecl_model_release(model);
    write_file("models/m.onnx", bytes);
    return fusecl_model_load("models/m.onnx", NULL, &model, &error);
}

static const Graph *load(Bytes bytes)
{
    if (try_load(bytes))
        fail_msg("%s", error.message);
    return &model->graph;
}

static void assert_refused(Bytes bytes, const char *message)
{
    assert_int_not_equal(try_load(bytes), FUSECL_OK);
    assert_null(model);
    assert_contains(error.message, "models/m.onnx: ");
    assert_contains(error.message, message);
}

static void assert_ops(const Graph *graph, const char *expected)
{
    char ops[200] = "";
    for (int i = 0; i < graph->nodes.count; i++)
        snprintf(ops + strlen(ops), sizeof ops - strlen(ops), "%s%s", i ? " " : "", graph->nodes.at[i]->op);
    assert_string_equal(ops, expected);
}

/* ---- Tests ---- */

TEST(declared_shapes_tell_a_scalar_from_an_unknown_rank)
{
    Bytes dims = CAT(MESSAGE(1, proto_string(2, "n")), MESSAGE(1, proto_int(1, 0)), MESSAGE(1, NOTHING),
                     MESSAGE(1, proto_int(1, -7)));
    load(MODEL(input("a"), typed_input("b", MESSAGE(1, proto_int(1, FUSECL_BOOL), MESSAGE(2, NOTHING))),
               typed_input("c", MESSAGE(1, proto_int(1, FUSECL_INT8), MESSAGE(2, dims))), output("a")));
    assert_int_equal(fusecl_model_input(model, 0)->rank, -1);
    assert_int_equal(fusecl_model_input(model, 1)->rank, 0);
    const fusecl_value_info *c = fusecl_model_input(model, 2);
    assert_memory_equal(c->dims, ((int64_t[]){-1, 0, -1, -1}), 32);
    assert_string_equal(c->dim_names[0], "n");
    assert_null(c->dim_names[2]);
}

TEST(inputs_with_an_initializer_come_last)
{
    const Graph *graph = load(
        MODEL(input("w"), input("x"), MESSAGE(5, tensor("w", FUSECL_FLOAT32, ARRAY(float, 3))), output("w")));
    assert_string_equal(graph->inputs.at[0]->info.name, "x");
    assert_false(graph->inputs.at[0]->info.has_default);
    assert_true(graph->inputs.at[1]->info.has_default);
    assert_memory_equal(graph->inputs.at[1]->constant->data, &(float){3}, 4);
}

TEST(a_graph_written_in_two_parts_is_merged)
{
    assert_ops(load(CAT(MODEL(input("x"), NODE("Abs", "x", "y", NOTHING)),
                        MESSAGE(7, NODE("Neg", "y", "z", proto_string(7, "ai.onnx")), output("z")))),
               "Abs Neg");
    assert_string_equal(model->graph.nodes.at[1]->domain, "");
    assert_int_equal(model->graph.nodes.at[1]->opset, 17);
}

TEST(constant_nodes_become_edges)
{
    const Graph *graph = load(
        MODEL(NODE("Constant", "", "a",
                   ATTRIBUTE("value", MESSAGE(5, tensor("", FUSECL_INT8, ARRAY(int8_t, 1, 2))))),
              NODE("Constant", "", "b", ATTRIBUTE("value_float", proto_int(20, 1), proto_float(2, 1.5F))),
              NODE("Constant", "", "c", ATTRIBUTE("value_ints", proto_int(20, 7), proto_int(8, -4))),
              NODE("Op", "a - b c", "y -", NOTHING), output("y")));
    assert_ops(graph, "Op");
    Edge **inputs = graph->nodes.at[0]->inputs.at;
    assert_memory_equal(inputs[0]->constant->data, "\1\2", 2);
    assert_null(inputs[1]);
    assert_int_equal(inputs[2]->constant->rank, 0);
    assert_memory_equal(inputs[2]->constant->data, &(float){1.5F}, 4);
    assert_int_equal(inputs[3]->constant->rank, 1);
    assert_memory_equal(inputs[3]->constant->data, &(int64_t){-4}, 8);
    assert_null(graph->nodes.at[0]->outputs.at[1]);
}

TEST(a_long_chain_in_reverse_is_sorted)
{
    enum { LENGTH = 100000 };
    Bytes one = NODE("Neg", "v000000", "v000000", NOTHING);
    char *chain = malloc(LENGTH * one.size);
    for (int i = 0; i < LENGTH; i++) {
        char *node = memcpy(chain + i * one.size, one.at, one.size), digits[24];
        snprintf(digits, sizeof digits, "%06d%06d", LENGTH - 1 - i, LENGTH - i);
        memcpy(node + 5, digits, 6);
        memcpy(node + 14, digits + 6, 6);
    }
    const Graph *graph = load(MODEL(input("v000000"), {chain, LENGTH * one.size}, output("v100000")));
    free(chain);
    assert_int_equal(graph->nodes.count, LENGTH);
    for (int i = 1; i < LENGTH; i++)
        assert_ptr_equal(graph->nodes.at[i]->inputs.at[0]->producer, graph->nodes.at[i - 1]);
}

TEST(captures_pass_through_subgraphs_and_order_the_nodes)
{
    Bytes inner = SUBGRAPH("body", NODE("Sum", "late own late", "t", NOTHING), output("t"), output("x"));
    Bytes outer = SUBGRAPH("body", input("own"), NODE("Inner", "", "u", inner), output("u"));
    const Graph *graph = load(
        MODEL(input("x"), NODE("Outer", "", "y", outer), NODE("Abs", "x", "late", NOTHING), output("y")));
    assert_ops(graph, "Abs Outer");
    const Node *node = graph->nodes.at[1];
    assert_int_equal(node->captures.count, 2);
    assert_string_equal(node->captures.at[0]->info.name, "late");
    assert_string_equal(node->captures.at[1]->info.name, "x");
    assert_int_equal(node_attribute(node, "body")->graph->nodes.at[0]->captures.count, 3);
}

TEST(functions_take_attributes_defaults_and_their_own_opset)
{
    Bytes inner =
        FUNCTION("Inner", "a", "b", MESSAGE(9, proto_int(2, 13)),
                 MESSAGE(11, proto_string(1, "slope"), proto_float(2, 0.25F)),
                 BODY_NODE("Elu", "a", "b", REFERENCE("alpha", "slope"), REFERENCE("beta", "absent")));
    Bytes outer = FUNCTION("Outer", "a", "b", BODY_NODE("Inner", "a", "b", LOCAL, REFERENCE("slope", "k")));
    const Graph *graph =
        load(CAT(MODEL(input("a"), NODE("Outer", "a", "b", LOCAL, ATTRIBUTE("k", proto_float(2, 2))),
                       NODE("Outer", "b", "c", LOCAL), output("c")),
                 inner, outer));
    assert_ops(graph, "Elu Elu");
    const Node *given = graph->nodes.at[0], *defaulted = graph->nodes.at[1];
    assert_true(node_attribute(given, "alpha")->floats[0] == 2);
    assert_true(node_attribute(defaulted, "alpha")->floats[0] == 0.25F);
    assert_null(node_attribute(given, "beta"));
    assert_int_equal(given->opset, 13);
    assert_ptr_equal(defaulted->inputs.at[0]->producer, given);
    assert_ptr_equal(graph->outputs.at[0]->producer, defaulted);
}

TEST(a_function_may_return_its_input_or_a_value_twice)
{
    const Graph *graph =
        load(CAT(MODEL(input("x"), NODE("F", "x", "p q r", LOCAL), output("q"), output("r")),
                 FUNCTION("F", "a optional", "b b a", BODY_NODE("Clip", "a optional", "b", NOTHING))));
    assert_ops(graph, "Clip Identity Identity");
    assert_null(graph->nodes.at[0]->inputs.at[1]);
    assert_ptr_equal(graph->outputs.at[0]->producer->inputs.at[0]->producer, graph->nodes.at[0]);
    assert_ptr_equal(graph->outputs.at[1]->producer->inputs.at[0], graph->inputs.at[0]);
}

TEST(external_data_is_found_beside_the_model_and_through_links)
{
    write_file("models/blob", LITERAL("abcd"));
    assert_int_equal(symlink("../models/blob", "models/weights"), 0);
    assert_memory_equal(load(external_model("weights", "2"))->outputs.at[0]->constant->data, "cd", 2);

    assert_refused(external_model("weights", "3"), "needs 2 bytes at offset 3");
    assert_refused(external_model("weights", "99999999999999999999"), "has only 4");
    assert_refused(external_model("weights", "-1"), "offset of its external data is '-1'");
    assert_refused(external_model("absent", "0"),
                   "initializer 'w': external data models/absent: cannot read");
    assert_refused(external_model("../blob", "0"), "inside the model's folder");
    assert_refused(external_model("/blob", "0"), "inside the model's folder");
}

TEST(sparse_initializers_are_made_dense)
{
    const int16_t dense[] = {0, 7, 0, 0, 0, -8};
    Bytes flat = tensor("", FUSECL_INT64, ARRAY(int64_t, 1, 5));
    Bytes rows = CAT(proto_int(1, 2), proto_int(1, 2), proto_int(2, FUSECL_INT64),
                     MESSAGE(9, ARRAY(int64_t, 0, 1, 1, 2)));
    assert_memory_equal(load(sparse_model(2, flat))->outputs.at[0]->constant->data, dense, sizeof dense);
    assert_memory_equal(load(sparse_model(2, rows))->outputs.at[0]->constant->data, dense, sizeof dense);
    assert_refused(sparse_model(1, flat), "index 5 is out of range");
    assert_refused(sparse_model(1LL << 32, flat), "limit of 512 MiB");
}

TEST(broken_graphs_are_refused_by_name)
{
    assert_refused(MODEL(NODE("Neg", "b", "a", NOTHING), NODE("Abs", "a", "b", NOTHING), output("a")),
                   "cycle");
    assert_refused(MODEL(NODE("If", "", "a", SUBGRAPH("body", output("a"))), output("a")), "cycle");
    assert_refused(MODEL(NODE("Neg", "q", "a", NOTHING), output("a")),
                   "node 'Neg_0': the value 'q' is not defined");
    assert_refused(MODEL(input("a"), NODE("Neg", "a", "a", NOTHING), output("a")), "'a' is defined twice");
    assert_refused(MODEL(input("a")), "no outputs");
    assert_refused(MODEL(NODE("Op", "", "a", LOCAL), output("a")), "no opset for the domain 'local'");
    assert_refused(MODEL(MESSAGE(11, MESSAGE(1, LITERAL("a\0b")))), "NUL");
    assert_refused(CAT(MODEL(NODE("F", "", "a", LOCAL), output("a")), FUNCTION("F", "", "b", NOTHING)),
                   "'b' is not defined");
}

TEST(what_is_not_a_tensor_is_refused_by_name)
{
    assert_refused(MODEL(typed_input("s", MESSAGE(4, NOTHING))), "input 's': sequences");
    assert_refused(MODEL(typed_input("s", MESSAGE(5, NOTHING))), "maps");
    assert_refused(MODEL(typed_input("s", MESSAGE(9, NOTHING))), "optionals");
    assert_refused(MODEL(typed_input("s", MESSAGE(1, proto_int(1, 8)))), "string tensors");
    assert_refused(CAT(MODEL(input("a"), output("a")), MESSAGE(20, NOTHING)), "training");
}

TEST(nesting_and_expansion_are_bounded)
{
    Bytes nested = output("x");
    for (int depth = 0; depth < 100; depth++)
        nested = CAT(NODE("If", "", "y", SUBGRAPH("body", nested)), output("y"));
    assert_refused(MODEL(input("x"), nested), "deeper than the limit");

    Bytes caller = MODEL(input("x"), NODE("A", "", "", LOCAL), output("x"));
    assert_refused(CAT(caller, FUNCTION("A", "", "", BODY_NODE("A", "", "", LOCAL))), "calls itself");

    Bytes doubling = CAT(caller, FUNCTION("z", "", "", NOTHING));
    for (char name[] = "A", next[] = "B"; *name < 'z'; ++*name, ++*next) {
        Bytes call = BODY_NODE(next, "", "", LOCAL);
        doubling = CAT(doubling, FUNCTION(name, "", "", call, call));
    }
    assert_refused(doubling, "expand past the limit");
}

TEST(other_kinds_of_file_are_named)
{
    assert_refused(NOTHING, "empty");
    assert_refused(LITERAL("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull");
    assert_refused(LITERAL("\x1c\0\0\0TFL3\x14\0"), "TFLite");
    assert_refused(LITERAL("PK\3\4\0\0"), "PyTorch");
    assert_refused(LITERAL("\x08\1\0\0\0\0\0\0{\"weight\":"), "safetensors");
    assert_refused(LITERAL("Hello, world"), "not an ONNX model");

    assert_int_equal(fusecl_model_load("absent.onnx", NULL, &model, &error), FUSECL_IO_ERROR);
    assert_contains(error.message, "absent.onnx: cannot read the file");
    assert_int_equal(fusecl_model_load("models", NULL, &model, &error), FUSECL_IO_ERROR);
}

TEST(a_file_cut_at_any_length_is_refused)
{
    Bytes whole = varied_model();
    assert_ops(load(whole), "Elu If");
    for (size_t size = 1; size < whole.size; size++) {
        assert_int_equal(try_load((Bytes){whole.at, size}), FUSECL_INVALID_MODEL);
        assert_true(strstr(error.message, "truncated") || strstr(error.message, "not an ONNX model"));
    }
}

TEST(a_flipped_bit_gives_a_refusal_or_a_sound_graph)
{
    Bytes bytes = varied_model();
    for (size_t bit = 0; bit < 8 * bytes.size; bit++) {
        ((char *)bytes.at)[bit / 8] ^= 1 << bit % 8;
        if (try_load(bytes))
            assert_contains(error.message, "models/m.onnx: ");
        for (int i = 0; model && i < model->graph.outputs.count; i++) {
            const Edge *edge = model->graph.outputs.at[i];
            assert_true(edge->producer || edge->constant || edge == model->graph.inputs.at[0]);
        }
        ((char *)bytes.at)[bit / 8] ^= 1 << bit % 8;
    }
}

static char folder[] = "/tmp/fusecl-XXXXXX";

static int enter_folder(void **state)
{
    (void)state;
    return !mkdtemp(folder) || chdir(folder) || mkdir("models", 0700);
}

static int remove_folder(void **state)
{
    fusecl_model_release(model);
    proto_free(state);
    return remove("models/m.onnx") | remove("models/weights") | remove("models/blob") | remove("models") |
           remove(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(declared_shapes_tell_a_scalar_from_an_unknown_rank),
        cmocka_unit_test(inputs_with_an_initializer_come_last),
        cmocka_unit_test(a_graph_written_in_two_parts_is_merged),
        cmocka_unit_test(constant_nodes_become_edges),
        cmocka_unit_test(a_long_chain_in_reverse_is_sorted),
        cmocka_unit_test(captures_pass_through_subgraphs_and_order_the_nodes),
        cmocka_unit_test(functions_take_attributes_defaults_and_their_own_opset),
        cmocka_unit_test(a_function_may_return_its_input_or_a_value_twice),
        cmocka_unit_test(external_data_is_found_beside_the_model_and_through_links),
        cmocka_unit_test(sparse_initializers_are_made_dense),
        cmocka_unit_test(broken_graphs_are_refused_by_name),
        cmocka_unit_test(what_is_not_a_tensor_is_refused_by_name),
        cmocka_unit_test(nesting_and_expansion_are_bounded),
        cmocka_unit_test(other_kinds_of_file_are_named),
        cmocka_unit_test(a_file_cut_at_any_length_is_refused),
        cmocka_unit_test(a_flipped_bit_gives_a_refusal_or_a_sound_graph),
    };
    return cmocka_run_group_tests(tests, enter_folder, remove_folder);
}
