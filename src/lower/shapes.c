/* Operators that rearrange or repeat all of a tensor's elements. */
#include "lower/operator.h"

/* Whether a 0 stands for the input's dimension. That makes no difference if both are 0. */
static bool is_copied(Lowering *l, Value x, int axis, Expr dim)
{
    if (axis >= rank_of(x) || !dim->symbolic)
        return size_is(dim, 0);
    return dim != dim_of(x, axis) && size_below(dim, expr_min(l->x, dim_of(x, axis), number(l, 1))) &&
           size_is(dim, 0);
}

/* What -1 stands for, beside these. If they cancel out at every size, one may be 0, as an empty batch is. */
static Expr inferred_dim(Lowering *l, Value x, const Shape *others)
{
    Expr whole = shape_volume(l->x, &x->shape), part = shape_volume(l->x, others);
    Expr dim = part->hi > 0 ? expr_div(l->x, whole, part) : NULL;
    bool cancels = dim && whole->symbolic && expr_mul(l->x, dim, part) == whole;
    if (!cancels && !size_at_least(part, 1))
        invalid(l, "cannot infer the dimension -1 beside one that is zero or negative");
    return dim;
}

static Value reshape_to(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    Extents wanted = required_extents(l, node, "shape", 1);
    bool zero_copies = !attr_int(l, node, "allowzero", 0);
    Shape shape = {0};
    int inferred = -1;
    for (int axis = 0; axis < wanted.count; axis++) {
        Expr dim = wanted.at[axis];
        if (inferred < 0 && size_negative(dim) && size_is(dim, -1)) {
            inferred = axis;
            dim = number(l, 1);
        } else if (zero_copies && is_copied(l, x, axis, dim)) {
            dim = dim_of(x, checked_axis(l, axis, rank_of(x)));
        }
        append_dim(l, &shape, dim);
    }
    if (inferred >= 0)
        shape.dims[inferred] = inferred_dim(l, x, &shape);
    return reshape(l, x, &shape);
}

static Value flatten(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    int rank = rank_of(x), axis = attr_int(l, node, "axis", 1) == rank ? rank : attr_axis(l, node, 1, rank);
    return reshape(l, x, SHAPE(volume(l, x, axis_range(0, axis)), volume(l, x, axis_range(axis, rank))));
}

static Value squeeze(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    Extents axes = extents(l, node, "axes", 1);
    unsigned set = axis_set(l, axes, rank_of(x));
    for (int axis = 0; !axes.count && axis < rank_of(x); axis++)
        set |= (unsigned)size_is(dim_of(x, axis), 1) << axis;
    return remove_axes(l, x, set);
}

static Value unsqueeze(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    Extents axes = required_extents(l, node, "axes", 1);
    return insert_axes(l, x, axis_set(l, axes, rank_of(x) + axes.count));
}

static Value permute(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    Extents perm = extents(l, node, "perm", -1);
    if (perm.given)
        return transpose(l, x, axis_list(l, perm, rank_of(x), rank_of(x)));
    int order[MAX_RANK] = {0};
    for (int axis = 0; axis < rank_of(x); axis++)
        order[axis] = rank_of(x) - 1 - axis;
    return transpose(l, x, order);
}

static Value expand(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    Shape wanted = shape_from(l, required_extents(l, node, "shape", 1));
    Shape shape = ir_broadcast_shapes(l->ir, &x->shape, &wanted);
    return ir_broadcast(l->ir, x, &shape);
}

static Value tile(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    Shape shape = shape_from(l, required_extents(l, node, "repeats", 1));
    if (shape.rank != rank_of(x))
        invalid(l, "it has %d repeats for %s", shape.rank, describe(l, x));
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = expr_mul(l->x, shape.dims[axis], dim_of(x, axis));
    View view = {.index = ir_coordinates(l->x, &shape)};
    for (int axis = 0; axis < shape.rank; axis++)
        if (!expr_is(dim_of(x, axis), 0))
            view.index.at[axis] = expr_mod(l->x, view.index.at[axis], dim_of(x, axis));
    return ir_view(l->ir, x, &shape, &view);
}

static Value depth_to_space(Lowering *l, const Node *node)
{
    Value x = ranked_input(l, node, 0, 4, 4);
    int64_t side = attr_count(l, node, "blocksize", 0);
    Expr block = number(l, side), batch = dim_of(x, 0), height = dim_of(x, 2), width = dim_of(x, 3);
    Expr depth = expr_div(l->x, dim_of(x, 1), number(l, side * side));
    if (attr_choice(l, node, "mode", "DCR CRD"))
        x = transpose(l, reshape(l, x, SHAPE(batch, depth, block, block, height, width)),
                      ORDER(0, 1, 4, 2, 5, 3));
    else
        x = transpose(l, reshape(l, x, SHAPE(batch, block, block, depth, height, width)),
                      ORDER(0, 3, 4, 1, 5, 2));
    return reshape(l, x, SHAPE(batch, depth, expr_scale(l->x, height, side), expr_scale(l->x, width, side)));
}

static Value space_to_depth(Lowering *l, const Node *node)
{
    Value x = ranked_input(l, node, 0, 4, 4);
    int64_t side = attr_count(l, node, "blocksize", 0);
    Expr block = number(l, side), batch = dim_of(x, 0), depth = dim_of(x, 1);
    Expr height = expr_div(l->x, dim_of(x, 2), block), width = expr_div(l->x, dim_of(x, 3), block);
    x = reshape(l, x, SHAPE(batch, depth, height, block, width, block));
    x = transpose(
        l, x, attr_choice(l, node, "mode", "DCR CRD") ? ORDER(0, 1, 3, 5, 2, 4) : ORDER(0, 3, 5, 1, 2, 4));
    return reshape(l, x, SHAPE(batch, expr_scale(l->x, depth, side * side), height, width));
}

static const Operator ROWS[] = {
    {"DepthToSpace", 1, 1, 1, "blocksize mode", depth_to_space, .types = AS_GIVEN},
    {"Expand", 8, 2, 2, "", expand, .types = AS_GIVEN},
    {"Flatten", 1, 1, 1, "axis", flatten, .types = AS_GIVEN},
    {"Reshape", 5, 2, 2, "allowzero", reshape_to, .types = AS_GIVEN},
    {"SpaceToDepth", 1, 1, 1, "blocksize mode", space_to_depth, .types = AS_GIVEN},
    {"Squeeze", 1, 1, 2, "axes", squeeze, .types = AS_GIVEN},
    {"Tile", 6, 2, 2, "", tile, .types = AS_GIVEN},
    {"Transpose", 1, 1, 1, "perm", permute, .types = AS_GIVEN},
    {"Unsqueeze", 1, 1, 2, "axes", unsqueeze, .types = AS_GIVEN},
    {0},
};

const OperatorFamily SHAPE_OPERATORS = {"Rearranging", ROWS};
