/* Where models come from, and the memory that they take. Given a model's path, this prints its figures. */
#include "support/proto.h"
#include "support/session.h"
#include "support/stand_in.h"

#include <dirent.h>
#include <limits.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static char path[] = "/tmp/fusecl-footprint-XXXXXX";
static const char *model_path = path;

/* ---- Counting: the library's allocations, its buffers, and the pages of the file that are in memory ---- */

static atomic_long host_bytes, device_bytes;
static long peak;

static long file_bytes(void)
{
    FILE *maps = fopen("/proc/self/smaps", "r");
    char line[4096];
    long total = 0;
    for (bool is_ours = false; fgets(line, sizeof line, maps);) {
        is_ours |= strstr(line, model_path) != NULL;
        if (is_ours && !strncmp(line, "Rss:", 4)) {
            total += 1024 * strtol(line + 4, NULL, 10);
            is_ours = false;
        }
    }
    fclose(maps);
    return total;
}

static void note_peak(long file)
{
    long total = host_bytes + device_bytes + file;
    peak = total > peak ? total : peak;
}

static void *allocate(void *user, size_t bytes)
{
    (void)user;
    void *memory = malloc(bytes);
    host_bytes += (long)malloc_usable_size(memory);
    note_peak(0);
    return memory;
}

static void deallocate(void *user, void *memory)
{
    (void)user;
    host_bytes -= (long)malloc_usable_size(memory);
    free(memory);
}

static void forget_buffer(cl_mem memory, void *size)
{
    (void)memory;
    device_bytes -= (long)(intptr_t)size;
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *data, cl_int *code)
{
    cl_mem memory = REAL(clCreateBuffer)(context, flags, size, data, code);
    REAL(clSetMemObjectDestructorCallback)(memory, forget_buffer, (void *)size);
    device_bytes += (long)size;
    note_peak(file_bytes());
    return memory;
}

static void *replace(const char *name, void *real)
{
    return !strcmp(name, "clCreateBuffer") ? (void *)create_buffer : real;
}

/* ---- A model ---- */

enum { WIDTH = 384, LAYERS = 24, ROWS = 8 };

/* A layer copies its input, by a product with a weight of its own. But the last of many is a third of the
 * model, as a classifier may be. The numbers are those of onnx.proto. */
static Bytes layered_model(int layers)
{
    static float identity[WIDTH * WIDTH * LAYERS / 2];
    for (int i = 0; i < WIDTH; i++)
        identity[i * WIDTH + i] = 1;
    Bytes pieces[LAYERS];
    char weight[16], operands[32], result[16];
    for (int i = 0; i < layers; i++) {
        int columns = i == LAYERS - 1 ? WIDTH * LAYERS / 2 : WIDTH;
        snprintf(weight, sizeof weight, "w%d", i);
        snprintf(operands, sizeof operands, "x%d w%d", i, i);
        snprintf(result, sizeof result, "x%d", i + 1);
        pieces[i] =
            CAT(MESSAGE(1, proto_words(1, operands), proto_string(2, result), proto_string(4, "MatMul")),
                MESSAGE(5, proto_string(8, weight), proto_int(1, WIDTH), proto_int(1, columns),
                        proto_int(2, FUSECL_FLOAT32),
                        proto_bytes(9, (Bytes){(const char *)identity, sizeof(float) * WIDTH * columns})));
    }
    Bytes shape = MESSAGE(2, MESSAGE(1, proto_int(1, ROWS)), MESSAGE(1, proto_int(1, WIDTH)));
    return CAT(proto_int(1, 8), MESSAGE(8, proto_int(2, 17)),
               MESSAGE(7, proto_join(layers, pieces),
                       MESSAGE(11, proto_string(1, "x0"),
                               MESSAGE(2, MESSAGE(1, proto_int(1, FUSECL_FLOAT32), shape))),
                       MESSAGE(12, proto_string(1, result))));
}

static FILE *save(Bytes bytes)
{
    FILE *file = fopen(path, "w+b");
    assert_true(file && fwrite(bytes.at, 1, bytes.size, file) == bytes.size && !fflush(file));
    return file;
}

static void assert_copies(fusecl_device *device, fusecl_model *model)
{
    static float x[ROWS * WIDTH] = {1, 2, [ROWS * WIDTH - 1] = 3};
    HostTensor wanted = {FUSECL_FLOAT32, 2, (int64_t[]){ROWS, WIDTH}, ROWS * WIDTH, x};
    fusecl_session *session;
    fusecl_tensor *input = tensor_from(device, wanted), *output = NULL;
    assert_ok(fusecl_session_create(device, model, NULL, &session, &error));
    fusecl_model_release(model);
    assert_ok(fusecl_session_run(session, &input, 1, &output, 1, &error));
    assert_tensor(output, wanted);
    fusecl_tensor_release(input);
    fusecl_tensor_release(output);
    fusecl_session_release(session);
}

TEST(a_model_loads_from_memory_and_from_the_middle_of_a_file)
{
    static const char before[5003];
    Bytes bytes = layered_model(1);
    fusecl_device *device;
    fusecl_model *model;
    assert_ok(fusecl_device_open(NULL, &device, &error));
    assert_ok(fusecl_model_load_memory(bytes.at, bytes.size, NULL, &model, &error));
    assert_copies(device, model);
    assert_fails(fusecl_model_load_memory(bytes.at, 0, NULL, &model, &error), FUSECL_INVALID_MODEL, "empty");

    FILE *file = save(CAT((Bytes){before, sizeof before}, bytes, LITERAL("after")));
    assert_fails(
        fusecl_model_load_descriptor(fileno(file), sizeof before, bytes.size + 6, NULL, &model, &error),
        FUSECL_IO_ERROR, "past its end");
    assert_fails(fusecl_model_load_descriptor(-1, 0, 1, NULL, &model, &error), FUSECL_IO_ERROR,
                 "cannot read");
    assert_ok(fusecl_model_load_descriptor(fileno(file), sizeof before, bytes.size, NULL, &model, &error));
    fclose(file);
    assert_copies(device, model);
    fusecl_device_release(device);
}

TEST(loading_takes_little_more_than_the_plan_says)
{
    enum { MAX_TENSORS = 8 };
    if (model_path == path)
        fclose(save(layered_model(LAYERS)));
    const fusecl_host *host = FUSECL_OPTIONS(fusecl_host, .allocate = allocate, .deallocate = deallocate);
    fusecl_device *device;
    fusecl_model *model;
    fusecl_session *session;
    assert_ok(fusecl_device_open(
        FUSECL_OPTIONS(fusecl_device_options, .host = host, .library = stand_in_library(replace)), &device,
        &error));
    assert_ok(
        fusecl_model_load(model_path, FUSECL_OPTIONS(fusecl_model_options, .host = host), &model, &error));
    assert_ok(fusecl_session_create(device, model, NULL, &session, &error));

    fusecl_tensor *tensors[MAX_TENSORS] = {0};
    size_t inputs = fusecl_model_input_count(model), outputs = fusecl_model_output_count(model);
    assert_true(inputs + outputs <= MAX_TENSORS);
    for (size_t i = 0; i < inputs; i++) {
        const fusecl_value_info *info = fusecl_model_input(model, i);
        assert_ok(
            fusecl_tensor_create(device, info->type, info->rank, info->dims, NULL, &tensors[i], &error));
    }
    const fusecl_plan *plan;
    assert_ok(fusecl_session_run(session, tensors, inputs, tensors + inputs, outputs, &error));
    assert_ok(fusecl_session_plan(session, tensors, inputs, &plan, &error));
    long planned = (long)(plan->weight_bytes + plan->activation_bytes);
    for (size_t i = 0; i < inputs + outputs; i++)
        planned += (long)fusecl_tensor_get_info(tensors[i])->bytes;
    print_message("planned %ld bytes, peak %.3f times that, host's share at the end %ld\n", planned,
                  (double)peak / (double)planned, (long)host_bytes);
    assert_int_equal(device_bytes, planned);
    assert_true((double)peak < 1.3 * (double)planned && file_bytes() < planned / 10);

    for (size_t i = 0; i < inputs + outputs; i++)
        fusecl_tensor_release(tensors[i]);
    fusecl_session_release(session);
    fusecl_model_release(model);
    fusecl_device_release(device);
    assert_true(!host_bytes && !device_bytes && !file_bytes());
}

TEST(preparing_takes_the_memory_for_the_largest_shape_and_trimming_gives_it_back)
{
    enum { LARGEST = 5000 };
    fusecl_device *device;
    assert_ok(fusecl_device_open(FUSECL_OPTIONS(fusecl_device_options, .library = stand_in_library(replace)),
                                 &device, &error));
    TestGraph *g = g_new(21);
    g_output(g, g_op(g, "Neg", "", g_op(g, "Neg", "", g_input(g, "float32[n=3]"))));
    TestSession *s = s_new_on(device, g, FUSECL_OPTIONS(fusecl_session_options, .no_fuse = true));
    s->device = device;
    s_check(s);
    long before = device_bytes;
    fusecl_range ranges[] = {{.least = 1, .most = LARGEST}, {.most = 1}, {.input = 1}};
    assert_fails(fusecl_session_prepare(s->session, NULL, 0, ranges, 2, &error), FUSECL_INVALID_ARGUMENT,
                 "two ranges for dimension 0");
    assert_fails(fusecl_session_prepare(s->session, NULL, 0, ranges, 3, &error), FUSECL_INVALID_ARGUMENT,
                 "a range is for input 1, and the model has 1");
    assert_ok(fusecl_session_prepare(s->session, NULL, 0, ranges, 1, &error));
    assert_true(device_bytes >= (long)sizeof(float[LARGEST]));
    fusecl_session_trim(s->session);
    assert_true(device_bytes < before);
    s_check(s);
    s_free(s);
}

/* ---- Cycles. With a warm cache PoCL's compiler does not run, so the whole process can be watched. ---- */

static struct Entry {
    char key[33], bytes[1 << 20];
    size_t size;
} entry;

static size_t get(void *user, const char *key, void *data, size_t capacity)
{
    (void)user;
    if (entry.size <= capacity && data)
        memcpy(data, entry.bytes, entry.size);
    return strcmp(key, entry.key) ? 0 : entry.size;
}

static void put(void *user, const char *key, const void *data, size_t size)
{
    (void)user;
    assert_true(size <= sizeof entry.bytes);
    snprintf(entry.key, sizeof entry.key, "%s", key);
    memcpy(entry.bytes, data, entry.size = size);
}

static long count_descriptors(void)
{
    long count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

#ifdef __SANITIZE_ADDRESS__
enum { CYCLES = 10 }; /* it finds a leak at once, and hides the heap from mallinfo */
#else
enum { CYCLES = 1000 };
#endif

TEST(cycles_of_open_run_and_close_grow_nothing)
{
    /* The heap takes some cycles to settle. A smaller leak than this is for the sanitizer to find. */
    enum { WARM_UP = CYCLES / 5, BYTES_EACH = 100 };
    fclose(save(layered_model(1)));
    long heap = 0, descriptors = 0, least = LONG_MAX;
    for (int cycle = -WARM_UP; cycle < CYCLES; cycle++) {
        if (!cycle)
            descriptors = count_descriptors();
        if (cycle >= 0 && cycle % (CYCLES / 5) == 0) {
            long now = (long)mallinfo2().uordblks;
            least = cycle && now - heap < least ? now - heap : least;
            heap = now;
        }
        fusecl_device *device;
        fusecl_model *model;
        assert_ok(fusecl_device_open(
            FUSECL_OPTIONS(fusecl_device_options, .cache_get = get, .cache_put = put), &device, &error));
        assert_ok(fusecl_model_load(path, NULL, &model, &error));
        assert_copies(device, model);
        fusecl_device_release(device);
    }
    /* A leak shows in every fifth of the cycles, so a lone step of the heap is let pass. */
    print_message("the heap grew by at least %ld bytes in each fifth\n", least);
    assert_true(least < CYCLES / 5 * BYTES_EACH);
    assert_true(count_descriptors() == descriptors && !file_bytes());
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_model_loads_from_memory_and_from_the_middle_of_a_file, proto_free),
        cmocka_unit_test_teardown(loading_takes_little_more_than_the_plan_says, proto_free),
        cmocka_unit_test(preparing_takes_the_memory_for_the_largest_shape_and_trimming_gives_it_back),
        cmocka_unit_test_teardown(cycles_of_open_run_and_close_grow_nothing, proto_free),
    };
    if (argc > 1) {
        model_path = argv[1];
        cmocka_set_test_filter("loading_*");
    }
    close(mkstemp(path));
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    unlink(path);
    return failures;
}
