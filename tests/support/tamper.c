#include "support/tamper.h"

#include "support/stand_in.h"

#include <stdio.h>

enum { HISTORY = 1024 };

static Treatment (*treatment_of)(const char *kernel);
static char warnings[1 << 14];

/* The latest come last, since the driver uses an address again. */
static struct Binding {
    cl_kernel kernel;
    cl_uint index;
    cl_mem memory;
} bindings[HISTORY];
static struct Timing {
    cl_event event;
    cl_ulong start, end;
} timings[HISTORY];
static unsigned binding_count, timing_count;
static cl_ulong clock_time;

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    if (size == sizeof(cl_mem))
        bindings[binding_count++ % HISTORY] = (struct Binding){kernel, index, *(const cl_mem *)value};
    return REAL(clSetKernelArg)(kernel, index, size, value);
}

static void spoil(cl_command_queue queue, cl_kernel kernel, cl_uint index)
{
    unsigned at = binding_count - 1;
    while (bindings[at % HISTORY].kernel != kernel || bindings[at % HISTORY].index != index)
        at--;
    cl_mem memory = bindings[at % HISTORY].memory;
    const float wrong = 1000;
    size_t size;
    assert_false(REAL(clGetMemObjectInfo)(memory, CL_MEM_SIZE, sizeof size, &size, NULL) ||
                 REAL(clEnqueueWriteBuffer)(queue, memory, CL_TRUE, size - sizeof wrong, sizeof wrong, &wrong,
                                            0, NULL, NULL));
}

static void take_time(const cl_event *event, int microseconds)
{
    cl_ulong start = clock_time;
    clock_time += 1000 * (cl_ulong)microseconds;
    if (event)
        timings[timing_count++ % HISTORY] = (struct Timing){*event, start, clock_time};
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset,
                     const size_t *global, const size_t *local, cl_uint waits, const cl_event *events,
                     cl_event *event)
{
    char name[256];
    assert_false(REAL(clGetKernelInfo)(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL));
    Treatment treatment = treatment_of(name);
    if (treatment.is_refused)
        return CL_OUT_OF_RESOURCES;
    assert_false(treatment.is_skipped ? REAL(clEnqueueMarkerWithWaitList)(queue, waits, events, event)
                                      : REAL(clEnqueueNDRangeKernel)(queue, kernel, rank, offset, global,
                                                                     local, waits, events, event));
    if (treatment.spoilt_argument)
        spoil(queue, kernel, (cl_uint)treatment.spoilt_argument - 1);
    take_time(event, treatment.microseconds);
    return CL_SUCCESS;
}

static cl_int mark(cl_command_queue queue, cl_uint waits, const cl_event *events, cl_event *event)
{
    cl_int code = REAL(clEnqueueMarkerWithWaitList)(queue, waits, events, event);
    take_time(event, 0);
    return code;
}

static cl_int read_clock(cl_event event, cl_profiling_info what, size_t size, void *answer, size_t *needed)
{
    (void)size, (void)needed;
    unsigned at = timing_count - 1;
    while (timings[at % HISTORY].event != event)
        at--;
    *(cl_ulong *)answer =
        what == CL_PROFILING_COMMAND_END ? timings[at % HISTORY].end : timings[at % HISTORY].start;
    return CL_SUCCESS;
}

static void *replace(const char *name, void *real)
{
    return !strcmp(name, "clSetKernelArg")                ? (void *)set_argument
           : !strcmp(name, "clEnqueueNDRangeKernel")      ? (void *)launch
           : !strcmp(name, "clEnqueueMarkerWithWaitList") ? (void *)mark
           : !strcmp(name, "clGetEventProfilingInfo")     ? (void *)read_clock
                                                          : real;
}

static void note_warning(void *user, fusecl_log_level level, const char *message)
{
    (void)user;
    size_t used = strlen(warnings);
    if (level == FUSECL_LOG_WARNING)
        snprintf(warnings + used, sizeof warnings - used, "%s\n", message);
}

fusecl_device *tamper_open(Treatment (*treat)(const char *kernel), fusecl_device_options options)
{
    treatment_of = treat;
    warnings[0] = '\0';
    options.struct_size = sizeof options;
    options.host = FUSECL_OPTIONS(fusecl_host, .log = note_warning);
    options.library = stand_in_library(replace);
    fusecl_device *device;
    assert_ok(fusecl_device_open(&options, &device, &error));
    return device;
}

const char *tamper_warnings(void)
{
    return warnings;
}
