/* After a failure. Drivers' compilers have faults, mostly in large kernels, so one that cannot be built is no
 * reason to give up: the session tries unfused kernels, and then scalar ones. Likewise it does without a
 * backend that fails, if that was there only for speed. */
#ifndef FUSECL_ENGINE_RECOVER_H
#define FUSECL_ENGINE_RECOVER_H

#include "engine/session.h"

/* Leaves a session that has failed as good as before, and returns the failure's status. */
fusecl_status session_recover(Session *session);
/* The same, but true if it has changed to plainer kernels, with which the call is worth another try. */
bool session_recover_to_retry(Session *session);
/* Drops such a backend, if one has failed, and returns whether it did. */
bool session_drop_failed_backend(Session *session);

#endif
