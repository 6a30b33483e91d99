/* The passes over the primitive graph, in the order that they run. */
#ifndef FUSECL_PASSES_PASSES_H
#define FUSECL_PASSES_PASSES_H

#include "ir/group.h"

/* A reduction longer than this is split in two, for accuracy and so that more than one work-item shares it.
 */
enum { MAX_ROW = 1 << 16 };

/* A CPU, as the cost models see it. */
enum {
    FAR_BYTES = 5,   /* that a core moves in a cycle, from or to memory */
    NEAR_BYTES = 48, /* and from its own cache */
    LAUNCH = 50000,  /* the cycles that it takes to start the cores, and to wait for the last */
};

typedef struct Rewrite {
    const int *readers; /* the uses of each old node */
    const Schedule *schedule;
} Rewrite;

/* A copy of what the outputs need. `rule` is shown each node with its new inputs, and may return a node of
 * the new graph to stand for it, or NULL to keep it. */
typedef Prim *Rule(Ir *ir, const Prim *node, Prim *const *inputs, const Rewrite *rewrite);
Ir *rewrite_graph(const Ir *ir, Rule *rule, const Schedule *schedule);

/* Folds constant factors, such as a batch norm's, into weights, and recasts sums that would run badly. */
Ir *fold_graph(const Ir *ir);
/* Turns 3 x 3 convolutions into Winograd's form, where that pays. */
Ir *winograd_graph(const Ir *ir, const Schedule *schedule);
/* Rearranges the second operand of each contraction into the order in which its tile reads it. */
Ir *pack_operands(const Ir *ir);
/* Whether this is, or is a view of, a constant that maps make from narrower ones. */
bool is_decoded_weight(const Prim *node);
/* The same values, from narrow constants that are stored in the order of this view. */
Prim *store_codes(Ir *ir, Prim *weight);
/* For each node, the layout that it should have if it is stored. */
Layout *choose_layouts(const Ir *ir, const Schedule *schedule);
/* For half precision. The first comes before scheduling, and the second amends the layouts. */
Ir *halve_weights(const Ir *ir);
/* Unless it may round, it halves only what products read of a float16 model. */
void halve_activations(const Ir *ir, Layout *layouts, bool may_round);
/* Groups the nodes into launches, in running order. Adds the buffers, and steps without source, to `plan`. */
Launches fuse_graph(const Ir *ir, const Layout *layouts, const Target *target, const Schedule *schedule,
                    Plan *plan);
/* Gives the activations their places in the pools. */
void plan_memory(Arena *arena, Plan *plan, const Target *target);

#endif
