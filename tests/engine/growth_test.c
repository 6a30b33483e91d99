/* Outputs that continue an input, as a key/value cache does: what they share, and what must not change. */
#include "engine/session.h"
#include "support/session.h"
#include "support/stand_in.h"

#include <fusecl/opencl.h>
#include <pthread.h>

/* A cache is [HEADS, length, FEATURES]. One of these small ones has room for SPARE more rows. */
enum { HEADS = 2, FEATURES = 1024, SPARE = 8, MAX_LENGTH = 64 };

static struct Calls {
    atomic_int buffers, copies, launches;
} calls;

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *data, cl_int *code)
{
    calls.buffers += !data;
    return REAL(clCreateBuffer)(context, flags, size, data, code);
}

static cl_int copy_buffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t start, size_t offset,
                          size_t size, cl_uint count, const cl_event *events, cl_event *event)
{
    calls.copies++;
    return REAL(clEnqueueCopyBuffer)(queue, from, to, start, offset, size, count, events, event);
}

static cl_int copy_lines(cl_command_queue queue, cl_mem from, cl_mem to, const size_t *start,
                         const size_t *offset, const size_t *region, size_t from_row, size_t from_slice,
                         size_t to_row, size_t to_slice, cl_uint count, const cl_event *events,
                         cl_event *event)
{
    calls.copies++;
    return REAL(clEnqueueCopyBufferRect)(queue, from, to, start, offset, region, from_row, from_slice, to_row,
                                         to_slice, count, events, event);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset,
                     const size_t *global, const size_t *local, cl_uint count, const cl_event *events,
                     cl_event *event)
{
    calls.launches++;
    return REAL(clEnqueueNDRangeKernel)(queue, kernel, rank, offset, global, local, count, events, event);
}

static void *replace(const char *name, void *real)
{
    return !strcmp(name, "clCreateBuffer")            ? (void *)create_buffer
           : !strcmp(name, "clEnqueueCopyBuffer")     ? (void *)copy_buffer
           : !strcmp(name, "clEnqueueCopyBufferRect") ? (void *)copy_lines
           : !strcmp(name, "clEnqueueNDRangeKernel")  ? (void *)launch
                                                      : real;
}

static fusecl_device *device;
static TestSession *appender; /* present = concat(past, new) */

static int set_up(void **state)
{
    (void)state;
    assert_ok(fusecl_device_open(FUSECL_OPTIONS(fusecl_device_options, .library = stand_in_library(replace)),
                                 &device, &error));
    TestGraph *g = g_new(21);
    const char *past = g_input(g, "float32[2,past=0,1024]");
    g_output(g, g_op(g, "Concat", "axis=1", past, g_input(g, "float32[2,new=1,1024]")));
    appender = s_new_on(device, g, NULL);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    s_free(appender);
    fusecl_device_release(device);
    return 0;
}

/* ---- Caches whose rows are letters ---- */

static float *spell(const char *text)
{
    static _Thread_local float elements[HEADS * MAX_LENGTH * FEATURES];
    float *next = elements;
    for (int head = 0; head < HEADS; head++)
        for (const char *letter = text; *letter; letter++)
            for (int feature = 0; feature < FEATURES; feature++)
                *next++ = (float)((*letter * HEADS + head) * FEATURES + feature);
    return elements;
}

static Tensor *rows(const char *text)
{
    const int64_t dims[] = {HEADS, (int64_t)strlen(text), FEATURES};
    return tensor_from(device, (HostTensor){FUSECL_FLOAT32, 3, dims, .data = spell(text)});
}

static bool spells(Tensor *tensor, const char *text)
{
    const void *data;
    return !fusecl_tensor_read(tensor, &data, NULL) && tensor->info.rank == 3 &&
           tensor->dims[1] == (int64_t)strlen(text) && !memcmp(data, spell(text), tensor->info.bytes);
}

/* `calls` is then of this run. `output` may be NULL. */
static Tensor *append_into(Tensor *output, Tensor *past, const char *text)
{
    Tensor *inputs[] = {past, rows(text)};
    calls = (struct Calls){0};
    assert_ok(fusecl_session_run(appender->session, inputs, 2, &output, 1, &error));
    fusecl_tensor_release(inputs[1]);
    return output;
}

static Tensor *append(Tensor *past, const char *text)
{
    return append_into(NULL, past, text);
}

/* As a prompt leaves it. */
static Tensor *cache_of(const char *text)
{
    return append(appender->inputs[0], text);
}

#define RELEASE(...) release_all((Tensor *[]){__VA_ARGS__, NULL})

static void release_all(Tensor **tensors)
{
    while (*tensors)
        fusecl_tensor_release(*tensors++);
}

TEST(a_token_is_one_launch_with_no_copy_and_no_allocation)
{
    Tensor *prompt = cache_of("abc"), *first = append(prompt, "d"), *second = append(first, "e");
    assert_true(calls.launches == 1 && !calls.copies && !calls.buffers);
    assert_true(spells(second, "abcde") && spells(first, "abcd") && spells(prompt, "abc"));
    Tensor *third = append(second, "fg"), *same = append(first, "");
    assert_true(third->memory == prompt->memory && same->memory == prompt->memory);
    assert_true(spells(third, "abcdefg") && spells(same, "abcd"));
    RELEASE(prompt, first, second, third, same);
}

TEST(two_continuations_leave_each_other_alone)
{
    Tensor *root = cache_of("ab"), *left = append(root, "c"), *right = append(root, "x");
    assert_true(left->memory == root->memory && right->memory != root->memory);
    Tensor *left_again = append(left, "d"), *right_again = append(right, "y");
    assert_true(left_again->memory == left->memory && right_again->memory == right->memory);
    RELEASE(left);
    Tensor *third = append(root, "z"); /* the row after the root is still taken */
    assert_true(spells(left_again, "abcd") && spells(right_again, "abxy") && spells(third, "abz"));
    RELEASE(root, right, left_again, right_again, third);
}

TEST(rows_that_no_tensor_has_any_more_are_written_again)
{
    Tensor *root = cache_of("ab");
    RELEASE(append(root, "cd"));
    Tensor *next = append(root, "x");
    assert_true(next->memory == root->memory && spells(next, "abx"));
    append_into(next, root, "yz");
    assert_true(!calls.copies && spells(next, "abyz") && spells(root, "ab"));
    RELEASE(root, next);
}

TEST(a_cache_moves_seldom_and_takes_its_past_along)
{
    char text[MAX_LENGTH] = "a";
    Tensor *past = cache_of(text), *spare = NULL;
    int moves = 0;
    for (int length = 1; length < 60; length++) {
        text[length] = (char)('A' + length);
        Tensor *present = append_into(spare, past, text + length);
        moves += calls.copies;
        assert_ptr_equal(present->memory, past->memory);
        assert_true(present->capacity <= present->info.bytes * 5 / 4 + (64 << 10));
        spare = past;
        past = present;
    }
    assert_in_range(moves, 1, 60 / SPARE);
    assert_true(spells(past, text));
    text[59] = '\0';
    assert_true(spells(spare, text));
    RELEASE(past, spare);
}

TEST(overwriting_a_tensor_spares_those_that_share_its_memory)
{
    Tensor *written = cache_of("a"), *resized = append(written, "b"), *reused = append(resized, "c"),
           *kept = append(reused, "d"), *other = rows("xy");
    void *data;
    assert_ok(fusecl_tensor_write(written, &data, &error));
    memcpy(data, spell("w"), written->info.bytes);
    assert_ok(fusecl_tensor_resize(resized, FUSECL_FLOAT32, 3, (int64_t[]){HEADS, 3, FEATURES}, &error));
    assert_ok(fusecl_tensor_write(resized, &data, &error));
    memcpy(data, spell("rst"), resized->info.bytes);
    append_into(reused, other, "z");
    Tensor *after = append(written, "v");
    assert_true(spells(after, "wv") && spells(resized, "rst") && spells(reused, "xyz"));
    assert_true(spells(kept, "abcd"));
    RELEASE(written, resized, reused, kept, other, after);
}

static void assert_buffer_spells(cl_mem memory, const char *text)
{
    static float got[HEADS * MAX_LENGTH * FEATURES];
    size_t bytes = strlen(text) * HEADS * FEATURES * sizeof(float);
    assert_false(REAL(clEnqueueReadBuffer)(fusecl_session_get_opencl(appender->session)->queue, memory,
                                           CL_TRUE, 0, bytes, got, 0, NULL, NULL));
    assert_memory_equal(got, spell(text), bytes);
}

TEST(a_buffer_that_the_application_has_is_dense_and_is_never_shared)
{
    Tensor *root = cache_of("ab"), *lent = append(root, "cde"), *wrapped;
    cl_mem memory, later;
    assert_ok(fusecl_tensor_get_memory(lent, &memory, &error));
    assert_ptr_not_equal(memory, root->memory);
    assert_buffer_spells(memory, "abcde");

    append_into(lent, root, "x");
    assert_ok(fusecl_tensor_get_memory(lent, &later, &error));
    assert_ptr_equal(later, memory);
    assert_buffer_spells(memory, "abx");

    assert_ok(fusecl_tensor_wrap(device, memory, FUSECL_FLOAT32, 1, (int64_t[]){0}, &wrapped, &error));
    append_into(wrapped, root, "yz");
    assert_buffer_spells(memory, "abyz");
    Tensor *next = append(wrapped, "!");
    assert_true(next->memory != memory && spells(next, "abyz!") && spells(root, "ab"));
    RELEASE(root, lent, wrapped, next);
}

TEST(updating_part_of_a_tensor_spares_those_that_share_its_memory)
{
    Tensor *root = cache_of("a"), *both = append(root, "b"), *last = append(both, "c"), *wanted = rows("xy");
    const void *elements;
    assert_ok(fusecl_tensor_read(wanted, &elements, &error));
    size_t half = wanted->info.bytes / 2;
    assert_ok(fusecl_tensor_update(both, half, (const char *)elements + half, half, &error));
    assert_ok(fusecl_tensor_update(both, 0, elements, half, &error));
    assert_true(spells(both, "xy") && spells(root, "a") && spells(last, "abc"));
    RELEASE(root, both, last, wanted);
}

TEST(a_cache_serves_as_any_other_input)
{
    Tensor *root = cache_of("a"), *both = append(root, "b"), *inputs[] = {both, both}, *twice = NULL;
    assert_ok(fusecl_session_run(appender->session, inputs, 2, &twice, 1, &error));
    assert_true(spells(twice, "abab") && spells(both, "ab") && spells(root, "a"));

    TestGraph *g = g_new(21);
    const char *past = g_input(g, "float32[n=2,4,1024]");
    g_output(g, g_op(g, "Concat", "axis=0", past, g_op(g, "Neg", "", past)));
    TestSession *s = s_new_on(device, g, NULL);
    RELEASE(s->inputs[0]);
    s->inputs[0] = twice; /* its room is along another axis */
    s_check(s);
    assert_true(spells(twice, "abab"));
    s_free(s);
    RELEASE(root, both);
}

TEST(an_output_that_the_host_reads_gets_no_room_and_keeps_its_memory)
{
    Tensor *past = rows("ab"), *output = append(past, "c");
    assert_true(!tensor_is_dense(output) && spells(output, "abc"));
    append_into(output, past, "d");
    assert_true(tensor_is_dense(output) && !calls.buffers && spells(output, "abd"));
    RELEASE(past, output);
}

TEST(rows_that_an_enqueued_run_may_still_use_stay_taken)
{
    Tensor *root = cache_of("ab"), *inputs[] = {root, rows("c")}, *first = NULL, *second = NULL;
    assert_ok(fusecl_session_enqueue(appender->session, inputs, 2, &first, 1, NULL, &error));
    inputs[0] = first;
    assert_ok(fusecl_session_enqueue(appender->session, inputs, 2, &second, 1, NULL, &error));
    assert_true(second->memory == root->memory && spells(second, "abcc"));
    RELEASE(first, second);
    Tensor *fork = append(root, "x");
    assert_true(fork->memory != root->memory && spells(fork, "abx"));
    RELEASE(root, inputs[1], fork);
}

/* ---- Threads ---- */

typedef struct Beam {
    Tensor *root, *token;
    fusecl_session *session;
    char text[4];
} Beam;

static void *continue_often(void *argument)
{
    Beam *beam = argument;
    bool is_right = true;
    for (int turn = 0; turn < 100 && is_right; turn++) {
        Tensor *next = NULL;
        is_right =
            !fusecl_session_run(beam->session, (Tensor *[]){beam->root, beam->token}, 2, &next, 1, NULL) &&
            spells(next, beam->text);
        fusecl_tensor_release(next);
    }
    return is_right ? NULL : beam;
}

TEST(threads_may_continue_tensors_that_share_memory)
{
    Tensor *root = cache_of("ab");
    Beam beams[] = {{.text = "abx"}, {.text = "aby"}, {.text = "abz"}};
    pthread_t threads[COUNT_OF(beams)];
    for (Beam *beam = beams; beam < beams + COUNT_OF(beams); beam++) {
        beam->root = append(root, "");
        beam->token = rows(beam->text + 2);
        assert_ptr_equal(beam->root->memory, root->memory);
        assert_ok(fusecl_session_create(device, appender->graph->model, NULL, &beam->session, &error));
    }
    for (int i = 0; i < COUNT_OF(beams); i++)
        assert_false(pthread_create(&threads[i], NULL, continue_often, &beams[i]));
    for (int i = 0; i < COUNT_OF(beams); i++) {
        void *failed;
        assert_false(pthread_join(threads[i], &failed) || failed);
        fusecl_session_release(beams[i].session);
        RELEASE(beams[i].root, beams[i].token);
    }
    RELEASE(root);
}

/* ---- Whole decoders ---- */

/* Inputs and outputs 0 and 1 are keys and values, and 2 is an encoder's cache. Input 3 is the new tokens. */
static TestGraph *decoder(void)
{
    TestGraph *g = g_new(21);
    const char *keys = g_input(g, "float32[batch=2,2,past=0,16]"),
               *values = g_input(g, "float32[batch=2,2,past=0,16]"),
               *encoded = g_input(g, "float32[batch=2,2,16,16]"),
               *x = g_input(g, "float32[batch=2,2,new=19,16]");
    keys = g_op(g, "Concat", "axis=2", keys, g_op(g, "Neg", "", x));
    values = g_op(g, "Concat", "axis=2", values, g_op(g, "MatMul", "", x, g_weight(g, "float32[16,16]")));
    const char *scores = g_op(g, "MatMul", "", x, g_op(g, "Transpose", "perm=[0,1,3,2]", keys));
    g_output(g, keys);
    g_output(g, values);
    g_output(g, g_op(g, "Identity", "", encoded));
    g_output(g,
             g_op(g, "MatMul", "", g_op(g, "MatMul", "", g_op(g, "Softmax", "", scores), values), encoded));
    return g;
}

static void feed_back(TestSession *s, const char *tokens)
{
    for (int k = 0; k < 3; k++) {
        RELEASE(s->inputs[k]);
        s->inputs[k] = s->outputs[k];
        s->outputs[k] = NULL;
    }
    RELEASE(s->inputs[3]);
    s->inputs[3] = tensor_from(device, g_tensor(s->graph, tokens));
}

/* No step writes more than the new tokens are worth. */
static void assert_no_step_copies(TestSession *s)
{
    const fusecl_plan *plan = s_plan(s);
    for (size_t i = 0; i < plan->step_count; i++)
        for (size_t v = 0; v < plan->steps[i]->value_count; v++)
            assert_true(!plan->steps[i]->values[v]->written ||
                        plan->steps[i]->values[v]->bytes <= 2 * s->inputs[3]->info.bytes);
}

TEST(attention_reads_the_cache_in_place_under_every_schedule)
{
    static const char *const SCHEDULES[] = {"cpu", "mali", "adreno", "intel", "amd"};
    for (int i = 0; i < COUNT_OF(SCHEDULES); i++) {
        TestSession *s =
            s_new_on(device, decoder(), FUSECL_OPTIONS(fusecl_session_options, .schedule = SCHEDULES[i]));
        s_check(s);
        for (int turn = 0; turn < 3; turn++) {
            feed_back(s, turn == 1 ? "float32[2,2,5,16]" : "float32[2,2,1,16]");
            s_check(s);
            for (int k = 0; k < 3; k++)
                assert_ptr_equal(s->outputs[k]->memory, s->inputs[k]->memory);
        }
        assert_no_step_copies(s);
        assert_int_equal(s->session->variants.count, 1);
        s_free(s);
    }
}

TEST(verify_checks_every_step_and_spoils_no_cache)
{
    TestSession *s = s_new_on(device, decoder(), NULL);
    s_check(s);
    feed_back(s, "float32[2,2,1,16]");
    const fusecl_verdict *verdict;
    assert_ok(fusecl_session_verify(s->session, s->inputs, s->input_count, &verdict, &error));
    assert_true(!verdict->difference && !verdict->unchecked_count);
    s_free(s);

    Tensor *root = cache_of("ab"), *inputs[] = {root, rows("c")};
    assert_ok(fusecl_session_verify(appender->session, inputs, 2, &verdict, &error));
    assert_true(!verdict->difference && verdict->element_count == HEADS * FEATURES && spells(root, "ab"));
    RELEASE(root, inputs[1]);
}

TEST(any_concat_that_starts_with_an_input_is_right)
{
    static const char *const CASES[][3] = {
        {"float32[n=3,5]", "float32[m=2,5]", "axis=0"},     {"int64[3,n=4]", "int64[3,1]", "axis=1"},
        {"float16[2,n=3,5]", "float16[2,m=2,5]", "axis=1"}, {"bool[b=0,n=3]", "bool[b=0,2]", "axis=1"},
        {"uint8[2,n=0]", "uint8[2,m=0]", "axis=1"},
    };
    for (int i = 0; i < COUNT_OF(CASES); i++) {
        TestGraph *g = g_new(21);
        const char *past = g_input(g, CASES[i][0]), *more = g_input(g, CASES[i][1]),
                   *whole = g_op(g, "Concat", CASES[i][2], past, more, past);
        g_output(g, whole);
        g_output(g, g_op(g, "Identity", "", whole));
        g_output(g, g_op(g, "Concat", CASES[i][2], past, more));
        g_output(g, g_op(g, "Identity", "", past));
        g_output(g, g_op(g, "Identity", "", more));
        g_output(g, g_op(g, "Transpose", "", past));
        TestSession *s = s_new_on(device, g, NULL);
        for (int turn = 0; turn < 3; turn++) {
            s_check(s);
            Tensor *old = s->inputs[0];
            s->inputs[0] = s->outputs[0];
            s->outputs[0] = old;
        }
        s_free(s);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_token_is_one_launch_with_no_copy_and_no_allocation),
        cmocka_unit_test(two_continuations_leave_each_other_alone),
        cmocka_unit_test(rows_that_no_tensor_has_any_more_are_written_again),
        cmocka_unit_test(a_cache_moves_seldom_and_takes_its_past_along),
        cmocka_unit_test(overwriting_a_tensor_spares_those_that_share_its_memory),
        cmocka_unit_test(a_buffer_that_the_application_has_is_dense_and_is_never_shared),
        cmocka_unit_test(updating_part_of_a_tensor_spares_those_that_share_its_memory),
        cmocka_unit_test(a_cache_serves_as_any_other_input),
        cmocka_unit_test(an_output_that_the_host_reads_gets_no_room_and_keeps_its_memory),
        cmocka_unit_test(rows_that_an_enqueued_run_may_still_use_stay_taken),
        cmocka_unit_test(threads_may_continue_tensors_that_share_memory),
        cmocka_unit_test(attention_reads_the_cache_in_place_under_every_schedule),
        cmocka_unit_test(verify_checks_every_step_and_spoils_no_cache),
        cmocka_unit_test(any_concat_that_starts_with_an_input_is_right),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
