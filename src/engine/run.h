/* What a session can do with the inputs that its request has taken. */
#ifndef FUSECL_ENGINE_RUN_H
#define FUSECL_ENGINE_RUN_H

#include "engine/session.h"

/* Runs the model, and waits. */
Variant *session_run(Session *session, Tensor *const *outputs);
/* Does not wait. `done`, unless it is NULL, receives an event for the caller to release. */
void session_enqueue(Session *session, Tensor *const *outputs, cl_event *done);
/* Runs only what the plan depends on. */
const fusecl_plan *session_plan(Session *session);
/* Runs the model, and gives the plan with the time of each step. */
const fusecl_plan *session_profile(Session *session, Tensor *const *outputs);

#endif
