/* Finds or compiles the variant for a call, running its stages on the way.
 *
 * A call follows a variant until one of its guards fails. It then tries the next, and in the end lowers the
 * model again. The call notes what it has read, so a stage that two variants have in common does not run
 * twice. */
#include "engine/dispatch.h"

#include "base/file.h"
#include "engine/growth.h"
#include "engine/shelf.h"
#include "ir/evaluate.h"

/* ---- Parts ---- */

static Part part_compile(const Recipe *recipe, Variant *variant, Ir *ir)
{
    Part part = {.plan = recipe_compile(recipe, ir)};
    part.loaded = arena_child(&variant->arena);
    return part;
}

static void write_run_words(Session *session)
{
    if (!session->draws.are_needed)
        return;
    Tensor *tensor = request_slot(&session->request, lower_run_slot(session->model));
    tensor_reshape(tensor, &session->trap, FUSECL_UINT32, 1, (int64_t[]){RUN_WORDS}, NULL);
    tensor_map(tensor, &session->trap, session->queue.stream.queue, ACCESS_WRITE, true);
    draws_write(&session->draws, tensor->mapped);
}

static void part_run(Session *session, Part *part, Tensor *const *inputs, Tensor *const *outputs)
{
    if (!part->executable)
        part->executable =
            executable_load(part->loaded, &session->scratch, part->plan, &session->queue.stream);
    arena_free(&session->scratch);
    write_run_words(session);
    executable_run(part->executable, &session->trap, inputs, outputs);
}

/* ---- Stages ---- */

/* It costs nothing if the tensor is mapped already, as one is that the host has just written. */
static const void *elements_of(Session *session, int slot)
{
    Tensor *tensor = request_slot(&session->request, slot);
    if (!tensor->mapped)
        tensor_map(tensor, &session->trap, session->queue.stream.queue, ACCESS_READ, true);
    return tensor->mapped;
}

static const void *compute_on_host(Session *session, const Segment *segment)
{
    const void **inputs = NEW_ARRAY(&session->scratch, const void *, segment->inputs.count);
    for (int i = 0; i < segment->inputs.count; i++)
        inputs[i] = elements_of(session, segment->inputs.at[i]);
    return ir_evaluate(&session->scratch, segment->ir->outputs.at[0], inputs);
}

static const void *compute_on_device(Session *session, Stage *stage)
{
    const Segment *segment = stage->segment;
    Tensor **inputs = stage->tensors, **outputs = inputs + segment->inputs.count;
    for (int i = 0; i < segment->inputs.count; i++)
        inputs[i] = request_slot(&session->request, segment->inputs.at[i]);
    for (int k = 0; k < segment->outputs.count; k++)
        outputs[k] = request_slot(&session->request, segment->outputs.at[k]);
    part_run(session, &stage->part, inputs, outputs);
    alarm_fetch(stage->part.executable->alarm, &session->trap);
    const void *value = segment->count ? elements_of(session, segment->slot) : NULL;
    if (!value)
        stream_finish(&session->queue.stream, &session->trap);
    alarm_check(stage->part.executable->alarm, &session->trap);
    return value;
}

static const void *compute(Session *session, Stage *stage)
{
    const Segment *segment = stage->segment;
    return stage->part.plan ? compute_on_device(session, stage)
           : segment->ir    ? compute_on_host(session, segment)
                            : elements_of(session, segment->slot);
}

/* ---- Cycles ---- */

typedef struct Serving {
    Session *session;
    Variant *variant;
} Serving;

static const void *read_again(void *user, const Segment *segment)
{
    const Serving *serving = user;
    return compute(serving->session, serving->variant->repeating.at[segment->number]);
}

static void move(void *user, int from, int to, int64_t kept, int64_t bytes)
{
    Session *session = ((const Serving *)user)->session;
    Request *request = &session->request;
    Tensor *source = request_slot(request, from), *target = request_slot(request, to);
    if (kept) {
        tensor_append(target, &session->trap, session->queue.stream.queue, kept, source, bytes);
        return;
    }
    request->slots.at[to] = source;
    request->slots.at[from] = target;
}

/* ---- Readings ---- */

static void add_reading(Session *session, const Segment *segment, const void *value)
{
    Readings *readings = &session->readings;
    Reading reading = {segment->key, readings->values.length};
    text_append(&readings->values, value ? value : "", (size_t)type_bytes(segment->type, segment->count));
    PUSH(&session->arena, readings->all, reading);
}

static void stage_run(Session *session, Variant *variant, int position)
{
    Stage *stage = variant->stages.at[position];
    Runner runner = {.read = read_again, .move = move, .user = &(Serving){session, variant}};
    Cycle *cycle = stage->segment->cycle;
    add_reading(session, stage->segment,
                cycle ? cycle_run(cycle, &runner, &session->trap) : compute(session, stage));
}

/* Leaves the slots as the variant's first `count` stages do. Stages of another may have gone on from there.
 */
static void rewind_to(Session *session, Variant *variant, int count)
{
    if (session->readings.all.count == count)
        return;
    session->readings.all.count = 0;
    session->readings.values.length = 0;
    for (int i = 0; i < count; i++)
        stage_run(session, variant, i);
}

/* The value that a stage reads, once those before it have had theirs. No two variants share a cycle. */
static const void *stage_value(Session *session, Variant *variant, int position)
{
    const Readings *readings = &session->readings;
    const Segment *segment = variant->stages.at[position]->segment;
    if (position >= readings->all.count || readings->all.at[position].key != segment->key || segment->cycle) {
        rewind_to(session, variant, position);
        stage_run(session, variant, position);
    }
    return readings->values.chars + readings->all.at[position].offset;
}

/* ---- Variants ---- */

static bool follow(Session *session, Variant *variant, Tensor *const *outputs)
{
    bool serves = variant_takes_inputs(variant, session->request.inputs, session->model->graph.inputs.count);
    for (int i = 0; serves && i < variant->stages.count; i++)
        serves = segment_takes_value(variant->signature.sizes, variant->stages.at[i]->segment,
                                     stage_value(session, variant, i));
    return serves && growths_choose_pitches(variant->last.plan, session->request.slots.at, outputs);
}

static const void *read_for_lowering(void *user, const Segment *segment)
{
    Session *session = ((const Serving *)user)->session;
    Variant *variant = ((const Serving *)user)->variant;
    bool is_new;
    Stage *stage = variant_stage(variant, segment, &is_new);
    if (is_new && segment->ir && !segment->on_host)
        stage->part = part_compile(&session->recipe, variant, segment->ir);
    if (segment->repeats)
        rewind_to(session, variant, variant->stages.count);
    const void *value =
        segment->repeats ? compute(session, stage) : stage_value(session, variant, variant->stages.count - 1);
    if (is_new)
        file_check(&session->model->arena, &session->trap);
    return value;
}

static void note_cycle(void *user, const Segment *segment)
{
    const Serving *serving = user;
    variant_stage(serving->variant, segment, &(bool){false});
    add_reading(serving->session, segment, segment->value);
}

static void compile(Session *session, Variant *variant)
{
    const Recipe *recipe = &session->recipe;
    if (recipe->backends.count)
        variant->partition = partition_create(&variant->arena, session->model, &recipe->backends);
    LowerOptions options = {.inputs = session->request.inputs,
                            .signature = &variant->signature,
                            .no_fuse = recipe->no_fuse,
                            .shares = true,
                            .partition = variant->partition,
                            .draws = &session->draws.are_needed,
                            .runner = {read_for_lowering, move, note_cycle, &(Serving){session, variant}}};
    file_check(&session->model->arena, &session->trap);
    Ir *ir = lower_model(&variant->arena, session->model, &options);
    for (int i = 0; i < recipe->backends.count; i++) {
        const Backend *backend = recipe->backends.at[i];
        if (backend->has_compiled && backend->hooks.device_closing)
            device_on_closing(session->device, &session->scratch, backend->hooks.device_closing);
    }
    Part last = part_compile(recipe, variant, ir);
    file_check(&session->model->arena, &session->trap);
    variant->last = last;
    variant->is_to_shelve = !atomic_exchange(&session->model->is_compiled, true) && !session->has_shelved;
}

/* Nobody is timing the call, checking it or looking at its plan. */
static bool is_ordinary(const Session *session, Tensor *const *outputs)
{
    const Stream *stream = &session->queue.stream;
    return outputs && !stream->timeline && !stream->observe && !stream->is_trial && !session->recipe.dump;
}

/* A stored plan cannot share its weights with compiled ones, so it is only ever a session's one plan. */
static void drop_stored(Session *session)
{
    Variants *variants = &session->variants;
    if (!variants->count || !variants->at[variants->count - 1]->is_from_shelf)
        return;
    queue_drain(&session->queue);
    arena_free(&variants->at[--variants->count]->arena);
}

Variant *dispatch_begin(Session *session, Tensor *const *outputs)
{
    Variants *variants = &session->variants;
    session->readings.all.count = 0;
    session->readings.values.length = 0;
    if (!is_ordinary(session, outputs))
        drop_stored(session);
    else if (!variants->count && !session->model->is_compiled)
        shelf_take(session);
    int position = 0;
    while (position < variants->count && !follow(session, variants->at[position], outputs))
        position++;
    if (position == variants->count) {
        compile(session, variants_add(variants, &session->arena));
        drop_stored(session);
        position = 0;
        growths_choose_pitches(variants->at[0]->last.plan, session->request.slots.at, outputs);
    }
    variants_touch(variants, position);
    rewind_to(session, variants->at[0], variants->at[0]->stages.count);
    return variants->at[0];
}

void dispatch_finish(Session *session, Variant *variant, Tensor *const *outputs, bool may_wait)
{
    if (session->draws.are_needed) /* before the slots are handed on, since this may move them */
        request_slot(&session->request, lower_run_slot(session->model));
    growths_prepare(variant->last.plan, &session->queue.stream, &session->trap, session->request.slots.at,
                    outputs, may_wait);
    part_run(session, &variant->last, session->request.slots.at, outputs);
    if (is_ordinary(session, outputs))
        shelf_put(session, variant);
    /* The runs that tune and verify are not the application's, and must not change what its runs draw. */
    session->draws.runs += !session->queue.stream.is_trial && !session->queue.stream.observe;
    for (int k = 0; k < session->model->graph.outputs.count; k++) {
        const Declared *declared = &variant->signature.outputs[k];
        if (declared->type != outputs[k]->info.type) /* the same bytes, under a narrow type */
            tensor_take_label(outputs[k], &session->trap, declared->type, &declared->shape);
    }
}
