/* What fusion decides, and code generation reads: which nodes each launch computes, and where it finds and
 * leaves its tensors. */
#ifndef FUSECL_IR_GROUP_H
#define FUSECL_IR_GROUP_H

#include "ir/plan.h"
#include "ir/target.h"

/* Where a node's elements lie: `address` is over the node's coordinates. Any layout, a slice of a concat and
 * a store through a view are all just addresses. */
typedef struct Place {
    Buffer *buffer;
    Expr address;
} Place;

typedef struct Load {
    const Prim *node;
    Place place;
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
    int size; /* scalar operations, counting a node once for each index that it is computed at */

    const Prim *contraction; /* if it has one, the group runs over that node's space */
    const Index *inverse;    /* and these are the group's coordinates, over that node's */
    bool has_rows;           /* it has reductions, */
    uint64_t row_axes;       /* which yield one value for each position on these axes */
} Group;

/* A call, or one kernel, in which each group has its own range of work-items. */
typedef struct Launch {
    VEC(Group *) groups;
    Step *step;
} Launch;

typedef VEC(Launch) Launches;

/* The widest vector that fits in an extent. */
int schedule_lanes(const Schedule *schedule, Expr extent);
/* Where lane `lane` of a contraction's `vector`-th vector lies on its lane axis. The last vector is moved
 * back to end with the axis, so that no lane is idle and no tensor needs padding. */
Expr tile_lane_position(Exprs *x, Expr extent, int lanes, Expr vector, Expr lane);
/* The index in a packed operand, for a position whose lane axis counts lanes of vectors as if none were
 * moved. Packing turns that axis into the number of the tile, and adds a last axis that runs within the tile.
 */
Index tile_packed_index(Exprs *x, const Tile *tile, const Shape *packed, const Index *position);

#endif
