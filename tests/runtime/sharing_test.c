/* What a device shares with the host, and with an application that has OpenCL objects of its own. */
#include "runtime/device.h"
#include "support/session.h"
#include "support/stand_in.h"

static TestGraph *negation(void)
{
    TestGraph *g = g_new(21);
    g_output(g, g_op(g, "Neg", "", g_input(g, "float32[8]")));
    return g;
}

static cl_bool is_unified;
static int host_buffers, sources;

static cl_int describe_gpu(cl_device_id id, cl_device_info what, size_t room, void *answer, size_t *size)
{
    cl_int code = REAL(clGetDeviceInfo)(id, what, room, answer, size);
    if (what == CL_DEVICE_TYPE)
        *(cl_device_type *)answer = CL_DEVICE_TYPE_GPU;
    if (what == CL_DEVICE_HOST_UNIFIED_MEMORY)
        *(cl_bool *)answer = is_unified;
    return code;
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *data, cl_int *code)
{
    host_buffers += (flags & CL_MEM_ALLOC_HOST_PTR) != 0;
    return REAL(clCreateBuffer)(context, flags, size, data, code);
}

static void *as_gpu(const char *name, void *real)
{
    return !strcmp(name, "clGetDeviceInfo")  ? (void *)describe_gpu
           : !strcmp(name, "clCreateBuffer") ? (void *)create_buffer
                                             : real;
}

TEST(tensors_are_in_the_hosts_memory_only_if_the_device_shares_it)
{
    for (is_unified = CL_FALSE; is_unified <= CL_TRUE; is_unified++) {
        fusecl_device *device;
        assert_ok(fusecl_device_open(
            FUSECL_OPTIONS(fusecl_device_options, .library = stand_in_library(as_gpu)), &device, &error));
        host_buffers = 0;
        TestSession *s =
            s_new_on(device, negation(), FUSECL_OPTIONS(fusecl_session_options, .schedule = "cpu"));
        s_check(s);
        assert_int_equal(host_buffers, is_unified ? 2 : 0);
        s_free(s);
        fusecl_device_release(device);
    }
}

static struct {
    char *bytes;
    size_t size;
} entry;

static size_t get(void *user, const char *key, void *data, size_t capacity)
{
    (void)user, (void)key;
    if (entry.size && entry.size <= capacity)
        memcpy(data, entry.bytes, entry.size);
    return entry.size;
}

static void put(void *user, const char *key, const void *data, size_t size)
{
    (void)user, (void)key;
    entry.bytes = memcpy(realloc(entry.bytes, size), data, entry.size = size);
}

static cl_program create_program(cl_context context, cl_uint count, const char **texts, const size_t *sizes,
                                 cl_int *code)
{
    sources++;
    return REAL(clCreateProgramWithSource)(context, count, texts, sizes, code);
}

/* By the specification, a program has a binary for each device of its context, built or not. PoCL gives only
 * the one that was built, so this puts an empty one before it. */
static cl_int describe_program(cl_program program, cl_program_info what, size_t room, void *answer,
                               size_t *size)
{
    size_t word = sizeof(void *);
    if (what != CL_PROGRAM_BINARY_SIZES && what != CL_PROGRAM_BINARIES)
        return REAL(clGetProgramInfo)(program, what, room, answer, size);
    if (size)
        *size = 2 * word;
    if (!answer || room < 2 * word)
        return answer ? CL_INVALID_VALUE : CL_SUCCESS;
    if (what == CL_PROGRAM_BINARY_SIZES)
        *(size_t *)answer = 0;
    return REAL(clGetProgramInfo)(program, what, word, (char *)answer + word, NULL);
}

static void *as_it_is(const char *name, void *real)
{
    return !strcmp(name, "clCreateProgramWithSource") ? (void *)create_program : real;
}

static void *as_specified(const char *name, void *real)
{
    return !strcmp(name, "clGetProgramInfo") ? (void *)describe_program : as_it_is(name, real);
}

static void assert_built_once(const fusecl_opencl *opencl, const char *library)
{
    sources = 0;
    entry.size = 0;
    for (int round = 0; round < 2; round++) {
        fusecl_device *device;
        assert_ok(fusecl_device_open(FUSECL_OPTIONS(fusecl_device_options, .opencl = opencl,
                                                    .library = library, .cache_get = get, .cache_put = put),
                                     &device, &error));
        TestSession *s = s_new_on(device, negation(), NULL);
        s_check(s);
        s_free(s);
        fusecl_device_release(device);
        assert_int_equal(sources, 1);
    }
}

TEST(programs_are_cached_in_a_context_of_several_devices)
{
    TestSession *s = s_new(negation(), NULL);
    cl_device_id ids[2];
    cl_uint count = 0;
    REAL(clGetDeviceIDs)(s->device->hardware.platform, CL_DEVICE_TYPE_ALL, 2, ids, &count);
    bool has_two = count >= 2 && strstr(s->device->hardware.info.platform, "Portable Computing Language");
    s_free(s);
    if (!has_two)
        skip();
    fusecl_opencl opencl = {.context = REAL(clCreateContext)(NULL, 2, ids, NULL, NULL, NULL),
                            .device = ids[1]};
    assert_built_once(&opencl, stand_in_library(as_it_is));
    assert_built_once(&opencl, stand_in_library(as_specified));
    REAL(clReleaseContext)(opencl.context);
    free(entry.bytes);
}

static cl_mem part_of(cl_mem whole, size_t start, size_t bytes)
{
    return REAL(clCreateSubBuffer)(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){start, bytes},
                                   NULL);
}

/* Runs from one buffer to another, and releases both. */
static fusecl_status run_between(TestSession *s, cl_mem from, cl_mem to, fusecl_error *problem)
{
    fusecl_tensor *tensors[2];
    for (int i = 0; i < 2; i++) {
        assert_ok(fusecl_tensor_wrap(s->device, i ? to : from, FUSECL_FLOAT32, 1, (int64_t[]){8}, &tensors[i],
                                     &error));
        REAL(clReleaseMemObject)(i ? to : from);
    }
    fusecl_status status = fusecl_session_run(s->session, &tensors[0], 1, &tensors[1], 1, problem);
    fusecl_tensor_release(tensors[0]);
    fusecl_tensor_release(tensors[1]);
    return status;
}

TEST(an_output_may_not_overlap_an_input)
{
    enum { PAGE = 4096 };
    static _Alignas(PAGE) char host[3 * PAGE];
    TestSession *s = s_new(negation(), NULL);
    cl_context context = s->device->context;
    cl_mem whole = REAL(clCreateBuffer)(context, CL_MEM_COPY_HOST_PTR, sizeof host, host, NULL);
    assert_ok(run_between(s, part_of(whole, 0, PAGE), part_of(whole, PAGE, PAGE), &error));
    assert_fails(run_between(s, part_of(whole, 0, PAGE + 4), part_of(whole, PAGE, PAGE), &error),
                 FUSECL_INVALID_ARGUMENT, "is also an input");
    assert_fails(run_between(s, whole, part_of(whole, PAGE, PAGE), &error), FUSECL_INVALID_ARGUMENT,
                 "is also an input");

    for (size_t bytes = PAGE; bytes <= PAGE + 4; bytes += 4) {
        cl_mem from = REAL(clCreateBuffer)(context, CL_MEM_USE_HOST_PTR, bytes, host, NULL);
        cl_mem to = REAL(clCreateBuffer)(context, CL_MEM_USE_HOST_PTR, PAGE, host + PAGE, NULL);
        assert_int_equal(run_between(s, from, to, NULL), bytes == PAGE ? FUSECL_OK : FUSECL_INVALID_ARGUMENT);
    }
    s_free(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tensors_are_in_the_hosts_memory_only_if_the_device_shares_it),
        cmocka_unit_test(programs_are_cached_in_a_context_of_several_devices),
        cmocka_unit_test(an_output_may_not_overlap_an_input),
    };
    setenv("POCL_DEVICES", "pthread basic", true);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
