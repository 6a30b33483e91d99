/* Random graphs, fused and unfused, against the evaluator. FUSECL_SEEDS=FIRST-LAST chooses them. */
#include "base/arith.h"
#include "support/random_graph.h"

static void check_graph(unsigned long seed, bool unfused)
{
    OPEN_LAB(lab);
    lab->label = arena_printf(&lab->arena, "seed %lu, %s: ", seed, unfused ? "unfused" : "fused");
    Target device = lab->target;
    random_graph(lab, seed, unfused);
    lab->target.max_arguments = (int)min64(lab->target.max_arguments, device.max_arguments);
    lab->target.local_bytes = min64(lab->target.local_bytes, device.local_bytes);
    const Plan *plan = lab_compile(lab);
    for (int i = 0; i < plan->steps.count; i++)
        assert_in_range(plan->steps.at[i]->arguments.count + plan->steps.at[i]->sizes.count, 1,
                        lab->target.max_arguments);
    lab_check(lab, plan, 0);
    lab_close(lab);
}

TEST(random_graphs_give_the_evaluators_results)
{
    unsigned long first = 1, last = test_is_full() ? 300 : 20;
    char *seeds = getenv("FUSECL_SEEDS");
    if (seeds) {
        first = strtoul(seeds, &seeds, 10);
        last = *seeds ? strtoul(seeds + 1, NULL, 10) : first;
    }
    for (unsigned long seed = first; seed <= last; seed++) {
        check_graph(seed, false);
        check_graph(seed, true);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_graphs_give_the_evaluators_results)};
    return cmocka_run_group_tests(tests, lab_open_device, lab_close_device);
}
