/* A schedule may need a free axis to be long enough for a vector or a tile, and a chain may need its blocks
 * to fit local memory. The plan then has plainer launches for the other sizes, down to one that needs
 * nothing:
 *
 *     a chain  ->  its groups apart  ->  a tile for few rows  ->  no vectors along a free axis
 *
 * They follow from the graph and the target alone, so all are built at once, and no run waits for one. */
#include "schedule/policy.h"
#include "schedule/schedule.h"

typedef struct Varier {
    const Generator *generator;
    const Tuner *tuner;
    Launches launches;
} Varier;

static Nest nest_of(const Varier *v, const Group *group)
{
    Nest nest;
    nest_apply(&nest, v->generator->x, group, &group->schedule);
    return nest;
}

/* Only the generator can tell which reductions have their vectors along the row. */
static Expr rows_condition(const Varier *v, const Launch *launch, const Group *group)
{
    for (int i = 0; i < group->members.count; i++) {
        const Prim *node = group->members.at[i];
        if (node->kind == PRIM_REDUCE && node->inputs[0]->shape.dims[node->shape.rank]->symbolic)
            return estimate_group(v->generator, launch, group, &group->schedule).condition;
    }
    return NULL;
}

static Expr needs_of(const Varier *v, const Launch *launch)
{
    Exprs *x = v->generator->x;
    Expr needs = launch->condition;
    for (int g = 0; g < launch->groups.count && x->dims.count; g++) {
        Nest nest = nest_of(v, launch->groups.at[g]);
        for (int i = 0; i < nest.count; i++)
            needs = condition_and(x, needs, loop_condition(x, &nest.loops[i]));
        needs = condition_and(x, needs, rows_condition(v, launch, nest.group));
    }
    return needs;
}

static void drop_free_vectors(const Varier *v, const Launch *launch, Group *group)
{
    Nest nest = nest_of(v, group);
    bool has_free_rows = rows_condition(v, launch, group);
    for (int i = 0; i < group->schedule.choices.count; i++) {
        Choice *choice = &group->schedule.choices.at[i];
        if (choice->kind != CHOICE_VECTORISE)
            continue;
        const Loop *loop = nest_find(&nest, choice->axes.at[0]);
        if (loop == &nest.rows ? has_free_rows : loop_condition(nest.x, loop) != NULL)
            choice->amount = 1;
    }
    if (schedule_vectors(&group->schedule).lanes == 1)
        schedule_remove(&group->schedule, CHOICE_TRANSPOSE);
}

static Launch plainer_launch(const Varier *v, const Launch *launch)
{
    Arena *arena = v->generator->arena;
    Launch plainer = {.blocks = launch->blocks, .cut = launch->cut, .repeat = launch->repeat};
    for (int g = 0; g < launch->groups.count; g++)
        PUSH(arena, plainer.groups, group_copy(arena, launch->groups.at[g]));
    for (int g = 0; g < plainer.groups.count; g++) {
        Group *group = plainer.groups.at[g];
        if (schedule_find(&group->schedule, CHOICE_FIT, ANY_AXIS)) {
            group->schedule = tile_for_few_rows(v->generator, v->tuner, group);
            schedule_launch(v->generator, v->tuner, &plainer);
        } else {
            drop_free_vectors(v, &plainer, group);
        }
    }
    return plainer;
}

/* Adds the launches that do this one's work at the sizes that `wanted` holds for. */
static void add_variants(Varier *v, Launch launch, Expr wanted)
{
    Exprs *x = v->generator->x;
    Expr needs = needs_of(v, &launch);
    launch.condition = condition_and(x, wanted, needs);
    PUSH(v->generator->arena, v->launches, launch);
    if (!needs)
        return;
    wanted = condition_and(x, wanted, condition_not(x, needs));
    for (int i = 0; i < launch.unchained.count; i++) {
        Launch apart = launch.unchained.at[i];
        apart.repeat = launch.repeat;
        schedule_launch(v->generator, v->tuner, &apart);
        add_variants(v, apart, wanted);
    }
    if (!launch.unchained.count)
        add_variants(v, plainer_launch(v, &launch), wanted);
}

Launches vary_launches(const Generator *generator, const Tuner *tuner, Launches launches)
{
    Varier v = {.generator = generator, .tuner = tuner};
    for (int i = 0; i < launches.count; i++)
        add_variants(&v, launches.at[i], launches.at[i].only_if);
    return v.launches;
}
