/* A backend that writes down the regions that it is shown, and runs nothing. */
#ifndef FUSECL_TESTS_PARTITION_SPY_H
#define FUSECL_TESTS_PARTITION_SPY_H

#include "base/text.h"
#include "support/session.h"

#include <fusecl/backend.h>

#define PATTERNS(...) \
    .patterns = (fusecl_pattern[]){__VA_ARGS__}, .pattern_count = COUNT_OF(((fusecl_pattern[]){__VA_ARGS__}))
#define OPERATORS(...)                             \
    .operators = (fusecl_operator[]){__VA_ARGS__}, \
    .operator_count = COUNT_OF(((fusecl_operator[]){__VA_ARGS__}))
#define BACKENDS(...)                                                                           \
    FUSECL_OPTIONS(fusecl_session_options, .backends = (const fusecl_backend *[]){__VA_ARGS__}, \
                   .backend_count = COUNT_OF(((const fusecl_backend *[]){__VA_ARGS__})))

static inline void print_node(Text *text, const fusecl_node *node)
{
    text_printf(text, "%s", node->part_count ? node->op : node->name);
    for (size_t i = 0; i < node->part_count; i++)
        text_printf(text, "%s%s%s", i ? " " : "[", node->parts[i]->name, i + 1 < node->part_count ? "" : "]");
}

static inline void print_values(Text *text, const fusecl_value *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        text_printf(text, "%s%s", i ? " " : "", values[i]->name);
}

/* As "{v0 v1: Add_0 name[Neg_1 Abs_2]: v4}": its inputs, its operators and composites, and its outputs. */
static inline fusecl_status spy_compile(const fusecl_backend_context *context, fusecl_region *region,
                                        fusecl_error *error)
{
    (void)error;
    Text *text = context->user;
    text_printf(text, "%s{", text->length ? " " : "");
    print_values(text, region->inputs, region->input_count);
    text_printf(text, ":");
    for (size_t i = 0; i < region->node_count; i++) {
        text_printf(text, " ");
        print_node(text, region->nodes[i]);
    }
    text_printf(text, ": ");
    print_values(text, region->outputs, region->output_count);
    text_printf(text, "}");
    return FUSECL_OK;
}

static inline fusecl_status spy_enqueue(const fusecl_backend_context *context, const fusecl_region *region,
                                        const cl_mem *inputs, const cl_mem *outputs, cl_mem scratch,
                                        fusecl_error *error)
{
    (void)context, (void)region, (void)inputs, (void)outputs, (void)scratch;
    strcpy(error->message, "a spy runs nothing");
    return FUSECL_DEVICE_ERROR;
}

/* In place of that: copies a float32 input to the output. */
static inline fusecl_status spy_copy(const fusecl_backend_context *context, const fusecl_region *region,
                                     const cl_mem *inputs, const cl_mem *outputs, cl_mem scratch,
                                     fusecl_error *error)
{
    (void)scratch, (void)error;
    assert_false(FUSECL_CL(context->device,
                           clEnqueueCopyBuffer)(context->opencl->queue, inputs[0], outputs[0], 0, 0,
                                                region->outputs[0]->count * sizeof(float), 0, NULL, NULL));
    return FUSECL_OK;
}

/* Fills in what `backend` leaves out. The result lasts as long as the graph. */
static inline const fusecl_backend *spy_create(TestGraph *g, fusecl_backend backend)
{
    backend.struct_size = sizeof backend;
    backend.name = backend.name ? backend.name : "spy";
    backend.user = COPY_ARRAY(&g->arena, Text, &(Text){.arena = &g->arena}, 1);
    backend.compile = backend.compile ? backend.compile : spy_compile;
    backend.enqueue = backend.enqueue ? backend.enqueue : spy_enqueue;
    return COPY_ARRAY(&g->arena, fusecl_backend, &backend, 1);
}

#define SPY(g, ...) spy_create(g, (fusecl_backend){__VA_ARGS__})

static inline const char *spy_regions(const fusecl_backend *spy)
{
    return text_string(spy->user);
}

/* Plans the graph with one spy, and frees it. */
#define assert_regions(graph, wanted, ...)                      \
    do {                                                        \
        TestGraph *planned = graph;                             \
        const fusecl_backend *only = SPY(planned, __VA_ARGS__); \
        TestSession *session = s_new(planned, BACKENDS(only));  \
        s_plan(session);                                        \
        assert_string_equal(spy_regions(only), wanted);         \
        s_free(session);                                        \
    } while (0)

#endif
