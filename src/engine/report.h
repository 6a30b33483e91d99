/* A variant's plans, in the public types. */
#ifndef FUSECL_ENGINE_REPORT_H
#define FUSECL_ENGINE_REPORT_H

#include "engine/variants.h"

/* All the steps of a run at the present sizes. It lasts until one is made for other sizes. */
const fusecl_plan *report_plan(Variant *variant, const Target *target, int input_count);
const Step *report_step_of(const fusecl_step *report);

#endif
