/* Random graphs, fused and unfused, against the evaluator. FUSECL_SEEDS=FIRST-LAST chooses them. */
#include "support/random_graph.h"

static int check_graph(unsigned long seed, bool unfused)
{
    OPEN_LAB(lab);
    lab->label = arena_printf(&lab->arena, "seed %lu, %s: ", seed, unfused ? "unfused" : "fused");
    random_graph(lab, seed, unfused);
    const Plan *plan = lab_compile(lab);
    for (int i = 0; i < plan->steps.count; i++)
        assert_in_range(plan->steps.at[i]->arguments.count + plan->steps.at[i]->sizes.count +
                            2 * plan->steps.at[i]->ranged,
                        1, lab->target.max_arguments);
    int resized = check_at_random_sizes(lab, plan);
    lab_close(lab);
    return resized;
}

TEST(random_graphs_give_the_evaluators_results)
{
    Seeds seeds = seeds_to_try(20, 300);
    unsigned long resized = 0;
    for (unsigned long seed = seeds.first; seed <= seeds.last; seed++)
        resized += (unsigned long)(check_graph(seed, false) + check_graph(seed, true));
    assert_true(resized >= seeds.last - seeds.first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_graphs_give_the_evaluators_results)};
    return cmocka_run_group_tests(tests, lab_open_device, lab_close_device);
}
