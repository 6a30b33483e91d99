/* What a session's random numbers follow from. See lower/random.c. */
#ifndef FUSECL_ENGINE_DRAWS_H
#define FUSECL_ENGINE_DRAWS_H

#include "lower/lower.h"

typedef struct Draws {
    bool are_needed;
    uint32_t runs; /* so far */
    uint64_t seed;
} Draws;

/* Without a `seed`, it takes one that no other session has. */
void draws_init(Draws *draws, const uint64_t *seed);
/* The contents of the run's slot, for the next run. */
void draws_write(const Draws *draws, uint32_t words[RUN_WORDS]);

#endif
