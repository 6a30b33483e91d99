/* The body of a Loop or a Scan as the routes of a cycle. Lowering runs the loop, and so meets the passes that
 * need another. */
#include "lower/cycle.h"
#include "lower/loop.h"

enum { ALL_AXES = (1 << MAX_TENSOR_RANK) - 1 };

typedef struct Router {
    const Passes *p;
    Cycle *cycle;
    int first_dim;
    int *outputs;     /* of the body, for each state and for each list that is wanted */
    Carried *results; /* by those: their types, and in the end their values */
} Router;

static Value in_slot(Lowering *l, const Router *r, int k, const Shape *shape)
{
    return ir_input(l->ir, r->cycle->slot + k, r->cycle->latest[k].type, shape);
}

/* ---- Before the loop ---- */

static void add_invariant(Lowering *l, Prims *invariants, Value x)
{
    while (x && prim_is_view(x))
        x = x->inputs[0];
    if (x && !x->facts.known)
        PUSH(l->arena, *invariants, x);
}

/* What the body reads from outside is computed along with the first states, and so only once. */
static void begin_cycle(Lowering *l, Router *r)
{
    const Passes *p = r->p;
    Cycle *cycle = r->cycle = NEW(l->arena, Cycle);
    *cycle =
        (Cycle){.x = l->x, .node = l->arena->trap->subject, .trips = p->trips, .state_count = p->state_count};
    r->outputs = NEW_ARRAY(l->arena, int, p->state_count + p->list_count);
    for (int k = 0; k < p->state_count + p->list_count; k++)
        if (is_wanted(l, p, k))
            r->outputs[cycle->count++] = k;
    cycle->free_axes = NEW_ARRAY(l->arena, unsigned, cycle->count);
    cycle->latest = NEW_ARRAY(l->arena, InputType, cycle->count);
    cycle->value = NEW_ARRAY(l->arena, int64_t, CYCLE_SHAPES + cycle->count * CYCLE_SHAPE_SIZE);

    Shape *first = NEW_ARRAY(l->arena, Shape, p->state_count);
    Value *states = NEW_ARRAY(l->arena, Value, p->state_count);
    for (int k = 0; k < p->state_count; k++) {
        r->results[k] = p->inputs[k];
        states[k] = p->inputs[k].codes;
        first[k] = states[k]->shape;
        cycle->latest[k].type = states[k]->type;
    }
    Prims invariants = {0};
    for (int i = 0; i < p->sequence_count; i++)
        add_invariant(l, &invariants, p->inputs[p->state_count + i].codes);
    for (int i = 0; i < p->node->captures.count; i++)
        add_invariant(l, &invariants, l->values[p->node->captures.at[i]->id]);
    cycle->first = first;
    cycle->slot = lower_reserve_slots(l, 2 * cycle->count);
    lower_store(l, &(Storing){.values = states,
                              .count = p->state_count,
                              .slot = cycle->slot,
                              .kept = invariants.at,
                              .kept_count = invariants.count});
    r->first_dim = l->x->dims.count;
}

/* ---- Routes ---- */

/* What its other axes are, in all passes. */
static const Shape *usual_shape(const Cycle *cycle, int k)
{
    return k < cycle->state_count ? &cycle->first[k] : &cycle->routes.at[0]->results[k];
}

/* At its present size, with a new dimension on each free axis. Those also go into `dims`, if that is not
 * NULL. */
static Shape latest_shape(Lowering *l, const Cycle *cycle, int k, Expr *dims)
{
    Shape shape = {.rank = cycle->latest[k].rank};
    for (int axis = 0; axis < shape.rank; axis++) {
        bool is_free = cycle->free_axes[k] >> axis & 1;
        shape.dims[axis] = is_free ? expr_dim(l->x, cycle->latest[k].dims[axis], TYPICAL_LENGTH)
                                   : usual_shape(cycle, k)->dims[axis];
        if (dims && is_free)
            dims[axis] = shape.dims[axis];
    }
    return shape;
}

static void note_result(Lowering *l, Router *r, Route *route, int k, Carried result)
{
    Cycle *cycle = r->cycle;
    Carried *known = &r->results[r->outputs[k]];
    if (known->type && known->type != result.type)
        invalid(l, "an output of its body changes its type");
    known->type = result.type;
    cycle->latest[k].type = result.codes->type;
    const Shape *shape = &result.codes->shape, *usual = usual_shape(cycle, k);
    route->results[k] = *shape;
    cycle->free_axes[k] |= shape->rank == usual->rank ? 0 : ALL_AXES;
    for (int axis = 0; axis < shape->rank; axis++) {
        Expr dim = shape->dims[axis];
        cycle->free_axes[k] |=
            (unsigned)(dim != usual->dims[axis] || (dim->symbolic && dim->last_dim >= r->first_dim)) << axis;
    }
}

/* Returns the segment that ends it. */
static const Segment *lower_route(Lowering *l, Router *r, Route *route)
{
    const Passes *p = r->p;
    Cycle *cycle = r->cycle;
    Carried *inputs = COPY_ARRAY(l->arena, Carried, p->inputs, p->state_count + p->sequence_count);
    for (int k = 0; k < p->state_count; k++) {
        route->states[k] = latest_shape(l, cycle, k, NULL);
        inputs[k].codes = in_slot(l, r, k, &route->states[k]);
    }
    route->head_dims = l->x->dims.count;
    l->dim_count = &route->head_dims;
    for (int i = p->state_count; i < p->state_count + p->sequence_count; i++)
        inputs[i].codes = pick_at(l, inputs[i].codes, 0, route->counter);
    Value counter = extent_value(l, route->counter, FUSECL_INT64);
    enter_pass(l, counter);
    lower_pass(l, p, counter, inputs);

    Value *results = NEW_ARRAY(l->arena, Value, cycle->count);
    for (int k = 0; k < cycle->count; k++) {
        Carried result = pass_output(l, p, r->outputs[k]);
        note_result(l, r, route, k, result);
        results[k] = result.codes;
    }
    Value condition = p->condition ? truth(l, lower_edge(l, p->body->outputs.at[0])) : NULL;
    return lower_store(l, &(Storing){.values = results,
                                     .count = cycle->count,
                                     .slot = cycle->slot + cycle->count,
                                     .condition = condition && !is_true(condition) ? condition : NULL});
}

/* For the present pass, which it makes. */
static const Segment *add_route(Lowering *l, Router *r)
{
    Cycle *cycle = r->cycle;
    Route *outer = l->route, *route = l->route = NEW(l->arena, Route);
    Value pass = l->pass;
    int first_slot = lower_reserve_slots(l, 0);
    route->first_dim = l->x->dims.count;
    route->counter = expr_dim(l->x, cycle->pass, TYPICAL_LENGTH);
    route->states = NEW_ARRAY(l->arena, Shape, cycle->state_count);
    route->results = NEW_ARRAY(l->arena, Shape, cycle->count);
    PUSH(l->arena, cycle->routes, route);
    const Segment *last = lower_route(l, r, route);
    route->end_dim = l->x->dims.count;
    route->sizes = NEW_ARRAY(l->arena, int64_t, route->end_dim - route->first_dim);
    lower_forget_route(l, first_slot);
    l->route = outer;
    l->pass = pass;
    return last;
}

/* ---- The run ---- */

static void run_cycle(Lowering *l, Router *r)
{
    Cycle *cycle = r->cycle;
    Trap *trap = l->arena->trap;
    const Runner *runner = &l->options->runner;
    for (cycle_run(cycle, runner, trap); !cycle->has_ended; trap->subject = cycle->node) {
        const Segment *last = add_route(l, r);
        if (!last->count && !size_at_most(cycle->trips, MAX_READ_PASSES))
            unsupported(l, "its shapes change, and it makes more passes than the limit of %d",
                        MAX_READ_PASSES);
        trap->subject = NULL;
        cycle_end_pass(cycle, cycle->routes.at[cycle->routes.count - 1], last->value, runner, trap);
        cycle_resume(cycle, runner, trap);
    }
}

Carried *cycle_passes(Lowering *l, const Passes *p)
{
    if (!l->options->runner.move || l->loop)
        unsupported(l, "its shapes change from pass to pass, which only a run can follow");
    Router r = {.p = p, .results = NEW_ARRAY(l->arena, Carried, p->state_count + p->list_count)};
    begin_cycle(l, &r);
    run_cycle(l, &r);

    Cycle *cycle = r.cycle;
    int count = CYCLE_SHAPES + cycle->count * CYCLE_SHAPE_SIZE;
    Segment *segment = NEW(l->arena, Segment);
    *segment = (Segment){.cycle = cycle,
                         .type = FUSECL_INT64,
                         .count = count,
                         .value = COPY_ARRAY(l->arena, int64_t, cycle->value, count),
                         .dims = NEW_ARRAY(l->arena, Expr, count),
                         .first_dim = l->x->dims.count};
    Expr passes = segment->dims[CYCLE_PASSES] = expr_dim(l->x, cycle->pass, TYPICAL_LENGTH);
    for (int k = 0; k < cycle->count; k++) {
        Shape shape = latest_shape(l, cycle, k, &segment->dims[CYCLE_SHAPES + k * CYCLE_SHAPE_SIZE + 1]);
        shape = k < cycle->state_count ? shape : loop_stacked_shape(passes, &shape);
        r.results[r.outputs[k]].codes = in_slot(l, &r, k, &shape);
    }
    lower_add_cycle(l, segment);
    return r.results;
}
