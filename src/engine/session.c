#include "engine/session.h"

#include "model/references.h"

static fusecl_status try_allocate(Device *device, Model *model, Session **result, fusecl_error *error)
{
    Trap trap;
    ON_FAILURE (&trap, error)
        return trap.status;
    Arena arena = {.host = device->arena.host, .trap = &trap};
    Session *session = *result = NEW(&arena, Session);
    arena.trap = &session->trap;
    session->arena = arena;
    session->scratch = session->findings = arena_like(&arena);
    session->device = device_retain(device);
    session->model = model_retain(model);
    return FUSECL_OK;
}

static fusecl_status try_set_up(Session *session, const fusecl_session_options *options, fusecl_error *error)
{
    ON_FAILURE (&session->trap, error)
        return session->trap.status;
    Arena *arena = &session->arena;
    Device *device = session->device;
    Recipe *recipe = &session->recipe;
    recipe_init(recipe, arena, device->hardware.target, options);
    queue_open(
        &session->queue, arena,
        (Stream){.device = device,
                 .flush_steps = options->flush_steps ? options->flush_steps : device->hardware.flush_steps,
                 .progress = options->progress,
                 .progress_user = options->progress_user,
                 .files = &session->model->arena});
    draws_init(&session->draws, options->seed);
    request_init(&session->request, arena, &session->model->graph, &session->queue.stream);
    session->readings.values.arena = arena;
    recipe->answers = answers_read(device, arena);
    recipe_add_backends(recipe, arena, options,
                        (fusecl_backend_context){.device = device, .opencl = &session->queue.opencl});
    lower_check_operators(&session->scratch, session->model, &recipe->backends);
    arena_free(&session->scratch);
    return FUSECL_OK;
}

fusecl_status session_create(Device *device, Model *model, const fusecl_session_options *options,
                             Session **result, fusecl_error *error)
{
    *result = NULL;
    fusecl_status status = try_allocate(device, model, result, error);
    if (*result && (status = try_set_up(*result, options, error))) {
        session_destroy(*result);
        *result = NULL;
    }
    return status;
}

void session_destroy(Session *session)
{
    Device *device = session->device;
    Model *model = session->model;
    session_forget_plans(session);
    outcomes_release(&session->outcomes, &session->arena.host);
    request_release(&session->request);
    arena_free(&session->scratch);
    arena_free(&session->findings);
    arena_free(&session->arena);
    model_release(model);
    device_release(device);
}

void session_forget_plans(Session *session)
{
    queue_drain(&session->queue);
    variants_clear(&session->variants);
    session->recipe.tile_widths = (Table){0};
}

void session_trim(Session *session)
{
    queue_drain(&session->queue);
    variants_forget_room(&session->variants);
    pools_empty(session->queue.stream.pools);
    request_release(&session->request);
}
