/* Finds or compiles the variant for a call, running its segments on the way.
 *
 * A call follows a variant for as long as it reads the values that the variant was lowered with. At the first
 * that differs it changes to another that has read the same so far, or lowers the model again. Lowering is
 * then told the values read already, so nothing runs twice, and segments that are the same share a plan. */
#include "api/compile.h"
#include "api/session.h"

#include <string.h>

static unsigned variant_bit(const Session *session, const Variant *variant)
{
    return 1u << (variant - session->variants);
}

/* ---- Plans ---- */

static Part *part_compile(Session *session, Variant *variant, Ir *ir, uint64_t key)
{
    Part *part = NEW(&variant->arena, Part);
    *part = (Part){.key = key, .plan = compile_graph(ir, &session->target, &session->tuner)};
    part->loaded = arena_child(&variant->arena);
    PUSH(&variant->arena, variant->parts, part);
    return part;
}

static Part *part_for(Session *session, Variant *variant, const Segment *segment)
{
    for (Variant *owner = session->variants; owner < session->variants + MAX_VARIANTS; owner++)
        for (int i = 0; i < owner->parts.count; i++)
            if (owner->parts.at[i]->key == segment->key) {
                variant->lenders |= owner == variant ? 0 : variant_bit(session, owner);
                return owner->parts.at[i];
            }
    return part_compile(session, variant, segment->ir, segment->key);
}

static Executable *part_load(Session *session, Part *part)
{
    if (part->executable)
        return part->executable;
    Arena *scratch = arena_child(&session->scratch);
    part->executable = executable_load(part->loaded, scratch, part->plan, &session->stream);
    arena_free(scratch);
    return part->executable;
}

/* ---- Segments ---- */

static Tensor *slot_tensor(Session *session, int slot)
{
    while (session->slots.count <= slot)
        PUSH(&session->arena, session->slots, tensor_create(session->device, &session->trap));
    return session->slots.at[slot];
}

static void write_run_number(Session *session)
{
    if (!session->draws)
        return;
    Tensor *tensor = slot_tensor(session, lower_run_slot(session->model));
    tensor_reshape(tensor, &session->trap, FUSECL_UINT32, 0, NULL, NULL);
    tensor_map(tensor, &session->trap, session->opencl.queue, ACCESS_WRITE, true);
    memcpy(tensor->mapped, &session->runs, sizeof session->runs);
}

/* Runs it, and adds the value that it reads to the call's. */
static void stage_run(Session *session, const Stage *stage)
{
    const Segment *segment = stage->segment;
    Tensor **inputs = stage->tensors, **outputs = inputs + segment->inputs.count;
    for (int i = 0; i < segment->inputs.count; i++)
        inputs[i] = slot_tensor(session, segment->inputs.at[i]);
    for (int k = 0; k < segment->outputs.count; k++)
        outputs[k] = slot_tensor(session, segment->outputs.at[k]);
    write_run_number(session);
    if (stage->part)
        executable_run(part_load(session, stage->part), &session->trap, inputs, outputs);
    Tensor *tensor = slot_tensor(session, segment->slot);
    tensor_map(tensor, &session->trap, session->opencl.queue, ACCESS_READ, true);
    text_append(&session->values, tensor->mapped, segment->bytes);
}

static void read_for_lowering(void *user, const Segment *segment, void *value)
{
    Session *session = user;
    Variant *variant = session->compiling;
    Stage stage = {.segment = segment,
                   .part = segment->ir ? part_for(session, variant, segment) : NULL,
                   .tensors =
                       NEW_ARRAY(&variant->arena, Tensor *, segment->inputs.count + segment->outputs.count)};
    PUSH(&variant->arena, variant->stages, stage);
    if (variant->values.length == session->values.length)
        stage_run(session, &stage);
    memcpy(value, session->values.chars + variant->values.length, segment->bytes);
    text_append(&variant->values, value, segment->bytes);
}

/* ---- Variants ---- */

static void compile(Session *session, Variant *variant)
{
    const Graph *graph = &session->model->graph;
    Arena *arena = &variant->arena;
    *variant = (Variant){.arena = arena_like(&session->arena), .values = {.arena = arena}};
    session->compiling = variant;
    variant->inputs = COPY_ARRAY(arena, InputType, session->inputs, graph->inputs.count);
    variant->outputs = NEW_ARRAY(arena, InputType, graph->outputs.count);
    if (session->backends.count)
        variant->partition = partition_create(arena, session->model, &session->backends);
    LowerOptions options = {.inputs = variant->inputs,
                            .outputs = variant->outputs,
                            .no_fuse = session->no_fuse,
                            .partition = variant->partition,
                            .draws = &session->draws,
                            .read = read_for_lowering,
                            .user = session};
    Ir *ir = lower_model(arena, session->model, &options);
    for (int i = 0; i < session->backends.count; i++) {
        const Backend *backend = session->backends.at[i];
        if (backend->has_compiled && backend->hooks.device_closing)
            device_on_closing(session->device, &session->scratch, backend->hooks.device_closing);
    }
    variant->last = part_compile(session, variant, ir, 0);
}

/* Whether it was lowered for the call's input types, and for the values that the call has read so far. */
static bool suits_call(const Session *session, const Variant *variant)
{
    const Text *values = &session->values;
    if (!variant->last || variant->values.length < values->length ||
        (values->length && memcmp(variant->values.chars, values->chars, values->length) != 0))
        return false;
    for (int i = 0; i < session->model->graph.inputs.count; i++) {
        const InputType *a = &variant->inputs[i], *b = &session->inputs[i];
        if (a->type != b->type || a->rank != b->rank ||
            memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) != 0)
            return false;
    }
    return true;
}

static Variant *first_that_suits(Session *session)
{
    for (Variant *variant = session->variants; variant < session->variants + MAX_VARIANTS; variant++)
        if (suits_call(session, variant))
            return variant;
    return NULL;
}

static Variant *least_recently_used(Session *session)
{
    Variant *oldest = session->variants;
    for (Variant *variant = session->variants; variant < session->variants + MAX_VARIANTS; variant++)
        oldest = variant->last_use < oldest->last_use ? variant : oldest;
    return oldest;
}

Variant *variant_find(Session *session)
{
    session->values.length = 0;
    Variant *found = first_that_suits(session);
    for (int next = 0; found && next < found->stages.count; next++) {
        size_t known = session->values.length;
        stage_run(session, &found->stages.at[next]);
        if (memcmp(found->values.chars + known, session->values.chars + known,
                   session->values.length - known) != 0)
            found = first_that_suits(session);
    }
    if (!found) {
        variant_vacate(session, found = least_recently_used(session));
        compile(session, found);
    }
    found->last_use = ++session->clock;
    for (Variant *lender = session->variants; lender < session->variants + MAX_VARIANTS; lender++)
        if (found->lenders & variant_bit(session, lender))
            lender->last_use = ++session->clock;
    return found;
}

void variant_finish(Session *session, Variant *variant, Tensor *const *outputs)
{
    Executable *executable = part_load(session, variant->last);
    arena_free(&session->scratch);
    write_run_number(session);
    executable_run(executable, &session->trap, session->slots.at, outputs);
    session->runs++;
    for (int k = 0; k < session->model->graph.outputs.count; k++) {
        const InputType *type = &variant->outputs[k];
        if (type->type != outputs[k]->info.type) /* the same bytes, under a narrow type */
            tensor_reshape(outputs[k], &session->trap, type->type, type->rank, type->dims, NULL);
    }
}

void variant_recover(Session *session, Variant *variant)
{
    for (int i = 0; i < variant->parts.count; i++)
        if (!variant->parts.at[i]->executable)
            arena_free(variant->parts.at[i]->loaded);
    if (!variant->last)
        variant_vacate(session, variant);
}

void variant_vacate(Session *session, Variant *variant)
{
    for (Variant *other = session->variants; other < session->variants + MAX_VARIANTS; other++)
        if (other->lenders & variant_bit(session, variant))
            variant_vacate(session, other);
    arena_free(&variant->arena);
    *variant = (Variant){0};
}
