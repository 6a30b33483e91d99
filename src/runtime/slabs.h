/* On a CPU device, a plan's weights lie in a few large buffers, called slabs, in the order that a run reads
 * them. Those can have huge pages, which are far fewer to fault in and to look up, and a convoy takes a whole
 * slab as one argument. A weight is a sub-buffer, so its slab lasts for as long as any plan shares it. */
#ifndef FUSECL_RUNTIME_SLABS_H
#define FUSECL_RUNTIME_SLABS_H

#include "runtime/stream.h"
#include "runtime/weights.h"

/* Gives each of these a site, in `sites`, by its id. None gets one where slabs would gain nothing. Once
 * `scratch` is freed, a slab lasts as long as what has been cut from it. */
void slabs_lay_out(Arena *scratch, const Stream *stream, Weights weights, Site *sites);

#endif
