/* Checks a run's inputs against the model's declarations, and binds the free dimensions. */
#include "lower/operator.h"

/* Exporters reuse a name for sizes that differ, so that is no error: each size is a dimension of its own. */
static Expr free_dim(Lowering *l, Table *named, const char *name, int64_t size)
{
    if (!name)
        return new_dim(l, size);
    uint64_t key = hash_mix(hash_string(name), (uint64_t)size);
    Expr dim = table_find(named, key, NULL, NULL);
    if (!dim) {
        dim = new_dim(l, size);
        table_add(l->arena, named, key, (void *)dim);
    }
    return dim;
}

static const char *dim_name(const fusecl_value_info *info, int axis)
{
    return info->rank >= 0 && info->dim_names ? info->dim_names[axis] : NULL;
}

static const char *describe_declaration(Arena *arena, const fusecl_value_info *info)
{
    Text text = {.arena = arena};
    text_printf(&text, "%s%s", info->type ? fusecl_type_name(info->type) : "", info->rank < 0 ? "" : "[");
    for (int axis = 0; axis < info->rank; axis++)
        if (info->dims[axis] >= 0)
            text_printf(&text, "%s%" PRId64, axis ? "," : "", info->dims[axis]);
        else
            text_printf(&text, "%s%s", axis ? "," : "", dim_name(info, axis) ? dim_name(info, axis) : "?");
    text_printf(&text, "%s", info->rank < 0 ? "" : "]");
    return text_string(&text);
}

static bool suits(const InputType *given, const fusecl_value_info *info)
{
    bool same = (!info->type || info->type == given->type) && (info->rank < 0 || info->rank == given->rank);
    for (int axis = 0; same && axis < info->rank; axis++)
        same = info->dims[axis] < 0 || info->dims[axis] == given->dims[axis];
    return same;
}

static void lower_input(Lowering *l, Table *dims, int number, const Edge *edge)
{
    const InputType *given = &l->options->inputs[number];
    const fusecl_value_info *info = &edge->info;
    if (!given->type && edge->constant)
        return;
    if (!given->type)
        fail(l->arena->trap, FUSECL_INVALID_ARGUMENT, "it is missing, and has no default");
    if (!suits(given, info))
        fail(l->arena->trap, FUSECL_INVALID_ARGUMENT, "the model wants %s, but was given %s",
             describe_declaration(l->arena, info),
             dims_describe(l->arena, given->type, given->rank, given->dims));
    Shape shape = shape_of(l->x, given->rank, given->dims);
    for (int axis = 0; axis < shape.rank; axis++)
        if (info->rank < 0 || info->dims[axis] < 0)
            shape.dims[axis] = free_dim(l, dims, dim_name(info, axis), given->dims[axis]);
    Shape stored = shape;
    Type type = stored_type(l, given->type, &stored);
    edge_assign(l, edge, unpack(l, ir_input(l->ir, number, type, &stored), given->type, &shape), given->type);
}

void lower_inputs(Lowering *l)
{
    Trap *trap = l->arena->trap;
    const char *outer_subject = trap->subject;
    Table dims = {0};
    for (int number = 0; number < l->model->graph.inputs.count; number++) {
        const Edge *edge = l->model->graph.inputs.at[number];
        trap->subject = arena_printf(l->arena, "input '%s'", edge->info.name);
        lower_input(l, &dims, number, edge);
    }
    trap->subject = outer_subject;
}
