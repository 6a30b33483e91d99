/* The pointwise skeleton: loops over the group's space, in the order of its stores. In a group with
 * reductions, the axes that tell rows apart come first, and a work-item takes whole rows.
 *
 * Vectors run along some neighbouring axes of that order, flattened. No rule could say which are best,
 * through every broadcast, slice and transpose, so each choice is generated, and the cheapest kernel wins.
 * A kernel that runs once is not worth the search. */
#include "codegen/emitter.h"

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

static Order choose_order(Exprs *x, const Group *group, const Schedule *schedule)
{
    const Store *store = group->stores.at;
    Expr address = expr_substitute(x, store->place.address, store->index.at, MAX_RANK);
    Order order = {0};
    int64_t keys[MAX_RANK];
    for (int axis = 0; axis < group->space.rank; axis++) {
        if (expr_is(group->block.dims[axis], 1))
            continue;
        bool parallel = !group->has_rows || group->row_axes >> axis & 1;
        keys[axis] = llabs(expr_stride(x, address, axis)) + (parallel ? 2 * MAX_TENSOR_ELEMENTS : 0);
        order.parallel += parallel;
        int i = order.count++;
        for (; i > 0 && keys[order.axes[i - 1]] < keys[axis]; i--)
            order.axes[i] = order.axes[i - 1];
        order.axes[i] = axis;
    }
    if (order.count && schedule->blocked) { /* and so not in a chain, whose addresses have another variable */
        int64_t at[MAX_RANK] = {0}, start = expr_evaluate(address, at);
        at[order.axes[order.count - 1]] = schedule->lanes;
        order.blocked = expr_evaluate(address, at) - start > schedule->lanes;
    }
    return order;
}

/* Neighbouring work-items should have neighbouring addresses, so the loop over blocks goes outside the rest.
 */
static void open_parallel(Emitter *e, const Order *order, const Expr *turns, double work, int team,
                          Expr *counters)
{
    int count = order->parallel, shift = order->blocked && count == order->count;
    Expr extents[MAX_RANK], opened[MAX_RANK];
    for (int i = 0; i < count; i++)
        extents[(i + shift) % count] = turns[i];
    if (team > 1)
        open_teams(e, count, extents, 0, team, opened);
    else
        open_nest(e, count, extents, work, opened);
    for (int i = 0; i < count; i++)
        counters[i] = opened[(i + shift) % count];
}

/* The loops within a row. A team shares them out, and if there are none, its first member stores. */
static void open_serial(Emitter *e, int count, const Expr *turns, Expr *counters)
{
    Expr total = expr_int(e->x, 1);
    for (int i = 0; i < count; i++)
        if (e->team > 1)
            total = expr_mul(e->x, total, turns[i]);
        else
            counters[i] = open_counter(e, turns[i]);
    if (e->team > 1)
        expr_unflatten(e->x, count, turns, open_shared_counter(e, total, e->team), counters);
}

/* Returns how many times the parallel loops turn in all. */
static double emit_loops(Emitter *e, const Order *order, Run run, double work, int team)
{
    Exprs *x = e->x;
    Expr dims[MAX_RANK], turns[MAX_RANK], counters[MAX_RANK], length = expr_int(x, 1);
    for (int i = 0; i < order->count; i++) {
        bool in_run = i >= run.first && i < run.first + run.count;
        dims[i] = e->group->block.dims[order->axes[i]];
        turns[i] = in_run ? expr_int(x, 1) : dims[i];
        length = in_run ? expr_mul(x, length, dims[i]) : length;
    }
    int lanes = schedule_lanes(e->schedule, length);
    if (run.count)
        turns[run.first] = expr_ceil_div(x, length, lanes);
    open_parallel(e, order, turns, work, team, counters);
    double times = e->k->block->times;
    open_serial(e, order->count - order->parallel, turns + order->parallel, counters + order->parallel);
    if (run.count) {
        Expr position = tile_lane_position(x, length, lanes, counters[run.first], lane_var(e, lanes));
        expr_unflatten(x, run.count, dims + run.first, position, counters + run.first);
    }

    Index position = e->group->origin;
    for (int i = 0; i < order->count; i++)
        position.at[order->axes[i]] = expr_add(x, position.at[order->axes[i]], counters[i]);
    Writes writes = {0};
    collect_writes(e, &position, &writes);
    emit_writes(e, &writes);
    return times;
}

typedef struct Choice {
    Run run;
    double cost, work;
    int team;
} Choice;

/* Teams grow until the device is full. Small ones pay even then, since together they read whole lines of
 * memory. */
static int choose_team(const Emitter *trial, double rows)
{
    enum { MIN_TURNS = 2 };
    const Schedule *schedule = trial->schedule;
    int team = 1;
    while (team < schedule->group_size && trial->sum_bytes * schedule->group_size <= schedule->local_bytes &&
           (int64_t)2 * team * MIN_TURNS <= trial->longest_sum &&
           (team < schedule->min_team || rows * team < (double)schedule->threads))
        team *= 2;
    return team;
}

static void try_run(const Emitter *e, const Order *order, Run run, Choice *best)
{
    Arena *scratch = arena_child(e->k->arena);
    Emitter trial = {.k = kernel_create(scratch),
                     .x = e->x,
                     .schedule = e->schedule,
                     .target = e->target,
                     .index_type = e->index_type,
                     .items = e->items};
    if (e->blocks)
        open_blocks(&trial, e->blocks);
    begin_group(&trial, e->group);
    double times = emit_loops(&trial, order, run, INFINITY, 1);
    if (trial.k->cost < 0.9 * best->cost) /* a later choice has worse locality, which the cost does not see */
        *best = (Choice){run, trial.k->cost, trial.k->cost / times, choose_team(&trial, times)};
    arena_free(scratch);
}

void emit_pointwise(Emitter *e)
{
    enum { MAX_RUN = 4 };
    Order order = choose_order(e->x, e->group, e->schedule);
    Choice best = {.cost = INFINITY};
    for (int last = order.count - 1; last >= 0 && !(e->runs_once && best.run.count); last--) {
        int limit = last < order.parallel ? 0 : order.parallel;
        for (int first = last; first >= limit && last - first < (e->runs_once ? 1 : MAX_RUN); first--)
            try_run(e, &order, (Run){first, last - first + 1}, &best);
    }
    try_run(e, &order, (Run){0}, &best);
    emit_loops(e, &order, best.run, best.work, best.team);
}
