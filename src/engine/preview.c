/* The model is compiled as a session compiles it. Where a session runs a segment to read a value, the
 * evaluator computes it here. */
#include "engine/preview.h"

#include "engine/draws.h"
#include "engine/recipe.h"
#include "engine/report.h"
#include "ir/evaluate.h"
#include "schedule/chips.h"

typedef struct Planner {
    Arena *arena;
    Recipe recipe;
    Variant variant;
    VEC(const void *) slots; /* NULL for a value that follows from an input without elements */
} Planner;

/* Output k of the segment, or NULL. */
static const void *evaluate(Planner *p, const Segment *segment, int k)
{
    const Prim *node = segment->ir->outputs.at[k];
    Arena *scratch = arena_child(p->arena);
    const void **inputs = NEW_ARRAY(scratch, const void *, segment->inputs.count);
    for (int i = 0; i < segment->inputs.count; i++)
        inputs[i] = p->slots.at[segment->inputs.at[i]];
    const void *data = ir_evaluate_with(scratch, node, &(Evaluation){.inputs = inputs});
    data = data ? arena_copy(p->arena, data, (size_t)prim_bytes(node), 1) : NULL;
    arena_free(scratch);
    return data;
}

static const void *read_for_lowering(void *user, const Segment *segment)
{
    Planner *p = user;
    bool is_new;
    Stage *stage = variant_stage(&p->variant, segment, &is_new);
    if (is_new && !segment->on_host && segment->ir)
        stage->part.plan = recipe_compile(&p->recipe, segment->ir);
    for (int k = 0; segment->ir && k < segment->outputs.count; k++) {
        while (p->slots.count <= segment->outputs.at[k])
            PUSH(p->arena, p->slots, NULL);
        p->slots.at[segment->outputs.at[k]] = evaluate(p, segment, k);
    }
    const void *value =
        segment->ir && segment->on_host ? evaluate(p, segment, 0) : p->slots.at[segment->slot];
    if (value || !segment->count)
        return value;
    p->arena->trap->subject = segment->reader;
    fail(p->arena->trap, FUSECL_NO_DEVICE, "it depends on the values of the inputs");
}

static void move(void *user, int from, int to, int64_t kept, int64_t bytes)
{
    Planner *p = user;
    p->slots.at[to] = cycle_move_on_host(p->arena, p->slots.at[from], p->slots.at[to], kept, bytes);
}

static void note_cycle(void *user, const Segment *segment)
{
    variant_stage(&((Planner *)user)->variant, segment, &(bool){false});
}

static void fill_slots(Planner *p, const Request *request, const uint64_t *seed)
{
    for (int i = 0; i < request->slots.count; i++) {
        const Tensor *tensor = request->slots.at[i];
        PUSH(p->arena, p->slots, !tensor ? NULL : tensor->info.bytes ? tensor->mapped : "");
    }
    Draws draws;
    uint32_t *words = NEW_ARRAY(p->arena, uint32_t, RUN_WORDS);
    draws_init(&draws, seed);
    draws_write(&draws, words);
    PUSH(p->arena, p->slots, words);
}

static void free_variant(void *planner)
{
    arena_free(&((Planner *)planner)->variant.arena);
}

const fusecl_plan *preview_plan(Arena *arena, const Preview *preview)
{
    const Model *model = preview->model;
    Planner *p = arena_resource(arena, sizeof *p, free_variant);
    *p = (Planner){.arena = arena, .variant.arena = arena_like(arena)};
    recipe_init(&p->recipe, arena, chip_target(arena, preview->chip), &preview->options);
    lower_check_operators(arena, model, NULL);

    Request request;
    request_init(&request, arena, &model->graph, NULL);
    request_take_inputs(&request, preview->inputs, preview->input_count);
    fill_slots(p, &request, preview->options.seed);

    LowerOptions options = {.inputs = request.inputs,
                            .signature = &p->variant.signature,
                            .no_fuse = p->recipe.no_fuse,
                            .shares = true,
                            .draws = &(bool){false},
                            .runner = {read_for_lowering, move, note_cycle, p}};
    p->variant.last.plan = recipe_compile(&p->recipe, lower_model(arena, model, &options));
    return report_plan(&p->variant, &p->recipe.target, model->graph.inputs.count);
}
