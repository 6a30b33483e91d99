/* Android's frames, as buffers. */
#ifndef FUSECL_RUNTIME_IMPORT_H
#define FUSECL_RUNTIME_IMPORT_H

#include "runtime/device.h"

/* Memory that kernels can read, for the caller to release. `frame` is an AHardwareBuffer of at least `bytes`.
 */
cl_mem import_frame(const Device *device, Trap *trap, void *frame, size_t bytes);

#endif
