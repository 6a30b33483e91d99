/* Large graphs compile to source that grows with them, on a small stack. */
#include "support/lab.h"

#include <pthread.h>

typedef struct Trial {
    const char *(*step)(TestGraph *g, const char *x, int k);
    int nodes_in_step, nodes;
    size_t source_bytes, largest_kernel;
} Trial;

static const char *link_of_chain(TestGraph *g, const char *x, int k)
{
    return g_op(g, k % 2 ? "Add" : "Mul", "", x, g_scalar(g, 1 + (float)k / 65536));
}

static const char *diamond(TestGraph *g, const char *x, int k)
{
    return g_op(g, "Add", "", g_op(g, "Mul", "", x, g_scalar(g, 1 + (float)k / 65536)),
                g_op(g, "Abs", "", x));
}

/* Each one doubles the indices at which its input is read. */
static const char *moving_diamond(TestGraph *g, const char *x, int k)
{
    const char *turned = g_op(g, "Transpose", k % 2 ? "perm=[1,2,0]" : "perm=[0,2,1]", x);
    const char *cut = g_op(g, "Slice", "", turned, g_ints(g, 1), g_ints(g, 6), g_ints(g, 2));
    return g_op(g, "Add", "", x, g_op(g, "Pad", "", cut, g_ints(g, 0, 0, 0, 0, 0, 1)));
}

static void *compile(void *argument)
{
    Trial *trial = argument;
    OPEN_LAB(lab);
    TestGraph *g = lab_graph(lab);
    const char *x = g_input(g, "float32[6,6,6]");
    for (int k = 0; k < trial->nodes / trial->nodes_in_step; k++)
        x = trial->step(g, x, k);
    g_output(g, x);
    lab_lower(lab, g, false);
    const Plan *plan = lab_compile(lab);
    for (int i = 0; i < plan->steps.count; i++) {
        size_t bytes = strlen(plan->steps.at[i]->source);
        trial->source_bytes += bytes;
        trial->largest_kernel = bytes > trial->largest_kernel ? bytes : trial->largest_kernel;
    }
    lab_close(lab);
    return NULL;
}

static Trial measure(Trial trial, int nodes)
{
    enum { STACK = 1 << 20 }; /* what Android gives a thread */
    pthread_attr_t attributes;
    pthread_t thread;
    trial.nodes = nodes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK);
    assert_int_equal(pthread_create(&thread, &attributes, compile, &trial), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    return trial;
}

static void assert_linear(Trial trial)
{
    Trial small = measure(trial, 1000), large = measure(trial, 10000);
    assert_in_range(large.source_bytes, 5 * small.source_bytes, 12 * small.source_bytes);
    assert_in_range(large.largest_kernel, 1, 3 * small.largest_kernel / 2);
}

TEST(chains_grow_linearly)
{
    assert_linear((Trial){.step = link_of_chain, .nodes_in_step = 1});
}

TEST(stacked_diamonds_grow_linearly)
{
    assert_linear((Trial){.step = diamond, .nodes_in_step = 3});
}

TEST(diamonds_that_move_data_grow_linearly)
{
    assert_linear((Trial){.step = moving_diamond, .nodes_in_step = 4});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(chains_grow_linearly),
        cmocka_unit_test(stacked_diamonds_grow_linearly),
        cmocka_unit_test(diamonds_that_move_data_grow_linearly),
    };
    return cmocka_run_group_tests(tests, lab_open_device, lab_close_device);
}
