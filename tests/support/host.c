#include "support/host.h"

#include "ir/evaluate.h"
#include "lower/lower.h"
#include "support/test.h"

typedef struct Run {
    Arena *arena;
    VEC(const void *) slots;
} Run;

static const void *evaluate_output(const Run *run, const Ir *ir, int k, const void *const *inputs)
{
    const char *fault = k ? NULL : ir_verify(ir);
    if (fault)
        fail_msg("%s", fault);
    return ir_evaluate(run->arena, ir->outputs.at[k], inputs);
}

static const void *run_segment(void *user, const Segment *segment)
{
    Run *run = user;
    const void **inputs = NEW_ARRAY(run->arena, const void *, segment->inputs.count);
    for (int i = 0; i < segment->inputs.count; i++)
        inputs[i] = run->slots.at[segment->inputs.at[i]];
    for (int k = 0; k < segment->outputs.count; k++) {
        while (run->slots.count <= segment->outputs.at[k])
            PUSH(run->arena, run->slots, NULL);
        run->slots.at[segment->outputs.at[k]] = evaluate_output(run, segment->ir, k, inputs);
    }
    return segment->on_host ? evaluate_output(run, segment->ir, 0, inputs) : run->slots.at[segment->slot];
}

static const HostTensor *run_model(Arena *arena, const Model *model, const HostTensor *inputs, int count)
{
    Run run = {.arena = arena};
    InputType *types = NEW_ARRAY(arena, InputType, model->graph.inputs.count);
    for (int i = 0; i < model->graph.inputs.count; i++)
        PUSH(arena, run.slots, i < count ? inputs[i].data : NULL);
    PUSH(arena, run.slots, NEW_ARRAY(arena, uint32_t, RUN_WORDS)); /* the first run */
    for (int i = 0; i < count; i++) {
        types[i] = (InputType){.type = inputs[i].type, .rank = inputs[i].rank};
        for (int axis = 0; axis < inputs[i].rank; axis++)
            types[i].dims[axis] = inputs[i].dims[axis];
    }
    LowerOptions options = {.inputs = types,
                            .signature = NEW(arena, Signature),
                            .draws = NEW(arena, bool),
                            .read = run_segment,
                            .user = &run};
    lower_check_operators(arena, model, NULL);
    const Ir *ir = lower_model(arena, model, &options);
    HostTensor *outputs = NEW_ARRAY(arena, HostTensor, ir->outputs.count);
    for (int k = 0; k < ir->outputs.count; k++) {
        const Declared *output = &options.signature->outputs[k];
        int64_t *dims = NEW_ARRAY(arena, int64_t, output->shape.rank);
        for (int axis = 0; axis < output->shape.rank; axis++)
            dims[axis] = output->shape.dims[axis]->present;
        outputs[k] = (HostTensor){output->type, output->shape.rank, dims, shape_count(&output->shape),
                                  evaluate_output(&run, ir, k, run.slots.at)};
    }
    return outputs;
}

const HostTensor *host_run(Arena *arena, const Model *model, const HostTensor *inputs, int count,
                           fusecl_error *error)
{
    Arena *own = arena_child(arena);
    own->trap = NEW(arena, Trap);
    ON_FAILURE (own->trap, error)
        return NULL;
    return run_model(own, model, inputs, count);
}
