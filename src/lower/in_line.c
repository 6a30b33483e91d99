/* The body of a Loop or a Scan in line, once for each of a few passes. A condition that only the run can tell
 * is read from the device, which cuts the graph there. */
#include "lower/loop.h"

/* With no passes, the body is lowered for the types and shapes of its outputs alone. It may fail on the very
 * data that it was not meant to see, such as an empty tensor. */
static void rehearse_pass(Lowering *l, void *user)
{
    const Passes *p = user;
    LowerOptions *options = COPY_ARRAY(l->arena, LowerOptions, l->options, 1);
    options->runner = (Runner){0};
    l->options = options;
    l->rehearses = true;
    Carried *inputs = COPY_ARRAY(l->arena, Carried, p->inputs, p->state_count + p->sequence_count);
    for (int i = p->state_count; i < p->state_count + p->sequence_count; i++)
        inputs[i].codes = ir_reduce(l->ir, OP_MAX, inputs[i].codes, 1);
    lower_pass(l, p, scalar(l, FUSECL_INT64, 0), inputs);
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

/* `entries` has those of the other lists in between. */
static Carried stacked_list(Lowering *l, const Passes *p, const Carried *entries, int count)
{
    Value *pieces = NEW_ARRAY(l->arena, Value, count);
    for (int i = 0; i < count; i++)
        pieces[i] = shaped(l, entries[i * p->list_count].codes, &entries->codes->shape, "a scan output");
    return (Carried){stack(l, pieces, count, 0), entries->type};
}

Carried *in_line_passes(Lowering *l, const Passes *p)
{
    Carried *inputs = COPY_ARRAY(l->arena, Carried, p->inputs, p->state_count + p->sequence_count);
    int count = 0, trips = (int)size_fix(p->trips);
    Carried *entries = NEW_ARRAY(l->arena, Carried, trips * p->list_count);
    for (Value going = p->condition; count < trips && (!going || holds(l, going)); count++) {
        for (int i = p->state_count; i < p->state_count + p->sequence_count; i++)
            inputs[i].codes = pick(l, p->inputs[i].codes, 0, count);
        lower_pass(l, p, scalar(l, FUSECL_INT64, count), inputs);
        for (int k = 0; k < p->state_count; k++)
            inputs[k] = pass_output(l, p, k);
        for (int k = 0; k < p->list_count; k++)
            entries[count * p->list_count + k] = pass_output(l, p, p->state_count + k);
        going = going ? lower_edge(l, p->body->outputs.at[0]) : NULL;
    }

    bool rehearsed = !count && p->list_count && attempt(l, rehearse_pass, (Passes *)p, &(Value){NULL});
    Carried *results = NEW_ARRAY(l->arena, Carried, p->state_count + p->list_count);
    for (int k = 0; k < p->state_count + p->list_count; k++)
        results[k] = k < p->state_count ? inputs[k]
                     : count            ? stacked_list(l, p, &entries[k - p->state_count], count)
                                        : empty_list(l, p, k, rehearsed);
    return results;
}
