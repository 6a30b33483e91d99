/* In its static form, the companion library links to no OpenCL loader. It defines the functions that CLBlast
 * calls, hidden from the rest of the process, and passes them on to the driver that fusecl opened. */
#ifndef FUSECL_BACKENDS_FORWARD_H
#define FUSECL_BACKENDS_FORWARD_H

#include <fusecl/opencl.h>

/* Call it before CLBlast, and under the same lock. The first device's driver serves for good, since CLBlast's
 * caches are global: false for a device of another. */
bool forward_to(const fusecl_device *device);

#endif
