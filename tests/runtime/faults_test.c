/* Fails the Nth allocation, or the Nth OpenCL call, of an application's whole life: once, or from then on
 * until the library's call returns. That call must give a status or get by, a second try must work, the
 * result must be right, and nothing may be left on the host or the device. */
#include "runtime/driver.h"
#include "support/session.h"
#include "support/stand_in.h"

#include <stdio.h>

typedef enum Kind { ALLOCATION, CALL } Kind;

static struct Faults {
    Kind kind;
    long first; /* from 1; 0 for none */
    bool persists, is_over;
    long counts[2], memory, objects; /* the last two are what is alive */
} faults;

static bool strikes(Kind kind)
{
    long count = ++faults.counts[kind];
    return kind == faults.kind && faults.first &&
           (count == faults.first || (faults.persists && !faults.is_over && count > faults.first));
}

static void *allocate(void *user, size_t bytes)
{
    (void)user;
    if (strikes(ALLOCATION))
        return NULL;
    faults.memory++;
    return malloc(bytes);
}

static void deallocate(void *user, void *memory)
{
    (void)user;
    faults.memory--;
    free(memory);
}

/* ---- The driver. OpenCL's arguments are all integers or pointers, so one kind of wrapper serves. ---- */

typedef intptr_t Word;
#define PARAMETERS                                                                                          \
    Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, Word l, Word m, Word n, \
        Word o
#define ARGUMENTS a, b, c, d, e, f, g, h, i, j, l, m, n, o

/* Where a function returns its status, or an event, by pointer. */
static const struct Outlet {
    const char *name;
    int code, event;
} OUTLETS[] = {
    {"CreateContext", .code = 5},
    {"CreateCommandQueue", .code = 3},
    {"CreateBuffer", .code = 4},
    {"CreateSubBuffer", .code = 4},
    {"CreateProgramWithSource", .code = 4},
    {"CreateProgramWithBinary", .code = 6},
    {"CreateImage", .code = 5},
    {"CreateKernel", .code = 2},
    {"EnqueueMapBuffer", .code = 9},
    {"EnqueueNDRangeKernel", .event = 8},
    {"EnqueueMarkerWithWaitList", .event = 3},
};

static bool starts_with(const char *name, const char *verb)
{
    return !strncmp(name, verb, strlen(verb));
}

static Word intercept(const char *name, Word (*real)(PARAMETERS), PARAMETERS)
{
    const Word arguments[] = {ARGUMENTS};
    struct Outlet outlet = {0};
    for (int k = 0; k < COUNT_OF(OUTLETS); k++)
        outlet = strcmp(name, OUTLETS[k].name) ? outlet : OUTLETS[k];
    /* Counting references cannot fail. */
    int change = starts_with(name, "Retain") - starts_with(name, "Release");
    if (change || !strikes(CALL)) {
        faults.objects += change + (starts_with(name, "Create") || (outlet.event && arguments[outlet.event]));
        return real(ARGUMENTS);
    }
    if (!strcmp(name, "Finish") || !strcmp(name, "WaitForEvents"))
        real(ARGUMENTS); /* a wait that fails has still ended */
    if (!outlet.code)
        return CL_OUT_OF_RESOURCES;
    *(cl_int *)arguments[outlet.code] = CL_OUT_OF_HOST_MEMORY;
    return 0;
}

#define X(name)                                          \
    static void *real_##name;                            \
    static Word wrapped_##name(PARAMETERS)               \
    {                                                    \
        return intercept(#name, real_##name, ARGUMENTS); \
    }
DRIVER_FUNCTIONS(X)
#undef X

static void *wrap(const char *name, void *real)
{
#define X(function)                    \
    if (!strcmp(name, "cl" #function)) \
        return real_##function = real, (void *)wrapped_##function;
    DRIVER_FUNCTIONS(X)
#undef X
    return real;
}

/* ---- A cache of one entry ---- */

static struct Entry {
    char key[33];
    char bytes[8 << 20];
    size_t size;
} entry;

static size_t get(void *user, const char *key, void *data, size_t capacity)
{
    bool is_there = user && !strcmp(key, entry.key);
    if (is_there && entry.size <= capacity)
        memcpy(data, entry.bytes, entry.size);
    return is_there ? entry.size : 0;
}

static void put(void *user, const char *key, const void *data, size_t size)
{
    (void)user;
    assert_true(size <= sizeof entry.bytes);
    snprintf(entry.key, sizeof entry.key, "%s", key);
    memcpy(entry.bytes, data, entry.size = size);
}

/* ---- The application ---- */

static void check_failure(fusecl_status status, const fusecl_error *error)
{
    assert_true(faults.first && !faults.is_over && faults.counts[faults.kind] >= faults.first);
    assert_true(status == error->status && *error->message);
    if (faults.kind == ALLOCATION)
        assert_int_equal(status, FUSECL_OUT_OF_MEMORY);
    else
        assert_true(status == FUSECL_OUT_OF_MEMORY || status == FUSECL_DEVICE_ERROR ||
                    status == FUSECL_NO_DEVICE);
}

#define SURVIVE(call)                                                     \
    do {                                                                  \
        fusecl_error error = {0};                                         \
        fusecl_status status = call;                                      \
        if (status)                                                       \
            check_failure(status, &error);                                \
        faults.is_over = faults.counts[faults.kind] >= faults.first;      \
        if (status && call)                                               \
            fail_msg("after fault %ld: %s", faults.first, error.message); \
    } while (0)

static void read_seven(float *pixels)
{
    FILE *file = fopen("examples/digit.npy", "rb");
    assert_true(file && !fseek(file, -64 * (long)sizeof *pixels, SEEK_END) &&
                fread(pixels, sizeof *pixels, 64, file) == 64);
    fclose(file);
}

static void live(bool is_warm)
{
    const fusecl_host *host = FUSECL_OPTIONS(fusecl_host, .allocate = allocate, .deallocate = deallocate);
    const fusecl_device_options *options =
        FUSECL_OPTIONS(fusecl_device_options, .host = host, .library = stand_in_library(wrap),
                       .cache_get = get, .cache_put = put, .cache_user = is_warm ? &entry : NULL);
    fusecl_model *model;
    fusecl_device *device;
    fusecl_session *session;
    fusecl_tensor *input, *output = NULL;
    const fusecl_plan *plan;
    const fusecl_verdict *verdict;
    const void *digit;
    void *pixels;
    SURVIVE(fusecl_model_load("examples/digits.onnx", FUSECL_OPTIONS(fusecl_model_options, .host = host),
                              &model, &error));
    SURVIVE(fusecl_device_open(options, &device, &error));
    SURVIVE(fusecl_session_create(device, model, NULL, &session, &error));
    SURVIVE(fusecl_tensor_create(device, FUSECL_FLOAT32, 4, (int64_t[]){1, 1, 8, 8}, NULL, &input, &error));
    SURVIVE(fusecl_tensor_write(input, &pixels, &error));
    read_seven(pixels);
    SURVIVE(fusecl_session_run(session, &input, 1, &output, 1, &error));
    SURVIVE(fusecl_tensor_read(output, &digit, &error));
    assert_int_equal(*(const int64_t *)digit, 7);
    if (is_warm) {
        SURVIVE(fusecl_session_profile(session, &input, 1, &output, 1, &plan, &error));
        SURVIVE(fusecl_session_verify(session, &input, 1, &verdict, &error));
        assert_null(verdict->difference);
        SURVIVE(fusecl_session_enqueue(session, &input, 1, &output, 1, NULL, &error));
        SURVIVE(fusecl_tensor_read(output, &digit, &error));
        assert_int_equal(*(const int64_t *)digit, 7);
    }
    fusecl_session_release(session);
    fusecl_tensor_release(output);
    fusecl_tensor_release(input);
    fusecl_model_release(model);
    fusecl_device_release(device);
    if (faults.memory || faults.objects)
        fail_msg("fault %ld left %ld blocks and %ld objects", faults.first, faults.memory, faults.objects);
}

/* Under AddressSanitizer each of an arena's allocations is one of the host's, which makes tens of thousands.
 */
static void inject(Kind kind)
{
    for (int is_warm = 0; is_warm < 2; is_warm++) {
        faults = (struct Faults){0};
        live(is_warm);
        long count = faults.counts[kind], samples = test_is_full() ? 2000 : is_warm ? 60 : 20, injected = 0;
        assert_true(count > 20);
        for (long first = count; first > 0; first -= 1 + count / samples)
            for (int twice = 0; twice <= test_is_full(); twice++) {
                faults = (struct Faults){kind, first, .persists = injected++ % 2};
                live(is_warm);
            }
        print_message("%ld faults among %ld, on a %s cache\n", injected, count, is_warm ? "warm" : "cold");
    }
}

TEST(any_allocation_may_fail)
{
    inject(ALLOCATION);
}

TEST(any_opencl_call_may_fail)
{
    inject(CALL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(any_opencl_call_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
