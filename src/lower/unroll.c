/* The body of a Loop or a Scan in line, once for each pass. That is for passes that are not all the same
 * graph, as when a state grows or a shape follows from the counter, and for fewer than two. A condition that
 * only the run can tell is read from the device, which cuts the graph there. */
#include "lower/loop.h"

typedef struct Unrolling {
    const Passes *p;
    Carried *inputs;    /* of the next pass */
    VEC(Carried) lists; /* what each pass has added to each */
    int count;
    int held; /* where the states begin among the values that cuts must keep */
} Unrolling;

/* So that all passes are the same kernels, what one leaves is stored, and a counter becomes an argument. */
static Carried kept(Lowering *l, Carried value)
{
    Value x = value.codes;
    if (!x->facts.known || shape_is_free(&x->shape) || shape_fix_count(&x->shape) > MAX_LIST)
        return (Carried){ir_stored(l->ir, x), value.type};
    const void *data = ir_fold(l->ir, x);
    bool is_counter = shape_is_single(&x->shape) && (x->type == FUSECL_INT32 || x->type == FUSECL_INT64);
    int64_t count = is_counter ? scalar_load(x->type, data, 0).i : -1;
    value.codes = count >= 0 && count < INT32_MAX
                      ? broadcast_like(l, extent_value(l, step_number(l, count), x->type), x)
                      : ir_constant(l->ir, x->type, &x->shape, data);
    return value;
}

static void run_pass(Lowering *l, Unrolling *u)
{
    const Passes *p = u->p;
    Expr pass = step_number(l, u->count++);
    for (int i = p->state_count; i < p->state_count + p->sequence_count; i++)
        u->inputs[i].codes = pick_at(l, p->inputs[i].codes, 0, pass);
    lower_pass(l, p, extent_value(l, pass, FUSECL_INT64), u->inputs);
    for (int i = 0; i < p->state_count; i++) {
        u->inputs[i] = kept(l, pass_output(l, p, i));
        l->held.at[u->held + i] = u->inputs[i].codes;
    }
    for (int k = 0; k < p->list_count; k++) {
        Carried entry = kept(l, pass_output(l, p, p->state_count + k));
        PUSH(l->arena, u->lists, entry);
        PUSH(l->arena, l->held, entry.codes);
    }
}

/* With no passes, the body is lowered for the types and shapes of its outputs alone. It may fail on the very
 * data that it was not meant to see, such as an empty tensor. */
static void rehearse_pass(Lowering *l, void *user)
{
    const Unrolling *u = user;
    const Passes *p = u->p;
    LowerOptions *options = COPY_ARRAY(l->arena, LowerOptions, l->options, 1);
    options->read = NULL;
    l->options = options;
    l->rehearses = true;
    for (int i = p->state_count; i < p->state_count + p->sequence_count; i++)
        u->inputs[i].codes = ir_reduce(l->ir, OP_MAX, p->inputs[i].codes, 1);
    lower_pass(l, p, scalar(l, FUSECL_INT64, 0), u->inputs);
}

/* An entry that has the declared type and shape. A free dimension is zero. */
static Carried declared_entry(Lowering *l, const Edge *edge)
{
    const fusecl_value_info *info = &edge->info;
    if (!info->type)
        unsupported(l, "it makes no passes, and the body does not declare the type of '%s'", info->name);
    Shape shape = {0};
    for (int i = 0; i < info->rank; i++)
        append_dim(l, &shape, number(l, max64(info->dims[i], 0)));
    Value none = constant(l, &(HostTensor){info->type, 1, (int64_t[]){0}, 0, NULL});
    return (Carried){ir_fill(l->ir, none->type, &shape, (Scalar){0}), info->type};
}

static Carried empty_list(Lowering *l, const Passes *p, int k, bool rehearsed)
{
    Carried list = rehearsed ? pass_output(l, p, k) : declared_entry(l, p->body->outputs.at[p->is_loop + k]);
    list.codes = slice(l, insert_axes(l, list.codes, 1), 0, 0, 0);
    return list;
}

static Carried stacked_list(Lowering *l, const Unrolling *u, int k)
{
    const Carried *first = &u->lists.at[k];
    Value *entries = NEW_ARRAY(l->arena, Value, u->count);
    for (int i = 0; i < u->count; i++)
        entries[i] = shaped(l, first[i * u->p->list_count].codes, &first->codes->shape, "a scan output");
    return (Carried){stack(l, entries, u->count, 0), first->type};
}

Carried *unroll_passes(Lowering *l, const Passes *p)
{
    Unrolling u = {.p = p,
                   .inputs = COPY_ARRAY(l->arena, Carried, p->inputs, p->state_count + p->sequence_count),
                   .held = l->held.count};
    for (int i = 0; i < p->state_count; i++)
        PUSH(l->arena, l->held, scalar(l, FUSECL_BOOL, 0));
    int64_t trips = size_fix(p->trips);
    for (Value going = p->condition; u.count < trips && (!going || holds(l, going));) {
        run_pass(l, &u);
        going = going ? lower_edge(l, p->body->outputs.at[0]) : NULL;
    }
    l->held.count = u.held;

    bool rehearsed = !u.count && p->list_count && attempt(l, rehearse_pass, &u, &(Value){NULL});
    Carried *results = NEW_ARRAY(l->arena, Carried, p->state_count + p->list_count);
    for (int k = 0; k < p->state_count + p->list_count; k++)
        results[k] = k < p->state_count ? u.inputs[k]
                     : u.count          ? stacked_list(l, &u, k - p->state_count)
                                        : empty_list(l, p, k, rehearsed);
    return results;
}
