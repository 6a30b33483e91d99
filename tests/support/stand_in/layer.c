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
#include <pthread.h>
#include <search.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ARGUMENT_BYTES = 256, LOCAL_BYTES = 1 << 10, BUFFER_BYTES = 1 << 20 };

static const cl_icd_dispatch *next;
static size_t group_size; /* 0 leaves the device its own limits */

/* The part of an allocation that a memory object would be, were sub-buffers not made apart. */
typedef struct Region {
    cl_mem memory, root;
    size_t start, end;
    bool is_image;
} Region;

/* What is known of a memory object or a kernel. */
typedef struct Record {
    const void *object;
    Region region;
    cl_mem first_child; /* an image over a parent stands for the latest sub-buffer at its start */
    Region *arguments;
    cl_uint argument_count;
} Record;

static int by_object(const void *a, const void *b)
{
    uintptr_t p = (uintptr_t)((const Record *)a)->object, q = (uintptr_t)((const Record *)b)->object;
    return (p > q) - (p < q);
}

/* NULL for an unknown object, unless it `is_new`: that forgets whatever had its address before. */
static Record *record_of(const void *object, bool is_new)
{
    static void *records;
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    Record **found = tfind(&(Record){.object = object}, &records, by_object), *record = found ? *found : NULL;
    if (is_new) {
        record = record ? record : calloc(1, sizeof *record);
        free(record->arguments);
        *record = (Record){.object = object};
        tsearch(record, &records, by_object);
    }
    pthread_mutex_unlock(&mutex);
    return record;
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
    if (memory)
        *record_of(memory, true) = (Record){memory, {memory, memory, 0, size, false}, .first_child = memory};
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
    if (child)
        record_of(child, false)->region =
            (Region){child, parent, region->origin, region->origin + region->size, false};
    if (!region->origin)
        record_of(parent, false)->first_child = child;
    return child;
}

static cl_mem create_image(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                           const cl_image_desc *given, void *data, cl_int *code)
{
    require(!group_size, "the device has no images");
    cl_image_desc shape = *given;
    const Record *under = record_of(shape.buffer, false);
    shape.buffer = under->first_child;
    cl_mem image = next->clCreateImage(context, flags, format, &shape, data, code);
    if (image)
        record_of(image, true)->region =
            (Region){image, under->region.root, under->region.start, under->region.end, true};
    return image;
}

static cl_kernel create_kernel(cl_program program, const char *name, cl_int *code)
{
    cl_kernel kernel = next->clCreateKernel(program, name, code);
    if (!kernel)
        return NULL;
    Record *record = record_of(kernel, true);
    next->clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof(cl_uint), &record->argument_count, NULL);
    record->arguments = calloc(record->argument_count + 1, sizeof(Region));
    return kernel;
}

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    cl_mem memory = NULL;
    if (value && size == sizeof memory)
        memcpy(&memory, value, size);
    const Record *known = record_of(memory, false), *record = record_of(kernel, false);
    if (index < record->argument_count)
        record->arguments[index] = known ? known->region : (Region){0};
    return next->clSetKernelArg(kernel, index, size, value);
}

static bool has_alias(const Record *kernel, const Region *region)
{
    for (const Region *other = kernel->arguments; other < kernel->arguments + kernel->argument_count; other++)
        if (other->memory != region->memory && other->root == region->root && other->start < region->end &&
            region->start < other->end)
            return true;
    return false;
}

/* A hash of the kernel's buffers that overlap another of its arguments. OpenCL lets it only read those. */
static uint64_t hash_aliased(cl_command_queue queue, cl_kernel kernel)
{
    const Record *record = record_of(kernel, false);
    uint64_t hash = 0;
    for (const Region *region = record->arguments; region < record->arguments + record->argument_count;
         region++) {
        if (region->is_image || !has_alias(record, region))
            continue;
        size_t size;
        next->clGetMemObjectInfo(region->memory, CL_MEM_SIZE, sizeof size, &size, NULL);
        unsigned char *bytes = malloc(size);
        require(!next->clEnqueueReadBuffer(queue, region->memory, CL_TRUE, 0, size, bytes, 0, NULL, NULL),
                "a buffer could not be read");
        for (size_t i = 0; i < size; i++)
            hash = hash * 1000003 + bytes[i];
        free(bytes);
    }
    return hash;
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
    uint64_t before = hash_aliased(queue, kernel);
    cl_int code =
        next->clEnqueueNDRangeKernel(queue, kernel, rank, offset, global, local, count, events, event);
    require(hash_aliased(queue, kernel) == before,
            "a kernel writes memory that another of its buffers or images overlaps");
    return code;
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
        .clCreateKernel = create_kernel,
        .clSetKernelArg = set_argument,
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
