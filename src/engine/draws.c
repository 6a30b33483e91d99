#include "engine/draws.h"

#include <time.h>
#include <unistd.h>

/* The process, the session's address and the time tell it from every other session. That is no secret, and
 * need not be. Android has getentropy only from API level 28. */
static uint64_t fresh_seed(const Draws *draws)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const uint64_t facts[] = {(uint64_t)getpid(), (uintptr_t)draws, (uint64_t)now.tv_sec,
                              (uint64_t)now.tv_nsec};
    return hash_bytes(0, facts, sizeof facts);
}

void draws_init(Draws *draws, const uint64_t *seed)
{
    *draws = (Draws){.seed = seed ? *seed : fresh_seed(draws)};
}

void draws_write(const Draws *draws, uint32_t words[RUN_WORDS])
{
    const uint64_t facts[] = {draws->seed, draws->runs};
    words[RUN_NUMBER] = draws->runs;
    words[RUN_SEED] = (uint32_t)hash_bytes(0, facts, sizeof facts);
}
