#include "ir/group.h"

Expr tile_lane_position(Exprs *x, Expr extent, int lanes, Expr vector, Expr lane)
{
    Expr count = expr_div(x, extent, expr_int(x, lanes));
    /* In this form, the simplifier sees that the vectors are aligned. */
    if (expr_scale(x, count, lanes) == extent)
        return expr_add(x, expr_scale(x, expr_min(x, vector, expr_offset(x, count, -1)), lanes), lane);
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

int typical_lanes(const Schedule *schedule, Expr extent)
{
    int lanes = schedule->lanes;
    if (extent->symbolic)
        return expr_typical(extent) > lanes ? lanes : 1;
    while (lanes > 1 && lanes > extent->value)
        lanes /= 2;
    return lanes;
}

/* A free extent has two classes of sizes, so that few sizes give new kernels. */
int schedule_lanes(const Schedule *schedule, Expr extent)
{
    int lanes = typical_lanes(schedule, extent);
    return extent->value >= lanes ? lanes : 1;
}

unsigned group_free_axes(const Group *group)
{
    unsigned axes = 0;
    for (int axis = 0; axis < group_frame(group)->rank; axis++)
        axes |= (unsigned)!expr_is(group_frame(group)->dims[axis], 1) << axis;
    return group->has_rows ? axes & (unsigned)group->row_axes : axes;
}

Expr layout_address(Exprs *x, const Shape *shape, const Index *index, Layout layout)
{
    Shape outer = *shape;
    Index at = *index;
    if (layout.axis < 0)
        return expr_flatten(x, outer.rank, outer.dims, at.at);
    Expr inner = layout.lanes ? expr_int(x, layout.lanes) : shape->dims[layout.axis],
         channel = at.at[layout.axis];
    outer.dims[layout.axis] = expr_int(x, 1);
    at.at[layout.axis] = expr_int(x, 0);
    Expr position = expr_flatten(x, outer.rank, outer.dims, at.at);
    if (layout.lanes) {
        position = expr_add(x, position, expr_mul(x, expr_div(x, channel, inner), shape_volume(x, &outer)));
        channel = expr_mod(x, channel, inner);
    }
    return expr_add(x, expr_mul(x, position, inner), channel);
}
