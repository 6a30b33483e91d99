/* Layout follows the contractions' tiles: weights are packed in the order that they are read, and a tensor
 * that a contraction reads or writes in vectors keeps that axis innermost. Other nodes follow their inputs.
 */
#include "base/arith.h"
#include "passes/passes.h"

/* The axis of a view's input that moves by one when `axis` of the view does, or -1. */
static int source_axis(const Prim *view, int axis)
{
    for (int source = view->inputs[0]->shape.rank - 1; source >= 0; source--)
        if (expr_stride(view->view->index.at[source], axis) == 1)
            return source;
    return -1;
}

/* Follows views down to the tensor that they read, and `*axis` with them. */
static const Prim *source_of(const Prim *node, int *axis)
{
    for (; prim_is_view(node) && *axis >= 0; node = node->inputs[0])
        *axis = source_axis(node, *axis);
    return node;
}

/* A tensor whose layout is given is worth copying only if its vectors lie apart and many rows read them. */
static bool worth_packing(const Prim *node, const Prim *operand, int lane_axis)
{
    int axis = lane_axis;
    const Prim *source = source_of(operand, &axis);
    bool given = source->kind == PRIM_INPUT || source->kind == PRIM_STORED || source->kind == PRIM_RESULT;
    return given && axis != source->shape.rank - 1 && !node->shape.dims[lane_axis]->symbolic &&
           shape_typical(&node->inputs[1]->shape) >= PACKING_ROWS * shape_typical(&operand->shape);
}

/* The axis along which a contraction loads vectors of an operand, or -1. */
static int loaded_axis(const Prim *node, const Schedule *tile, int operand)
{
    for (int axis = node->shape.rank; axis < node->inputs[0]->shape.rank; axis++)
        if (schedule_find(tile, operand ? CHOICE_TRANSPOSE : CHOICE_VECTORISE,
                          AXIS_SUM + axis - node->shape.rank))
            return axis;
    Vectors vectors = schedule_vectors(tile);
    return vectors.lanes > 1 ? vectors.axis : -1;
}

/* The factor as a view of its packed form; or NULL. */
static Prim *pack_factor(Ir *ir, const Prim *node, Factor factor, Prim *whole, const Schedule *tile)
{
    Exprs *x = ir->exprs;
    Vectors vectors = schedule_vectors(tile);
    Prim *operand = ir_narrow(ir, whole, whole->facts.varies);
    bool decoded = is_decoded_weight(operand) && !shape_is_free(&operand->shape);
    if (!operand->facts.fixed && !decoded && !worth_packing(node, operand, vectors.axis))
        return NULL;

    int axis = vectors.axis, last = operand->shape.rank, width = vectors.lanes * vectors.count;
    Expr extent = operand->shape.dims[axis], lanes = expr_int(x, vectors.lanes);
    int summed = loaded_axis(node, tile, FIRST);
    bool dots = factor == SECOND && schedule_find(tile, CHOICE_PACK, ANY_AXIS)->axes.count;
    Expr depth = expr_int(x, dots ? DOT_DEPTH : 1);
    Shape shape = operand->shape;
    shape.dims[axis] = expr_ceil_div(x, extent, width);
    shape.dims[shape.rank++] = expr_scale(x, depth, width);
    if (dots)
        shape.dims[summed] = expr_div(x, shape.dims[summed], depth);
    Index from = ir_coordinates(x, &shape);
    if (dots)
        from.at[summed] = expr_add(x, expr_mul(x, from.at[summed], depth), expr_mod(x, from.at[last], depth));
    Expr slot = expr_add(x, expr_scale(x, from.at[axis], width), expr_div(x, from.at[last], depth));
    from.at[axis] =
        lane_position(x, extent, vectors.lanes, expr_div(x, slot, lanes), expr_mod(x, slot, lanes));
    from.at[last] = NULL;
    const Origin *origin = ir->origin;
    Prim *packed = ir_view(ir, operand, &shape, &(View){.index = from});
    packed = decoded ? store_codes(ir, packed, factor != SECOND) : ir_stored(ir, packed);
    ir->origin = origin;
    if (prim_is_view(packed))
        return NULL;

    /* The last vector was moved back, so its elements lie later. */
    Index own = ir_coordinates(x, &whole->shape);
    int64_t full = extent->constant / vectors.lanes * vectors.lanes,
            moved = floor_mod(-extent->constant, vectors.lanes);
    own.at[axis] =
        expr_add(x, own.at[axis], expr_scale(x, expr_div(x, own.at[axis], expr_int(x, full)), moved));
    return ir_view(ir, packed, &whole->shape,
                   &(View){.index = packed_index(x, node, factor, tile, &shape, &own)});
}

/* The second operand is packed with its scales and its zero points, or none of them is. */
static Prim *pack(Ir *ir, const Prim *node, Prim *const *inputs, const Rewrite *rewrite)
{
    int axis = schedule_vectors(rewrite->tile).axis;
    if (node->kind != PRIM_CONTRACT || axis < 0 || inputs[SECOND]->shape.rank == MAX_RANK ||
        schedule_find(rewrite->tile, CHOICE_TRANSPOSE, ANY_AXIS))
        return NULL;
    Schedule tile = schedule_copy(ir->arena, rewrite->tile);
    int summed = loaded_axis(node, &tile, FIRST);
    bool dots = schedule_find(&tile, CHOICE_DOTS, ANY_AXIS) && inputs[SECOND]->facts.varies >> summed & 1;
    schedule_add(ir->arena, &tile, CHOICE_PACK, dots ? AXIS_SUM + summed - node->shape.rank : ANY_AXIS,
                 dots ? DOT_DEPTH : 0);
    Prim *factors[MAX_FACTORS] = {0};
    for (int i = 0; i < node->input_count; i++) {
        bool is_weight = i == SECOND || (i % 2 == SECOND && inputs[i]->facts.varies >> axis & 1);
        factors[i] = is_weight ? pack_factor(ir, node, (Factor)i, inputs[i], &tile) : inputs[i];
        if (!factors[i])
            return NULL;
    }
    for (int i = 0; i < node->input_count; i++)
        if (factors[i] != inputs[i])
            note_packing(ir, *(Ties *const *)rewrite->context, inputs[i], factors[i]);
    *rewrite->tile = tile;
    return ir_rebuild(ir, node, factors);
}

Ir *pack_operands(const Ir *ir, Schedule **tiles)
{
    Ties ties = find_tables(ir);
    return tie_tables(rewrite_graph(ir, pack, tiles, &(Ties *){&ties}), &ties, tiles);
}

static int inherited_axis(const Prim *node, const Schedule *tile, const int *minor)
{
    switch (node->kind) {
    case PRIM_CONTRACT:
    case PRIM_ATTEND: return schedule_vectors(tile).axis;
    case PRIM_REDUCE: return minor[node->inputs[0]->id] < node->shape.rank ? minor[node->inputs[0]->id] : -1;
    case PRIM_VIEW:
        for (int axis = node->shape.rank - 1; axis >= 0 && minor[node->inputs[0]->id] >= 0; axis--)
            if (expr_stride(node->view->index.at[minor[node->inputs[0]->id]], axis) == 1)
                return axis;
        return -1;
    case PRIM_MAP:
    case PRIM_CONCAT:
        for (int i = 0; i < node->input_count; i++)
            if (minor[node->inputs[i]->id] >= 0)
                return minor[node->inputs[i]->id];
        return -1;
    default: return -1;
    }
}

static void wish_for(int *minor, const Prim *operand, int axis)
{
    const Prim *source = source_of(operand, &axis);
    if (axis >= 0)
        minor[source->id] = axis;
}

/* Queries, keys and values are all read along their features. */
static void wish_for_attention(int *minor, const Prim *node, const Schedule *tile)
{
    const Prim *product = product_beneath(node->inputs[0]);
    for (int i = 0; product && i < 2; i++)
        wish_for(minor, product->inputs[i], product->shape.rank);
    wish_for(minor, node->inputs[1], schedule_vectors(tile).axis);
}

Layout *choose_layouts(const Ir *ir, const Schedule *tiles, const Traits *traits)
{
    int *minor = NEW_ARRAY(ir->arena, int, ir->nodes.count);
    for (int id = 0; id < ir->nodes.count; id++)
        minor[id] = inherited_axis(ir->nodes.at[id], &tiles[id], minor);
    /* A reader's wish wins: it loads each vector many times, where the writer stores it once. */
    for (int id = 0; id < ir->nodes.count; id++) {
        const Prim *node = ir->nodes.at[id];
        for (int i = 0; node->kind == PRIM_CONTRACT && i < 2; i++)
            wish_for(minor, node->inputs[i], loaded_axis(node, &tiles[id], i));
        if (node->kind == PRIM_ATTEND)
            wish_for_attention(minor, node, &tiles[id]);
    }
    Layout *layouts = NEW_ARRAY(ir->arena, Layout, ir->nodes.count);
    for (int id = 0; id < ir->nodes.count; id++) {
        Expr extent = traits->blocked && minor[id] >= 0 ? ir->nodes.at[id]->shape.dims[minor[id]] : NULL;
        bool blocked = extent && !extent->symbolic && extent->constant % traits->lanes == 0;
        layouts[id] = (Layout){.axis = minor[id], .lanes = blocked ? traits->lanes : 0};
    }
    return layouts;
}
