/* Takes the session's request to the variant that serves it. */
#ifndef FUSECL_ENGINE_DISPATCH_H
#define FUSECL_ENGINE_DISPATCH_H

#include "engine/session.h"

/* The variant, with its stages run. Its sizes are then the call's. `outputs` is NULL if the rest is not to be
 * run. */
Variant *dispatch_begin(Session *session, Tensor *const *outputs);
/* Enqueues the rest. `may_wait` is as for growths_prepare. */
void dispatch_finish(Session *session, Variant *variant, Tensor *const *outputs, bool may_wait);

#endif
