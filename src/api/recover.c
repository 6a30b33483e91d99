/* After a failure. Drivers' compilers have faults, mostly in large kernels, so one that cannot be built is no
 * reason to give up: the session tries unfused kernels, and then scalar ones. */
#include "api/session.h"
#include "base/host.h"

void session_forget_plans(Session *session)
{
    if (session->plain_queue)
        session->device->cl->Finish(session->plain_queue);
    for (int i = 0; i < MAX_VARIANTS; i++)
        variant_vacate(session, &session->variants[i]);
    session->tile_widths = (Table){0};
}

fusecl_status session_recover(Session *session)
{
    session->device->cl->Finish(session->opencl.queue);
    arena_free(&session->scratch);
    session_stop_timeline(session);
    session->stream.observe = NULL;
    session->stream.build_failed = false;
    session->stream.allowed_group = 0;
    for (int i = 0; i < MAX_VARIANTS; i++)
        variant_recover(session, &session->variants[i]);
    return session->trap.status;
}

bool session_recover_to_retry(Session *session)
{
    bool build_failed = session->stream.build_failed;
    int allowed_group = session->stream.allowed_group;
    session_recover(session);
    if (!build_failed)
        return false;
    session_forget_plans(session);
    session->trap.subject = NULL;
    if (allowed_group && allowed_group < session->target.max_group_size) {
        session->target.max_group_size = allowed_group;
        host_log(&session->arena.host, FUSECL_LOG_WARNING,
                 "the driver allows a kernel smaller work-groups than it needs, so the model may run slower");
        return true;
    }

    Fallback *fallback = &session->fallback;
    if (!fallback->level)
        *fallback = (Fallback){session->no_fuse, session->target, session->no_fuse};
    const char *warning = NULL;
    switch (++fallback->level) {
    case 1:
        session->no_fuse = true;
        warning = "the driver could not compile a kernel, so the model runs unfused, and slower";
        break;
    case 2:
        session->target.family = FAMILY_CPU;
        session->target.vector_width = 1;
        warning = "the driver could not compile an unfused kernel, so the model runs on scalar ones, and "
                  "much slower";
        break;
    default:
        session->target = fallback->target;
        session->no_fuse = fallback->no_fuse;
        fallback->level = 0;
        return false;
    }
    host_log(&session->arena.host, FUSECL_LOG_WARNING, warning);
    return true;
}
