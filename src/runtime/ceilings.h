/* The most that a device can do, measured with kernels that do nothing else. */
#ifndef FUSECL_RUNTIME_CEILINGS_H
#define FUSECL_RUNTIME_CEILINGS_H

#include "runtime/device.h"

void ceilings_measure(Device *device, Arena *scratch, double *flops_per_second, double *bytes_per_second);

#endif
