/* Takes the session's request to the variant that serves it. */
#ifndef FUSECL_ENGINE_DISPATCH_H
#define FUSECL_ENGINE_DISPATCH_H

#include "engine/session.h"

/* The variant, with its stages run. If it is new, it is compiled in place of the least recently used. */
Variant *dispatch_begin(Session *session);
/* Enqueues the rest. */
void dispatch_finish(Session *session, Variant *variant, Tensor *const *outputs);

#endif
