/* Checks a run's inputs against the model's declarations, and binds the free dimensions. */
#include "lower/operator.h"

static const char *dim_name(const fusecl_value_info *info, int axis)
{
    return info->rank >= 0 && info->dim_names ? info->dim_names[axis] : NULL;
}

static bool is_free(const fusecl_value_info *info, int axis)
{
    return info->rank < 0 || info->dims[axis] < 0;
}

/* What schedules take a free dimension to be. It follows from the declaration alone, so that the kernels are
 * the same whichever request comes first. A batch is mostly of one, unless its items are tiny, as points are.
 */
static int64_t typical_size(const fusecl_value_info *info, const InputType *given, int axis)
{
    enum { TINY = 64, SIDE = 384, SAMPLES = 16384 };
    int64_t others = 1; /* the elements along its other axes, but for the first */
    for (int other = 1; other < given->rank; other++)
        if (other != axis)
            others = saturating_mul(others, is_free(info, other) ? TYPICAL_LENGTH : given->dims[other]);
    const char *name = dim_name(info, axis);
    if (axis ? name && strstr(name, "batch") : others >= TINY || (name && strstr(name, "batch")))
        return 1;
    return !type_is_float(given->type) ? TYPICAL_LENGTH : others == 1 ? SAMPLES : SIDE;
}

/* Inputs share a dimension by its name. Exporters reuse a name for sizes that differ, so that is no error,
 * and two axes of one input are never the same dimension. */
static Expr free_dim(Lowering *l, Table *named, const fusecl_value_info *info, const InputType *given,
                     int axis)
{
    const char *name = dim_name(info, axis);
    uint64_t key = name ? hash_mix(hash_string(name), (uint64_t)given->dims[axis]) : 0;
    for (int earlier = 0; name && earlier < axis; earlier++)
        key += dim_name(info, earlier) && !strcmp(dim_name(info, earlier), name);
    Expr dim = name ? table_find(named, key, NULL, NULL) : NULL;
    if (dim)
        return dim;
    dim = expr_dim(l->x, given->dims[axis], typical_size(info, given, axis));
    if (name)
        table_add(l->arena, named, key, (void *)dim);
    return dim;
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
        if (is_free(info, axis))
            shape.dims[axis] = free_dim(l, dims, info, given, axis);
    l->signature->inputs[number] = (Declared){given->type, shape};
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
    l->signature->input_dims = l->x->dims.count;
    l->dim_count = &l->signature->input_dims;
    trap->subject = outer_subject;
}

Value lower_redeclared(Lowering *l, Value x, const Shape *shape)
{
    bool is_input = x->kind == PRIM_INPUT && x->number >= 0 && x->number < lower_run_slot(l->model);
    return is_input ? ir_input(l->ir, x->number, x->type, shape) : reshape(l, x, shape);
}
