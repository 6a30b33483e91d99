/* Taking built programs from the driver, for the cache. */
#ifndef FUSECL_RUNTIME_BINARIES_H
#define FUSECL_RUNTIME_BINARIES_H

#include "runtime/device.h"

typedef struct Unsaved {
    cl_program program;
    CacheKey key;
    struct Unsaved *next;
} Unsaved;

/* A driver that will not give the binary is no failure. */
void binary_save(const Device *device, Arena *scratch, const Unsaved *unsaved);

#endif
