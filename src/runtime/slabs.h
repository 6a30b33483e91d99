/* On a CPU device, a plan's weights lie in a few large buffers, called slabs, in the order that a run reads
 * them. Those can have huge pages, which are far fewer to fault in and to look up, and a convoy takes a whole
 * slab as one argument. A weight is a sub-buffer, so its slab lasts for as long as any plan shares it. */
#ifndef FUSECL_RUNTIME_SLABS_H
#define FUSECL_RUNTIME_SLABS_H

#include "runtime/stream.h"
#include "runtime/weights.h"

typedef struct Slab Slab;

typedef struct Berth {
    Slab *slab;
    int64_t offset;
    bool is_filled;
} Berth;

/* Fills `berths` for these weights, by their ids. A GPU's are left empty. */
void slabs_lay_out(Arena *scratch, const Device *device, Weights weights, Berth *berths);
/* Likewise, where slabs are to be the very memory that the weights have, within one mapping and aligned for
 * the device. That must outlast every command that reads them. */
void slabs_map(Arena *scratch, const Device *device, Weights weights, Berth *berths);
/* A sub-buffer for the caller to release, or NULL if the weight would gain nothing by one. A slab is
 * allocated for its first weight. Once `scratch` is freed, it lasts as long as what has been taken from it.
 */
cl_mem berth_take(Berth berth, const Stream *stream, Arena *scratch, int64_t bytes);

#endif
