/* The model is compiled as a session compiles it. Where a session runs a segment to read a value, the
 * evaluator computes it here. */
#include "engine/preview.h"

#include "engine/draws.h"
#include "engine/recipe.h"
#include "engine/report.h"
#include "ir/evaluate.h"
#include "schedule/chips.h"

#include <string.h>

typedef struct Planner {
    Arena *arena;
    Recipe recipe;
    Variant variant;
    Table parts;             /* by their keys */
    VEC(const void *) slots; /* NULL for a value that follows from an input without elements */
} Planner;

static Part *part_for(Planner *p, Ir *ir, uint64_t key)
{
    Part *part = table_find(&p->parts, key, NULL, NULL);
    if (!part) {
        part = NEW(p->arena, Part);
        *part = (Part){.key = key, .plan = recipe_compile(&p->recipe, ir)};
        table_add(p->arena, &p->parts, key, part);
    }
    return part;
}

static void evaluate(Planner *p, const Segment *segment)
{
    const void **inputs = NEW_ARRAY(p->arena, const void *, segment->inputs.count);
    for (int i = 0; i < segment->inputs.count; i++)
        inputs[i] = p->slots.at[segment->inputs.at[i]];
    Arena *scratch = arena_child(p->arena);
    for (int k = 0; k < segment->outputs.count; k++) {
        const Prim *node = segment->ir->outputs.at[k];
        const void *data = ir_evaluate_with(scratch, node, &(Evaluation){.inputs = inputs});
        while (p->slots.count <= segment->outputs.at[k])
            PUSH(p->arena, p->slots, NULL);
        p->slots.at[segment->outputs.at[k]] =
            data ? arena_copy(p->arena, data, (size_t)prim_bytes(node), 1) : NULL;
        arena_free(scratch);
    }
}

static void read_for_lowering(void *user, const Segment *segment, void *value)
{
    Planner *p = user;
    Stage stage = {.segment = segment, .part = segment->ir ? part_for(p, segment->ir, segment->key) : NULL};
    PUSH(p->arena, p->variant.stages, stage);
    if (segment->ir)
        evaluate(p, segment);
    p->arena->trap->subject = segment->reader;
    if (!p->slots.at[segment->slot])
        fail(p->arena->trap, FUSECL_NO_DEVICE, "it depends on the values of the inputs");
    memcpy(value, p->slots.at[segment->slot], segment->bytes);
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
                            .no_fuse = p->recipe.no_fuse,
                            .draws = &(bool){false},
                            .read = read_for_lowering,
                            .user = p};
    p->variant.last = part_for(p, lower_model(arena, model, &options), 0);
    return report_plan(&p->variant, &p->recipe.target, model->graph.inputs.count);
}
