#include "api/session.h"

#include "base/host.h"
#include "schedule/schedule.h"

#include <string.h>

static Target choose_target(Arena *arena, const Device *device, const char *schedule)
{
    Target target = device->hardware.target;
    if (!schedule || !strcmp(schedule, "auto"))
        return target;
    Text choices = {.arena = arena};
    for (target.family = 0; target.family < FAMILY_COUNT; target.family++) {
        if (!strcmp(schedule, family_name(target.family)))
            return target;
        text_printf(&choices, ", %s", family_name(target.family));
    }
    fail(arena->trap, FUSECL_INVALID_ARGUMENT, "there is no schedule '%.200s'; the schedules are auto%s",
         schedule, text_string(&choices));
}

/* As TensorFlow Lite does, a Mali is handed its work in pieces even if nobody asks. */
static size_t choose_flush_steps(const Device *device, size_t asked)
{
    enum { MALI_STEPS = 24 };
    return !asked && device->hardware.target.family == FAMILY_MALI ? MALI_STEPS : asked;
}

static bool is_half(Trap *trap, const char *precision)
{
    if (precision && strcmp(precision, "fp16") != 0 && strcmp(precision, "fp32") != 0)
        fail(trap, FUSECL_INVALID_ARGUMENT, "there is no precision '%.200s'; the precisions are fp32, fp16",
             precision);
    return precision && !strcmp(precision, "fp16");
}

static fusecl_status try_allocate(Device *device, Model *model, Session **result, fusecl_error *error)
{
    Trap trap;
    ON_FAILURE (&trap, error)
        return trap.status;
    Arena arena = {.host = device->arena.host, .trap = &trap};
    Session *session = *result = NEW(&arena, Session);
    arena.trap = &session->trap;
    session->arena = arena;
    session->scratch = session->events = session->work = session->findings = arena_like(&arena);
    session->device = device_retain(device);
    session->model = model;
    atomic_fetch_add(&model->references, 1);
    return FUSECL_OK;
}

static uint32_t choose_as_tuned(void *user, uint64_t key, const uint32_t *codes, int count)
{
    return choices_find(user, key, codes, count);
}

static bool decide_region(void *user, uint64_t key, bool is_faster)
{
    static const uint32_t CODES[] = {CHOICE_GENERATED, CHOICE_BACKEND, CHOICE_GENERATED};
    const Tuner *tuner = user;
    return tuner->choose(tuner->user, key, CODES + is_faster, 2) == CHOICE_BACKEND;
}

static void add_backends(Session *session, const fusecl_session_options *options)
{
    fusecl_backend_context context = {.device = session->device,
                                      .opencl = &session->opencl,
                                      .schedule = family_name(session->target.family)};
    for (size_t i = 0; i < options->backend_count; i++) {
        Backend *backend =
            backend_create(&session->arena, options->backends ? options->backends[i] : NULL, context);
        backend->decide = decide_region;
        backend->decider = &session->tuner;
        PUSH(&session->arena, session->backends, backend);
    }
}

static fusecl_status try_set_up(Session *session, const fusecl_session_options *options, fusecl_error *error)
{
    ON_FAILURE (&session->trap, error)
        return session->trap.status;
    Arena *arena = &session->arena;
    Device *device = session->device;
    session->target = choose_target(&session->scratch, device, options->schedule);
    session->target.half_precision = is_half(&session->trap, options->precision);
    session->no_fuse = options->no_fuse;
    session->inputs = NEW_ARRAY(arena, InputType, session->model->graph.inputs.count);
    session->values.arena = arena;
    for (int i = 0; i < session->model->graph.inputs.count; i++)
        PUSH(arena, session->slots, NULL);
    session->plain_queue = device_queue(device, arena, 0);
    session->opencl = (fusecl_opencl){device->context, device->hardware.id, session->plain_queue};
    session->stream = (Stream){.device = device,
                               .queue = session->plain_queue,
                               .flush_steps = choose_flush_steps(device, options->flush_steps),
                               .progress = options->progress,
                               .progress_user = options->progress_user,
                               .files = &session->model->arena};
    session->choices = choices_read(device, arena);
    session->tuner = (Tuner){.choose = choose_as_tuned,
                             .user = &session->choices,
                             .widths = &session->tile_widths,
                             .arena = arena};
    add_backends(session, options);
    lower_check_operators(&session->scratch, session->model, &session->backends);
    arena_free(&session->scratch);
    return FUSECL_OK;
}

fusecl_status fusecl_session_create(fusecl_device *device, fusecl_model *model,
                                    const fusecl_session_options *given, fusecl_session **session,
                                    fusecl_error *error)
{
    if (session)
        *session = NULL;
    if (!device || !model || !session)
        return error_set(error, FUSECL_INVALID_ARGUMENT,
                         "fusecl_session_create needs a device, a model and a result");
    if (driver_is_inherited())
        return driver_refuse_fork(error);
    fusecl_session_options options;
    fusecl_status status = options_read(&options, sizeof options, given, error);
    if (!status)
        status = try_allocate(device, model, session, error);
    if (*session && (status = try_set_up(*session, &options, error))) {
        fusecl_session_release(*session);
        *session = NULL;
    }
    return status;
}

void fusecl_session_release(fusecl_session *session)
{
    if (!session || driver_is_inherited())
        return;
    Device *device = session->device;
    Model *model = session->model;
    session_forget_plans(session);
    for (int slot = model->graph.inputs.count; slot < session->slots.count; slot++)
        tensor_destroy(session->slots.at[slot]);
    arena_free(&session->scratch);
    arena_free(&session->findings);
    arena_free(&session->arena);
    fusecl_model_release(model);
    device_release(device);
}

void session_read_inputs(Session *session, Tensor *const *inputs, size_t count)
{
    Trap *trap = &session->trap;
    const Edges *declared = &session->model->graph.inputs;
    if (count > (size_t)declared->count)
        fail(trap, FUSECL_INVALID_ARGUMENT, "%zu inputs were given, and the model has %d", count,
             declared->count);
    for (int i = 0; i < declared->count; i++) {
        const fusecl_value_info *info = &declared->at[i]->info;
        Tensor *tensor = session->slots.at[i] = inputs && (size_t)i < count ? inputs[i] : NULL;
        InputType *type = &session->inputs[i];
        if (!tensor && !info->has_default)
            fail(trap, FUSECL_INVALID_ARGUMENT, "input '%.1000s' is missing", info->name);
        if (tensor && tensor->device != session->device)
            fail(trap, FUSECL_INVALID_ARGUMENT, "input '%.1000s' is a tensor of another device", info->name);
        type->type = tensor ? tensor->info.type : FUSECL_UNDEFINED;
        type->rank = tensor ? tensor->info.rank : 0;
        if (tensor) {
            memcpy(type->dims, tensor->dims, sizeof type->dims);
            tensor_await(tensor, trap, session->stream.queue);
        }
    }
}

static bool is_among(const Tensor *tensor, Tensor *const *tensors, size_t count)
{
    for (size_t i = 0; tensors && i < count; i++)
        if (tensors[i] && tensor_overlaps(tensors[i], tensor))
            return true;
    return false;
}

static void read_outputs(Session *session, Tensor **outputs, size_t count, Tensor *const *inputs,
                         size_t input_count)
{
    Trap *trap = &session->trap;
    const Edges *declared = &session->model->graph.outputs;
    if (!outputs || count != (size_t)declared->count)
        fail(trap, FUSECL_INVALID_ARGUMENT, "there is room for %zu outputs, and the model has %d",
             outputs ? count : 0, declared->count);
    for (size_t k = 0; k < count; k++) {
        const char *name = declared->at[k]->info.name;
        if (!outputs[k])
            outputs[k] = tensor_create(session->device, trap);
        else if (outputs[k]->device != session->device)
            fail(trap, FUSECL_INVALID_ARGUMENT, "output '%.1000s' is a tensor of another device", name);
        else if (is_among(outputs[k], inputs, input_count) || is_among(outputs[k], outputs, k))
            fail(trap, FUSECL_INVALID_ARGUMENT,
                 "the tensor for output '%.1000s' is also an input or another output, or overlaps one: give "
                 "it one of its own",
                 name);
        else if (outputs[k]->is_read_only)
            fail(trap, FUSECL_INVALID_ARGUMENT, "the buffer for output '%.1000s' is CL_MEM_READ_ONLY", name);
        tensor_await(outputs[k], trap, session->stream.queue);
    }
}

static void release_tensor(void *resource)
{
    fusecl_tensor_release(*(Tensor **)resource);
}

Tensor **session_spare_outputs(Session *session, Arena *arena)
{
    Tensor **outputs = NEW_ARRAY(arena, Tensor *, session->model->graph.outputs.count);
    for (int k = 0; k < session->model->graph.outputs.count; k++) {
        Tensor **owned = arena_resource(arena, sizeof(Tensor *), release_tensor);
        outputs[k] = *owned = tensor_create(session->device, &session->trap);
    }
    return outputs;
}

Variant *session_run(Session *session, Tensor *const *outputs)
{
    Variant *variant = variant_find(session);
    variant_finish(session, variant, outputs);
    /* What the host read last time it will probably read again. Mapping that now saves it a second wait. */
    for (int k = 0; k < session->model->graph.outputs.count; k++) {
        if (outputs[k]->host_reads)
            tensor_map(outputs[k], &session->trap, session->stream.queue, ACCESS_READ, false);
        outputs[k]->host_reads = false;
    }
    stream_finish(&session->stream, &session->trap);
    return variant;
}

const fusecl_plan *session_report(Session *session, Variant *variant)
{
    if (!variant->report)
        variant->report = report_plan(variant, session->model->graph.inputs.count);
    return variant->report;
}

fusecl_status fusecl_session_run(fusecl_session *session, fusecl_tensor *const *inputs, size_t input_count,
                                 fusecl_tensor **outputs, size_t output_count, fusecl_error *error)
{
    if (!session)
        return error_set(error, FUSECL_INVALID_ARGUMENT, "fusecl_session_run needs a session");
    if (driver_is_inherited())
        return driver_refuse_fork(error);
    ON_FAILURE (&session->trap, error)
        if (!session_recover_to_retry(session))
            return session->trap.status;
    session_read_inputs(session, inputs, input_count);
    read_outputs(session, outputs, output_count, inputs, input_count);
    session_run(session, outputs);
    return FUSECL_OK;
}

fusecl_status fusecl_session_enqueue(fusecl_session *session, fusecl_tensor *const *inputs,
                                     size_t input_count, fusecl_tensor **outputs, size_t output_count,
                                     cl_event *done, fusecl_error *error)
{
    if (done)
        *done = NULL;
    if (!session)
        return error_set(error, FUSECL_INVALID_ARGUMENT, "fusecl_session_enqueue needs a session");
    if (driver_is_inherited())
        return driver_refuse_fork(error);
    ON_FAILURE (&session->trap, error)
        if (!session_recover_to_retry(session))
            return session->trap.status;
    session_read_inputs(session, inputs, input_count);
    read_outputs(session, outputs, output_count, inputs, input_count);
    variant_finish(session, variant_find(session), outputs);

    cl_event event = stream_signal(&session->stream, &session->trap);
    for (int i = 0; i < session->model->graph.inputs.count; i++)
        if (session->slots.at[i])
            tensor_set_pending(session->slots.at[i], event);
    for (size_t k = 0; k < output_count; k++)
        tensor_set_pending(outputs[k], event);
    if (done)
        *done = event;
    else
        session->device->cl->ReleaseEvent(event);
    return FUSECL_OK;
}

const fusecl_opencl *fusecl_session_get_opencl(const fusecl_session *session)
{
    return session ? &session->opencl : NULL;
}

fusecl_status fusecl_session_plan(fusecl_session *session, fusecl_tensor *const *inputs, size_t input_count,
                                  const fusecl_plan **plan, fusecl_error *error)
{
    if (plan)
        *plan = NULL;
    if (!session || !plan)
        return error_set(error, FUSECL_INVALID_ARGUMENT, "fusecl_session_plan needs a session and a result");
    if (driver_is_inherited())
        return driver_refuse_fork(error);
    ON_FAILURE (&session->trap, error)
        if (!session_recover_to_retry(session))
            return session->trap.status;
    session_read_inputs(session, inputs, input_count);
    *plan = session_report(session, variant_find(session));
    stream_finish(&session->stream, &session->trap);
    arena_free(&session->scratch);
    return FUSECL_OK;
}

fusecl_status fusecl_session_profile(fusecl_session *session, fusecl_tensor *const *inputs,
                                     size_t input_count, fusecl_tensor **outputs, size_t output_count,
                                     const fusecl_plan **plan, fusecl_error *error)
{
    if (plan)
        *plan = NULL;
    if (!session || !plan)
        return error_set(error, FUSECL_INVALID_ARGUMENT,
                         "fusecl_session_profile needs a session and a result");
    if (driver_is_inherited())
        return driver_refuse_fork(error);
    ON_FAILURE (&session->trap, error)
        if (!session_recover_to_retry(session))
            return session->trap.status;
    session_read_inputs(session, inputs, input_count);
    read_outputs(session, outputs, output_count, inputs, input_count);
    *plan = session_profile(session, outputs);
    return FUSECL_OK;
}
