/* Chips that can be planned for without a device. */
#ifndef FUSECL_SCHEDULE_CHIPS_H
#define FUSECL_SCHEDULE_CHIPS_H

#include "base/arena.h"
#include "ir/target.h"

/* `name` is "FAMILY:CHIP". For NULL, a CPU with every feature and no limit on memory. */
Target chip_target(Arena *arena, const char *name);

#endif
