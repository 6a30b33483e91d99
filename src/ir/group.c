#include "ir/group.h"

Expr tile_lane_position(Exprs *x, Expr extent, int lanes, Expr vector, Expr lane)
{
    return expr_add(x, expr_min(x, expr_scale(x, vector, lanes), expr_offset(x, extent, -lanes)), lane);
}

Index tile_packed_index(Exprs *x, const Tile *tile, const Shape *packed, const Index *position)
{
    Index index = {0};
    int last = packed->rank - 1;
    for (int axis = 0; axis < last; axis++)
        index.at[axis] = expr_is(packed->dims[axis], 1) ? expr_int(x, 0) : position->at[axis];
    index.at[tile->lane_axis] = expr_div(x, position->at[tile->lane_axis], packed->dims[last]);
    index.at[last] = expr_mod(x, position->at[tile->lane_axis], packed->dims[last]);
    return index;
}

int schedule_lanes(const Schedule *schedule, Expr extent)
{
    int lanes = schedule->lanes;
    if (extent->symbolic) /* two classes of sizes, so that few sizes give new kernels */
        return extent->value >= lanes && expr_typical(extent) > lanes ? lanes : 1;
    while (lanes > 1 && lanes > extent->value)
        lanes /= 2;
    return lanes;
}
