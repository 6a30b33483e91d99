/* The passes over the primitive graph, in the order that they run. */
#ifndef FUSECL_PASSES_PASSES_H
#define FUSECL_PASSES_PASSES_H

#include "ir/group.h"

/* A reduction longer than this is split in two, for accuracy and so that more than one work-item shares it.
 */
enum { MAX_ROW = 1 << 16 };
/* The scalar operations in one kernel. */
enum { MAX_GROUP_SIZE = 1024 };
/* Of a group that shares its kernel. */
enum { MAX_SHARED_STORES = 8 };

typedef struct Rewrite {
    const int *readers; /* the uses of each old node */
    Schedule *tile;     /* of this one, if the graph has tiles */
    const Ir *old;
    Prim *const *images; /* the new node for each old one so far */
    const void *context; /* the pass's own */
} Rewrite;

/* A copy of what the outputs need. `rule` is shown each node with its new inputs, and may return a node of
 * the new graph to stand for it, or NULL to keep it. If there are `tiles`, they are renumbered for the copy.
 */
typedef Prim *Rule(Ir *ir, const Prim *node, Prim *const *inputs, const Rewrite *rewrite);
Ir *rewrite_graph(const Ir *ir, Rule *rule, Schedule **tiles, const void *context);

/* Makes one node of each softmax between two products, and the second of those. */
Ir *find_attention(const Ir *ir);
/* Has each product of quantised tensors multiply their bytes, where dot instructions could. */
Ir *find_byte_products(const Ir *ir, Dots dots, bool half_precision);
/* Gives convolutions with three taps fewer products, where that pays and keeps their results. */
Ir *convolve_by_winograd(const Ir *ir, const Traits *traits);
/* Folds constant factors, such as a batch norm's, into weights, and recasts sums that would run badly. */
Ir *fold_graph(const Ir *ir);
/* Rearranges the second operand of each contraction into the order in which its tile reads it. `tiles` has a
 * schedule for each contraction, by node id. */
Ir *pack_operands(const Ir *ir, Schedule **tiles);
/* The constants that gathers read. That pass shows each weight that it packs, and they then read those
 * copies. */
typedef struct Ties {
    Table tables;
    bool has_copies;
} Ties;

Ties find_tables(const Ir *ir);
void note_packing(Ir *ir, Ties *ties, Prim *weight, Prim *packed);
Ir *tie_tables(Ir *ir, const Ties *ties, Schedule **tiles);
/* Whether this is, or is a view of, a constant that maps make from narrower ones. */
bool is_decoded_weight(const Prim *node);
/* The same values, from narrow constants that are stored in the order of this view. Unless
 * they `may_grow`, those that it repeats stay as they are. */
Prim *store_codes(Ir *ir, Prim *weight, bool may_grow);
/* For each node, the layout that it should have if it is stored. */
Layout *choose_layouts(const Ir *ir, const Schedule *tiles, const Traits *traits);
/* For half precision. The first comes before scheduling, and the second amends the layouts. */
Ir *halve_weights(const Ir *ir);
/* Unless it may round, it halves only what products read of a float16 model, and only where that pays. */
void halve_activations(const Ir *ir, const Traits *traits, Layout *layouts, bool may_round);
/* For each node, whether it is a quotient or a root whose last bit could change a result by a whole step. */
const bool *find_exact_nodes(const Ir *ir);

/* Lists in `plan` the outputs that continue one of the first `input_count` inputs, for fusion to place. */
void find_growths(const Ir *ir, int input_count, Plan *plan);
/* Fills in a size for each free dimension, as when those outputs gain one row. Returns the condition that
 * they gain only a few. */
Expr size_for_one_token(Exprs *x, const Plan *plan, int64_t *sizes);

/* What fusion and chaining go by. */
typedef struct Fusing {
    const Ir *ir;
    const Schedule *tiles;
    const Layout *layouts;
    int max_buffers; /* in one kernel */
} Fusing;

Fusing fusing_for(const Ir *ir, const Schedule *tiles, const Layout *layouts, const Target *target,
                  const Traits *traits);
/* Groups the nodes into launches, in running order, and adds their buffers to `plan`. */
Launches fuse_graph(const Fusing *fusing, Plan *plan);
/* The one group of a launch that could share a kernel with others; or NULL. */
Group *lone_group(const Launch *launch);
/* At most this many of a kernel's arguments are the group's. */
int count_buffers(const Group *group);
/* Joins neighbouring launches into chains, where that pays. */
Launches chain_launches(const Fusing *fusing, const Traits *traits, const Tuner *tuner, Plan *plan,
                        Launches launches);
/* Gives each stretch of launches that may be tiny a variant in which they are one. */
Launches join_stretches(const Fusing *fusing, Launches launches);
/* The launches that stand for the call of a loop: those of its `body`, whose buffers move from the `inner`
 * plan to `plan`, and copies of the states before and after. */
Launches splice_body(const Fusing *fusing, Plan *plan, Step *call, Repeat *repeat, const Plan *inner,
                     Launches body);
/* Makes one kernel of those, if they are generated and little work. Else it spoils them, and returns false.
 */
bool join_loop(const Fusing *fusing, const Traits *traits, const Plan *plan, Repeat *repeat,
               Launches *launches);
/* Gives the plan a step for each launch, without source. */
void list_steps(Arena *arena, Launches launches, Plan *plan);

#endif
