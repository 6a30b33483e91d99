/* The driver: lowers a model's inputs, then its nodes, and then its outputs. */
#include "lower/operator.h"

enum { MAX_STEPS = 32000000 };

static void lower_outputs(Lowering *l)
{
    for (int k = 0; k < l->model->graph.outputs.count; k++) {
        const Edge *edge = l->model->graph.outputs.at[k];
        Value codes = lower_edge(l, edge), bytes = pack(l, codes, edge_type(l, edge));
        PUSH(l->arena, l->ir->outputs, bytes);
        l->signature->outputs[k] = (Declared){edge_type(l, edge), codes->shape};
    }
}

Ir *lower_model(Arena *arena, const Model *model, const LowerOptions *options)
{
    Exprs *x = NEW(arena, Exprs);
    *x = (Exprs){.arena = arena, .max_steps = MAX_STEPS};
    Lowering l = {.arena = arena,
                  .ir = ir_create(arena, x),
                  .x = x,
                  .model = model,
                  .options = options,
                  .signature = options->signature ? options->signature : NEW(arena, Signature),
                  .lower_graph = lower_graph,
                  .find_row = operator_find,
                  .values = NEW_ARRAY(arena, Value, model->edge_count),
                  .narrow = NEW_ARRAY(arena, Type, model->edge_count),
                  .needed = lower_needed_edges(arena, model)};
    l.ir->unfused = options->no_fuse;
    *l.signature = (Signature){.sizes = x,
                               .inputs = NEW_ARRAY(arena, Declared, model->graph.inputs.count),
                               .outputs = NEW_ARRAY(arena, Declared, model->graph.outputs.count)};
    lower_inputs(&l);
    if (options->partition)
        lower_with_backends(&l);
    else
        lower_graph(&l, &model->graph);
    lower_outputs(&l);
    x->max_steps = 0;
    Ir *last = lower_last_segment(&l);
    last->shared_inputs = options->shares ? model->graph.inputs.count : 0;
    return last;
}
