/* Which program in the cache has a kernel. A program holds the kernels that were new to the device when it
 * was built, so without this a process that met its models or plans in another order would compile again. */
#ifndef FUSECL_RUNTIME_CATALOGUE_H
#define FUSECL_RUNTIME_CATALOGUE_H

#include "runtime/device.h"

typedef struct Listing {
    uint64_t kernel;  /* a hash of all that decides its code */
    CacheKey program; /* which the cache may have dropped since */
    uint64_t needs;   /* of all the program's kernels */
} Listing;

typedef VEC(Listing) Catalogue; /* the newest first */

/* The device must be locked for these two. */
Catalogue catalogue_read(const Device *device, Arena *scratch);
void catalogue_add(const Device *device, Arena *scratch, Catalogue fresh);

const Listing *catalogue_find(Catalogue catalogue, uint64_t kernel);

#endif
