/* The ONNX reader, lowering, and the compiler after them. A small graph is also evaluated, which reads every
 * element that its kernels would. */
#include "base/host.h"
#include "engine/inspect.h"
#include "fuzz.h"
#include "ir/evaluate.h"
#include "lower/cycle.h"

#include <stdlib.h>
#include <string.h>

enum { SMALL_BYTES = 1 << 16, EVALUATION_STEPS = 200000, SMALL_GRAPH = 300 };

typedef struct Run {
    Arena *arena;
    Exprs payer;
    Target target;
    VEC(const void *) slots; /* NULL for one that is too large */
} Run;

/* Fails, as a refusal does, where it would take long. */
static const void *evaluate(Run *run, const Ir *ir, int k, const void *const *inputs)
{
    const void *data = ir_evaluate_with(run->arena, ir->outputs.at[k],
                                        &(Evaluation){.inputs = inputs, .payer = &run->payer});
    if (!data)
        fail(run->arena->trap, FUSECL_UNSUPPORTED, "an input is large");
    return data;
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
        run->slots.at[segment->outputs.at[k]] = evaluate(run, segment->ir, k, inputs);
    }
    const void *value =
        segment->on_host ? evaluate(run, segment->ir, 0, inputs) : run->slots.at[segment->slot];
    if (!value && segment->count)
        fail(run->arena->trap, FUSECL_UNSUPPORTED, "an input is large");
    return value;
}

static void move(void *user, int from, int to, int64_t kept, int64_t bytes)
{
    Run *run = user;
    run->slots.at[to] = cycle_move_on_host(run->arena, run->slots.at[from], run->slots.at[to], kept, bytes);
}

static InputType draw_input(Run *run, const fusecl_value_info *info)
{
    InputType input = {.type = info->type ? info->type : FUSECL_FLOAT32,
                       .rank = info->rank < 0 ? 2 : info->rank};
    for (int axis = 0; axis < input.rank; axis++)
        input.dims[axis] = info->rank < 0 || info->dims[axis] < 0 ? 3 : info->dims[axis];
    int64_t count = dims_count(run->arena->trap, FUSECL_INVALID_ARGUMENT, input.rank, input.dims);
    int64_t bytes = type_bytes(input.type, count);
    void *data = bytes <= SMALL_BYTES ? arena_alloc(run->arena, (size_t)bytes, 1) : NULL;
    for (int64_t i = 0; data && type_is_primitive(input.type) && i < count; i++)
        scalar_store(input.type, data, i, scalar_of(input.type, (double)((i + 1) % 3)));
    PUSH(run->arena, run->slots, data);
    return input;
}

static void verify_pass(void *user __attribute__((unused)), Compilation *c)
{
    if (compilation_verify(c))
        abort();
}

static void exercise(Run *run, const Model *model)
{
    Arena *arena = run->arena;
    fusecl_error error;
    ON_FAILURE (arena->trap, &error)
        return;
    InputType *inputs = NEW_ARRAY(arena, InputType, model->graph.inputs.count);
    for (int i = 0; i < model->graph.inputs.count; i++)
        inputs[i] = draw_input(run, &model->graph.inputs.at[i]->info);
    PUSH(arena, run->slots, NEW_ARRAY(arena, uint32_t, RUN_WORDS));
    lower_check_operators(arena, model, NULL);
    LowerOptions options = {
        .inputs = inputs, .draws = NEW(arena, bool), .runner = {run_segment, move, .user = run}};
    Ir *ir = lower_model(arena, model, &options);
    if (ir->nodes.count > SMALL_GRAPH)
        return;
    if (ir_verify(ir))
        abort();
    compile_graph(ir, &run->target, NULL, &(Observer){verify_pass, NULL});
    for (int k = 0; k < ir->outputs.count; k++)
        evaluate(run, ir, k, run->slots.at);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    fusecl_model *model;
    if (fusecl_model_load_memory(bytes, size, NULL, &model, &(fusecl_error){0}))
        return 0;
    Trap trap;
    Arena arena = {.trap = &trap};
    host_read(&arena.host, NULL, NULL);
    Target target = {.family = size % 2 ? FAMILY_CPU : (Family)(size / 2 % FAMILY_COUNT),
                     .vector_width = 8,
                     .compute_units = 4,
                     .max_arguments = 128,
                     .max_group_size = 256,
                     .max_texels = 1 << 16,
                     .has_float16 = true,
                     .half_precision = size % 7 == 0,
                     .max_allocation = 1 << 30,
                     .alignment = 128,
                     .local_bytes = 1 << 20,
                     .has_float64 = true,
                     .has_int64 = true};
    exercise(&(Run){&arena, {.arena = &arena, .max_steps = EVALUATION_STEPS}, target, {0}}, model);
    arena_free(&arena);
    fusecl_model_release(model);
    return 0;
}
