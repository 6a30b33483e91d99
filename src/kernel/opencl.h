/* From the kernel IR to OpenCL C. */
#ifndef FUSECL_KERNEL_OPENCL_H
#define FUSECL_KERNEL_OPENCL_H

#include "ir/target.h"
#include "kernel/kernel.h"

/* Gives the step its source, in `arena`, and a name: `title`, and a hash of the text. */
void kernel_write(const Kernel *k, const Dialect *dialect, const char *title, Arena *arena, Step *step);

#endif
