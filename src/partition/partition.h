/* The partitioner gives parts of the operator graph to backends.
 *
 *     describe every value -> match patterns -> merge matches into regions -> compile each -> order the graph
 *
 * It works on a view of the graph in the public types of backend.h. The graph itself never changes, so giving
 * a region back to generated kernels is dropping a label. */
#ifndef FUSECL_PARTITION_PARTITION_H
#define FUSECL_PARTITION_PARTITION_H

#include "model/model.h"

#include <fusecl/backend.h>

typedef struct Backend {
    fusecl_backend hooks;
    fusecl_backend_context context;
    const struct Pattern **patterns; /* parsed */
    bool has_compiled;
    /* Of a backend that has `is_faster`, and so is only a matter of speed: how it has failed on the device,
     * and whether the session has therefore stopped offering it what generated kernels can run. */
    fusecl_error failure;
    bool is_dropped;
    /* Tuning's word on a region of a backend that has `is_faster`. Equal keys are equal work. */
    bool (*decide)(void *decider, uint64_t key, bool is_faster);
    void *decider;
} Backend;

typedef VEC(Backend *) Backends;

/* Copies and checks a backend. `context` lacks only its user. */
Backend *backend_create(Arena *arena, const fusecl_backend *given, fusecl_backend_context context);
/* Whether one of them can state the output types of this operator. */
bool backends_define(const Backends *backends, const Node *node);

typedef VEC(const Node *) Nodes;
typedef VEC(const Edge *) ConstEdges;

/* A compiled region, as lowering needs it: `before`, the call from `inputs` to `outputs`, then `after`. The
 * model then reads results[k] for outputs[k]. What the backend has added are edges past the model's own. */
typedef struct Outline {
    Backend *backend;
    const fusecl_region *region;
    Nodes nodes;
    ConstEdges inputs, outputs, results;
    Nodes before, after;
} Outline;

/* One of the two is NULL. */
typedef struct Unit {
    const Node *node;
    const Outline *outline;
} Unit;

typedef struct Units {
    VEC(Unit) order; /* topological */
    int edge_count;
} Units;

typedef struct Partition Partition;

/* Regions are released with the arena. */
Partition *partition_create(Arena *arena, const Model *model, const Backends *backends);
/* Gives an edge its type and shape, and its data if it is a constant. It is `known` if it follows from
 * constants and shapes: lowering may need such a value, so no region ends in one. If its shape `varies`
 * from run to run, no region has it at all. */
void partition_describe(Partition *partition, const Edge *edge, HostTensor tensor, bool known, bool varies);
/* Whether generated kernels could take the place of all its backends, which are there only for speed. */
bool partition_is_optional(const Partition *partition);
/* For a node that backends_define, whose inputs are described: a shape for each output. */
const fusecl_shape *partition_infer(Partition *partition, const Node *node);
/* Partitions the main graph's nodes from `first` up to `end`, whose edges are described. Each call takes
 * later nodes than the last. NULL if the backends take nothing. */
const Units *partition_run(Partition *partition, int first, int end);
/* NULL, or why a backend gave back the node with this id. */
const char *partition_note(const Partition *partition, size_t node);

/* `buffers` has the inputs, the outputs and the scratch. */
void outline_enqueue(const Outline *outline, void *const *buffers, Trap *trap);

#endif
