/* The pipeline from primitives to a plan. */
#ifndef FUSECL_ENGINE_COMPILE_H
#define FUSECL_ENGINE_COMPILE_H

#include "ir/plan.h"
#include "schedule/schedule.h"

/* The plan lives in the graph's arena. */
Plan *compile_graph(Ir *ir, const Target *target, const Tuner *tuner);

#endif
