/* Taking built programs from the driver, for the cache. */
#ifndef FUSECL_RUNTIME_BINARIES_H
#define FUSECL_RUNTIME_BINARIES_H

#include "runtime/device.h"

/* What clCreateProgramWithBinary takes. An empty one stands for none. */
typedef struct Binary {
    const unsigned char *bytes;
    size_t size;
} Binary;

typedef struct Unsaved {
    cl_program program;
    CacheKey key;
    struct Unsaved *next;
} Unsaved;

/* A driver that will not give the binary is no failure. */
void binary_save(const Device *device, Arena *scratch, cl_program program, CacheKey key);

/* What PoCL's front end makes of `source`, without the cost of any machine code. */
Binary binary_compile_bitcode(const Device *device, Arena *scratch, const char *source, const char *options);
bool binary_is_bitcode(Binary binary);

#endif
