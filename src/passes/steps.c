/* A step for each launch, which says what it stands for: its operators, its arithmetic and its schedules. */
#include "passes/passes.h"

#include <stdlib.h>

static void add_origins(Arena *arena, Step *step, Table *seen, const Prim *node)
{
    for (; node; node = node->provenance.absorbed) {
        uint64_t key = hash_mix(0, (uintptr_t)node->provenance.origin);
        if (node->provenance.origin && !table_find(seen, key, NULL, NULL)) {
            table_add(arena, seen, key, (void *)node->provenance.origin);
            PUSH(arena, step->origins, node->provenance.origin);
        }
    }
}

/* Equal products share the views that make their operands and biases, which then bear the name of the first.
 */
static const Prim *past_operand_views(const Group *group, const Prim *member)
{
    const Prim *product = group->contraction, *node = member;
    bool is_operand = product && prim_is_view(member) &&
                      (member->facts.known || member == product->inputs[0] || member == product->inputs[1]);
    while (is_operand && node && node->provenance.origin == member->provenance.origin)
        node = node->provenance.absorbed;
    return node;
}

static int by_index(const void *a, const void *b)
{
    size_t i = (*(const Origin *const *)a)->index, j = (*(const Origin *const *)b)->index;
    return (i > j) - (i < j);
}

static void add_key(Arena *arena, Step *step, const Schedule *schedule)
{
    if (schedule->key)
        PUSH(arena, step->keys, schedule->key);
}

static bool is_work(const Prim *node)
{
    return prim_is_product(node) ? !prim_is_seldom_wanted(node)
                                 : node->kind == PRIM_MAP || node->kind == PRIM_REDUCE;
}

static Step *describe_kernel(Arena *arena, const Launch *launch)
{
    Table seen = {0};
    Text schedule = {.arena = arena};
    Step *step = NEW(arena, Step);
    launch_print_schedule(&schedule, launch);
    step->schedule = text_string(&schedule);
    add_key(arena, step, &launch->cut);
    for (int g = 0; g < launch->groups.count; g++) {
        const Group *group = launch->groups.at[g];
        add_key(arena, step, &group->schedule);
        for (int i = 0; i < group->members.count; i++) {
            if (is_work(group->members.at[i]))
                PUSH(arena, step->work, group->members.at[i]);
            if (!prim_is_literal(group->members.at[i], NULL))
                add_origins(arena, step, &seen, past_operand_views(group, group->members.at[i]));
        }
        for (int i = 0; i < group->passed.count; i++)
            add_origins(arena, step, &seen, group->passed.at[i]);
    }
    if (step->origins.count)
        qsort(step->origins.at, (size_t)step->origins.count, sizeof(Origin *), by_index);
    return step;
}

void list_steps(Arena *arena, Launches launches, Plan *plan)
{
    for (int i = 0; i < launches.count; i++) {
        Launch *launch = &launches.at[i];
        launch->step = launch->groups.count ? describe_kernel(arena, launch) : launch->step;
        launch->step->at_load = launch->at_load;
        launch->step->condition = launch->condition;
        launch->step->repeat = launch->repeat;
        PUSH(arena, plan->steps, launch->step);
    }
}
