/* A variant as bytes, and back. They hold only what an ordinary run needs, and only this build of the library
 * can read them. */
#ifndef FUSECL_ENGINE_CODEC_H
#define FUSECL_ENGINE_CODEC_H

#include "engine/variants.h"

/* The variant has no cycles, and no step of a run is a call. `draws` says whether it needs the run's words.
 */
Text variant_encode(Arena *arena, Variant *variant, const Graph *graph, bool draws);
/* Fills in an empty variant, and moves `*bytes` to their end. Its last plan is returned, and not yet set. No
 * weight has its data, and no part an arena. */
Plan *variant_decode(Variant *variant, Arena *scratch, const uint8_t **bytes, const Graph *graph,
                     bool *draws);

#endif
