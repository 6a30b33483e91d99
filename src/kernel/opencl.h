/* From the kernel IR to OpenCL C. */
#ifndef FUSECL_KERNEL_OPENCL_H
#define FUSECL_KERNEL_OPENCL_H

#include "ir/target.h"
#include "kernel/kernel.h"

/* Gives the step its source, in `arena`, and a name: `title`, and a hash of the text. It also gets a routine,
 * if that is asked for and its work-groups have one work-item. */
void kernel_write(const Kernel *k, const Dialect *dialect, const char *title, bool for_convoy, Arena *arena,
                  Step *step);

#endif
