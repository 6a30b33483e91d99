/* The policies, which propose schedules. Nothing else in the compiler knows what kind of device it is for. */
#ifndef FUSECL_SCHEDULE_SCHEDULE_H
#define FUSECL_SCHEDULE_SCHEDULE_H

#include "codegen/codegen.h"

const char *family_name(Family family);
Traits traits_of(const Target *target);
/* By node id, each contraction's schedule, as far as it can be told before fusion. `tuner` may be NULL.
 * `by_rows` is for the body of a loop that is one kernel, where a work-group may have only one row. */
Schedule *choose_tiles(const Ir *ir, const Target *target, const Tuner *tuner, bool by_rows);
/* Gives each of the launch's groups its whole schedule. */
void schedule_launch(const Generator *generator, const Tuner *tuner, const Launch *launch);
/* Follows each launch whose schedule suits only some sizes with variants for the rest, and gives all of them
 * their conditions. */
Launches vary_launches(const Generator *generator, const Tuner *tuner, Launches launches);
/* For that: the tile for a group's product where its free rows are few. It reads the same packed weights. */
Schedule tile_for_few_rows(const Generator *generator, const Tuner *tuner, const Group *group);

#endif
