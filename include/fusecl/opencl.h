/* The OpenCL objects that fusecl shares. The rules at the top of fusecl.h apply. */
#ifndef FUSECL_OPENCL_H
#define FUSECL_OPENCL_H

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif

#include <CL/cl.h>
#include <fusecl/fusecl.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef void (*fusecl_function)(void);

/* An entry point of the driver that the device was opened with, such as "clFlush", or NULL. Code that calls
 * OpenCL this way works wherever fusecl does, and need not link to a loader. */
FUSECL_API fusecl_function fusecl_device_get_function(const fusecl_device *device, const char *name);

/* The same, with its type: FUSECL_CL(device, clFlush)(queue). */
#define FUSECL_CL(device, name) ((__typeof__(name) *)fusecl_device_get_function(device, #name))

/* A session's objects. They belong to it. */
typedef struct fusecl_opencl {
    cl_context context;
    cl_device_id device;
    cl_command_queue queue; /* in order */
} fusecl_opencl;

#ifdef __cplusplus
}
#endif

#endif
