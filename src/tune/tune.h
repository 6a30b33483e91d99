/* The two calls that hold a session's kernels against the evaluator. Each arms the session's trap itself, and
 * its result lasts until the next of them. */
#ifndef FUSECL_TUNE_TUNE_H
#define FUSECL_TUNE_TUNE_H

#include "engine/session.h"

/* Compares every step of a run with what the host computes. */
fusecl_status tune_verify(Session *session, Tensor *const *inputs, size_t input_count,
                          const fusecl_verdict **result, fusecl_error *error);
/* Times other choices for about this long, and keeps those that are faster and right. */
fusecl_status tune_search(Session *session, Tensor *const *inputs, size_t input_count, double seconds,
                          const fusecl_tuning **result, fusecl_error *error);

#endif
