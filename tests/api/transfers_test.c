/* How tensors pass between the host and the device: what a run asks of the driver, and what it preserves. */
#include "support/session.h"
#include "support/stand_in.h"

enum { SMALL = 100, LARGE = 100000 };

static struct Counts {
    int waits, transfers, buffers;
} counts;

static cl_int finish(cl_command_queue queue)
{
    counts.waits++;
    return REAL(clFinish)(queue);
}

static void count_transfer(cl_bool waits)
{
    counts.waits += (int)waits;
    counts.transfers++;
}

static void *map(cl_command_queue queue, cl_mem memory, cl_bool waits, cl_map_flags flags, size_t offset,
                 size_t size, cl_uint count, const cl_event *events, cl_event *event, cl_int *code)
{
    count_transfer(waits);
    void *mapped =
        REAL(clEnqueueMapBuffer)(queue, memory, CL_TRUE, flags, offset, size, count, events, event, code);
    /* As a driver may, and PoCL does not. */
    return flags == CL_MAP_WRITE_INVALIDATE_REGION ? memset(mapped, 0xFF, size) : mapped;
}

static cl_int unmap(cl_command_queue queue, cl_mem memory, void *mapped, cl_uint count,
                    const cl_event *events, cl_event *event)
{
    count_transfer(CL_FALSE);
    return REAL(clEnqueueUnmapMemObject)(queue, memory, mapped, count, events, event);
}

static cl_int read_buffer(cl_command_queue queue, cl_mem memory, cl_bool waits, size_t offset, size_t size,
                          void *data, cl_uint count, const cl_event *events, cl_event *event)
{
    count_transfer(waits);
    return REAL(clEnqueueReadBuffer)(queue, memory, waits, offset, size, data, count, events, event);
}

static cl_int write_buffer(cl_command_queue queue, cl_mem memory, cl_bool waits, size_t offset, size_t size,
                           const void *data, cl_uint count, const cl_event *events, cl_event *event)
{
    count_transfer(waits);
    return REAL(clEnqueueWriteBuffer)(queue, memory, waits, offset, size, data, count, events, event);
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *data, cl_int *code)
{
    counts.buffers++;
    return REAL(clCreateBuffer)(context, flags, size, data, code);
}

static void *replace(const char *name, void *real)
{
    return !strcmp(name, "clFinish")                  ? (void *)finish
           : !strcmp(name, "clEnqueueMapBuffer")      ? (void *)map
           : !strcmp(name, "clEnqueueUnmapMemObject") ? (void *)unmap
           : !strcmp(name, "clEnqueueReadBuffer")     ? (void *)read_buffer
           : !strcmp(name, "clEnqueueWriteBuffer")    ? (void *)write_buffer
           : !strcmp(name, "clCreateBuffer")          ? (void *)create_buffer
                                                      : real;
}

static TestSession *negation(void)
{
    fusecl_device *device;
    assert_ok(fusecl_device_open(FUSECL_OPTIONS(fusecl_device_options, .library = stand_in_library(replace)),
                                 &device, &error));
    TestGraph *g = g_new(21);
    g_output(g, g_op(g, "Neg", "", g_input(g, "float32[n=2]")));
    TestSession *s = s_new_on(device, g, NULL);
    s->device = device;
    return s;
}

static void write_from(TestSession *s, int64_t length, int first)
{
    void *data;
    assert_ok(fusecl_tensor_resize(s->inputs[0], FUSECL_FLOAT32, 1, &length, &error));
    assert_ok(fusecl_tensor_write(s->inputs[0], &data, &error));
    for (int i = 0; i < length; i++)
        ((float *)data)[i] = (float)(first + i);
}

static void assert_result(TestSession *s, int64_t length, int first)
{
    const void *data;
    assert_ok(fusecl_tensor_read(s->outputs[0], &data, &error));
    assert_int_equal(fusecl_tensor_get_info(s->outputs[0])->count, length);
    for (int i = 0; i < length; i++)
        assert_true(((const float *)data)[i] == (float)-(first + i));
}

static void request(TestSession *s, int64_t length, int first)
{
    write_from(s, length, first);
    assert_ok(s_try_run(s, &error));
    assert_result(s, length, first);
}

TEST(a_request_waits_once_and_a_small_tensor_takes_one_command)
{
    for (int is_large = 0; is_large < 2; is_large++) {
        TestSession *s = negation();
        int length = is_large ? LARGE : SMALL;
        for (int round = 0; round < 3; round++)
            for (int shorter = 0; shorter < 2; shorter++) {
                counts = (struct Counts){0};
                request(s, length - shorter, round);
                if (!round || fusecl_device_get_info(s->device)->is_gpu)
                    continue;
                assert_int_equal(counts.waits, 1);
                assert_int_equal(counts.transfers, is_large ? 4 : 2);
                assert_int_equal(counts.buffers, 0);
            }
        s_free(s);
    }
}

TEST(an_input_lasts_through_runs_at_every_size)
{
    static const int LENGTHS[] = {SMALL, 0, 2 * SMALL, LARGE, SMALL, 0, LARGE, 2 * LARGE, SMALL};
    TestSession *s = negation();
    for (int i = 0; i < COUNT_OF(LENGTHS); i++)
        request(s, LENGTHS[i], i);
    for (int i = 0; i < COUNT_OF(LENGTHS); i++) {
        write_from(s, 1, 0); /* which no run takes */
        request(s, LENGTHS[i], i);
        assert_ok(s_try_run(s, &error));
        assert_result(s, LENGTHS[i], i);
        s_check(s);
    }
    s_free(s);
}

TEST(a_buffer_that_the_application_has_is_not_left_mapped)
{
    TestSession *s = negation();
    cl_mem memory;
    cl_uint maps;
    write_from(s, LARGE, 0);
    assert_ok(fusecl_tensor_get_memory(s->inputs[0], &memory, &error));
    request(s, LARGE, 1);
    assert_false(REAL(clGetMemObjectInfo)(memory, CL_MEM_MAP_COUNT, sizeof maps, &maps, NULL));
    assert_int_equal(maps, 0);
    s_free(s);
}

TEST(an_enqueued_run_has_its_input_whatever_becomes_of_the_tensor)
{
    TestSession *s = negation();
    for (int run = 0; run < 20; run++) {
        write_from(s, SMALL, run);
        assert_ok(fusecl_session_enqueue(s->session, s->inputs, 1, s->outputs, 1, NULL, &error));
        if (run % 2) {
            write_from(s, SMALL + run, -1);
        } else {
            fusecl_tensor_release(s->inputs[0]);
            s->inputs[0] = tensor_from(s->device, s->graph->inputs.at[0]);
        }
        assert_result(s, SMALL, run);
    }
    s_free(s);
}

TEST(an_update_keeps_the_other_elements)
{
    fusecl_device *own;
    assert_ok(fusecl_device_open(NULL, &own, &error));
    for (int kind = 0; kind < 3; kind++) {
        const int64_t size = kind == 2 ? 1 << 20 : 8;
        fusecl_tensor *tensor;
        void *written;
        const void *read;
        assert_ok(fusecl_tensor_create(kind ? own : NULL, FUSECL_UINT8, 1, &size, NULL, &tensor, &error));
        assert_ok(fusecl_tensor_write(tensor, &written, &error));
        memcpy(written, "abcdefgh", 8);
        assert_ok(fusecl_tensor_update(tensor, 2, "XYZ", 3, &error));
        assert_fails(fusecl_tensor_update(tensor, (size_t)size - 1, "??", 2, &error), FUSECL_INVALID_ARGUMENT,
                     "reach past");
        assert_ok(fusecl_tensor_read(tensor, &read, &error));
        assert_memory_equal(read, "abXYZfgh", 8);
        assert_ok(fusecl_tensor_update(tensor, 7, "!", 1, &error));
        assert_ok(fusecl_tensor_read(tensor, &read, &error));
        assert_memory_equal(read, "abXYZfg!", 8);
        fusecl_tensor_release(tensor);
    }
    fusecl_device_release(own);
}

TEST(a_resize_that_is_refused_changes_nothing)
{
    TestSession *s = negation();
    fusecl_tensor *x = s->inputs[0];
    const fusecl_status wrong = FUSECL_INVALID_ARGUMENT;
    write_from(s, SMALL, 7);
    assert_fails(fusecl_tensor_resize(NULL, FUSECL_INT8, 0, NULL, &error), wrong, "needs a tensor");
    assert_fails(fusecl_tensor_resize(x, FUSECL_INT8, 1, NULL, &error), wrong, "dimensions");
    assert_fails(fusecl_tensor_resize(x, FUSECL_UNDEFINED, 0, NULL, &error), wrong, "element type 0");
    assert_int_equal(fusecl_tensor_resize(x, FUSECL_INT8, 1, (int64_t[]){-1}, NULL), wrong);
    assert_int_not_equal(fusecl_tensor_resize(x, FUSECL_INT8, 1, (int64_t[]){INT64_C(1) << 45}, NULL), 0);
    assert_ok(s_try_run(s, &error));
    assert_result(s, SMALL, 7);
    s_free(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_waits_once_and_a_small_tensor_takes_one_command),
        cmocka_unit_test(an_input_lasts_through_runs_at_every_size),
        cmocka_unit_test(a_buffer_that_the_application_has_is_not_left_mapped),
        cmocka_unit_test(an_enqueued_run_has_its_input_whatever_becomes_of_the_tensor),
        cmocka_unit_test(an_update_keeps_the_other_elements),
        cmocka_unit_test(a_resize_that_is_refused_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
