/* The body of a Loop or a Scan as a loop: it is lowered once, on placeholders. */
#include "lower/loop.h"

enum { MAX_PASSES = 100000000 };

Carried carried(Lowering *l, const Edge *edge)
{
    if (!edge)
        invalid(l, "an input is missing");
    return (Carried){lower_edge(l, edge), edge_type(l, edge)};
}

bool varies_by_pass(Lowering *l, Value x)
{
    return l->loop && loop_varies(l->loop, x);
}

Value truth(Lowering *l, Value condition)
{
    if (condition->type != FUSECL_BOOL || !shape_is_single(&condition->shape))
        invalid(l, "the condition is %s, but must be one bool", describe(l, condition));
    return reshape(l, condition, &(Shape){0});
}

bool holds(Lowering *l, Value condition)
{
    return size_fix(extent_at(l, truth(l, condition), 0));
}

static void check_passes(Lowering *l, Expr passes)
{
    if (!size_at_most(passes, MAX_PASSES))
        unsupported(l, "it makes more passes than the limit of %d", MAX_PASSES);
}

Draft *begin_loop(Lowering *l, Expr passes)
{
    check_passes(l, passes);
    return loop_begin(l->ir, passes);
}

bool is_true(Value condition)
{
    Scalar value;
    return prim_is_literal(condition, &value) && value.i;
}

bool is_wanted(Lowering *l, const Passes *p, int k)
{
    return k < p->state_count || wants_output(l, p->node, k);
}

/* ---- One pass ---- */

void enter_pass(Lowering *l, Value counter)
{
    enum { PRIME = 1000003 };
    l->pass = l->pass ? add(l, times(l, l->pass, PRIME), counter) : counter;
}

void lower_pass(Lowering *l, const Passes *p, Value counter, const Carried *inputs)
{
    Edge *const *edges = p->body->inputs.at;
    lower_count_work(l, 1);
    if (p->is_loop) {
        Value going = scalar(l, FUSECL_BOOL, 1);
        edge_assign(l, *edges++, counter, FUSECL_INT64);
        edge_assign(l, *edges++, p->condition ? broadcast_like(l, going, p->condition) : going, FUSECL_BOOL);
    }
    for (int i = 0; i < p->state_count + p->sequence_count; i++)
        edge_assign(l, edges[i], inputs[i].codes, inputs[i].type);
    l->lower_graph(l, p->body);
}

Carried pass_output(Lowering *l, const Passes *p, int k)
{
    return carried(l, p->body->outputs.at[p->is_loop + k]);
}

bool attempt(Lowering *l, void (*action)(Lowering *l, void *user), void *user, Value *unread)
{
    Lowering *before = COPY_ARRAY(l->arena, Lowering, l, 1);
    Trap *outer = l->arena->trap, *trap = NEW(l->arena, Trap);
    const Origin *origin = l->ir->origin;
    l->unread = NULL;
    l->arena->trap = trap;
    trap_arm(trap, NULL);
    if (!setjmp(trap->jump))
        action(l, user);
    l->arena->trap = outer;
    l->ir->origin = origin;
    *unread = l->unread;
    l->options = before->options;
    l->row = before->row;
    l->widens = before->widens;
    l->held.count = before->held.count;
    l->loop = before->loop;
    l->pass = before->pass;
    l->active = before->active;
    l->rehearses = before->rehearses;
    if (trap->status == FUSECL_OUT_OF_MEMORY)
        fail(outer, trap->status, "out of memory");
    return trap->status == FUSECL_OK;
}

/* ---- Rounds ---- */

/* The passes that one loop makes: all of them, unless a condition decides how long the lists are. */
typedef struct Round {
    const Passes *p;
    int64_t first;   /* its first pass */
    Carried *values; /* the states and the lists: before it, and then after it */
    Value condition; /* likewise */
    Draft *loop;
    Value next_condition; /* NULL if it always holds */
} Round;

static void enter_body(Lowering *l, const Draft *loop)
{
    Value running = at_most(l, scalar_like(l, loop->pass, 0), loop->pass);
    l->active = l->active ? both(l, l->active, running) : running;
    l->loop = l->loop ? l->loop : loop;
    enter_pass(l, loop->pass);
}

static void draft_body(Lowering *l, void *user)
{
    Round *round = user;
    const Passes *p = round->p;
    Draft *loop = round->loop;
    Carried *inputs = COPY_ARRAY(l->arena, Carried, p->inputs, p->state_count + p->sequence_count);
    for (int i = 0; i < p->state_count + p->sequence_count; i++)
        inputs[i].codes = i < p->state_count ? loop_add_state(loop, round->values[i].codes)
                                             : loop_add_sequence(loop, inputs[i].codes);
    enter_body(l, loop);
    lower_pass(l, p, plus(l, loop->pass, (double)round->first), inputs);
    for (int k = 0; k < p->state_count + p->list_count; k++) {
        Carried output = pass_output(l, p, k);
        check_rank(l, rank_of(output.codes) + (k >= p->state_count));
        if (k < p->state_count && output.type != inputs[k].type)
            unsupported(l, "a state changes its type");
        if (k < p->state_count)
            loop_add_next(loop, shaped(l, output.codes, &inputs[k].codes->shape, "a state"));
        else if (is_wanted(l, p, k))
            loop_add_entry(loop, output.codes);
        round->values[k].type = output.type;
    }
    round->next_condition = p->condition ? truth(l, lower_edge(l, p->body->outputs.at[0])) : NULL;
}

/* What the body must know, and is the same in every pass, is read between attempts. */
static bool draft_round(Lowering *l, Round *round)
{
    for (Value unread;; lower_read_ahead(l, unread)) {
        round->loop = loop_begin(l->ir, round->p->trips);
        if (attempt(l, draft_body, round, &unread))
            return true;
        if (!unread || loop_varies(round->loop, unread))
            return false;
    }
}

/* For lists whose length is not known. Most loops end within one round, and later rounds grow. */
static int64_t choose_capacity(const Round *round)
{
    enum { ROOM = 1 << 20, FEWEST = 16, MOST = 1 << 14, GROWTH = 4 };
    double elements = 1;
    for (int i = 0; i < round->loop->entries.count; i++)
        elements += shape_typical(&round->loop->entries.at[i]->shape);
    return max64(GROWTH * round->first, (int64_t)fmin(fmax(ROOM / elements, FEWEST), MOST));
}

/* Two more states: the passes so far, if there are lists to cut to that length, and the condition. */
static void add_condition(Lowering *l, const Round *round)
{
    Draft *loop = round->loop;
    if (loop->entries.count) {
        loop_add_state(loop, scalar(l, FUSECL_INT64, 0));
        loop_add_next(loop, plus(l, loop->pass, 1));
    }
    loop_add_state(loop, l->active ? both(l, l->active, round->condition) : round->condition);
    loop_add_next(loop, round->next_condition);
    loop->conditional = true;
}

/* Returns whether there may be more passes. */
static bool end_round(Lowering *l, Round *round)
{
    const Passes *p = round->p;
    Draft *loop = round->loop;
    int64_t capacity = choose_capacity(round);
    if (p->condition && !(is_true(round->condition) && is_true(round->next_condition)))
        add_condition(l, round);
    else
        check_passes(l, p->trips);
    bool counts = loop->conditional && loop->entries.count;
    if (loop->conditional)
        loop->passes = expr_min(l->x, expr_offset(l->x, p->trips, -round->first),
                                number(l, counts ? capacity : MAX_READ_PASSES + 1));
    Value *results = loop_end(loop), *stacks = results + loop->states.count;
    for (int k = 0; counts && k < loop->states.count + loop->entries.count; k++)
        PUSH(l->arena, l->held, results[k]);
    Expr made = counts ? extent_at(l, results[p->state_count], 0) : loop->passes;

    for (int k = 0; k < p->state_count; k++)
        round->values[k].codes = results[k];
    for (int k = p->state_count; k < p->state_count + p->list_count; k++) {
        if (!is_wanted(l, p, k))
            continue;
        Value parts[] = {round->values[k].codes, ir_slice(l->ir, *stacks++, 0, number(l, 0), 1, made)};
        round->values[k].codes = round->first ? ir_concat(l->ir, parts, 2, 0) : parts[1];
    }
    round->condition = loop->conditional ? results[loop->states.count - 1] : NULL;
    round->first += capacity;
    bool is_full = counts && size_at_least(made, capacity);
    if (is_full && round->first > MAX_READ_PASSES)
        unsupported(l, "its condition still holds after the limit of %d passes", MAX_READ_PASSES);
    return is_full;
}

Carried *roll_passes(Lowering *l, const Passes *p)
{
    Round round = {.p = p,
                   .values = NEW_ARRAY(l->arena, Carried, p->state_count + p->list_count),
                   .condition = p->condition ? truth(l, p->condition) : NULL};
    for (int i = 0; i < p->state_count; i++)
        round.values[i] = p->inputs[i];
    int held = l->held.count;
    bool drafted;
    do
        drafted = draft_round(l, &round);
    while (drafted && end_round(l, &round));
    l->held.count = held;
    return drafted ? round.values : NULL;
}
