#include "engine/rehearsal.h"

#include "base/arith.h"

#include <inttypes.h>
#include <string.h>

enum { UNKNOWN = -1 };

static const fusecl_value_info *declaration(const Rehearsal *r, int input)
{
    return &r->graph->inputs.at[input]->info;
}

static const char *name_of(const Rehearsal *r, int input, int axis)
{
    const fusecl_value_info *info = declaration(r, input);
    return axis < info->rank && info->dim_names ? info->dim_names[axis] : NULL;
}

static bool is_same_name(const char *a, const char *b)
{
    return a && b && !strcmp(a, b);
}

/* ---- Types ---- */

static void take_example(Rehearsal *r, Arena *arena, int input, Tensor *example)
{
    InputType *type = &r->types[input];
    *type = (InputType){.type = example->info.type, .rank = example->info.rank};
    memcpy(type->dims, example->dims, sizeof type->dims);
    tensor_set_access(example, arena->trap, ACCESS_READ);
    r->examples[input].arena = arena;
    if (example->info.bytes)
        text_append(&r->examples[input], example->mapped, example->info.bytes);
}

/* `axes` is how many the ranges speak of. */
static void take_declaration(Rehearsal *r, Trap *trap, int input, int axes)
{
    const fusecl_value_info *info = declaration(r, input);
    if (info->has_default && !axes)
        return;
    if (!info->type || (info->rank < 0 && !axes) || info->rank > MAX_TENSOR_RANK)
        fail(trap, FUSECL_INVALID_ARGUMENT,
             "input '%.1000s' needs an example, since the model does not declare its %s", info->name,
             info->type ? "shape" : "type");
    InputType *type = &r->types[input];
    *type = (InputType){.type = info->type, .rank = info->rank < 0 ? axes : info->rank};
    for (int axis = 0; axis < type->rank; axis++)
        type->dims[axis] = info->rank < 0 || info->dims[axis] < 0 ? UNKNOWN : info->dims[axis];
}

/* ---- Ranges ---- */

static void check_range(const Rehearsal *r, Trap *trap, const fusecl_range *range)
{
    if (range->input >= (size_t)r->graph->inputs.count)
        fail(trap, FUSECL_INVALID_ARGUMENT, "a range is for input %zu, and the model has %d", range->input,
             r->graph->inputs.count);
    const char *name = declaration(r, (int)range->input)->name;
    if (range->axis < 0 || range->axis >= MAX_TENSOR_RANK)
        fail(trap, FUSECL_INVALID_ARGUMENT, "input '%.1000s' has no dimension %d", name, range->axis);
    if (range->least < 0 || range->most < range->least || range->step < 0)
        fail(trap, FUSECL_INVALID_ARGUMENT,
             "input '%.1000s': dimension %d cannot go from %" PRId64 " to %" PRId64 " in steps of %" PRId64,
             name, range->axis, range->least, range->most, range->step ? range->step : 1);
}

static bool is_swept(const Rehearsal *r, const int64_t *dim)
{
    for (int s = 0; s < r->sweeps.count; s++)
        for (int d = 0; d < r->sweeps.at[s].dims.count; d++)
            if (r->sweeps.at[s].dims.at[d] == dim)
                return true;
    return false;
}

static void add_range(Rehearsal *r, Arena *arena, const fusecl_range *range)
{
    int input = (int)range->input, s = 0;
    int64_t *dim = &r->types[input].dims[range->axis], step = range->step ? range->step : 1;
    if (range->axis >= r->types[input].rank || is_swept(r, dim))
        fail(arena->trap, FUSECL_INVALID_ARGUMENT, "input '%.1000s' has %s dimension %d",
             declaration(r, input)->name, is_swept(r, dim) ? "two ranges for" : "no", range->axis);
    Sweep sweep = {.least = range->least,
                   .step = step,
                   .last = (range->most - range->least) / step,
                   .name = name_of(r, input, range->axis)};
    for (const Sweep *known; s < r->sweeps.count && (known = &r->sweeps.at[s]); s++)
        if (is_same_name(known->name, sweep.name) && known->least == sweep.least && known->step == step &&
            known->last == sweep.last)
            break;
    if (s == r->sweeps.count)
        PUSH(arena, r->sweeps, sweep);
    PUSH(arena, r->sweeps.at[s].dims, dim);
}

static int64_t find_named_size(const Rehearsal *r, const char *name)
{
    for (int i = 0; i < r->graph->inputs.count; i++)
        for (int axis = 0; axis < r->types[i].rank; axis++)
            if (is_same_name(name_of(r, i, axis), name) && r->types[i].dims[axis] != UNKNOWN)
                return r->types[i].dims[axis];
    return UNKNOWN;
}

/* A dimension without a range takes that of its name, or else its example's size, or else its name's. */
static void settle_dim(Rehearsal *r, Arena *arena, int input, int axis)
{
    int64_t *dim = &r->types[input].dims[axis];
    const char *name = name_of(r, input, axis);
    for (int s = 0; s < r->sweeps.count; s++)
        if (is_same_name(r->sweeps.at[s].name, name)) {
            PUSH(arena, r->sweeps.at[s].dims, dim);
            return;
        }
    if (*dim == UNKNOWN && (*dim = find_named_size(r, name)) == UNKNOWN)
        fail(arena->trap, FUSECL_INVALID_ARGUMENT,
             "input '%.1000s': dimension %d is free, so it needs a size, a range or an example",
             declaration(r, input)->name, axis);
}

Rehearsal rehearsal_create(Arena *arena, const Request *request, Tensor *const *examples,
                           size_t example_count, const fusecl_range *ranges, size_t range_count)
{
    int count = request->graph->inputs.count, *axes = NEW_ARRAY(arena, int, count);
    Rehearsal r = {.graph = request->graph,
                   .types = NEW_ARRAY(arena, InputType, count),
                   .examples = NEW_ARRAY(arena, Text, count),
                   .inputs = NEW_ARRAY(arena, Tensor *, count)};
    request_check_inputs(request, examples, example_count);
    for (size_t k = 0; k < range_count; k++) {
        check_range(&r, arena->trap, &ranges[k]);
        axes[ranges[k].input] = (int)max64(axes[ranges[k].input], ranges[k].axis + 1);
    }
    for (int i = 0; i < count; i++) {
        if (examples && (size_t)i < example_count && examples[i])
            take_example(&r, arena, i, examples[i]);
        else
            take_declaration(&r, arena->trap, i, axes[i]);
        r.inputs[i] = r.types[i].type ? request_spare_tensor(request, arena) : NULL;
    }
    for (size_t k = 0; k < range_count; k++)
        add_range(&r, arena, &ranges[k]);
    for (int i = 0; i < count; i++)
        for (int axis = 0; axis < r.types[i].rank; axis++)
            if (!is_swept(&r, &r.types[i].dims[axis]))
                settle_dim(&r, arena, i, axis);
    return r;
}

/* ---- Requests ---- */

void sweep_choose(const Sweep *sweep, int64_t number)
{
    for (int d = 0; d < sweep->dims.count; d++)
        *sweep->dims.at[d] = sweep->least + number * sweep->step;
}

static void repeat(char *to, size_t bytes, const Text *example)
{
    if (!example->length)
        memset(to, 0, bytes);
    for (size_t at = 0; example->length && at < bytes; at += example->length)
        memcpy(to + at, example->chars, bytes - at < example->length ? bytes - at : example->length);
}

void rehearsal_fill(const Rehearsal *r, Trap *trap)
{
    for (int i = 0; i < r->graph->inputs.count; i++) {
        Tensor *tensor = r->inputs[i];
        if (!tensor)
            continue;
        tensor_reuse(tensor, trap, r->types[i].type, r->types[i].rank, r->types[i].dims);
        tensor_set_access(tensor, trap, ACCESS_WRITE);
        if (tensor->info.bytes)
            repeat(tensor->mapped, tensor->info.bytes, &r->examples[i]);
    }
}
