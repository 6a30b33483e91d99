#pragma GCC visibility push(hidden)
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#include <CL/cl.h>
#pragma GCC visibility pop

#include "forward.h"

typedef void (*ContextNotice)(const char *, const void *, size_t, void *);
typedef void (*BuildNotice)(cl_program, void *);

/* Each function's result, name, parameters and arguments. */
#define RELEASE(X, name, type) X(cl_int, name, (type a), (a))
#define QUERY(X, name, type) \
    X(cl_int, name, (type a, cl_uint b, size_t c, void *d, size_t *e), (a, b, c, d, e))
#define DEVICE_QUERY(X, name, type) \
    X(cl_int, name, (type a, cl_device_id b, cl_uint c, size_t d, void *e, size_t *f), (a, b, c, d, e, f))
#define WAITS cl_uint x, const cl_event *y, cl_event *z

/* clang-format off */
#define FUNCTIONS(X) \
    RELEASE(X, clReleaseCommandQueue, cl_command_queue) \
    RELEASE(X, clReleaseContext, cl_context) \
    RELEASE(X, clReleaseEvent, cl_event) \
    RELEASE(X, clReleaseKernel, cl_kernel) \
    RELEASE(X, clReleaseMemObject, cl_mem) \
    RELEASE(X, clReleaseProgram, cl_program) \
    QUERY(X, clGetCommandQueueInfo, cl_command_queue) \
    QUERY(X, clGetDeviceInfo, cl_device_id) \
    QUERY(X, clGetEventProfilingInfo, cl_event) \
    QUERY(X, clGetKernelInfo, cl_kernel) \
    QUERY(X, clGetMemObjectInfo, cl_mem) \
    QUERY(X, clGetPlatformInfo, cl_platform_id) \
    QUERY(X, clGetProgramInfo, cl_program) \
    DEVICE_QUERY(X, clGetKernelWorkGroupInfo, cl_kernel) \
    DEVICE_QUERY(X, clGetProgramBuildInfo, cl_program) \
    X(cl_int, clFinish, (cl_command_queue a), (a)) \
    X(cl_int, clWaitForEvents, (cl_uint a, const cl_event *b), (a, b)) \
    X(cl_int, clGetPlatformIDs, (cl_uint a, cl_platform_id *b, cl_uint *c), (a, b, c)) \
    X(cl_int, clGetDeviceIDs, (cl_platform_id a, cl_device_type b, cl_uint c, cl_device_id *d, cl_uint *e), \
      (a, b, c, d, e)) \
    X(cl_context, clCreateContext, \
      (const cl_context_properties *a, cl_uint b, const cl_device_id *c, ContextNotice d, void *e, cl_int *f), \
      (a, b, c, d, e, f)) \
    X(cl_command_queue, clCreateCommandQueue, \
      (cl_context a, cl_device_id b, cl_command_queue_properties c, cl_int *d), (a, b, c, d)) \
    X(cl_mem, clCreateBuffer, (cl_context a, cl_mem_flags b, size_t c, void *d, cl_int *e), (a, b, c, d, e)) \
    X(cl_program, clCreateProgramWithSource, \
      (cl_context a, cl_uint b, const char **c, const size_t *d, cl_int *e), (a, b, c, d, e)) \
    X(cl_program, clCreateProgramWithBinary, \
      (cl_context a, cl_uint b, const cl_device_id *c, const size_t *d, const unsigned char **e, cl_int *f, \
       cl_int *g), (a, b, c, d, e, f, g)) \
    X(cl_int, clBuildProgram, \
      (cl_program a, cl_uint b, const cl_device_id *c, const char *d, BuildNotice e, void *f), \
      (a, b, c, d, e, f)) \
    X(cl_kernel, clCreateKernel, (cl_program a, const char *b, cl_int *c), (a, b, c)) \
    X(cl_int, clSetKernelArg, (cl_kernel a, cl_uint b, size_t c, const void *d), (a, b, c, d)) \
    X(cl_int, clEnqueueNDRangeKernel, \
      (cl_command_queue a, cl_kernel b, cl_uint c, const size_t *d, const size_t *e, const size_t *f, WAITS), \
      (a, b, c, d, e, f, x, y, z)) \
    X(cl_int, clEnqueueCopyBuffer, \
      (cl_command_queue a, cl_mem b, cl_mem c, size_t d, size_t e, size_t f, WAITS), \
      (a, b, c, d, e, f, x, y, z)) \
    X(cl_int, clEnqueueReadBuffer, \
      (cl_command_queue a, cl_mem b, cl_bool c, size_t d, size_t e, void *f, WAITS), \
      (a, b, c, d, e, f, x, y, z)) \
    X(cl_int, clEnqueueWriteBuffer, \
      (cl_command_queue a, cl_mem b, cl_bool c, size_t d, size_t e, const void *f, WAITS), \
      (a, b, c, d, e, f, x, y, z))
/* clang-format on */

/* fusecl never unloads a driver, so these stay good. */
static struct {
#define X(result, name, parameters, arguments) __typeof__(name) *name;
    FUNCTIONS(X)
#undef X
} driver;

#define X(result, name, parameters, arguments) \
    result name parameters                     \
    {                                          \
        return driver.name arguments;          \
    }
FUNCTIONS(X) /* NOLINT(readability-inconsistent-declaration-parameter-name) */
#undef X

bool forward_to(const fusecl_device *device)
{
    if (driver.clFinish)
        return driver.clFinish == FUSECL_CL(device, clFinish);
#define X(result, name, parameters, arguments) driver.name = FUSECL_CL(device, name);
    FUNCTIONS(X)
#undef X
    return true;
}
