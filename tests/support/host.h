/* Runs a model with the evaluator, with no device and no kernels to compile: the quick way to test lowering.
 */
#ifndef FUSECL_TESTS_SUPPORT_HOST_H
#define FUSECL_TESTS_SUPPORT_HOST_H

#include "model/model.h"

/* An entry for each output, or NULL with `error` filled in. Inputs past `count` keep their defaults. */
const HostTensor *host_run(Arena *arena, const Model *model, const HostTensor *inputs, int count,
                           fusecl_error *error);

#endif
