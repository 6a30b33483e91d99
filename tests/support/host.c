#include "support/host.h"

#include "engine/variants.h"
#include "ir/evaluate.h"
#include "support/test.h"

typedef struct Lowered {
    Variant variant; /* without plans */
    const Ir *ir;
} Lowered;

struct HostSession {
    Arena *arena;
    const Model *model;
    VEC(Lowered *) lowered;
};

typedef struct Run {
    Arena *arena;
    VEC(const void *) slots;
    Variant *variant; /* that is being made */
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

static void move(void *user, int from, int to, int64_t kept, int64_t bytes)
{
    Run *run = user;
    run->slots.at[to] = cycle_move_on_host(run->arena, run->slots.at[from], run->slots.at[to], kept, bytes);
}

static void add_stage(void *user, const Segment *segment)
{
    Run *run = user;
    PUSH(run->arena, run->variant->stages, COPY_ARRAY(run->arena, Stage, &(Stage){.segment = segment}, 1));
}

static const void *read_for_lowering(void *user, const Segment *segment)
{
    if (!segment->repeats)
        add_stage(user, segment);
    return run_segment(user, segment);
}

static bool follow(Run *run, const Variant *variant, const InputType *types, int count)
{
    bool serves = variant_takes_inputs(variant, types, count);
    for (int i = 0; serves && i < variant->stages.count; i++) {
        const Segment *segment = variant->stages.at[i]->segment;
        Runner runner = {run_segment, move, .user = run};
        serves = segment_takes_value(variant->signature.sizes, segment,
                                     segment->cycle ? cycle_run(segment->cycle, &runner, run->arena->trap)
                                                    : run_segment(run, segment));
    }
    return serves;
}

static const Lowered *find_or_lower(HostSession *session, Run *run, const InputType *types)
{
    for (int i = 0; i < session->lowered.count; i++)
        if (follow(run, &session->lowered.at[i]->variant, types, session->model->graph.inputs.count))
            return session->lowered.at[i];
    Lowered *made = NEW(session->arena, Lowered);
    run->variant = &made->variant;
    LowerOptions options = {.inputs = types,
                            .signature = &made->variant.signature,
                            .draws = NEW(session->arena, bool),
                            .runner = {read_for_lowering, move, add_stage, run}};
    lower_check_operators(session->arena, session->model, NULL);
    made->ir = lower_model(session->arena, session->model, &options);
    PUSH(session->arena, session->lowered, made);
    return made;
}

static const HostTensor *run_model(HostSession *session, const HostTensor *inputs, int count)
{
    Arena *arena = session->arena;
    Run run = {.arena = arena};
    InputType *types = NEW_ARRAY(arena, InputType, session->model->graph.inputs.count);
    for (int i = 0; i < session->model->graph.inputs.count; i++)
        PUSH(arena, run.slots, i < count ? inputs[i].data : NULL);
    PUSH(arena, run.slots, NEW_ARRAY(arena, uint32_t, RUN_WORDS)); /* every run draws as the first does */
    for (int i = 0; i < count; i++) {
        types[i] = (InputType){.type = inputs[i].type, .rank = inputs[i].rank};
        for (int axis = 0; axis < inputs[i].rank; axis++)
            types[i].dims[axis] = inputs[i].dims[axis];
    }
    const Lowered *lowered = find_or_lower(session, &run, types);
    HostTensor *outputs = NEW_ARRAY(arena, HostTensor, lowered->ir->outputs.count);
    for (int k = 0; k < lowered->ir->outputs.count; k++) {
        const Declared *output = &lowered->variant.signature.outputs[k];
        int64_t *dims = NEW_ARRAY(arena, int64_t, output->shape.rank);
        for (int axis = 0; axis < output->shape.rank; axis++)
            dims[axis] = output->shape.dims[axis]->present;
        outputs[k] = (HostTensor){output->type, output->shape.rank, dims, shape_count(&output->shape),
                                  evaluate_output(&run, lowered->ir, k, run.slots.at)};
    }
    return outputs;
}

HostSession *host_session(Arena *arena, const Model *model)
{
    HostSession *session = NEW(arena, HostSession);
    *session = (HostSession){.arena = arena_child(arena), .model = model};
    session->arena->trap = NEW(arena, Trap);
    return session;
}

int host_lowerings(const HostSession *session)
{
    return session->lowered.count;
}

const HostTensor *host_session_run(HostSession *session, const HostTensor *inputs, int count,
                                   fusecl_error *error)
{
    ON_FAILURE (session->arena->trap, error)
        return NULL;
    return run_model(session, inputs, count);
}

const HostTensor *host_run(Arena *arena, const Model *model, const HostTensor *inputs, int count,
                           fusecl_error *error)
{
    return host_session_run(host_session(arena, model), inputs, count, error);
}
