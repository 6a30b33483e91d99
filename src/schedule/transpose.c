/* A group on a GPU that loads along one axis and stores along another. Along either, neighbouring work-items
 * would each touch a line of their own on one side. So a work-item takes a small square, which it turns in
 * its registers, and a work-group a square of those, which has whole lines on both sides. Where local memory
 * is fast, the work-group turns its square too, and every wave's accesses are contiguous. */
#include "codegen/arithmetic.h"
#include "schedule/cores.h"
#include "schedule/policy.h"

#include <math.h>
#include <stdlib.h>

enum { SIDE = 8 };

/* The axis along which whole vectors lie closest together, or -1. */
static int closest_axis(const Group *group, Expr address, int lanes)
{
    int closest = -1;
    for (int64_t axis = 0, least = INT64_MAX; axis < group->space.rank; axis++) {
        int64_t leap = llabs(expr_leap(address, (int)axis, lanes));
        if (leap && leap < least && !expr_is(group->space.dims[axis], 1)) {
            closest = (int)axis;
            least = leap;
        }
    }
    return closest;
}

typedef struct Turn {
    int stored, loaded; /* the closest axes */
    int vectors;        /* the one of those along which the loads are contiguous, if any is */
    bool is_mixed;      /* other large loads run along the stores */
} Turn;

static Turn find_turn(Exprs *x, const Group *group, int lanes)
{
    const Store *store = group->stores.at;
    Turn turn = {
        closest_axis(group, expr_substitute(x, store->place.address, store->index.at, MAX_RANK), lanes),
        .loaded = -1};
    for (const Load *load = group->loads.at; load < group->loads.at + group->loads.count; load++) {
        if (2 * shape_typical(&load->node->shape) <= shape_typical(&group->space) ||
            index_vars(&load->index) >> MAX_RANK)
            continue;
        Expr address = expr_substitute(x, load->place.address, load->index.at, MAX_RANK);
        int axis = closest_axis(group, address, lanes);
        turn.is_mixed |= axis == turn.stored;
        if (axis != turn.stored && turn.stored >= 0 && turn.loaded < 0) {
            turn.loaded = axis;
            turn.vectors = expr_stride(address, turn.stored) == 1 ? turn.stored : axis;
        }
    }
    return turn;
}

/* Each load that moves along both axes holds a square, and addresses need a quarter of the registers. */
static bool has_registers(const Proposals *p, const Group *group, Turn turn)
{
    int lanes = p->traits.lanes, words = 0;
    uint64_t both = 1u << turn.stored | 1u << turn.loaded;
    for (const Load *load = group->loads.at; load < group->loads.at + group->loads.count; load++)
        words += (index_vars(&load->index) & both) == both ? lanes * lanes : 0;
    return 4 * words <= 3 * habits_of(p->target)->registers;
}

/* The work that squares do along an axis, over the work that is needed. */
static double overhang(const Group *group, int axis, int lanes)
{
    double length = (double)expr_typical(group->space.dims[axis]);
    return ceil(length / (SIDE * lanes)) * SIDE * lanes / length;
}

static Schedule squares(Arena *arena, const Group *group, Turn turn, int lanes)
{
    Schedule schedule = {0};
    schedule_add(arena, &schedule, CHOICE_VECTORISE, turn.vectors, lanes);
    schedule_add(arena, &schedule, CHOICE_UNROLL, turn.stored + turn.loaded - turn.vectors, lanes);
    schedule_add(arena, &schedule, CHOICE_SPLIT, turn.stored, SIDE);
    schedule_add(arena, &schedule, CHOICE_SPLIT, turn.loaded, SIDE);
    Axes order = {0};
    for (int axis = 0; axis < group->space.rank; axis++)
        if (axis == turn.stored || axis == turn.loaded)
            axes_add(&order, AXIS_OUTER + axis);
    axes_add(&order, turn.stored);
    axes_add(&order, turn.loaded);
    PUSH(arena, schedule.choices, (Choice){CHOICE_ORDER, order, 0});
    schedule_add(arena, &schedule, CHOICE_GROUP, ANY_AXIS, (int64_t)SIDE * SIDE);
    schedule_add(arena, &schedule, CHOICE_BIND, turn.loaded, 1);
    return schedule;
}

/* No count of instructions sees what these save, so they are given a share of the least cost so far. */
void propose_transposes(Proposals *p, Exprs *x, const Group *group)
{
    enum { CODE = 1 << 8, MAX_SIZE = 64 };
    int lanes = p->traits.lanes;
    Turn turn = find_turn(x, group, lanes);
    if (turn.loaded < 0 || group->has_rows || group->size > MAX_SIZE ||
        p->target->max_group_size < SIDE * SIDE)
        return;
    double cost = INFINITY, work = overhang(group, turn.stored, lanes) * overhang(group, turn.loaded, lanes);
    if (work > 2 || !has_registers(p, group, turn))
        return;
    for (int i = 0; i < p->candidates.count; i++)
        cost = fmin(cost, 0.7 * work * p->candidates.at[i].cost);
    PUSH(p->arena, p->candidates, (Candidate){squares(p->arena, group, turn, lanes), CODE, cost});

    int64_t bytes = 0;
    for (int i = 0; i < group->stores.count; i++)
        bytes += type_bytes(register_type(group->stores.at[i].node->type),
                            (int64_t)SIDE * (SIDE + 1) * lanes * lanes);
    if (!habits_of(p->target)->stages || bytes > p->target->local_bytes / 4)
        return;
    Schedule exchanged = squares(p->arena, group, turn, lanes);
    schedule_add(p->arena, &exchanged, CHOICE_EXCHANGE, ANY_AXIS, 0);
    PUSH(p->arena, p->candidates, (Candidate){exchanged, CODE + 1, cost * (turn.is_mixed ? 1.05 : 0.95)});
}
