/* The operator graph: a model in ONNX's own terms. It is read from a file or built by calls, and never
 * changes once finished, so any number of sessions may read it at once. */
#ifndef FUSECL_MODEL_MODEL_H
#define FUSECL_MODEL_MODEL_H

#include "base/file.h"
#include "base/type.h"

#include <stdatomic.h>

/* Dense, row-major and little-endian. `data` may lie at any address, since it is often part of the file. */
typedef struct HostTensor {
    Type type;
    int rank;
    const int64_t *dims;
    int64_t count;
    const void *data;
} HostTensor;

typedef struct Node Node;
typedef struct Graph Graph;

/* A named tensor that flows between nodes. */
typedef struct Edge {
    fusecl_value_info info;     /* the name, and whatever the model declares of the type */
    int id;                     /* from 0, across the model and all its subgraphs */
    const Node *producer;       /* NULL for inputs and constants */
    const HostTensor *constant; /* an initializer, or the result of a Constant node */
} Edge;

typedef VEC(Edge *) Edges;

typedef enum AttributeKind {
    ATTRIBUTE_INTS,
    ATTRIBUTE_FLOATS,
    ATTRIBUTE_STRINGS,
    ATTRIBUTE_TENSOR,
    ATTRIBUTE_GRAPH,
} AttributeKind;

/* A single int, float or string is a list of one. */
typedef struct Attribute {
    const char *name;
    AttributeKind kind;
    int count;
    union {
        const int64_t *ints;
        const float *floats;
        const char *const *strings;
        const HostTensor *tensor;
        const Graph *graph;
    };
} Attribute;

struct Node {
    const char *name;   /* never empty: "Conv_3" stands in for a missing one */
    const char *op;     /* never Constant, which becomes an edge, nor a function of the model: see below */
    const char *domain; /* "" for ONNX's own */
    int opset;          /* the version of that domain */
    int id;             /* from 0, across the model and all its subgraphs */
    Edges inputs;       /* NULL where an optional one is left out */
    Edges outputs;      /* likewise */
    Edges captures;     /* the edges of enclosing graphs that its subgraphs read */
    VEC(Attribute) attributes;
};

struct Graph {
    VEC(Node *) nodes; /* in topological order, with calls of the model's functions expanded */
    Edges inputs;      /* in the main graph, those with a default come last */
    Edges outputs;
};

typedef struct fusecl_model {
    Arena arena;
    Trap trap;
    atomic_int references;
    atomic_bool is_compiled; /* by some session, whose weights others can share */
    VEC(MappedFile) files;   /* the bytes that it was read from; none if it was built */
    bool finished;
    fusecl_model_info info;
    Graph graph;
    int edge_count, node_count;
} Model;

/* NULL if the node has none of that name. */
const Attribute *node_attribute(const Node *node, const char *name);

/* Parses a serialised TensorProto. The result may point into `bytes`. */
HostTensor *onnx_read_tensor(Arena *arena, const void *bytes, size_t size);

#endif
