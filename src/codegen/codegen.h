/* From groups to OpenCL C. */
#ifndef FUSECL_CODEGEN_CODEGEN_H
#define FUSECL_CODEGEN_CODEGEN_H

#include "ir/group.h"

/* Completes the launch's step: its source, its arguments and its range. */
void generate_kernel(Arena *arena, const Launch *launch, const Schedule *schedule, const Target *target,
                     Exprs *x);

#endif
