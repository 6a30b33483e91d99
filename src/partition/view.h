/* The partitioner's own data. Each struct starts with the public one that backends are shown. */
#ifndef FUSECL_PARTITION_VIEW_H
#define FUSECL_PARTITION_VIEW_H

#include "partition/partition.h"

typedef struct Operator Operator;
typedef struct Region Region;
typedef VEC(Operator *) Operators;

/* An edge, together with the edges that Identity nodes make of it. */
typedef struct Value {
    fusecl_value shown;
    const Edge *edge;
    Operator *producer;
    Operators readers;
    bool is_output, known, varies;
    const Region *listed_by; /* the last region to find it among its inputs or outputs, or to add it */
    bool follows_call;       /* it is an output of that region, or is computed from one */
} Value;

typedef VEC(Value *) Values;

typedef struct Capture {
    const char *name;
    Value *value;
} Capture;

typedef VEC(Capture) Captures;

/* What a backend claims in one piece. All its operators lead to the last, whose results alone may leave. */
typedef struct Match {
    Backend *backend;
    Operator *shown; /* a composite, or the only operator */
    Operators parts;
    struct Match *merged; /* towards the match that stands for its whole region */
    Region *region;
} Match;

struct Operator {
    fusecl_node shown;
    const Node *node; /* NULL for a composite */
    Values operands;  /* what it reads, through its subgraphs too */
    const fusecl_attribute *attributes;
    Captures captures;
    bool is_custom; /* only a backend can compute its results */
    bool is_identity, is_placed;
    int position, depth; /* the position is among the graph's nodes */
    Match *match;
    const char *note;
};

struct Region {
    fusecl_region shown;
    Partition *partition;
    Backend *backend;
    VEC(Match *) matches;
    Operators operators;
    Values inputs; /* as they were before any rewriting */
    Outline outline;
    bool compiled;
};

struct Partition {
    Arena *arena;
    const Model *model;
    const Backends *backends;
    Value **values;      /* by edge id */
    Operator **by_node;  /* by node id; NULL within subgraphs */
    int first, end;      /* the nodes that are being partitioned */
    Operators operators; /* those, without Identity nodes */
    int edge_count;
    /* Backends call the library back, and a failure must not jump over their frames. What they add goes in
     * this arena, whose trap only records it. */
    Arena *additions;
    Trap trap;
    fusecl_error mistake;
};

/* A list of values or operators, as an array of their public structs. */
#define SHOWN(arena, type, list) COPY_ARRAY(arena, const type *, (list).at, (list).count)

/* Whether an operator, which may be NULL, is among the nodes that are being partitioned. */
static inline bool is_in_play(const Partition *partition, const Operator *op)
{
    return op && op->position >= partition->first && op->position < partition->end;
}

static inline Operator *match_root(const Match *match)
{
    return match->parts.at[match->parts.count - 1];
}

/* The region that runs an operator, which may be NULL, or NULL. */
static inline Region *region_of(const Operator *op)
{
    return op && op->match && op->match->region->compiled ? op->match->region : NULL;
}

Value *value_create(Arena *arena, const Edge *edge);
void value_describe(Value *value, HostTensor tensor);
/* Whether `name`, as in "Relu" or "domain::Op", is the node's operator. */
bool node_is(const Node *node, const char *name);

/* Fails with a backend's status and message, unless that is FUSECL_OK. */
void backend_check(const Backend *backend, Trap *trap, fusecl_status status, fusecl_error *error);
/* The same for the answer of `compile` or `enqueue`. */
void outline_check(const Outline *outline, Trap *trap, fusecl_status status, fusecl_error *error);

/* The stages, in order. */
void claim_operators(Partition *partition, Backend *backend);
void merge_matches(Partition *partition);
void region_compile(Region *region);
const Units *order_units(Partition *partition);

#endif
