/* The memory of the outputs that continue an input: see Growth in plan.h. */
#ifndef FUSECL_ENGINE_GROWTH_H
#define FUSECL_ENGINE_GROWTH_H

#include "runtime/stream.h"
#include "runtime/tensor.h"

/* Gives the plan's pitches their sizes, once every other dimension has its own, and says whether the plan
 * serves those. `outputs` is NULL if nothing is to be run. */
bool growths_choose_pitches(const Plan *plan, Tensor *const *inputs, Tensor *const *outputs);
/* Gives each of those outputs its shape, and memory that has the input's rows in it. With `may_wait`, a cache
 * that has outgrown its memory moves one tensor at a time, and so is never there twice. */
void growths_prepare(const Plan *plan, Stream *stream, Trap *trap, Tensor *const *inputs,
                     Tensor *const *outputs, bool may_wait);

#endif
