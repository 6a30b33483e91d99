/* A device whose driver has some functions replaced:
 *
 *     static void *replace(const char *name, void *real)
 *     {
 *         return !strcmp(name, "clFlush") ? (void *)my_flush : real;
 *     }
 */
#ifndef FUSECL_TESTS_SUPPORT_STAND_IN_H
#define FUSECL_TESTS_SUPPORT_STAND_IN_H

#include <fusecl/opencl.h>

/* The `library` to open the device with. `replace` serves every device that is opened with it from now on. */
const char *stand_in_library(void *(*replace)(const char *name, void *real));
void *stand_in_real(const char *name);

/* The system's own function, with its type: REAL(clFlush)(queue). */
#define REAL(name) ((__typeof__(name) *)stand_in_real(#name))

#endif
