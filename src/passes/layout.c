/* Layout follows the contractions' tiles: weights are packed in the order that they are read, and a tensor
 * that a contraction reads or writes in vectors keeps that axis innermost. Other nodes follow their inputs.
 */
#include "base/arith.h"
#include "passes/passes.h"

/* The axis of a view's input that moves by one when `axis` of the view does, or -1. */
static int source_axis(Exprs *x, const Prim *view, int axis)
{
    for (int source = view->inputs[0]->shape.rank - 1; source >= 0; source--)
        if (expr_stride(x, view->view->index.at[source], axis) == 1)
            return source;
    return -1;
}

/* Follows views down to the tensor that they read, and `*axis` with them. */
static const Prim *source_of(Exprs *x, const Prim *node, int *axis)
{
    for (; prim_is_view(node) && *axis >= 0; node = node->inputs[0])
        *axis = source_axis(x, node, *axis);
    return node;
}

/* A tensor whose layout is given is worth copying only if its vectors lie apart and many rows read them. */
static bool worth_packing(Exprs *x, const Prim *node, const Prim *operand)
{
    enum { MIN_REUSE = 32 };
    int axis = node->tile->lane_axis;
    const Prim *source = source_of(x, operand, &axis);
    bool given = source->kind == PRIM_INPUT || source->kind == PRIM_STORED || source->kind == PRIM_RESULT;
    return given && axis != source->shape.rank - 1 && !node->shape.dims[node->tile->lane_axis]->symbolic &&
           shape_typical(&node->inputs[1]->shape) >= MIN_REUSE * shape_typical(&operand->shape);
}

static Prim *pack(Ir *ir, const Prim *node, Prim *const *inputs, const Rewrite *rewrite)
{
    (void)rewrite;
    Exprs *x = ir->exprs;
    if (node->kind != PRIM_CONTRACT || node->transform || node->tile->lane_axis < 0 ||
        inputs[1]->shape.rank == MAX_RANK)
        return NULL;
    Prim *operand = ir_narrow(ir, inputs[1], inputs[1]->varies);
    bool decoded = is_decoded_weight(operand) && !shape_volume(x, &operand->shape)->symbolic;
    if (!operand->fixed && !decoded && !worth_packing(x, node, operand))
        return NULL;

    Tile *tile = COPY_ARRAY(ir->arena, Tile, node->tile, 1);
    int axis = tile->lane_axis, last = operand->shape.rank, width = tile->lanes * tile->vectors;
    Expr extent = operand->shape.dims[axis], lanes = expr_int(x, tile->lanes);
    Shape shape = operand->shape;
    shape.dims[axis] = expr_ceil_div(x, extent, width);
    shape.dims[shape.rank++] = expr_int(x, width);
    Index from = ir_coordinates(x, &shape);
    Expr slot = expr_add(x, expr_scale(x, from.at[axis], width), from.at[last]);
    from.at[axis] =
        tile_lane_position(x, extent, tile->lanes, expr_div(x, slot, lanes), expr_mod(x, slot, lanes));
    from.at[last] = NULL;
    const Origin *origin = ir->origin;
    Prim *packed =
        (decoded ? store_codes : ir_stored)(ir, ir_view(ir, operand, &shape, &(View){.index = from}));
    ir->origin = origin;
    if (prim_is_view(packed))
        return NULL;

    /* The operand as a view of its packed form. The last vector was moved back, so its elements lie later. */
    Index own = ir_coordinates(x, &inputs[1]->shape);
    int64_t whole = extent->value / tile->lanes * tile->lanes, moved = floor_mod(-extent->value, tile->lanes);
    own.at[axis] =
        expr_add(x, own.at[axis], expr_scale(x, expr_div(x, own.at[axis], expr_int(x, whole)), moved));
    View unpacked = {.index = tile_packed_index(x, tile, &shape, &own)};
    Prim packing = *node;
    tile->packed = true;
    packing.tile = tile;
    return ir_rebuild(ir, &packing, (Prim *[]){inputs[0], ir_view(ir, packed, &inputs[1]->shape, &unpacked)});
}

Ir *pack_operands(const Ir *ir)
{
    return rewrite_graph(ir, pack, NULL);
}

static int inherited_axis(Exprs *x, const Prim *node, const int *minor)
{
    switch (node->kind) {
    case PRIM_CONTRACT: return node->tile->lane_axis;
    case PRIM_REDUCE: return minor[node->inputs[0]->id] < node->shape.rank ? minor[node->inputs[0]->id] : -1;
    case PRIM_VIEW:
        for (int axis = node->shape.rank - 1; axis >= 0 && minor[node->inputs[0]->id] >= 0; axis--)
            if (expr_stride(x, node->view->index.at[minor[node->inputs[0]->id]], axis) == 1)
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

Layout *choose_layouts(const Ir *ir, const Schedule *schedule)
{
    int *minor = NEW_ARRAY(ir->arena, int, ir->nodes.count);
    for (int id = 0; id < ir->nodes.count; id++)
        minor[id] = inherited_axis(ir->exprs, ir->nodes.at[id], minor);
    /* A reader's wish wins: it loads each vector many times, where the writer stores it once. */
    for (int id = 0; id < ir->nodes.count; id++) {
        const Prim *node = ir->nodes.at[id];
        for (int i = 0; node->kind == PRIM_CONTRACT && i < 2; i++) {
            const Tile *tile = node->tile;
            int axis = !i && tile->depth > 1 ? tile->channel_axis : tile->lanes > 1 ? tile->lane_axis : -1;
            const Prim *source = source_of(ir->exprs, node->inputs[i], &axis);
            if (axis >= 0)
                minor[source->id] = axis;
        }
    }
    Layout *layouts = NEW_ARRAY(ir->arena, Layout, ir->nodes.count);
    for (int id = 0; id < ir->nodes.count; id++) {
        Expr extent = schedule->blocked && minor[id] >= 0 ? ir->nodes.at[id]->shape.dims[minor[id]] : NULL;
        bool blocked = extent && !extent->symbolic && extent->value % schedule->lanes == 0;
        layouts[id] = (Layout){.axis = minor[id], .lanes = blocked ? schedule->lanes : 0};
    }
    return layouts;
}
