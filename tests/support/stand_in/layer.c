/* A layer for the ICD loader, which makes any driver a strict one under any program:
 *
 *     OPENCL_LAYERS=build/tests/libstrict_layer.so build/fusecl run ...
 *
 * Each sub-buffer becomes a buffer of its own, so that a checker sees a kernel leave its tensor, and new
 * memory is full of NaN. Whatever OpenCL 1.2 forbids and PoCL lets pass ends the process, so that no test can
 * take it for a refusal.
 *
 *     LAYER_DEVICE=TEXT   a context's device must have this in its name
 *     LAYER_COUNT=FILE    gets a byte for each launch
 *     LAYER_SHRINK=1      those buffers are a byte short, which a checker must notice
 *     LAYER_ITEMS=N       the device reports work-groups of N
 *     LAYER_GROUP=N       the device has the least that the embedded profile allows, and work-groups of N
 */
#undef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 300
#pragma GCC visibility push(default)
#include <CL/cl_layer.h>
#pragma GCC visibility pop
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ARGUMENT_BYTES = 256, LOCAL_BYTES = 1 << 10, BUFFER_BYTES = 1 << 20 };

static const cl_icd_dispatch *next;
static size_t group_size; /* 0 leaves the device its own limits */

/* An image over a parent stands for the latest sub-buffer at its start. */
static struct Start {
    cl_mem parent, child;
} starts[4096];
static size_t start_count;

static struct Start *start_of(cl_mem parent)
{
    for (size_t i = 0; i < sizeof starts / sizeof *starts; i++)
        if (starts[i].parent == parent)
            return &starts[i];
    struct Start *start = &starts[start_count++ % (sizeof starts / sizeof *starts)];
    *start = (struct Start){parent, parent};
    return start;
}

static void require(bool condition, const char *rule)
{
    if (condition)
        return;
    fprintf(stderr, "strict layer: %s\n", rule);
    abort();
}

static cl_int give(const void *value, size_t bytes, size_t room, void *answer, size_t *needed)
{
    if (answer && room < bytes)
        return CL_INVALID_VALUE;
    if (answer)
        memcpy(answer, value, bytes);
    if (needed)
        *needed = bytes;
    return CL_SUCCESS;
}

#define GIVE(type, ...) give((type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}), room, answer, needed)

static cl_int get_device_info(cl_device_id id, cl_device_info what, size_t room, void *answer, size_t *needed)
{
    const char *items = getenv("LAYER_ITEMS");
    if (items && what == CL_DEVICE_MAX_WORK_GROUP_SIZE)
        return GIVE(size_t, strtoul(items, NULL, 10));
    switch (group_size ? what : 0) {
    case CL_DEVICE_PROFILE: return GIVE(char, "EMBEDDED_PROFILE");
    case CL_DEVICE_EXTENSIONS: return GIVE(char, "cles_khr_int64");
    case CL_DEVICE_MAX_PARAMETER_SIZE: return GIVE(size_t, ARGUMENT_BYTES);
    case CL_DEVICE_LOCAL_MEM_SIZE: return GIVE(cl_ulong, LOCAL_BYTES);
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE: return GIVE(cl_ulong, BUFFER_BYTES);
    case CL_DEVICE_MAX_WORK_GROUP_SIZE: return GIVE(size_t, group_size);
    case CL_DEVICE_MAX_WORK_ITEM_SIZES: return GIVE(size_t, group_size, group_size, group_size);
    case CL_DEVICE_IMAGE_SUPPORT: return GIVE(cl_bool, CL_FALSE);
    default: return next->clGetDeviceInfo(id, what, room, answer, needed);
    }
}

static cl_int get_kernel_info(cl_kernel kernel, cl_device_id id, cl_kernel_work_group_info what, size_t room,
                              void *answer, size_t *needed)
{
    if (group_size && what == CL_KERNEL_WORK_GROUP_SIZE)
        return GIVE(size_t, group_size);
    return next->clGetKernelWorkGroupInfo(kernel, id, what, room, answer, needed);
}

static cl_context create_context(const cl_context_properties *properties, cl_uint count,
                                 const cl_device_id *ids,
                                 void (*notify)(const char *, const void *, size_t, void *), void *user,
                                 cl_int *code)
{
    char name[256] = "";
    const char *wanted = getenv("LAYER_DEVICE");
    next->clGetDeviceInfo(*ids, CL_DEVICE_NAME, sizeof name, name, NULL);
    require(!wanted || strstr(name, wanted), "this is not the device that was meant");
    return next->clCreateContext(properties, count, ids, notify, user, code);
}

static void fill_with_nan(cl_context context, cl_mem memory, size_t size)
{
    cl_device_id id;
    next->clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof id, &id, NULL);
    cl_command_queue queue = next->clCreateCommandQueue(context, id, 0, NULL);
    void *nans = memset(malloc(size), 0xFF, size);
    require(!next->clEnqueueWriteBuffer(queue, memory, CL_TRUE, 0, size, nans, 0, NULL, NULL) &&
                !next->clFinish(queue),
            "a buffer could not be filled");
    free(nans);
    next->clReleaseCommandQueue(queue);
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *data, cl_int *code)
{
    require(size > 0, "a buffer is empty");
    require(!group_size || size <= BUFFER_BYTES, "a buffer is too large");
    cl_mem memory = next->clCreateBuffer(context, flags, size, data, code);
    if (memory && !data)
        fill_with_nan(context, memory, size);
    start_of(memory)->child = memory; /* its address may have been another's */
    return memory;
}

static cl_mem create_sub_buffer(cl_mem parent, cl_mem_flags flags, cl_buffer_create_type type,
                                const void *given, cl_int *code)
{
    const cl_buffer_region *region = given;
    cl_mem real = next->clCreateSubBuffer(parent, flags, type, region, code);
    require(real, "a sub-buffer is empty, misaligned or out of its parent");
    next->clReleaseMemObject(real);
    cl_context context;
    next->clGetMemObjectInfo(parent, CL_MEM_CONTEXT, sizeof context, &context, NULL);
    cl_mem child = create_buffer(context, flags, region->size - (getenv("LAYER_SHRINK") != NULL), NULL, code);
    if (!region->origin)
        start_of(parent)->child = child;
    return child;
}

static cl_mem create_image(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                           const cl_image_desc *given, void *data, cl_int *code)
{
    require(!group_size, "the device has no images");
    cl_image_desc shape = *given;
    shape.buffer = start_of(shape.buffer)->child;
    return next->clCreateImage(context, flags, format, &shape, data, code);
}

static void *map_buffer(cl_command_queue queue, cl_mem memory, cl_bool waits, cl_map_flags flags,
                        size_t offset, size_t size, cl_uint count, const cl_event *events, cl_event *event,
                        cl_int *code)
{
    require(size > 0, "a map is empty");
    return next->clEnqueueMapBuffer(queue, memory, waits, flags, offset, size, count, events, event, code);
}

static cl_program create_program(cl_context context, cl_uint count, const char **sources, const size_t *sizes,
                                 cl_int *code)
{
    require(!group_size || !strstr(*sources, "cl_khr_fp"), "a kernel needs an extension for its floats");
    return next->clCreateProgramWithSource(context, count, sources, sizes, code);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset,
                     const size_t *global, const size_t *local, cl_uint count, const cl_event *events,
                     cl_event *event)
{
    size_t items = 1;
    for (cl_uint axis = 0; axis < rank; axis++) {
        require(global[axis] > 0, "a launch is empty");
        require(!local || global[axis] % local[axis] == 0, "work-groups are not uniform");
        items *= local ? local[axis] : 1;
    }
    if (group_size) {
        cl_uint arguments;
        cl_ulong local_bytes;
        next->clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof arguments, &arguments, NULL);
        next->clGetKernelWorkGroupInfo(kernel, NULL, CL_KERNEL_LOCAL_MEM_SIZE, sizeof local_bytes,
                                       &local_bytes, NULL);
        require(items <= group_size, "a work-group is too large");
        require(arguments * sizeof(cl_ulong) <= ARGUMENT_BYTES, "a kernel has too many arguments");
        require(local_bytes <= LOCAL_BYTES, "a kernel has too much local memory");
    }
    const char *path = getenv("LAYER_COUNT");
    FILE *file = path ? fopen(path, "a") : NULL;
    if (file) {
        fputc('.', file);
        fclose(file);
    }
    return next->clEnqueueNDRangeKernel(queue, kernel, rank, offset, global, local, count, events, event);
}

cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void *param_value,
                      size_t *param_value_size_ret)
{
    const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    return param_name == CL_LAYER_API_VERSION
               ? give(&version, sizeof version, param_value_size, param_value, param_value_size_ret)
               : CL_INVALID_VALUE;
}

cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch, cl_uint *num_entries_ret,
                   const cl_icd_dispatch **layer_dispatch_ret)
{
    static const cl_icd_dispatch OURS = {
        .clGetDeviceInfo = get_device_info,
        .clGetKernelWorkGroupInfo = get_kernel_info,
        .clCreateContext = create_context,
        .clCreateBuffer = create_buffer,
        .clCreateSubBuffer = create_sub_buffer,
        .clCreateImage = create_image,
        .clEnqueueMapBuffer = map_buffer,
        .clCreateProgramWithSource = create_program,
        .clEnqueueNDRangeKernel = launch,
    };
    const char *group = getenv("LAYER_GROUP");
    group_size = group ? strtoul(group, NULL, 10) : 0;
    next = target_dispatch;
    *num_entries_ret =
        num_entries < sizeof OURS / sizeof(void *) ? num_entries : sizeof OURS / sizeof(void *);
    *layer_dispatch_ret = &OURS;
    return CL_SUCCESS;
}
