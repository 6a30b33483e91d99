/* What fusion decides, and code generation reads: which nodes each launch computes, and where it finds and
 * leaves its tensors. */
#ifndef FUSECL_IR_GROUP_H
#define FUSECL_IR_GROUP_H

#include "ir/plan.h"
#include "ir/schedule.h"
#include "ir/target.h"

/* Where a node's elements lie: `address` is over the node's coordinates. Any layout, a slice of a concat and
 * a store through a view are all just addresses. */
typedef struct Place {
    Buffer *buffer;
    Expr address;
} Place;

typedef struct Load {
    const Prim *node;
    Index index; /* where it is read: over the group's coordinates, and variables past them for what is summed
                  */
    Place place;
    bool in_product; /* the index is over the contraction's coordinates instead */
} Load;

typedef struct Store {
    const Prim *node;
    Index index; /* the node's coordinates, over the group's */
    Place place;
} Store;

/* Nodes that are computed in one pass over one index space. */
typedef struct Group {
    Shape space;
    VEC(Store) stores;
    VEC(Load) loads;
    VEC(const Prim *) members;
    VEC(const Prim *) passed; /* the views and concats that its stores go through */
    int size; /* scalar operations, counting a node once for each index that it is computed at */

    const bool *exact; /* by node id: a quotient or a root that must be correctly rounded */
    bool is_looped;    /* its kernel is a loop, and runs it in each pass */

    const Prim *contraction; /* if it has one, the group runs over that node's space */
    const Index *inverse;    /* and these are the group's coordinates, over that node's */
    const Prim *scores;      /* if that is attention: its first product, unless it is loaded, */
    Index scores_index;      /* and where each score reads that, over the attention's operands */
    bool has_rows;           /* it has reductions, */
    uint64_t row_axes;       /* which yield one value for each position on these axes */

    /* The part of its frame that one pass covers: all of it, unless the group is in a chain. */
    Shape block;
    Index origin;
    Schedule schedule; /* over that block. Until launches are scheduled, only a contraction has one. */
} Group;

/* The axes that its loops run over. */
static inline const Shape *group_frame(const Group *group)
{
    return group->contraction ? &group->contraction->shape : &group->space;
}

/* An axis of a schedule, numbered as in the frame and in the contraction's operands. */
static inline int group_axis(const Group *group, int axis)
{
    return axis < AXIS_SUM ? axis : group_frame(group)->rank + axis - AXIS_SUM;
}

/* Those of the frame's axes that work-items may divide among themselves. */
unsigned group_free_axes(const Group *group);
/* Stands for what it computes, and for its block's typical size, in every process. */
uint64_t group_key(const Group *group);
/* With loads, stores and a schedule of its own. */
Group *group_copy(Arena *arena, const Group *group);

/* In generated code: the lane of a vector, and the number of a chain's block. Loops' variables follow. */
enum { LANE_VAR = VIEW_VARS, BLOCK_VAR };

static inline Expr lane_var(Exprs *x, int lanes)
{
    return expr_var(x, LANE_VAR, expr_int(x, lanes));
}

/* The order of a tensor's elements in memory: row-major, but for `axis`, which is innermost. If `lanes` is
 * not 0, only that many of its elements are, and the rest of the axis is outermost. */
typedef struct Layout {
    int axis; /* or -1 */
    int lanes;
    bool half; /* its floats are kept as halves */
} Layout;

Expr layout_address(Exprs *x, const Shape *shape, const Index *index, Layout layout);

/* A call, or one kernel, in which each group has its own range of work-items. */
typedef struct Launch {
    VEC(Group *) groups;
    Expr blocks; /* unless they are a chain: then each of this many work-items runs a block of each in turn */
    Schedule cut;                 /* what a chain's blocks are */
    VEC(struct Launch) unchained; /* what does a chain's work at sizes that do not suit it */
    Expr condition;               /* it runs only at the sizes at which this holds: see guard.h */
    Expr only_if; /* NULL, or a condition that it and its variants are under, since another does the rest */
    bool has_few_rows; /* its condition says so */
    bool at_load;
    const Repeat *repeat; /* the innermost loop that it is in, or NULL */
    Step *step;
} Launch;

typedef VEC(Launch) Launches;

/* Whether its kernel is a whole loop. Then it has blocks, and each of those has a work-group. */
static inline bool launch_loops(const Launch *launch)
{
    return launch->repeat && launch->repeat->is_kernel;
}

/* Whether the work-items of a work-group need one another. */
bool launch_cooperates(const Launch *launch);
/* The cut, or else the first group's schedule, chooses it for them all. */
int launch_group_size(const Launch *launch);
/* Whether the sizes of a run decide how many work-items it has. */
bool launch_is_free(const Launch *launch);
/* Its schedules, on one line. */
void launch_print_schedule(Text *text, const Launch *launch);

/* The widest vector, up to `widest`, that fits in an extent of its typical size. */
int fitting_lanes(int widest, Expr extent);
/* Where lane `lane` of the `vector`-th vector lies on an axis. The last vector is moved back to end with the
 * axis, so that no lane is idle and no tensor needs padding. */
Expr lane_position(Exprs *x, Expr extent, int lanes, Expr vector, Expr lane);
/* The index in a product's packed operand, for a position that counts lanes as if no vector were moved.
 * Packing turns the axis of the lanes into the number of the tile, and adds a last axis that runs within the
 * tile. */
Index packed_index(Exprs *x, const Prim *product, Factor factor, const Schedule *tile, const Shape *packed,
                   const Index *position);

#endif
