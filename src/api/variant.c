#include "api/compile.h"
#include "api/session.h"

#include <string.h>

static bool same_inputs(const InputType *a, const InputType *b, int count)
{
    for (int i = 0; i < count; i++)
        if (a[i].type != b[i].type || a[i].rank != b[i].rank ||
            memcmp(a[i].dims, b[i].dims, (size_t)a[i].rank * sizeof *a[i].dims) != 0)
            return false;
    return true;
}

static void compile(Session *session, Variant *variant)
{
    Arena *arena = &variant->compiled;
    variant->compiled = variant->loaded = arena_like(&session->arena);
    variant->inputs = COPY_ARRAY(arena, InputType, session->inputs, session->model->graph.inputs.count);
    if (session->backends.count)
        variant->partition = partition_create(arena, session->model, &session->backends);
    LowerOptions options = {
        .inputs = variant->inputs, .no_fuse = session->no_fuse, .partition = variant->partition};
    Ir *ir = lower_model(arena, session->model, &options);
    for (int i = 0; i < session->backends.count; i++) {
        const Backend *backend = session->backends.at[i];
        if (backend->has_compiled && backend->hooks.device_closing)
            device_on_closing(session->device, &session->scratch, backend->hooks.device_closing);
    }
    variant->plan = compile_graph(ir, &session->target);
}

Variant *variant_find(Session *session)
{
    Variant *found = NULL, *oldest = session->variants;
    for (Variant *variant = session->variants; !found && variant < session->variants + MAX_VARIANTS;
         variant++) {
        if (variant->plan &&
            same_inputs(variant->inputs, session->inputs, session->model->graph.inputs.count))
            found = variant;
        if (variant->last_use < oldest->last_use)
            oldest = variant;
    }
    if (!found) {
        variant_vacate(oldest);
        compile(session, found = oldest);
    }
    found->last_use = ++session->clock;
    return found;
}

Executable *variant_load(Session *session, Variant *variant)
{
    if (variant->executable)
        return variant->executable;
    const Executable *siblings[MAX_VARIANTS];
    LoadOptions options = {.device = session->device, .queue = session->opencl.queue, .siblings = siblings};
    for (int i = 0; i < MAX_VARIANTS; i++)
        if (session->variants[i].executable)
            siblings[options.sibling_count++] = session->variants[i].executable;
    return variant->executable =
               executable_load(&variant->loaded, &session->scratch, variant->plan, &options);
}

void variant_recover(Variant *variant)
{
    if (!variant->executable)
        arena_free(&variant->loaded);
    if (!variant->plan)
        variant_vacate(variant);
}

void variant_vacate(Variant *variant)
{
    arena_free(&variant->loaded);
    arena_free(&variant->compiled);
    *variant = (Variant){0};
}
