/* Android's frames, on a stand-in for Arm's and Qualcomm's drivers. Its AHardwareBuffer is a plain array. */
#include "support/session.h"
#include "support/stand_in.h"

#include <CL/cl_ext.h>
#include <stdio.h>

struct AHardwareBuffer {
    _Alignas(128) uint8_t pixels[2][8][4]; /* of which six in each row are the picture */
};

static const char *extensions;
static cl_uint policy;
static int copies;

static cl_int get_info(cl_device_id id, cl_device_info what, size_t size, void *answer, size_t *needed)
{
    if (what != CL_DEVICE_EXTENSIONS)
        return REAL(clGetDeviceInfo)(id, what, size, answer, needed);
    size_t length = (size_t)snprintf(answer, size, "%s", extensions);
    if (needed)
        *needed = length + 1;
    return CL_SUCCESS;
}

static cl_mem over_frame(cl_context context, struct AHardwareBuffer *frame, size_t size, cl_int *code)
{
    *code = CL_INVALID_BUFFER_SIZE;
    return size > sizeof *frame
               ? NULL
               : REAL(clCreateBuffer)(context, CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR, size, frame, code);
}

static cl_mem import_memory(cl_context context, cl_mem_flags flags, const intptr_t *properties, void *frame,
                            size_t size, cl_int *code)
{
    assert_true(flags == CL_MEM_READ_ONLY && size == SIZE_MAX);
    assert_true(properties[0] == 0x40B2 && properties[1] == 0x41E2 && !properties[2]);
    return over_frame(context, frame, sizeof(struct AHardwareBuffer), code);
}

static void *find_extension(cl_platform_id platform, const char *name)
{
    (void)platform;
    return strcmp(name, "clImportMemoryARM") != 0 ? NULL : (void *)import_memory;
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *data, cl_int *code)
{
    if (!(flags & CL_MEM_EXT_HOST_PTR_QCOM))
        return REAL(clCreateBuffer)(context, flags, size, data, code);
    const struct {
        cl_uint type, policy;
        struct AHardwareBuffer *frame;
    } *given = data;
    assert_true(flags & CL_MEM_USE_HOST_PTR && given->type == 0x4119);
    policy = given->policy;
    return over_frame(context, given->frame, size, code);
}

static cl_int write_buffer(cl_command_queue queue, cl_mem memory, cl_bool wait, size_t offset, size_t size,
                           const void *data, cl_uint count, const cl_event *events, cl_event *event)
{
    copies++;
    return REAL(clEnqueueWriteBuffer)(queue, memory, wait, offset, size, data, count, events, event);
}

static void *replace(const char *name, void *real)
{
    return !strcmp(name, "clGetDeviceInfo")                            ? (void *)get_info
           : !strcmp(name, "clCreateBuffer")                           ? (void *)create_buffer
           : !strcmp(name, "clEnqueueWriteBuffer")                     ? (void *)write_buffer
           : !strcmp(name, "clGetExtensionFunctionAddressForPlatform") ? (void *)find_extension
                                                                       : real;
}

/* It cuts off the padding and the alpha, as a model for such frames would. */
static TestSession *open_camera(const char *offered)
{
    extensions = offered;
    TestGraph *g = g_new(21);
    const char *x = g_op(g, "Slice", "", g_input(g, "uint8[2,8,4]"), g_ints(g, 0, 0, 0), g_ints(g, 2, 6, 3));
    g_output(g, g_op(g, "Cast", "to=1", x));
    fusecl_device *device;
    assert_ok(fusecl_device_open(FUSECL_OPTIONS(fusecl_device_options, .library = stand_in_library(replace)),
                                 &device, &error));
    TestSession *s = s_new_on(device, g, NULL);
    s->device = device;
    return s;
}

static fusecl_status import(TestSession *s, struct AHardwareBuffer *frame, int64_t rows, fusecl_error *error)
{
    fusecl_tensor_release(s->inputs[0]);
    return fusecl_tensor_import(s->device, frame, FUSECL_UINT8, 3, (int64_t[]){rows, 8, 4}, s->inputs, error);
}

TEST(each_run_reads_the_frame_where_it_lies)
{
    static const struct {
        const char *extensions;
        cl_uint policy;
    } DRIVERS[] = {
        {"cl_arm_import_memory cl_arm_import_memory_android_hardware_buffer", 0},
        {"cl_qcom_android_ahardwarebuffer_host_ptr", 0x40A5},
        {"cl_qcom_android_ahardwarebuffer_host_ptr cl_qcom_ext_host_ptr_iocoherent", 0x40A9},
    };
    static struct AHardwareBuffer frame;
    for (int d = 0; d < COUNT_OF(DRIVERS); d++) {
        TestSession *s = open_camera(DRIVERS[d].extensions);
        copies = 0;
        assert_ok(import(s, &frame, 2, &error));
        for (int shot = 0; shot < 2; shot++) {
            memcpy(&frame, g_tensor(s->graph, "uint8[2,8,4] in 0..255").data, sizeof frame.pixels);
            assert_ok(s_try_run(s, &error));
            const void *picture;
            assert_ok(fusecl_tensor_read(s->outputs[0], &picture, &error));
            for (int i = 0; i < 2 * 6 * 3; i++)
                assert_int_equal(((const float *)picture)[i], frame.pixels[i / 18][i / 3 % 6][i % 3]);
        }
        assert_true(!copies && policy == DRIVERS[d].policy);
        assert_true(import(s, &frame, 9, NULL) && !s->inputs[0]);
        s_free(s);
    }
}

TEST(a_driver_without_either_extension_says_what_to_do)
{
    static struct AHardwareBuffer frame;
    TestSession *s = open_camera("cl_arm_import_memory cl_arm_import_memory_host");
    assert_fails(import(s, &frame, 2, &error), FUSECL_UNSUPPORTED, "copy it into a tensor");
    s_free(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_run_reads_the_frame_where_it_lies),
        cmocka_unit_test(a_driver_without_either_extension_says_what_to_do),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
