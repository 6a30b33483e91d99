/* A loop's body is compiled as a graph of its own, and its launches then take the place of the call:
 *
 *     copy the first states into half 0
 *     for each pass t
 *         the body: a state is read from half t mod 2, and its next value goes to the other half;
 *                   an element is read from place t of its sequence, and an entry goes to place t of its
 * stack copy the last states out
 *
 * Those are all just addresses, so nothing is moved or bound anew between passes. */
#include "ir/loop.h"
#include "passes/passes.h"

typedef struct Splicer {
    Arena *arena;
    Exprs *x;
    Plan *plan;
    const Step *call;
    const Repeat *repeat;
    Place *places; /* by the id of a buffer of the body's: where its first element is, if it has moved */
    Launch before, after;
    Launch staged_inputs, staged_outputs;
} Splicer;

static void adopt(Plan *plan, Buffer *buffer)
{
    buffer->id = plan->buffers.count;
    PUSH(plan->arena, plan->buffers, buffer);
}

/* Place `number` in a buffer of tensors of this shape. */
static Place place_in(const Splicer *s, Buffer *buffer, const Shape *shape, Expr number)
{
    return (Place){buffer, expr_mul(s->x, number, shape_volume(s->x, shape))};
}

static Place half_of(const Splicer *s, Buffer *state, const Shape *shape, Expr pass)
{
    return place_in(s, state, shape, expr_mod(s->x, pass, expr_int(s->x, 2)));
}

/* Of a dense tensor like `like`, between the places of its first element. */
static void add_copy(const Splicer *s, Launch *launch, const Buffer *like, Place from, Place to)
{
    const Shape *shape = &like->shape;
    if (shape_is_empty(shape))
        return;
    const Prim *node =
        COPY_ARRAY(s->arena, Prim, (&(Prim){.kind = PRIM_INPUT, .type = like->type, .shape = *shape}), 1);
    Index own = ir_coordinates(s->x, shape);
    Expr address = expr_flatten(s->x, shape->rank, shape->dims, own.at);
    Group *group = NEW(s->arena, Group);
    group->space = group->block = *shape;
    for (int axis = 0; axis < shape->rank; axis++)
        group->origin.at[axis] = expr_int(s->x, 0);
    PUSH(s->arena, group->loads,
         (Load){node, own, {from.buffer, expr_add(s->x, from.address, address)}, false});
    PUSH(s->arena, group->stores, (Store){node, own, {to.buffer, expr_add(s->x, to.address, address)}});
    PUSH(s->arena, group->passed, s->call->results.at[0].node);
    PUSH(s->arena, launch->groups, group);
}

static bool is_read(const Step *call, int argument)
{
    for (int i = 0; i < call->results.count; i++)
        if (call->results.at[i].argument == argument)
            return true;
    return false;
}

/* `next` is the body's output for state k. */
static Buffer *add_state(Splicer *s, int k, const Buffer *next)
{
    const Body *body = s->call->call->body;
    Buffer *state = NEW(s->arena, Buffer);
    *state = (Buffer){.kind = BUFFER_ACTIVATION,
                      .type = next->type,
                      .shape = loop_stacked_shape(expr_int(s->x, 2), &next->shape),
                      .reason = "the next pass of a loop reads it"};
    adopt(s->plan, state);

    Expr zero = expr_int(s->x, 0), made = body->conditional ? s->repeat->counter : body->passes;
    add_copy(s, &s->before, next, (Place){s->call->arguments.at[k].buffer, zero}, (Place){state, zero});
    int result = body->inputs.count + k;
    if (is_read(s->call, result))
        add_copy(s, &s->after, next, half_of(s, state, &next->shape, made),
                 (Place){s->call->arguments.at[result].buffer, zero});
    return state;
}

static Place outer_place(const Splicer *s, Buffer *const *states, const Buffer *buffer)
{
    const Body *body = s->call->call->body;
    Expr pass = s->repeat->counter;
    int k = buffer->number;
    bool is_output = buffer->kind == BUFFER_OUTPUT;
    if (k < body->state_count)
        return half_of(s, states[k], &buffer->shape, expr_offset(s->x, pass, is_output));
    bool moves = is_output || k < body->state_count + body->sequence_count;
    return place_in(s, s->call->arguments.at[is_output ? body->inputs.count + k : k].buffer, &buffer->shape,
                    moves ? pass : expr_int(s->x, 0));
}

/* A call takes whole buffers, so it gets a copy of what lies within one. */
static void bind_arguments(Splicer *s, Step *call)
{
    for (Argument *argument = call->arguments.at; argument < call->arguments.at + call->arguments.count;
         argument++) {
        Buffer *buffer = argument->buffer;
        Place *place = &s->places[buffer->id], whole = {buffer, expr_int(s->x, 0)};
        if (!place->buffer)
            continue;
        if (place->address == whole.address) {
            argument->buffer = place->buffer;
            continue;
        }
        if (buffer->kind == BUFFER_INPUT)
            add_copy(s, &s->staged_inputs, buffer, *place, whole);
        else
            add_copy(s, &s->staged_outputs, buffer, whole, *place);
        buffer->kind = BUFFER_ACTIVATION;
        buffer->reason = "a call in a loop takes whole buffers";
        place->buffer = NULL;
    }
}

static void move_place(const Splicer *s, Place *place)
{
    const Place *start = &s->places[place->buffer->id];
    if (start->buffer)
        *place = (Place){start->buffer, expr_add(s->x, start->address, place->address)};
}

static void move_places(const Splicer *s, const Launch *launch)
{
    for (int g = 0; g < launch->groups.count; g++) {
        Group *group = launch->groups.at[g];
        for (int i = 0; i < group->loads.count; i++)
            move_place(s, &group->loads.at[i].place);
        for (int i = 0; i < group->stores.count; i++)
            move_place(s, &group->stores.at[i].place);
    }
    for (int i = 0; i < launch->unchained.count; i++)
        move_places(s, &launch->unchained.at[i]);
}

/* Copies share launches, as far as a kernel's arguments go. */
static void add_copies(const Fusing *fusing, Launches *launches, const Launch *copies, const Repeat *repeat)
{
    Arena *arena = fusing->ir->arena;
    for (int g = 0; g < copies->groups.count; g++) {
        if (g % (fusing->max_buffers / 2) == 0)
            PUSH(arena, *launches, (Launch){.repeat = repeat});
        PUSH(arena, launches->at[launches->count - 1].groups, copies->groups.at[g]);
    }
}

Launches splice_body(const Fusing *fusing, Plan *plan, Step *call, Repeat *repeat, const Plan *inner,
                     Launches body)
{
    Splicer s = {.arena = plan->arena, .x = fusing->ir->exprs, .plan = plan, .call = call, .repeat = repeat};
    int state_count = call->call->body->state_count;
    Buffer **states = NEW_ARRAY(s.arena, Buffer *, state_count);
    for (int k = 0; k < state_count; k++)
        states[k] = add_state(&s, k, inner->outputs.at[k]);
    for (int k = state_count; k < inner->outputs.count; k++) { /* a stack that nobody reads has no size yet */
        Buffer *stack = call->arguments.at[call->call->body->inputs.count + k].buffer;
        if (!is_read(call, call->call->body->inputs.count + k)) {
            stack->type = inner->outputs.at[k]->type;
            stack->shape = loop_stacked_shape(repeat->passes, &inner->outputs.at[k]->shape);
        }
    }
    repeat->condition = call->call->body->conditional ? states[state_count - 1] : NULL;

    s.places = NEW_ARRAY(s.arena, Place, inner->buffers.count);
    for (int id = 0; id < inner->buffers.count; id++)
        if (inner->buffers.at[id]->kind == BUFFER_INPUT || inner->buffers.at[id]->kind == BUFFER_OUTPUT)
            s.places[id] = outer_place(&s, states, inner->buffers.at[id]);
    for (int i = 0; i < body.count; i++)
        if (!body.at[i].groups.count)
            bind_arguments(&s, body.at[i].step);
    for (int i = 0; i < body.count; i++) {
        move_places(&s, &body.at[i]);
        body.at[i].repeat = body.at[i].repeat || body.at[i].at_load ? body.at[i].repeat : repeat;
    }
    for (int id = 0; id < inner->buffers.count; id++)
        if (!s.places[id].buffer)
            adopt(plan, inner->buffers.at[id]);

    Launches launches = {0};
    add_copies(fusing, &launches, &s.before, repeat->outer);
    add_copies(fusing, &launches, &s.staged_inputs, repeat);
    for (int i = 0; i < body.count; i++)
        PUSH(s.arena, launches, body.at[i]);
    add_copies(fusing, &launches, &s.staged_outputs, repeat);
    add_copies(fusing, &launches, &s.after, repeat->outer);
    return launches;
}
