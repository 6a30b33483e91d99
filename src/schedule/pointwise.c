/* The loops of a group without a contraction. They run over its space in the order of its stores. If it has
 * reductions, the axes that tell rows apart come first.
 *
 * Vectors run along some neighbouring axes of that order, merged. No rule could say which are best, through
 * every broadcast, slice and transpose, so each choice is generated, and its instructions are counted. A
 * kernel that runs once is not worth the search. */
#include "schedule/policy.h"

#include <math.h>
#include <stdlib.h>

typedef struct Order {
    int axes[MAX_RANK];
    int count;
    int parallel; /* how many of them work-items may divide */
    bool blocked; /* the last lies in blocks, which are far apart */
} Order;

/* The positions in the order over which vectors run. Empty for scalar code. */
typedef struct Run {
    int first, count;
} Run;

static Order choose_order(Exprs *x, const Group *group, const Traits *traits)
{
    const Store *store = group->stores.at;
    Expr address = expr_substitute(x, store->place.address, store->index.at, MAX_RANK);
    Order order = {0};
    int64_t keys[MAX_RANK];
    for (int axis = 0; axis < group->space.rank; axis++) {
        if (expr_is(group->block.dims[axis], 1))
            continue;
        bool parallel = !group->has_rows || group->row_axes >> axis & 1;
        keys[axis] = llabs(expr_stride(address, axis)) + (parallel ? 2 * MAX_TENSOR_ELEMENTS : 0);
        order.parallel += parallel;
        int i = order.count++;
        for (; i > 0 && keys[order.axes[i - 1]] < keys[axis]; i--)
            order.axes[i] = order.axes[i - 1];
        order.axes[i] = axis;
    }
    if (order.count && traits->blocked)
        order.blocked = expr_leap(address, order.axes[order.count - 1], traits->lanes) > traits->lanes;
    return order;
}

static Schedule schedule_for(const Generator *generator, Arena *arena, const Group *group, const Order *order,
                             Run run)
{
    Schedule schedule = {0};
    Axes merged = {0}, loops = {0};
    Expr length = expr_int(generator->x, 1);
    for (int i = run.first; i < run.first + run.count; i++) {
        axes_add(&merged, order->axes[i]);
        length = expr_mul(generator->x, length, group->block.dims[order->axes[i]]);
    }
    /* Neighbouring work-items should have neighbouring addresses, so the loop over blocks goes outermost. */
    int shift = order->blocked && order->parallel == order->count ? order->count - 1 : 0;
    for (int next = 0; next < order->count; next++) {
        int i = (next + shift) % order->count;
        if (i <= run.first || i >= run.first + run.count)
            axes_add(&loops, order->axes[i]);
    }
    if (merged.count > 1)
        PUSH(arena, schedule.choices, (Choice){CHOICE_MERGE, merged, 0});
    if (merged.count)
        schedule_add(arena, &schedule, CHOICE_VECTORISE, merged.at[0],
                     fitting_lanes(generator->traits->lanes, length));
    if (group->has_rows)
        schedule_add(arena, &schedule, CHOICE_VECTORISE, AXIS_ROW, generator->traits->lanes);
    if (loops.count)
        PUSH(arena, schedule.choices, (Choice){CHOICE_ORDER, loops, 0});
    return schedule;
}

LoopsList propose_loops(const Generator *generator, Arena *arena, const Launch *launch, const Group *group)
{
    enum { MAX_RUN = 4, THRASH = 12 }; /* stores a page apart may all fall in one set of the cache */
    Order order = choose_order(generator->x, group, generator->traits);
    VEC(Run) runs = {0};
    for (int last = order.count - 1; last >= 0; last--) {
        int limit = last < order.parallel ? 0 : order.parallel;
        for (int first = last; first >= limit && last - first < MAX_RUN && !(launch->at_load && runs.count);
             first--)
            PUSH(arena, runs, (Run){first, last - first + 1});
    }
    PUSH(arena, runs, (Run){0});

    LoopsList list = {0};
    double least = INFINITY;
    for (const Run *run = runs.at; run < runs.at + runs.count; run++) {
        Loops loops = {.candidate = {schedule_for(generator, arena, group, &order, *run),
                                     (uint32_t)(run->first | run->count << 4)}};
        loops.estimate = estimate_group(generator, launch, group, &loops.candidate.schedule);
        double cost = loops.estimate.cost += THRASH * loops.estimate.far_stores;
        /* A later run has worse locality, which the count does not see, so it must be clearly cheaper. */
        bool wins = cost < 0.9 * least;
        loops.candidate.cost = wins ? cost : cost / 0.9 + 1;
        least = wins ? cost : least;
        PUSH(arena, list, loops);
    }
    return list;
}
