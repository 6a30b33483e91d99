/* Kernels that run many steps in one launch: see kernels/convoy.cl. */
#ifndef FUSECL_KERNEL_CONVOY_H
#define FUSECL_KERNEL_CONVOY_H

#include "ir/plan.h"

/* Gives a convoy to each step that has a routine. */
void plan_form_convoys(Plan *plan);

#endif
