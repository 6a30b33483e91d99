/* Any legal schedule gives the evaluator's result. Each group of a random graph gets one that is drawn at
 * random, choice by choice, and that no policy need ever propose. FUSECL_SEEDS=FIRST-LAST chooses the graphs.
 */
#include "codegen/nest.h"
#include "support/random_graph.h"

enum { DRAWS = 24, MAX_COPIES = 6 };

/* Choices that are never drawn, or only on some devices. */
enum {
    SELDOM = 1 << CHOICE_BLOCK | 1 << CHOICE_HALVES | 1 << CHOICE_SAMPLE | 1 << CHOICE_SUB_GROUPS |
             1 << CHOICE_SWEEP | 1 << CHOICE_BROADCAST | 1 << CHOICE_DOTS
};

static int uses[CHOICE_KIND_COUNT];

#define PICK(lab, ...) ((int[]){__VA_ARGS__}[lab_random(lab, COUNT_OF(((int[]){__VA_ARGS__})))])

static int any_loop(Lab *lab, const Nest *nest)
{
    int i = (int)lab_random(lab, nest->count + 1);
    return i < nest->count               ? nest->loops[i].name
           : nest->group->has_rows || !i ? AXIS_ROW
                                         : nest->loops[i - 1].name;
}

static Choice any_choice(Lab *lab, const Nest *nest)
{
    Choice choice = {.kind = PICK(lab, CHOICE_MERGE, CHOICE_VECTORISE, CHOICE_VECTORISE, CHOICE_UNROLL,
                                  CHOICE_SPREAD, CHOICE_SPLIT, CHOICE_ORDER, CHOICE_SLIDE, CHOICE_ROLL)};
    bool is_list = choice.kind == CHOICE_MERGE || choice.kind == CHOICE_ORDER || choice.kind == CHOICE_ROLL;
    for (int i = is_list ? PICK(lab, 2, 2, 3) : 1; i; i--)
        axes_add(&choice.axes, any_loop(lab, nest));
    choice.amount = is_list                           ? 0
                    : choice.kind == CHOICE_VECTORISE ? PICK(lab, 2, 4, 4, 8)
                                                      : PICK(lab, 2, 2, 3);
    return choice;
}

typedef struct Drawing {
    Lab *lab;
    const Group *group;
    Schedule schedule;
    Nest nest;
} Drawing;

/* A packed operand suits only the vectors that it was packed for. */
static bool suits_packing(const Drawing *d)
{
    Vectors packed = schedule_vectors(&d->group->schedule), own = schedule_vectors(&d->schedule);
    return !schedule_find(&d->schedule, CHOICE_PACK, ANY_AXIS) || packed.count == own.count;
}

static void try_choice(Drawing *d, Choice choice)
{
    PUSH(&d->lab->arena, d->schedule.choices, choice);
    if (nest_apply(&d->nest, d->lab->x, d->group, &d->schedule) ||
        nest_copies(&d->nest) > MAX_COPIES * schedule_vectors(&d->group->schedule).count || !suits_packing(d))
        d->schedule.choices.count--;
    else
        uses[choice.kind]++;
    assert_null(nest_apply(&d->nest, d->lab->x, d->group, &d->schedule));
}

static void try_on(Drawing *d, ChoiceKind kind, int axis, int amount)
{
    try_choice(d, (Choice){kind, {axis != ANY_AXIS, {(uint8_t)axis}}, amount});
}

static void draw_work_items(Drawing *d, bool alone)
{
    Lab *lab = d->lab;
    int parallel = nest_count(&d->nest, LOOP_PARALLEL), size = PICK(lab, 1, 2, 4, 8);
    bool cooperates = alone && size > 1 && size <= lab->target.max_group_size && lab_random(lab, 3);
    try_on(d, CHOICE_GROUP, ANY_AXIS, size);
    if (parallel && (cooperates || lab_random(lab, 4)))
        try_on(d, CHOICE_BIND, d->nest.loops[cooperates ? parallel - 1 : lab_random(lab, parallel)].name,
               cooperates ? 1 : PICK(lab, 1, 1, 2, 3));
    if (cooperates && d->nest.count && lab_random(lab, 2))
        try_on(d, CHOICE_STAGE, d->nest.loops[d->nest.count - 1].name, PICK(lab, 1, 2, 4));
    if (cooperates && nest_vector_loop(&d->nest) && lab_random(lab, 3))
        try_on(d, CHOICE_CREW, nest_vector_loop(&d->nest)->name, PICK(lab, 2, 4));
    if (cooperates && lab_random(lab, 2))
        try_on(d, CHOICE_UNIFORM, ANY_AXIS, 0);
    if (cooperates)
        try_on(d, CHOICE_SHARE, any_loop(lab, &d->nest), PICK(lab, 2, size));
    if (nest_team(&d->nest) > 1 && lab->target.sub_group_language)
        try_on(d, CHOICE_SUB_GROUPS, ANY_AXIS, 0);
}

static void draw_square(Drawing *d)
{
    int inner = d->nest.loops[d->nest.count - 1].name, outer = d->nest.loops[d->nest.count - 2].name,
        side = PICK(d->lab, 2, 3);
    try_on(d, CHOICE_SPLIT, inner, side);
    try_on(d, CHOICE_SPLIT, outer, side);
    try_on(d, CHOICE_ORDER, outer, 0);
    try_on(d, CHOICE_GROUP, ANY_AXIS, side * side);
    try_on(d, CHOICE_BIND, outer, 1);
    try_on(d, CHOICE_EXCHANGE, ANY_AXIS, 0);
}

static Schedule draw_schedule(Lab *lab, const Launch *launch, const Group *group)
{
    Drawing d = {.lab = lab, .group = group, .nest.group = group};
    assert_null(nest_apply(&d.nest, lab->x, group, &d.schedule));
    if (schedule_find(&group->schedule, CHOICE_PACK, ANY_AXIS)) {
        Vectors vectors = schedule_vectors(&group->schedule);
        try_on(&d, CHOICE_VECTORISE, vectors.axis, vectors.lanes);
        if (vectors.count > 1)
            try_on(&d, CHOICE_UNROLL, vectors.axis, vectors.count);
        try_on(&d, CHOICE_PACK, ANY_AXIS, 0);
    }
    for (int i = (int)lab_random(lab, DRAWS); i; i--)
        try_choice(&d, any_choice(lab, &d.nest));
    if (group->contraction && lab_random(lab, 2))
        try_on(&d, CHOICE_FIT, any_loop(lab, &d.nest), 0);
    if (group->contraction && lab_random(lab, 2))
        try_on(&d, traits_of(&lab->target).images ? CHOICE_SAMPLE : CHOICE_PREFETCH, ANY_AXIS,
               PICK(lab, 0, 1));
    if (d.schedule.choices.count % 2)
        try_on(&d, CHOICE_WARM, ANY_AXIS, 0);
    if (group->contraction && lab_random(lab, 2))
        try_on(&d, CHOICE_STEP, ANY_AXIS, 0);
    if (group->contraction && d.nest.count)
        try_on(&d, CHOICE_TRANSPOSE, d.nest.loops[d.nest.count - 1].name, SQUARE);
    if (group->contraction && d.nest.count && lab_random(lab, 2))
        try_on(&d, CHOICE_UNROLL, d.nest.loops[d.nest.count - 1].name, PICK(lab, 2, 3));
    if (group->contraction && d.nest.count && !lab_random(lab, 3))
        try_on(&d, CHOICE_PEEL, ANY_AXIS, 0);
    bool is_pointwise = launch->groups.count == 1 && !group->contraction && !group->has_rows;
    if (!launch->blocks && is_pointwise && d.nest.count > 1 && lab->target.max_group_size > 8 &&
        !lab_random(lab, 3))
        draw_square(&d);
    else if (!launch->blocks)
        draw_work_items(&d, launch->groups.count == 1);
    return d.schedule;
}

static void replace_schedules(Lab *lab, Compilation *c)
{
    for (int i = 0; !strcmp(c->pass->name, "schedule") && i < c->launches.count; i++)
        for (int g = 0; g < c->launches.at[i].groups.count; g++) {
            Group *group = c->launches.at[i].groups.at[g];
            group->schedule = draw_schedule(lab, &c->launches.at[i], group);
        }
}

static void check_graph(unsigned long seed)
{
    OPEN_LAB(lab);
    lab->label = arena_printf(&lab->arena, "seed %lu: ", seed);
    random_graph(lab, seed, false);
    lab->after_pass = replace_schedules;
    check_at_random_sizes(lab, lab_compile(lab));
    lab_close(lab);
}

TEST(random_schedules_give_the_evaluators_results)
{
    Seeds seeds = seeds_to_try(24, 400);
    for (unsigned long seed = seeds.first; seed <= seeds.last; seed++)
        check_graph(seed);
    for (ChoiceKind kind = 0; seeds.last - seeds.first >= 399 && kind < CHOICE_KIND_COUNT; kind++)
        if (!uses[kind] && !(SELDOM >> kind & 1))
            fail_msg("no schedule had a choice of kind %d", kind);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_schedules_give_the_evaluators_results)};
    return cmocka_run_group_tests(tests, lab_open_device, lab_close_device);
}
