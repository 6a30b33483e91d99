/* Backends: plug-ins that run parts of a model in place of generated kernels, or add operators. A session is
 * given them in its options. docs/backends.md is the guide, and the rules at the top of fusecl.h apply.
 *
 * For each set of input shapes, a backend claims operators, which are merged into regions. It compiles each
 * region once, and enqueues it in every run. Its functions are called on the thread that calls the session,
 * and must not call that session. Everything that they are given lasts until `release`. */
#ifndef FUSECL_BACKEND_H
#define FUSECL_BACKEND_H

#include <fusecl/opencl.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- The graph, in ONNX's terms, without its Identity nodes ---- */

typedef struct fusecl_node fusecl_node;

typedef struct fusecl_value {
    const char *name;
    fusecl_type type;
    int rank;
    const int64_t *dims;
    size_t count;
    const void *data;            /* a constant's elements, which need not be aligned; else NULL */
    const fusecl_node *producer; /* NULL for the model's inputs and constants */
} fusecl_value;

/* An operator, or a composite: the operators that matched a pattern, with the pattern's name as its `op`. */
struct fusecl_node {
    const char *name, *op;
    const char *domain; /* "" for ONNX's own */
    int opset;
    const fusecl_value *const *inputs; /* NULL where an optional one is left out */
    size_t input_count;
    const fusecl_value *const *outputs; /* likewise */
    size_t output_count;
    const fusecl_node *const *parts; /* a composite's operators, in topological order */
    size_t part_count;
};

/* A single value is a list of one. Only the list of the attribute's own kind is not NULL. */
typedef struct fusecl_attribute {
    size_t count;
    const int64_t *ints;
    const float *floats;
    const char *const *strings;
    const fusecl_value *tensor;
} fusecl_attribute;

/* NULL if the node has none of that name. */
FUSECL_API const fusecl_attribute *fusecl_node_attribute(const fusecl_node *node, const char *name);
/* The value that a composite's pattern captured under that name, or NULL if that part did not match. */
FUSECL_API const fusecl_value *fusecl_node_capture(const fusecl_node *composite, const char *name);

/* ---- Claiming ---- */

typedef struct fusecl_backend_context {
    void *user;
    const fusecl_device *device;
    const fusecl_opencl *opencl;
    const char *schedule; /* the session's, such as "cpu" or "mali" */
} fusecl_backend_context;

typedef struct fusecl_pattern {
    const char *name;
    /* Such as "Relu?(Add(conv=Conv(*, weights=const, ...), *))":
     *
     *     Op(p, q)   that operator, on inputs that match p and q; for Add and Mul, in either order
     *     Op(p, ...) on any further inputs too; a bare Op, on any inputs; domain::Op, in another domain
     *     Op?(p, q)  the operator if possible, else just p
     *     *  const   any value; a constant
     *     p | q      p if possible, else q; brackets group
     *     name=p     captures the value; a name that is used twice must be the same value */
    const char *text;
    /* May be NULL. If it refuses, the other ways to match are tried. */
    bool (*check)(const fusecl_backend_context *context, const fusecl_node *composite);
} fusecl_pattern;

enum { FUSECL_SHAPE_DIMS = 16 };

typedef struct fusecl_shape {
    fusecl_type type;
    int rank;
    int64_t dims[FUSECL_SHAPE_DIMS];
} fusecl_shape;

typedef struct fusecl_operator {
    const char *op; /* "Relu", or "domain::Op" */
    /* NULL claims every such node. */
    bool (*supports)(const fusecl_backend_context *context, const fusecl_node *node);
    /* For an operator that fusecl does not know: fills in shapes[k] for each output, from the inputs. */
    fusecl_status (*infer)(const fusecl_backend_context *context, const fusecl_node *node,
                           fusecl_shape *shapes, fusecl_error *error);
} fusecl_operator;

/* ---- Compiling and running ---- */

typedef struct fusecl_region {
    const fusecl_node *const *nodes; /* in topological order */
    size_t node_count;
    const fusecl_value *const *inputs; /* constants too, each once */
    size_t input_count;
    const fusecl_value *const *outputs;
    size_t output_count;
    /* `compile` may set these two. */
    void *state;
    size_t scratch_bytes;
} fusecl_region;

/* Within `compile`, these rewrite the region. They copy what they are given. After a mistake or a lack of
 * memory they give NULL and do nothing, and the session's call fails once `compile` has returned. */

/* A new constant, such as weights in the backend's own layout. */
FUSECL_API const fusecl_value *fusecl_region_add_constant(fusecl_region *region, fusecl_type type, int rank,
                                                          const int64_t *dims, const void *data);
/* The result of an ONNX operator of opset 21, with default attributes, which generated kernels compute and
 * fuse with their neighbours. Its operands are inputs, outputs or added values. Its shape is not given. */
FUSECL_API const fusecl_value *fusecl_region_add_node(fusecl_region *region, const char *op,
                                                      const fusecl_value *const *operands, size_t count);
/* Chooses what `enqueue` is given, from the inputs and added values. The rest need not reach the device. */
FUSECL_API void fusecl_region_set_inputs(fusecl_region *region, const fusecl_value *const *inputs,
                                         size_t count);
/* Makes the rest of the model read `value`, which has the same type and shape, in place of an output. */
FUSECL_API void fusecl_region_replace_output(fusecl_region *region, size_t index, const fusecl_value *value);

/* This is copied. What it points to must outlive the session. */
struct fusecl_backend {
    size_t struct_size;
    const char *name;
    void *user;

    /* Earlier backends win over later ones, patterns over operators, and earlier patterns over later ones. */
    const fusecl_pattern *patterns;
    size_t pattern_count;
    const fusecl_operator *operators;
    size_t operator_count;
    size_t min_region_size; /* smaller regions, counted in operators, stay with generated kernels */
    bool no_merge;          /* each match is a region of its own */
    bool inline_composites; /* regions have only operators as their nodes */

    /* May be NULL. FUSECL_UNSUPPORTED declines: generated kernels run the region, and the plan shows the
     * message. Any other failure fails the session's call. `error` is never NULL. */
    fusecl_status (*compile)(const fusecl_backend_context *context, fusecl_region *region,
                             fusecl_error *error);
    /* Enqueues the work on the session's queue. Each tensor is dense, row-major, and at the start of its own
     * cl_mem, which is NULL if it is empty. The scratch keeps nothing between runs. */
    fusecl_status (*enqueue)(const fusecl_backend_context *context, const fusecl_region *region,
                             const cl_mem *inputs, const cl_mem *outputs, cl_mem scratch,
                             fusecl_error *error);
    /* May be NULL. Called once for each region that compiled. */
    void (*release)(const fusecl_backend_context *context, const fusecl_region *region);
    /* May be NULL. Called once, as the last handle goes, for each device on which the backend has compiled a
     * region: the place to drop whatever it has cached for that context. */
    void (*device_closing)(cl_context context);
    /* May be NULL. Asked before `compile`: whether it expects to run the region faster than generated
     * kernels. If not, they run it. fusecl_session_tune times both, and overrides the answer. If a
     * backend that has this gives FUSECL_DEVICE_ERROR from `compile` or `enqueue`, the session logs a
     * warning, and goes on with generated kernels for all but custom operators. While all a session's
     * backends have this, and none defines an operator, they are offered nothing that has a free dimension.
     */
    bool (*is_faster)(const fusecl_backend_context *context, const fusecl_region *region);
    /* May be NULL. Text that changes whenever the backend might take other regions. With it, a plan in which
     * the backend takes none can be kept in the cache, and a later session may then never ask it. */
    const char *version;
};

#ifdef __cplusplus
}
#endif

#endif
