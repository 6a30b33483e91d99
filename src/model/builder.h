/* Builds the operator graph, for the ONNX reader and for the public builder. Whatever is passed in by pointer
 * must already belong to the model's arena. Failures go to the model's trap. */
#ifndef FUSECL_MODEL_BUILDER_H
#define FUSECL_MODEL_BUILDER_H

#include "model/model.h"
#include "model/names.h"

enum { MAX_MODEL_NODES = 250000, MAX_MODEL_EDGES = 1000000, MAX_NODE_ATTRIBUTES = 256 };

/* Where names are defined: a graph, or one call of a function, which adds its nodes to the caller's graph. */
typedef struct Scope {
    Model *model;
    Arena *scratch;             /* for what is needed only while building */
    Graph *graph;               /* takes the new nodes */
    const struct Scope *parent; /* a subgraph sees the names around it */
    Names edges;
} Scope;

/* An empty model with one reference. */
fusecl_status model_create(const fusecl_model_options *given, Model **model, fusecl_error *error);
/* Puts the inputs that have a default last, and closes the model. Its nodes must be in order by now. */
void model_finish(Model *model);

/* Gives a name to an edge, which may be NULL for an optional input of a function. Names are defined once. */
void scope_bind(Scope *scope, const char *name, Edge *edge);
/* A new edge, bound to its name. */
Edge *scope_define(Scope *scope, const char *name);
/* Fails unless the name is defined, here or further out. The empty name gives NULL. */
Edge *scope_find(const Scope *scope, const char *name);
/* Appends a node with no inputs, outputs or attributes. `name` may be empty. */
Node *scope_add_node(Scope *scope, const char *name, const char *op, const char *domain, int opset);

/* Records a declared type. Negative dimensions are free, and `dim_names` may be NULL. Copies both arrays. */
void edge_declare(Model *model, Edge *edge, Type type, int rank, const int64_t *dims,
                  const char *const *dim_names);
void edge_set_constant(Model *model, Edge *edge, const HostTensor *tensor);

void node_add_output(Model *model, Node *node, Edge *edge);
void node_add_attribute(Model *model, Node *node, Attribute attribute);
/* Adds to the node's captures the edges that `subgraph` reads and that are older than `first_edge`. */
void node_capture(Scope *scope, Node *node, const Graph *subgraph, int first_edge);

/* Fails unless tensors of this type can be held. */
void type_check(Trap *trap, int64_t number);

/* Sorts the scope's graph, keeping the order of one that is sorted already. Fails on a cycle. */
void graph_sort(Scope *scope);

#endif
