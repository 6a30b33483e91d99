/* Where a plan's activations lie. Each has a room in a pool, which is large enough for every run so far. So
 * they move only when a run outgrows one, and a run with new sizes seldom costs a call to the driver. */
#ifndef FUSECL_IR_MEMORY_H
#define FUSECL_IR_MEMORY_H

#include "ir/plan.h"

/* Makes room for the present run. The caller frees `scratch`. */
void plan_make_room(Plan *plan, Arena *scratch);
/* The next run starts from nothing. */
void plan_forget_room(Plan *plan);

#endif
