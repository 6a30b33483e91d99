/* Test graphs in a few lines:
 *
 *     TestGraph *g = g_new(21);
 *     const char *x = g_input(g, "float32[n=2,3,9,9]");
 *     g_output(g, g_op(g, "Conv", "pads=[1,1,1,1]", x, g_weight(g, "float32[8,3,3,3]")));
 *     fusecl_model *model = g_model(g);
 *     ...
 *     g_free(g);
 *
 * A value is its name. Nodes are named "Conv_0", "Relu_1" and so on, in order. A tensor is written as
 *
 *     "float32[2,3]"              seeded random elements: floats in [-1, 1), integers in [-8, 8] or [0, 8]
 *     "int64[4] in 0..9"          random within bounds, which integers can reach
 *     "float32[2,2] = 1 2 3 nan"  these elements; a shorter list repeats
 *     "float32[n=3,4]"            an input's free dimension n, with the size that it has in this test
 *
 * Floats of 8 bits or fewer are written as their bit patterns. A mistake fails the running test. */
#ifndef FUSECL_TESTS_SUPPORT_BUILD_H
#define FUSECL_TESTS_SUPPORT_BUILD_H

#include "model/model.h"

#include <fusecl/builder.h>

typedef struct TestGraph {
    Arena arena; /* freed with the graph */
    fusecl_builder *builder;
    fusecl_model *model;
    VEC(HostTensor) inputs; /* the data to run it on, in the order of its inputs */
    uint64_t seed;
    int value_count;
} TestGraph;

TestGraph *g_new(int opset);
/* Finishes the graph, if it is not yet finished. The model belongs to the graph. */
fusecl_model *g_model(TestGraph *g);
void g_free(TestGraph *g);

/* A tensor that is no part of the graph, such as an expected result. */
HostTensor g_tensor(TestGraph *g, const char *tensor);

const char *g_input(TestGraph *g, const char *tensor);
const char *g_weight(TestGraph *g, const char *tensor);
/* As above, with the elements copied from memory. */
const char *g_input_data(TestGraph *g, const char *tensor, const void *data);
const char *g_weight_data(TestGraph *g, const char *tensor, const void *data);
/* Constants: a float32 of rank 0, and an int64 of rank 1. */
const char *g_scalar(TestGraph *g, float value);
#define g_ints(g, ...) g_int_array(g, COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})
const char *g_int_array(TestGraph *g, int count, const int64_t *values);

/* Adds a node. `op` may have a domain, as in "com.microsoft::MatMulNBits". An input that is left out is NULL.
 * The attributes are written "axis=1 alpha=0.5 pads=[1,1] mode='edge' names=['a','b'] value=<int32[1] = 7>":
 * a float has a point or an exponent. g_op returns the one output, and g_op_n an array of them. */
#define g_op(g, op, attributes, ...) (g_op_n(g, 1, op, attributes, __VA_ARGS__)[0])
#define g_op_n(g, output_count, op, attributes, ...)                                                \
    g_node(g, output_count, op, attributes, sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *), \
           (const char *[]){__VA_ARGS__})
const char **g_node(TestGraph *g, int output_count, const char *op, const char *attributes,
                    size_t input_count, const char *const *inputs);

void g_output(TestGraph *g, const char *value);

#endif
