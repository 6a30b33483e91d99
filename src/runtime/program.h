/* Kernels, built once for each device. */
#ifndef FUSECL_RUNTIME_PROGRAM_H
#define FUSECL_RUNTIME_PROGRAM_H

#include "runtime/stream.h"

/* What the driver is given to build kernels that have these needs: see Step. */
const char *program_options(Arena *arena, const Target *target, unsigned needs);

/* Gives programs[i] the program that has the kernel of steps[i]; it lasts as long as the device, which must
 * be locked. Kernels that are new are built together, since a compiler takes long to start, but only so many
 * at once, since it cannot be interrupted. Returns how many of the steps it has dealt with. */
int program_build(Stream *stream, Arena *scratch, const Step *const *steps, int count, cl_program *programs);

#endif
