/* Takes the session's request to the variant that serves it. */
#ifndef FUSECL_ENGINE_DISPATCH_H
#define FUSECL_ENGINE_DISPATCH_H

#include "engine/session.h"

/* The variant, with its stages run. Its sizes are then the call's. */
Variant *dispatch_begin(Session *session);
/* Enqueues the rest. */
void dispatch_finish(Session *session, Variant *variant, Tensor *const *outputs);

#endif
