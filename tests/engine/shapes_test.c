/* One plan for every shape: a session goes through random sizes, and each result is the evaluator's. */
#include "engine/session.h"
#include "support/session.h"

#include <malloc.h>

#define OP(name, ...) g_op(g, name, "", __VA_ARGS__)

static const char *const SCHEDULES[] = {"cpu", "mali", "adreno", "intel", "amd"};

static const char *heads(TestGraph *g, const char *x)
{
    x = OP("Reshape", OP("MatMul", x, g_weight(g, "float32[16,32]")), g_ints(g, 0, 0, 2, 16));
    return g_op(g, "Transpose", "perm=[0,2,1,3]", x);
}

/* New tokens attend to a cache, which may be empty, and to themselves. */
static void attention(TestGraph *g)
{
    const char *x = g_input(g, "float32[batch=1,new=1,16]"),
               *past = g_input(g, "float32[batch=1,2,past=0,16]");
    const char *keys = g_op(g, "Concat", "axis=2", past, heads(g, x));
    const char *scores = OP("MatMul", heads(g, x), g_op(g, "Transpose", "perm=[0,1,3,2]", keys));
    g_output(g, OP("MatMul", OP("Softmax", scores), keys));
    g_output(g, keys);
}

static void image(TestGraph *g)
{
    const char *x = g_input(g, "float32[batch=1,4,height=1,width=1]");
    x = OP("Relu", g_op(g, "Conv", "pads=[1,1,1,1] strides=[2,1]", x, g_weight(g, "float32[8,4,3,3]")));
    x = g_op(g, "Conv", "pads=[1,1,1,1] group=8", x, g_weight(g, "float32[8,1,3,3]"));
    g_output(g, OP("Mul", x, OP("GlobalAveragePool", x)));
}

/* The number of rows that it keeps follows from the data. */
static void selection(TestGraph *g)
{
    const char *x = g_input(g, "float32[rows=1,columns=1]");
    const char *sums = g_op(g, "ReduceSum", "keepdims=0", OP("Sign", x), g_ints(g, 1));
    const char *count = OP("ReduceSum", g_op(g, "Cast", "to=7", OP("Greater", sums, g_scalar(g, 0))));
    g_output(g, OP("Exp", OP("Slice", x, g_ints(g, 0), count)));
}

static int64_t draw(uint64_t *seed, int count)
{
    *seed = hash_mix(*seed, 1);
    return (int64_t)(*seed % (uint64_t)count);
}

static int64_t any_size(uint64_t *seed, const char *name)
{
    int64_t size = draw(seed, !strcmp(name, "batch") ? 4 : draw(seed, 2) ? 4 : 50);
    return size + (!strcmp(name, "height") || !strcmp(name, "width")); /* a window needs something to cover */
}

/* Dimensions of one name get one size. */
static void feed_any_sizes(TestSession *s, uint64_t seed)
{
    for (size_t i = 0; i < s->input_count; i++) {
        const fusecl_value_info *info = fusecl_model_input(g_model(s->graph), i);
        int64_t dims[MAX_TENSOR_RANK];
        for (int axis = 0; axis < info->rank; axis++) {
            const char *name = info->dim_names[axis];
            dims[axis] =
                name ? any_size(&(uint64_t){hash_mix(seed, hash_string(name))}, name) : info->dims[axis];
        }
        fusecl_tensor_release(s->inputs[i]);
        s->inputs[i] =
            tensor_from(s->session->device,
                        g_tensor(s->graph, dims_describe(&s->graph->arena, info->type, info->rank, dims)));
    }
}

static TestSession *open_session(void (*build)(TestGraph *g), const char *schedule)
{
    TestGraph *g = g_new(21);
    build(g);
    return s_new(g, FUSECL_OPTIONS(fusecl_session_options, .schedule = schedule));
}

static void check_random_sizes(void (*build)(TestGraph *g))
{
    for (int k = 0; k < COUNT_OF(SCHEDULES); k++) {
        TestSession *s = open_session(build, SCHEDULES[k]);
        s_check(s);
        size_t kernels = s->device->programs.count;
        for (int i = 0; i < (test_is_full() ? 400 : 25); i++) {
            feed_any_sizes(s, hash_mix((uint64_t)k, (uint64_t)i));
            s_check(s);
        }
        assert_int_equal(s->session->variants.count, 1);
        assert_int_equal(s->device->programs.count, kernels);
        s_free(s);
    }
}

TEST(attention_has_one_plan_for_all_lengths)
{
    check_random_sizes(attention);
}

TEST(convolutions_have_one_plan_for_all_images)
{
    check_random_sizes(image);
}

TEST(a_computed_length_is_a_free_dimension)
{
    check_random_sizes(selection);
}

static uint64_t hash_kernels(const Plan *plan)
{
    uint64_t hash = 0;
    for (int i = 0; i < plan->steps.count; i++)
        hash = hash_mix(hash, hash_string(plan->steps.at[i]->source));
    return hash;
}

TEST(the_kernels_do_not_depend_on_the_first_shape)
{
    for (int k = 0; k < 2 * COUNT_OF(SCHEDULES); k++) {
        TestSession *s = open_session(k % 2 ? attention : image, SCHEDULES[k / 2]);
        s_plan(s);
        uint64_t kernels = hash_kernels(s->session->variants.at[0]->last.plan);
        for (uint64_t seed = 0; seed < 8; seed++) {
            session_forget_plans(s->session);
            feed_any_sizes(s, seed);
            s_plan(s);
            assert_int_equal(hash_kernels(s->session->variants.at[0]->last.plan), kernels);
        }
        s_free(s);
    }
}

static void feed(TestSession *s, size_t input, const char *tensor)
{
    fusecl_tensor_release(s->inputs[input]);
    s->inputs[input] = tensor_from(s->device, g_tensor(s->graph, tensor));
}

static void sum_of_two(TestGraph *g)
{
    g_output(g, OP("Add", g_input(g, "float32[a=5]"), g_input(g, "float32[b=5]")));
}

TEST(a_failed_guard_lowers_again_and_both_plans_stay)
{
    TestSession *s = open_session(sum_of_two, "auto");
    static const char *const LATER[] = {"float32[5]", "float32[1]", "float32[5]", "float32[1]"};
    for (int i = 0; i < COUNT_OF(LATER); i++) {
        feed(s, 1, LATER[i]);
        s_check(s);
        assert_int_equal(s->session->variants.count, i ? 2 : 1);
    }
    feed(s, 1, "float32[3]");
    assert_fails(s_try_run(s, &error), FUSECL_INVALID_MODEL, "[5] and [3] do not broadcast");
    assert_int_equal(s->session->variants.count, 2);
    s_free(s);
}

static void look_up(TestGraph *g)
{
    g_output(g, OP("Gather", g_input(g, "float32[n=9]"), g_input(g, "int64[2] = 0 6")));
}

TEST(a_message_has_the_sizes_of_its_own_run)
{
    TestSession *s = open_session(look_up, "auto");
    s_check(s);
    feed(s, 0, "float32[4]");
    assert_fails(s_try_run(s, &error), FUSECL_INVALID_ARGUMENT, "from -4 to 3");
    assert_int_equal(s->session->variants.count, 1);
    s_free(s);
}

static void outer_sum(TestGraph *g)
{
    const char *all = OP("Add", g_input(g, "float32[a=2,1]"), g_input(g, "float32[b=2]"));
    g_output(g, g_op(g, "ReduceSum", "keepdims=0", OP("Transpose", OP("Softmax", all)), g_ints(g, 0)));
}

/* Under this schedule a work-item takes one row, and PoCL is given at most 65,535 of those at a time. */
TEST(a_long_range_of_work_items_is_run_whole)
{
    TestSession *s = open_session(outer_sum, "mali");
    s_check(s);
    feed(s, 0, "float32[70001,1]");
    s_check(s);
    assert_int_equal(s->session->variants.count, 1);
    s_free(s);
}

/* A sanitizer has a heap of its own, and finds a leak only at the end. */
TEST(ten_thousand_shapes_leave_memory_flat)
{
    enum { SIDE = 100, SLACK = 1 << 16 };
    static float zeros[SIDE];
    TestSession *s = open_session(outer_sum, "cpu");
    size_t heap = 0;
    for (int i = -2 * SIDE; i < SIDE * SIDE; i++) {
        int64_t sizes[] = {i < 0 ? SIDE : 1 + i / SIDE, 1, 1 + (i + 2 * SIDE) % SIDE};
        for (int k = 0; k < 2; k++) {
            fusecl_tensor_release(s->inputs[k]);
            s->inputs[k] =
                tensor_from(s->device, (HostTensor){FUSECL_FLOAT32, 2 - k, k ? sizes + 2 : sizes, 0, zeros});
        }
        assert_ok(s_try_run(s, &error));
        if (i % SIDE == 0)
            s_plan(s);
        heap = i < 0 ? mallinfo2().uordblks : heap;
    }
    assert_true(mallinfo2().uordblks < heap + SLACK);
    assert_int_equal(s->session->variants.count, 1);
    s_free(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attention_has_one_plan_for_all_lengths),
        cmocka_unit_test(convolutions_have_one_plan_for_all_images),
        cmocka_unit_test(a_computed_length_is_a_free_dimension),
        cmocka_unit_test(the_kernels_do_not_depend_on_the_first_shape),
        cmocka_unit_test(a_failed_guard_lowers_again_and_both_plans_stay),
        cmocka_unit_test(a_message_has_the_sizes_of_its_own_run),
        cmocka_unit_test(a_long_range_of_work_items_is_run_whole),
        cmocka_unit_test(ten_thousand_shapes_leave_memory_flat),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
