/* What changes from run to run in one session: a key-value cache, and random numbers. */
#include "engine/session.h"
#include "support/session.h"

static const char *project(TestGraph *g, const char *x, const char *weight)
{
    return g_op(g, "MatMul", "", x, g_weight(g, weight));
}

static const char *heads(TestGraph *g, const char *x)
{
    x = g_op(g, "Reshape", "", project(g, x, "float32[96,96]"), g_ints(g, 0, 0, 3, 32));
    return g_op(g, "Transpose", "perm=[0,2,1,3]", x);
}

/* Its inputs are new tokens, past keys and past values. Its outputs are the same for the next step. */
static TestGraph *layer(void)
{
    TestGraph *g = g_new(21);
    const char *x = g_input(g, "float32[1,new=5,96]"), *cache[2];
    const char *normal = g_op(g, "LayerNormalization", "", x, g_weight(g, "float32[96] in -0.2..0.2"));
    for (int i = 0; i < 2; i++)
        cache[i] = g_op(g, "Concat", "axis=2", g_input(g, "float32[1,3,past=0,32]"), heads(g, normal));
    const char *scores =
        g_op(g, "MatMul", "", heads(g, normal), g_op(g, "Transpose", "perm=[0,1,3,2]", cache[0]));
    const char *y = g_op(g, "MatMul", "", g_op(g, "Softmax", "", scores), cache[1]);
    y = g_op(g, "Reshape", "", g_op(g, "Transpose", "perm=[0,2,1,3]", y), g_op(g, "Shape", "", x));
    y = project(g, g_op(g, "Gelu", "", project(g, y, "float32[96,160]")), "float32[160,96]");
    g_output(g, g_op(g, "Add", "", x, y));
    g_output(g, cache[0]);
    g_output(g, cache[1]);
    return g;
}

static void feed_tokens(TestSession *s, int count)
{
    fusecl_tensor_release(s->inputs[0]);
    s->inputs[0] =
        tensor_from(s->device, g_tensor(s->graph, arena_printf(&s->graph->arena, "float32[1,%d,96]", count)));
}

static void add_once(TestSession *s, Table *set, uint64_t key)
{
    if (!table_find(set, key, NULL, NULL))
        table_add(&s->graph->arena, set, key, set);
}

/* The distinct buffers of weights in all the plans that the session keeps. */
static size_t count_weights(TestSession *s)
{
    Table buffers = {0};
    for (int v = 0; v < s->session->variants.count; v++) {
        const Part *part = &s->session->variants.at[v]->last;
        for (int i = 0; i < part->plan->buffers.count; i++) {
            void *memory = table_find(&part->executable->weights, part->plan->buffers.at[i]->key, NULL, NULL);
            if (memory)
                add_once(s, &buffers, (uintptr_t)memory);
        }
    }
    return buffers.count;
}

TEST(a_cache_grows_on_the_device_and_the_weights_are_held_once)
{
    TestSession *s = s_new(layer(), NULL);
    feed_tokens(s, 17);
    s_check(s);
    size_t weights = count_weights(s);
    assert_true(weights >= 6);
    for (int step = 1; step <= MAX_VARIANTS + 4; step++) {
        for (int i = 1; i < 3; i++) {
            fusecl_tensor *grown = s->outputs[i];
            s->outputs[i] = s->inputs[i];
            s->inputs[i] = grown;
        }
        feed_tokens(s, 1);
        s_check(s);
        assert_int_equal(fusecl_tensor_get_info(s->outputs[1])->dims[2], 17 + step);
        assert_int_equal(count_weights(s), weights);
    }
    s_free(s);
}

TEST(each_run_draws_new_random_numbers)
{
    TestGraph *g = g_new(21);
    g_output(g, g_op(g, "RandomUniformLike", "seed=1.0", g_input(g, "float32[n=8]")));
    TestSession *s = s_new(g, NULL);
    s_check(s);
    const void *drawn;
    assert_ok(fusecl_tensor_read(s->outputs[0], &drawn, &error));
    const float *first = COPY_ARRAY(&g->arena, float, drawn, 8);
    assert_ok(s_try_run(s, &error));
    assert_ok(fusecl_tensor_read(s->outputs[0], &drawn, &error));
    for (int i = 0; i < 8; i++)
        assert_true(((const float *)drawn)[i] != first[i]);
    s_free(s);
}

typedef struct Drawn {
    float unseeded[2][8], seeded[8];
} Drawn;

static Drawn draw_in_a_new_session(const uint64_t *seed, bool verifies_first)
{
    TestGraph *g = g_new(21);
    const char *x = g_input(g, "float32[8]");
    for (int k = 0; k < 3; k++)
        g_output(g, g_op(g, "RandomUniformLike", k == 2 ? "seed=0.0" : "", x));
    TestSession *s = s_new(g, FUSECL_OPTIONS(fusecl_session_options, .seed = seed));
    const fusecl_verdict *verdict = NULL;
    if (verifies_first)
        assert_ok(fusecl_session_verify(s->session, s->inputs, s->input_count, &verdict, &error));
    assert_false(verdict && verdict->difference);
    assert_ok(s_try_run(s, &error));
    Drawn drawn;
    for (int k = 0; k < 3; k++) {
        const void *data;
        assert_ok(fusecl_tensor_read(s->outputs[k], &data, &error));
        memcpy(k == 2 ? drawn.seeded : drawn.unseeded[k], data, sizeof drawn.seeded);
    }
    s_free(s);
    return drawn;
}

TEST(sessions_draw_afresh_unless_they_or_their_nodes_have_a_seed)
{
    const Drawn drawn[] = {draw_in_a_new_session(NULL, false), draw_in_a_new_session(NULL, false),
                           draw_in_a_new_session(&(uint64_t){1ull << 40}, false),
                           draw_in_a_new_session(&(uint64_t){0}, false)};
    for (int i = 0; i < COUNT_OF(drawn); i++) {
        assert_memory_equal(drawn[i].seeded, drawn[0].seeded, sizeof drawn->seeded);
        assert_memory_not_equal(drawn[i].unseeded[0], drawn[i].unseeded[1], sizeof drawn->seeded);
        for (int j = 0; j < i; j++)
            assert_memory_not_equal(drawn[i].unseeded[0], drawn[j].unseeded[0], sizeof drawn->seeded);
    }
    Drawn again = draw_in_a_new_session(&(uint64_t){0}, true);
    assert_memory_equal(&again, &drawn[3], sizeof again);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cache_grows_on_the_device_and_the_weights_are_held_once),
        cmocka_unit_test(each_run_draws_new_random_numbers),
        cmocka_unit_test(sessions_draw_afresh_unless_they_or_their_nodes_have_a_seed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
