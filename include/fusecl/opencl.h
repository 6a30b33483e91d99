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

/* An application may give its own in fusecl_device_options, from the same OpenCL library. They are retained.
 * All of the device's work then goes into that queue; if it is NULL, each session makes one. */
struct fusecl_opencl {
    cl_context context;
    cl_device_id device;
    cl_command_queue queue; /* in order */
};

/* The objects that a session uses. They belong to it. */
FUSECL_API const fusecl_opencl *fusecl_session_get_opencl(const fusecl_session *session);

/* A tensor at the start of the application's buffer, which is retained. As an output it takes the result's
 * type and shape, and the run fails if that does not fit. */
FUSECL_API fusecl_status fusecl_tensor_wrap(fusecl_device *device, cl_mem memory, fusecl_type type, int rank,
                                            const int64_t *dims, fusecl_tensor **tensor, fusecl_error *error);
/* An input on the memory of an AHardwareBuffer, such as a camera's frame, with no copy. Its shape must take
 * in any padding of the rows. The buffer must outlast the tensor, and be whole and unchanged during a run. It
 * gives FUSECL_UNSUPPORTED unless the driver has Arm's or Qualcomm's extension for this. */
struct AHardwareBuffer;
FUSECL_API fusecl_status fusecl_tensor_import(fusecl_device *device, struct AHardwareBuffer *buffer,
                                              fusecl_type type, int rank, const int64_t *dims,
                                              fusecl_tensor **tensor, fusecl_error *error);
/* Ends any read or write by the host, and gives the tensor's buffer for the application's own commands. It
 * may be NULL for an empty tensor. It belongs to the tensor, and is replaced if that must grow, as a run's
 * output or by fusecl_tensor_resize. */
FUSECL_API fusecl_status fusecl_tensor_get_memory(fusecl_tensor *tensor, cl_mem *memory, fusecl_error *error);

/* As fusecl_session_run, but returns once the work has been handed to the driver. `done`, unless it is NULL,
 * receives an event for the caller to release. The library's own later uses of these tensors wait for it,
 * and so may releasing one that the host has read or written.
 *
 * It still waits in a run that compiles, and wherever the model computes a shape.
 *
 * So an index that is out of range is found only later. fusecl_tensor_read then fails for each of that run's
 * outputs, with FUSECL_INVALID_ARGUMENT. If none has been read, the session's next call fails in their place,
 * once, and does none of its own work. This function does not wait to learn that: it fails only for runs that
 * have ended, and leaves the others to a later call. An error that is left when the session is released is
 * logged. */
FUSECL_API fusecl_status fusecl_session_enqueue(fusecl_session *session, fusecl_tensor *const *inputs,
                                                size_t input_count, fusecl_tensor **outputs,
                                                size_t output_count, cl_event *done, fusecl_error *error);

#ifdef __cplusplus
}
#endif

#endif
