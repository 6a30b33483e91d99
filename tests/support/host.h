/* Runs a model with the evaluator, with no device and no kernels to compile: the quick way to test lowering.
 */
#ifndef FUSECL_TESTS_SUPPORT_HOST_H
#define FUSECL_TESTS_SUPPORT_HOST_H

#include "model/model.h"

typedef struct HostSession HostSession;

/* Like a real session, it keeps what it has lowered, and lowers again only when a guard fails. */
HostSession *host_session(Arena *arena, const Model *model);
int host_lowerings(const HostSession *session);
/* An entry for each output, or NULL with `error` filled in. Inputs past `count` keep their defaults. */
const HostTensor *host_session_run(HostSession *session, const HostTensor *inputs, int count,
                                   fusecl_error *error);
/* The one run of a new session. */
const HostTensor *host_run(Arena *arena, const Model *model, const HostTensor *inputs, int count,
                           fusecl_error *error);

#endif
