#include "ir/schedule.h"

#include <inttypes.h>
#include <stdlib.h>

static const char *const NAMES[CHOICE_KIND_COUNT] = {
    [CHOICE_MERGE] = "merge",
    [CHOICE_VECTORISE] = "vectorise",
    [CHOICE_UNROLL] = "unroll",
    [CHOICE_SPREAD] = "spread",
    [CHOICE_FIT] = "fit",
    [CHOICE_SPLIT] = "split",
    [CHOICE_ORDER] = "order",
    [CHOICE_SLIDE] = "slide",
    [CHOICE_ROLL] = "roll",
    [CHOICE_BIND] = "bind",
    [CHOICE_GROUP] = "group",
    [CHOICE_SHARE] = "share",
    [CHOICE_BLOCK] = "block",
    [CHOICE_PEEL] = "peel",
    [CHOICE_PACK] = "pack",
    [CHOICE_STAGE] = "stage",
    [CHOICE_UNIFORM] = "uniform",
    [CHOICE_STEP] = "step",
    [CHOICE_PREFETCH] = "prefetch",
    [CHOICE_WARM] = "warm",
    [CHOICE_SAMPLE] = "sample",
    [CHOICE_HALVES] = "halves",
    [CHOICE_SUB_GROUPS] = "sub_groups",
    [CHOICE_SWEEP] = "sweep",
    [CHOICE_CREW] = "crew",
    [CHOICE_EXCHANGE] = "exchange",
    [CHOICE_BROADCAST] = "broadcast",
    [CHOICE_DOTS] = "dots",
    [CHOICE_TRANSPOSE] = "transpose",
};

void schedule_add(Arena *arena, Schedule *schedule, ChoiceKind kind, int axis, int64_t amount)
{
    PUSH(arena, schedule->choices, (Choice){kind, {axis != ANY_AXIS, {(uint8_t)axis}}, amount});
}

void schedule_remove(Schedule *schedule, ChoiceKind kind)
{
    int kept = 0;
    for (int i = 0; i < schedule->choices.count; i++)
        if (schedule->choices.at[i].kind != kind)
            schedule->choices.at[kept++] = schedule->choices.at[i];
    schedule->choices.count = kept;
}

Schedule schedule_copy(Arena *arena, const Schedule *schedule)
{
    int count = schedule->choices.count;
    return (Schedule){{COPY_ARRAY(arena, Choice, schedule->choices.at, count), count, count}, schedule->key};
}

const Choice *schedule_find(const Schedule *schedule, ChoiceKind kind, int axis)
{
    for (int i = 0; i < schedule->choices.count; i++) {
        const Choice *choice = &schedule->choices.at[i];
        if (choice->kind == kind && (axis == ANY_AXIS || choice->axes.at[0] == axis))
            return choice;
    }
    return NULL;
}

int64_t schedule_amount(const Schedule *schedule, ChoiceKind kind, int axis)
{
    const Choice *choice = schedule_find(schedule, kind, axis);
    return choice ? choice->amount : 1;
}

Vectors schedule_vectors(const Schedule *schedule)
{
    for (int axis = 0; axis < AXIS_SUM; axis++)
        if (schedule_find(schedule, CHOICE_VECTORISE, axis))
            return (Vectors){axis, (int)schedule_amount(schedule, CHOICE_VECTORISE, axis),
                             (int)schedule_amount(schedule, CHOICE_UNROLL, axis)};
    return (Vectors){-1, 1, 1};
}

static void print_axis(Text *text, int axis)
{
    if (axis == AXIS_ROW)
        text_add(text, "r");
    else if (axis >= AXIS_OUTER)
        text_printf(text, "x%d'", axis - AXIS_OUTER);
    else
        text_printf(text, "%c%d", axis < AXIS_SUM ? 'x' : 'k', axis % MAX_RANK);
}

bool schedule_shares_operand(const Schedule *schedule)
{
    return schedule_find(schedule, CHOICE_STAGE, ANY_AXIS) ||
           schedule_find(schedule, CHOICE_UNIFORM, ANY_AXIS);
}

bool schedule_cooperates(const Schedule *schedule)
{
    return schedule_amount(schedule, CHOICE_SHARE, ANY_AXIS) > 1 || schedule_shares_operand(schedule) ||
           schedule_find(schedule, CHOICE_CREW, ANY_AXIS) ||
           schedule_find(schedule, CHOICE_EXCHANGE, ANY_AXIS);
}

void schedule_print(Text *text, const Schedule *schedule)
{
    for (int i = 0; i < schedule->choices.count; i++) {
        const Choice *choice = &schedule->choices.at[i];
        bool has_arguments = choice->axes.count || choice->amount;
        text_printf(text, "%s%s%s", i ? " " : "", NAMES[choice->kind], has_arguments ? "(" : "");
        for (int k = 0; k < choice->axes.count; k++) {
            text_add(text, k ? " " : "");
            print_axis(text, choice->axes.at[k]);
        }
        if (choice->amount)
            text_printf(text, "%s%" PRId64, choice->axes.count ? ", " : "", choice->amount);
        text_add(text, has_arguments ? ")" : "");
    }
}

static int by_cost(const void *a, const void *b)
{
    const Candidate *p = a, *q = b;
    return p->cost != q->cost ? (p->cost < q->cost ? -1 : 1) : (p->code > q->code) - (p->code < q->code);
}

Schedule tuner_choose(const Tuner *tuner, Arena *arena, uint64_t key, Candidates candidates)
{
    qsort(candidates.at, (size_t)candidates.count, sizeof(Candidate), by_cost);
    int chosen = 0;
    if (tuner && candidates.count > 1) {
        uint32_t *codes = NEW_ARRAY(arena, uint32_t, candidates.count);
        for (int i = 0; i < candidates.count; i++)
            codes[i] = candidates.at[i].code;
        uint32_t code = tuner->choose(tuner->user, key, codes, candidates.count);
        for (chosen = candidates.count - 1; chosen && codes[chosen] != code;)
            chosen--;
    }
    candidates.at[chosen].schedule.key = key;
    return schedule_copy(arena, &candidates.at[chosen].schedule);
}
