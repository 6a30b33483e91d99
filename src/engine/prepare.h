/* Preparing ahead: making, and running once, the plans that requests within some ranges of shapes need. */
#ifndef FUSECL_ENGINE_PREPARE_H
#define FUSECL_ENGINE_PREPARE_H

#include "engine/session.h"

/* As fusecl_session_prepare. It arms the session's trap itself. */
fusecl_status session_prepare(Session *session, Tensor *const *examples, size_t example_count,
                              const fusecl_range *ranges, size_t range_count, fusecl_error *error);

#endif
