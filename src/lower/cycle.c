#include "lower/cycle.h"

#include "ir/plan.h"

#include <string.h>

bool segment_takes_value(Exprs *x, const Segment *segment, const void *value)
{
    for (int i = 0; i < segment->count; i++) {
        int64_t element = scalar_load(segment->type, value, i).i;
        if (segment->dims[i])
            expr_bind(segment->dims[i], element);
        else if (element != scalar_load(segment->type, segment->value, i).i)
            return false;
    }
    return segment->cycle || segment->repeats ? exprs_settle_part(x, segment->first_dim, segment->dim_count)
                                              : exprs_settle(x, segment->dim_count);
}

const void *cycle_move_on_host(Arena *arena, const void *from, const void *to, int64_t kept, int64_t bytes)
{
    if (!kept || !from || !to)
        return kept ? NULL : from;
    int64_t count = kept / bytes;
    char *list =
        count & (count - 1) ? (char *)to : memcpy(arena_alloc(arena, 2, (size_t)kept), to, (size_t)kept);
    memcpy(list + kept, from, (size_t)bytes);
    return list;
}

/* ---- One pass ---- */

static void take_shape(InputType *latest, const Shape *shape)
{
    latest->rank = shape->rank;
    for (int axis = 0; axis < shape->rank; axis++)
        latest->dims[axis] = shape->dims[axis]->present;
}

static bool has_shape(const InputType *latest, const Shape *shape)
{
    bool same = latest->rank == shape->rank;
    for (int axis = 0; same && axis < shape->rank; axis++)
        same = latest->dims[axis] == shape->dims[axis]->present;
    return same;
}

static bool enter_route(const Cycle *cycle, const Route *route)
{
    expr_bind(route->counter, cycle->pass);
    for (int k = 0; k < cycle->state_count; k++) {
        const Shape *shape = &route->states[k];
        for (int axis = 0; axis < shape->rank; axis++)
            if (shape->dims[axis]->kind == EXPR_DIM && shape->dims[axis]->id >= route->first_dim)
                expr_bind(shape->dims[axis], cycle->latest[k].dims[axis]);
        if (!has_shape(&cycle->latest[k], shape))
            return false;
    }
    return exprs_settle_part(cycle->x, route->first_dim, route->head_dims);
}

void cycle_end_pass(Cycle *cycle, Route *route, const void *condition, const Runner *runner, Trap *trap)
{
    for (int k = 0; k < cycle->count; k++) {
        const Shape *shape = &route->results[k];
        int64_t earlier = k < cycle->state_count ? 0 : cycle->pass;
        int64_t bytes = type_bytes(cycle->latest[k].type, shape_count(shape));
        if (earlier && !has_shape(&cycle->latest[k], shape))
            fail(trap, FUSECL_INVALID_MODEL, "%s: a scan output changes its shape", cycle->node);
        take_shape(&cycle->latest[k], shape);
        runner->move(runner->user, cycle->slot + cycle->count + k, cycle->slot + k, earlier * bytes, bytes);
    }
    route->is_taken = true;
    for (int id = route->first_dim; id < route->end_dim; id++)
        route->sizes[id - route->first_dim] = cycle->x->dims.at[id].at[0]->present;
    bool has_condition = route->segments.at[route->segments.count - 1]->count;
    cycle->has_ended =
        ++cycle->pass >= cycle->trips->present || (has_condition && !*(const uint8_t *)condition);
    if (!cycle->has_ended && cycle->pass == MAX_READ_PASSES)
        fail(trap, FUSECL_UNSUPPORTED, "%s: it goes on past the limit of %d passes", cycle->node,
             MAX_READ_PASSES);
}

/* The states change only at the very end, so a pass can leave a route at any point and start on another. */
static bool try_route(Cycle *cycle, Route *route, const Runner *runner, Trap *trap)
{
    const Segment *const *segment = route->segments.at, *const *last = segment + route->segments.count - 1;
    bool serves = enter_route(cycle, route);
    for (; serves && segment < last; segment++)
        serves = segment_takes_value(cycle->x, *segment,
                                     (*segment)->cycle ? cycle_run((*segment)->cycle, runner, trap)
                                                       : runner->read(runner->user, *segment));
    if (serves) {
        cycle_end_pass(cycle, route, runner->read(runner->user, *last), runner, trap);
    } else if (route->is_taken) { /* a report of the run shows it at sizes that suit it */
        for (int id = route->first_dim; id < route->end_dim; id++)
            expr_bind(cycle->x->dims.at[id].at[0], route->sizes[id - route->first_dim]);
        exprs_settle_part(cycle->x, route->first_dim, route->end_dim);
    }
    return serves;
}

/* ---- All passes ---- */

const int64_t *cycle_resume(Cycle *cycle, const Runner *runner, Trap *trap)
{
    int count = cycle->routes.count;
    for (int next = 0, refusals = 0; !cycle->has_ended && refusals < count;) {
        refusals = try_route(cycle, cycle->routes.at[next], runner, trap) ? 0 : refusals + 1;
        next = (next + (refusals > 0)) % count;
    }
    cycle->value[CYCLE_ENDED] = cycle->has_ended;
    cycle->value[CYCLE_PASSES] = cycle->pass;
    for (int k = 0; k < cycle->count; k++) {
        int64_t *shape = &cycle->value[CYCLE_SHAPES + k * CYCLE_SHAPE_SIZE];
        shape[0] = cycle->latest[k].rank;
        for (int axis = 0; axis < MAX_TENSOR_RANK; axis++)
            shape[1 + axis] =
                axis < shape[0] && cycle->free_axes[k] >> axis & 1 ? cycle->latest[k].dims[axis] : 0;
    }
    return cycle->value;
}

const int64_t *cycle_run(Cycle *cycle, const Runner *runner, Trap *trap)
{
    cycle->pass = 0;
    cycle->has_ended = !cycle->trips->present;
    for (int k = 0; k < cycle->state_count; k++)
        take_shape(&cycle->latest[k], &cycle->first[k]);
    for (int i = 0; i < cycle->routes.count; i++)
        cycle->routes.at[i]->is_taken = false;
    return cycle_resume(cycle, runner, trap);
}
