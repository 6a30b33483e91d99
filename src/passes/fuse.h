/* The state that the files of the fusion pass share. The algorithm is described in fuse.c. */
#ifndef FUSECL_PASSES_FUSE_H
#define FUSECL_PASSES_FUSE_H

#include "passes/passes.h"

/* The views and concats that a store passes through, so that a plan can name their operators. */
typedef struct Trail {
    const Prim *node;
    const struct Trail *next;
} Trail;

/* A place that a node's value must reach. */
typedef struct Destination {
    Place place;
    const Trail *trail;
} Destination;

/* A group while it grows, or a call. */
typedef struct Cluster {
    Group group;
    struct Cluster *merged; /* the cluster that this one has become part of */
    int turn;               /* clusters run in this order; those with equal turns are independent */
    int serial;             /* settles the order of those */
    int needs;              /* the last turn whose results it reads */
    bool at_load;
    const Prim *anchor; /* the contraction whose epilogue it holds, and expects to be joined by */
    const Prim *call;
    const Origin *origin;  /* of the node that started it */
    int open_reads;        /* each may yet cost a kernel argument, */
    VEC(Buffer *) buffers; /* beside these */
} Cluster;

/* One index at which one cluster wants a node's value. */
typedef struct Read {
    Cluster *cluster;
    Index index;
    const Index *inverse; /* if it visits each element once: the cluster's coordinates, over the node's */
    double times;         /* how often it is evaluated */
    int depth;            /* nodes between it and the cluster's stores */
    bool in_product;      /* it feeds a contraction's inner loop */
    bool in_scores;       /* or rather, it is evaluated once for each of attention's scores */
} Read;

typedef struct NodeState {
    VEC(Read) reads;
    VEC(Destination) destinations;
    const Prim *latest; /* the last contraction or reduction that it depends on, or is */
    bool in_tail;       /* and whether it follows from that one element by element */
    bool is_widened;    /* from bytes, which are stored in its stead */
    Place place;        /* where its readers find it, if it is stored */
    bool is_placed;     /* that was settled before the walk, since it is part of a growth */
} NodeState;

typedef struct Fusion {
    const Ir *ir;
    Arena *arena;
    Exprs *x;
    Plan *plan;
    const Layout *layouts;
    const Schedule *tiles;
    int max_buffers; /* in one kernel */
    NodeState *nodes;
    VEC(Cluster *) clusters;
    int next_var;
} Fusion;

/* ---- fuse_rules.c: each refusal is a reason, and NULL allows it ---- */

void find_tails(Fusion *f);
/* The contraction, or the reduction, that the node follows element by element; else NULL. Attention counts
 * as a contraction. */
const Prim *tail_of(const Fusion *f, const Prim *node, PrimKind kind);
/* May `cluster` compute the node, at each index that it reads it? */
const char *refuse_join(const Fusion *f, const Prim *node, const Cluster *cluster);
/* Is it a narrow weight or activation that every reader may widen for itself, so that it is never stored
 * wide? */
bool each_reader_decodes(const Fusion *f, const Prim *node);
/* Is it a mask that every reader may make for itself, so that memory stays linear in the sequence? */
bool each_reader_masks(const Fusion *f, const Prim *node);
/* May every reader apply this view to its own indices? */
const char *refuse_view(const Fusion *f, const Prim *view);
/* May a concat be computed by its readers, or must its pieces be written into a buffer? */
const char *refuse_pull(const Fusion *f, const Prim *concat);
/* May the clusters of these two reads of `node` become one? `first` has the earlier turn. */
bool may_share_pass(const Fusion *f, const Prim *node, const Read *first, const Read *second);

/* ---- launch.c ---- */

Buffer *add_buffer(Fusion *f, BufferKind kind, const Prim *node);
void cluster_use(Fusion *f, Cluster *cluster, Buffer *buffer);
void cluster_absorb(Fusion *f, Cluster *cluster, Cluster *other);
Launches order_launches(Fusion *f);

#endif
