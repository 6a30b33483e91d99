/* Finding the devices, learning what each can do, and choosing one. */
#ifndef FUSECL_RUNTIME_PROBE_H
#define FUSECL_RUNTIME_PROBE_H

#include "ir/target.h"
#include "runtime/driver.h"

/* How a program gets into the cache. PoCL makes a kernel's machine code only at its first launch, and is slow
 * to give it out: see binaries.c. */
typedef enum Saving {
    SAVE_AT_ONCE,      /* the driver's binary, as soon as it is built */
    SAVE_BITCODE,      /* only what leads PoCL to the machine code in its own cache */
    SAVE_AFTER_LAUNCH, /* PoCL's whole binary, since its own cache is turned off */
} Saving;

/* Whose extension makes a buffer of an AHardwareBuffer. */
typedef enum Importer { IMPORTER_NONE, IMPORTER_ARM, IMPORTER_QUALCOMM, IMPORTER_QUALCOMM_COHERENT } Importer;

typedef struct Hardware {
    cl_platform_id platform;
    cl_device_id id;
    fusecl_device_info info; /* but for the schedule's name */
    Target target;
    Saving saving;
    Importer importer;

    bool shares_memory;      /* with the host */
    bool compiles_for_grids; /* PoCL makes one kernel for small ranges of work-items, and one for large */
    bool hangs_when_timed;   /* in clFinish, on a queue that profiles */
    bool records;            /* it is worth recording launches: see recording.h */
    bool has_full_floats; /* infinities, NaN and rounding to nearest, which the embedded profile may lack */
    bool has_queue_priority, has_context_priority; /* Khronos's extension, and Qualcomm's */
    size_t flush_steps; /* how many steps the driver should be handed at a time; 0 for a whole run */
    uint64_t merit;     /* the default device has the most */
} Hardware;

typedef VEC(Hardware) HardwareList;

/* The devices that can compile and run OpenCL C 1.2. Fails if there is none. */
HardwareList probe_devices(Arena *arena, const Driver *cl);
/* The same for one device that the application has chosen. */
Hardware probe_device(Arena *arena, const Driver *cl, cl_device_id id);
/* `name` is as in fusecl_device_options. */
const Hardware *probe_choose(Arena *arena, HardwareList list, const char *name);

#endif
