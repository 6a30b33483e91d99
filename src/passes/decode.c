/* Weights that are narrower than the numbers they stand for, such as int8 codes with a scale, or halves. They
 * are never widened in memory: the codes are packed for the tile, and the product's kernel decodes them. */
#include "passes/passes.h"

enum { MAX_VISITS = 1024 };

bool is_decoded_weight(const Prim *node)
{
    while (prim_is_view(node))
        node = node->inputs[0];
    return node->kind == PRIM_MAP && node->facts.known && !node->facts.fixed && !shape_is_free(&node->shape);
}

/* What repeats, as a block's scale may, would grow if it were stored in this order. */
static Prim *stored_unless_wider(Ir *ir, Prim *leaf, bool may_grow)
{
    Prim *core = ir_narrow(ir, leaf, leaf->facts.varies);
    if (!core->facts.fixed || !core->facts.varies ||
        (!may_grow && prim_bytes(core) >= 2 * core->facts.held_bytes))
        return leaf;
    return ir_broadcast(ir, ir_stored(ir, core), &leaf->shape);
}

static Prim *through_maps(Ir *ir, Prim *node, bool may_grow, int *visits)
{
    bool viewed = prim_is_view(node);
    const Prim *map = viewed ? node->inputs[0] : node;
    if (map->kind != PRIM_MAP || map->facts.fixed || (viewed && node->view->guard_count) ||
        ++*visits > MAX_VISITS)
        return stored_unless_wider(ir, node, may_grow);
    Prim *inputs[3] = {0};
    for (int i = 0; i < map->input_count; i++)
        inputs[i] =
            through_maps(ir, viewed ? ir_view(ir, map->inputs[i], &node->shape, node->view) : map->inputs[i],
                         may_grow, visits);
    ir->origin = map->provenance.origin;
    return map->op == OP_CAST      ? ir_cast(ir, inputs[0], map->type)
           : map->op == OP_BITCAST ? ir_bitcast(ir, inputs[0], map->type)
                                   : ir_map(ir, map->op, inputs[0], inputs[1], inputs[2]);
}

Prim *store_codes(Ir *ir, Prim *weight, bool may_grow)
{
    return through_maps(ir, weight, may_grow, &(int){0});
}
