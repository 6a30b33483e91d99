/* The policy for each kind of device. Nothing else in the compiler knows a vendor. */
#ifndef FUSECL_SCHEDULE_SCHEDULE_H
#define FUSECL_SCHEDULE_SCHEDULE_H

#include "ir/prim.h"
#include "ir/target.h"

struct Group;

/* Overrides the cost model. `choose` is shown the codes of a contraction's candidate tiles, best first, and
 * returns one of them; anything else means the first. A key stands for the contraction's shapes and type and
 * for the target, and is the `tile_key` of the step that runs it. Keys and codes may be stored. */
typedef struct Tuner {
    uint32_t (*choose)(void *user, uint64_t key, const uint32_t *codes, int count);
    void *user;
    /* If there is a table, it remembers in `arena` how wide each weight's tile is. Later tiles on that weight
     * prefer the same width, so that a session's plans for other sizes share the packed weight. */
    Table *widths;
    Arena *arena;
} Tuner;

const char *family_name(Family family);
Schedule schedule_for(const Target *target);
/* Gives each contraction its tile. `tuner`, or its `choose`, may be NULL. */
void schedule_contractions(Ir *ir, const Target *target, const Tuner *tuner);
/* Fits the rows of a chained group's tile, if it has one, to its block. */
void schedule_block(Arena *arena, struct Group *group, const Schedule *schedule);

#endif
