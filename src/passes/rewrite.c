#include "passes/passes.h"

Ir *rewrite_graph(const Ir *ir, Rule *rule, Schedule **tiles, const void *context)
{
    Ir *copy = ir_create(ir->arena, ir->exprs);
    copy->unfused = ir->unfused;
    const bool *live = ir_live_nodes(ir);
    int *readers = NEW_ARRAY(ir->arena, int, ir->nodes.count);
    for (int id = 0; id < ir->nodes.count; id++)
        for (int i = 0; live[id] && i < ir->nodes.at[id]->input_count; i++)
            readers[ir->nodes.at[id]->inputs[i]->id]++;
    for (int k = 0; k < ir->outputs.count; k++)
        readers[ir->outputs.at[k]->id]++;

    Prim **images = NEW_ARRAY(ir->arena, Prim *, ir->nodes.count);
    for (int id = 0; id < ir->nodes.count; id++) {
        if (!live[id])
            continue;
        const Prim *node = ir->nodes.at[id];
        Prim **inputs = NEW_ARRAY(ir->arena, Prim *, node->input_count);
        for (int i = 0; i < node->input_count; i++)
            inputs[i] = images[node->inputs[i]->id];
        copy->origin = node->provenance.origin;
        images[id] =
            rule(copy, node, inputs, &(Rewrite){readers, tiles ? &(*tiles)[id] : NULL, ir, images, context});
        if (!images[id])
            images[id] = ir_rebuild(copy, node, inputs);
    }
    for (int k = 0; k < ir->outputs.count; k++)
        PUSH(ir->arena, copy->outputs, images[ir->outputs.at[k]->id]);
    Schedule *moved = tiles ? NEW_ARRAY(ir->arena, Schedule, copy->nodes.count) : NULL;
    for (int id = 0; moved && id < ir->nodes.count; id++)
        if (live[id] && prim_is_product(ir->nodes.at[id]))
            moved[images[id]->id] = (*tiles)[id];
    if (moved)
        *tiles = moved;
    return copy;
}
