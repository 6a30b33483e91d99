#include "engine/recover.h"

#include "base/host.h"

fusecl_status session_recover(Session *session)
{
    Stream *stream = &session->queue.stream;
    queue_drain(&session->queue);
    arena_free(&session->scratch);
    queue_stop_timeline(&session->queue);
    stream->observe = NULL;
    stream->build_failed = false;
    stream->allowed_group = 0;
    variants_recover(&session->variants);
    if (session->trap.status ==
        FUSECL_OUT_OF_MEMORY) /* so that a smaller run does not ask for as much again */
        session_trim(session);
    return session->trap.status;
}

bool session_drop_failed_backend(Session *session)
{
    for (int i = 0; i < session->recipe.backends.count; i++) {
        Backend *backend = session->recipe.backends.at[i];
        if (!backend->failure.status || backend->is_dropped)
            continue;
        backend->is_dropped = true;
        session_forget_plans(session);
        fusecl_error warning;
        error_set(&warning, FUSECL_OK, "generated kernels take the place of backend '%.200s': %.1500s",
                  backend->hooks.name, backend->failure.message);
        host_log(&session->arena.host, FUSECL_LOG_WARNING, warning.message);
        return true;
    }
    return false;
}

bool session_recover_to_retry(Session *session)
{
    Stream failed = session->queue.stream;
    fusecl_status status = session_recover(session);
    session->trap.subject = NULL;
    if (!failed.build_failed)
        return status == FUSECL_DEVICE_ERROR && session_drop_failed_backend(session);
    session_forget_plans(session);
    const char *warning = recipe_retreat(&session->recipe, failed.allowed_group);
    if (warning)
        host_log(&session->arena.host, FUSECL_LOG_WARNING, warning);
    return warning;
}
