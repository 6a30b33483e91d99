/* Finds or compiles the variant for a call, running its segments on the way.
 *
 * A call follows a variant for as long as it reads the values that the variant was lowered with. At the first
 * that differs it changes to another that has read the same so far, or lowers the model again. Lowering is
 * then told the values read already, so nothing runs twice, and segments that are the same share a plan. */
#include "engine/dispatch.h"

#include "base/file.h"
#include <string.h>

/* ---- Plans ---- */

static Part *part_compile(const Recipe *recipe, Variant *variant, Ir *ir, uint64_t key)
{
    Part *part = NEW(&variant->arena, Part);
    *part = (Part){.key = key, .plan = recipe_compile(recipe, ir)};
    part->loaded = arena_child(&variant->arena);
    PUSH(&variant->arena, variant->parts, part);
    return part;
}

static Part *part_for(Session *session, Variant *variant, const Segment *segment)
{
    Part *part = variants_borrow(&session->variants, variant, segment->key);
    return part ? part : part_compile(&session->recipe, variant, segment->ir, segment->key);
}

static Executable *part_load(Session *session, Part *part)
{
    if (part->executable)
        return part->executable;
    Arena *scratch = arena_child(&session->scratch);
    part->executable = executable_load(part->loaded, scratch, part->plan, &session->queue.stream);
    arena_free(scratch);
    return part->executable;
}

/* ---- Segments ---- */

static void write_run_words(Session *session)
{
    if (!session->draws.are_needed)
        return;
    Tensor *tensor = request_slot(&session->request, lower_run_slot(session->model));
    tensor_reshape(tensor, &session->trap, FUSECL_UINT32, 1, (int64_t[]){RUN_WORDS}, NULL);
    tensor_map(tensor, &session->trap, session->queue.stream.queue, ACCESS_WRITE, true);
    draws_write(&session->draws, tensor->mapped);
}

/* Runs it, and adds the value that it reads to the call's. */
static void stage_run(Session *session, const Stage *stage)
{
    Request *request = &session->request;
    const Segment *segment = stage->segment;
    Tensor **inputs = stage->tensors, **outputs = inputs + segment->inputs.count;
    for (int i = 0; i < segment->inputs.count; i++)
        inputs[i] = request_slot(request, segment->inputs.at[i]);
    for (int k = 0; k < segment->outputs.count; k++)
        outputs[k] = request_slot(request, segment->outputs.at[k]);
    write_run_words(session);
    Alarm *alarm = stage->part ? part_load(session, stage->part)->alarm : NULL;
    if (stage->part)
        executable_run(stage->part->executable, &session->trap, inputs, outputs);
    alarm_fetch(alarm, &session->trap);
    Tensor *tensor = request_slot(request, segment->slot);
    tensor_map(tensor, &session->trap, session->queue.stream.queue, ACCESS_READ, true);
    alarm_check(alarm, &session->trap);
    text_append(&request->values, tensor->mapped, segment->bytes);
}

/* ---- Variants ---- */

typedef struct Compiling {
    Session *session;
    Variant *variant;
} Compiling;

static void read_for_lowering(void *user, const Segment *segment, void *value)
{
    Session *session = ((Compiling *)user)->session;
    Variant *variant = ((Compiling *)user)->variant;
    const Text *values = &session->request.values;
    Stage stage = {.segment = segment,
                   .part = segment->ir ? part_for(session, variant, segment) : NULL,
                   .tensors =
                       NEW_ARRAY(&variant->arena, Tensor *, segment->inputs.count + segment->outputs.count)};
    PUSH(&variant->arena, variant->stages, stage);
    if (variant->values.length == values->length)
        stage_run(session, &stage);
    file_check(&session->model->arena, &session->trap);
    memcpy(value, values->chars + variant->values.length, segment->bytes);
    text_append(&variant->values, value, segment->bytes);
}

static void compile(Session *session, Variant *variant)
{
    const Graph *graph = &session->model->graph;
    const Recipe *recipe = &session->recipe;
    Arena *arena = &variant->arena;
    *variant = (Variant){.arena = arena_like(&session->arena), .values = {.arena = arena}};
    variant->inputs = COPY_ARRAY(arena, InputType, session->request.inputs, graph->inputs.count);
    variant->outputs = NEW_ARRAY(arena, InputType, graph->outputs.count);
    if (recipe->backends.count)
        variant->partition = partition_create(arena, session->model, &recipe->backends);
    LowerOptions options = {.inputs = variant->inputs,
                            .outputs = variant->outputs,
                            .no_fuse = recipe->no_fuse,
                            .partition = variant->partition,
                            .draws = &session->draws.are_needed,
                            .read = read_for_lowering,
                            .user = &(Compiling){session, variant}};
    file_check(&session->model->arena, &session->trap);
    Ir *ir = lower_model(arena, session->model, &options);
    for (int i = 0; i < recipe->backends.count; i++) {
        const Backend *backend = recipe->backends.at[i];
        if (backend->has_compiled && backend->hooks.device_closing)
            device_on_closing(session->device, &session->scratch, backend->hooks.device_closing);
    }
    Part *last = part_compile(recipe, variant, ir, 0);
    file_check(&session->model->arena, &session->trap);
    variant->last = last;
}

static Variant *find(Session *session)
{
    const Request *request = &session->request;
    return variants_find(&session->variants, request->inputs, request->graph->inputs.count, &request->values);
}

Variant *dispatch_begin(Session *session)
{
    Text *values = &session->request.values;
    values->length = 0;
    Variant *found = find(session);
    for (int next = 0; found && next < found->stages.count; next++) {
        size_t known = values->length;
        stage_run(session, &found->stages.at[next]);
        if (memcmp(found->values.chars + known, values->chars + known, values->length - known) != 0)
            found = find(session);
    }
    if (!found)
        compile(session, found = variants_make_room(&session->variants));
    variants_touch(&session->variants, found);
    return found;
}

void dispatch_finish(Session *session, Variant *variant, Tensor *const *outputs)
{
    Executable *executable = part_load(session, variant->last);
    arena_free(&session->scratch);
    write_run_words(session);
    executable_run(executable, &session->trap, session->request.slots.at, outputs);
    /* The runs that tune and verify are not the application's, and must not change what its runs draw. */
    session->draws.runs += !session->queue.stream.is_trial && !session->queue.stream.observe;
    for (int k = 0; k < session->model->graph.outputs.count; k++) {
        const InputType *type = &variant->outputs[k];
        if (type->type != outputs[k]->info.type) /* the same bytes, under a narrow type */
            tensor_reshape(outputs[k], &session->trap, type->type, type->rank, type->dims, NULL);
    }
}
