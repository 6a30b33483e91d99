#include "engine/draws.h"

#include "base/system.h"

/* The process, the session's address and the time tell it from every other session. That is no secret, and
 * need not be. Android has getentropy only from API level 28. */
static uint64_t fresh_seed(const Draws *draws)
{
    const uint64_t facts[] = {(uint64_t)system_process(), (uintptr_t)draws, (uint64_t)system_date()};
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
