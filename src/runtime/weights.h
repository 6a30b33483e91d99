/* The weights that a plan's runs read, as they are on the device. */
#ifndef FUSECL_RUNTIME_WEIGHTS_H
#define FUSECL_RUNTIME_WEIGHTS_H

#include "runtime/executable.h"

typedef VEC(Buffer *) Weights;

/* In the order of first use. */
Weights plan_list_weights(Arena *arena, const Plan *plan);
/* Adds the bytes of one to an entry of the cache. */
void weight_write(const Executable *executable, const Buffer *weight, Arena *scratch, Draft *draft);

#endif
