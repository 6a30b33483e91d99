#include "ir/group.h"

Expr lane_position(Exprs *x, Expr extent, int lanes, Expr vector, Expr lane)
{
    Expr count = expr_div(x, extent, expr_int(x, lanes));
    /* In this form, the simplifier sees that the vectors are aligned. */
    if (expr_scale(x, count, lanes) == extent)
        return expr_add(x, expr_scale(x, expr_min(x, vector, expr_offset(x, count, -1)), lanes), lane);
    return expr_add(x, expr_min(x, expr_scale(x, vector, lanes), expr_offset(x, extent, -lanes)), lane);
}

Index packed_index(Exprs *x, const Prim *product, Factor factor, const Schedule *tile, const Shape *packed,
                   const Index *position)
{
    Index index = {0};
    const Choice *pack = schedule_find(tile, CHOICE_PACK, ANY_AXIS);
    int last = packed->rank - 1, lane_axis = schedule_vectors(tile).axis;
    bool is_deep = pack->axes.count && factor == SECOND;
    Expr depth = expr_int(x, is_deep ? pack->amount : 1), width = expr_div(x, packed->dims[last], depth);
    for (int axis = 0; axis < last; axis++)
        index.at[axis] = expr_is(packed->dims[axis], 1) ? expr_int(x, 0) : position->at[axis];
    index.at[lane_axis] = expr_div(x, position->at[lane_axis], width);
    index.at[last] = expr_mul(x, expr_mod(x, position->at[lane_axis], width), depth);
    if (is_deep) {
        int axis = product->shape.rank + pack->axes.at[0] - AXIS_SUM;
        index.at[axis] = expr_div(x, position->at[axis], depth);
        index.at[last] = expr_add(x, index.at[last], expr_mod(x, position->at[axis], depth));
    }
    return index;
}

int fitting_lanes(int widest, Expr extent)
{
    int lanes = widest;
    while (lanes > 1 && lanes > expr_typical(extent))
        lanes /= 2;
    return lanes;
}

unsigned group_free_axes(const Group *group)
{
    unsigned axes = 0;
    for (int axis = 0; axis < group_frame(group)->rank; axis++)
        axes |= (unsigned)!expr_is(group_frame(group)->dims[axis], 1) << axis;
    return group->has_rows ? axes & (unsigned)group->row_axes : axes;
}

static uint64_t hash_shape(uint64_t hash, const Shape *shape)
{
    for (int axis = 0; axis < shape->rank; axis++)
        hash = hash_mix(hash, (uint64_t)expr_typical(shape->dims[axis]));
    return hash;
}

uint64_t group_key(const Group *group)
{
    uint64_t key = hash_shape(group->row_axes, &group->block);
    for (int i = 0; i < group->members.count; i++) {
        const Prim *node = group->members.at[i];
        const uint64_t facts[] = {node->kind, node->op, node->type, node->facts.varies};
        key = hash_shape(hash_bytes(key, facts, sizeof facts), &node->shape);
    }
    for (int i = 0; i < group->loads.count; i++)
        key = hash_mix(key, group->loads.at[i].place.address->hash);
    for (int i = 0; i < group->stores.count; i++)
        key = hash_mix(key, group->stores.at[i].place.address->hash);
    return key;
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

int launch_group_size(const Launch *launch)
{
    return (int)schedule_amount(launch->blocks ? &launch->cut : &launch->groups.at[0]->schedule, CHOICE_GROUP,
                                ANY_AXIS);
}

bool launch_cooperates(const Launch *launch)
{
    return launch->blocks ? launch_group_size(launch) > 1
                          : schedule_cooperates(&launch->groups.at[0]->schedule);
}

bool launch_is_free(const Launch *launch)
{
    bool is_free = launch->condition;
    for (int g = 0; g < launch->groups.count; g++)
        is_free |= shape_is_free(group_frame(launch->groups.at[g]));
    return is_free;
}

Group *group_copy(Arena *arena, const Group *group)
{
    Group *copy = COPY_ARRAY(arena, Group, group, 1);
    copy->loads.at = COPY_ARRAY(arena, Load, group->loads.at, copy->loads.capacity = group->loads.count);
    copy->stores.at = COPY_ARRAY(arena, Store, group->stores.at, copy->stores.capacity = group->stores.count);
    copy->schedule = schedule_copy(arena, &group->schedule);
    return copy;
}

void launch_print_schedule(Text *text, const Launch *launch)
{
    schedule_print(text, &launch->cut);
    for (int g = 0; g < launch->groups.count; g++) {
        text_add(text, g ? "; " : launch->cut.choices.count ? ": " : "");
        schedule_print(text, &launch->groups.at[g]->schedule);
    }
}
