/* The policy for each kind of device. Nothing else in the compiler knows a vendor. */
#ifndef FUSECL_SCHEDULE_SCHEDULE_H
#define FUSECL_SCHEDULE_SCHEDULE_H

#include "ir/prim.h"
#include "ir/target.h"

const char *family_name(Family family);
Schedule schedule_for(const Target *target);
/* Gives each contraction its tile. */
void schedule_contractions(Ir *ir, const Target *target);

#endif
