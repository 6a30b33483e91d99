/* Builds a model by calls, from ONNX's operators. The rules at the top of fusecl.h apply.
 *
 * Values are known by name, and each is defined once, before it is used. Everything passed in is copied.
 * A builder keeps its first failure, ignores the calls that follow it, and reports it at
 * fusecl_builder_finish. It is used by one thread at a time. */
#ifndef FUSECL_BUILDER_H
#define FUSECL_BUILDER_H

#include <fusecl/fusecl.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct fusecl_builder fusecl_builder;

/* `opset` is the version of ONNX's operators that gives the nodes their meaning. */
FUSECL_API fusecl_status fusecl_builder_create(int opset, const fusecl_model_options *options,
                                               fusecl_builder **builder, fusecl_error *error);

/* A dimension of -1 is free. Free dimensions with the same name are equal; `dim_names`, or any of its
 * entries, may be NULL. A rank of -1 allows any shape. */
FUSECL_API void fusecl_builder_add_input(fusecl_builder *builder, const char *name, fusecl_type type,
                                         int rank, const int64_t *dims, const char *const *dim_names);
FUSECL_API void fusecl_builder_add_constant(fusecl_builder *builder, const char *name, fusecl_type type,
                                            int rank, const int64_t *dims, const void *data);

typedef struct fusecl_node_options {
    size_t struct_size;
    const char *op;            /* such as "Conv" */
    const char *const *inputs; /* NULL or "" where an optional one is left out */
    size_t input_count;
    const char *const *outputs; /* likewise */
    size_t output_count;
    const char *name;   /* for plans and messages */
    const char *domain; /* of an operator that is not ONNX's own */
    int opset;          /* the default is the builder's, or 1 in another domain */
} fusecl_node_options;

FUSECL_API void fusecl_builder_add_node(fusecl_builder *builder, const fusecl_node_options *node);

/* These give an attribute to the node that was added last. A single value is a list of one. */
FUSECL_API void fusecl_builder_set_ints(fusecl_builder *builder, const char *name, const int64_t *values,
                                        size_t count);
FUSECL_API void fusecl_builder_set_floats(fusecl_builder *builder, const char *name, const float *values,
                                          size_t count);
FUSECL_API void fusecl_builder_set_strings(fusecl_builder *builder, const char *name,
                                           const char *const *values, size_t count);
FUSECL_API void fusecl_builder_set_tensor(fusecl_builder *builder, const char *name, fusecl_type type,
                                          int rank, const int64_t *dims, const void *data);

FUSECL_API void fusecl_builder_add_output(fusecl_builder *builder, const char *name);

/* Gives the model, or the first failure. After this the builder can only be released. */
FUSECL_API fusecl_status fusecl_builder_finish(fusecl_builder *builder, fusecl_model **model,
                                               fusecl_error *error);
FUSECL_API void fusecl_builder_release(fusecl_builder *builder);

#ifdef __cplusplus
}
#endif

#endif
