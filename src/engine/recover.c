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
    return session->trap.status;
}

bool session_recover_to_retry(Session *session)
{
    Stream failed = session->queue.stream;
    session_recover(session);
    if (!failed.build_failed)
        return false;
    session_forget_plans(session);
    session->trap.subject = NULL;
    const char *warning = recipe_retreat(&session->recipe, failed.allowed_group);
    if (warning)
        host_log(&session->arena.host, FUSECL_LOG_WARNING, warning);
    return warning;
}
