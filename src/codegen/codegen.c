#include "codegen/codegen.h"

#include "base/arith.h"
#include "codegen/emitter.h"

#include <string.h>

static const char *word_for(const Prim *node)
{
    switch (node->kind) {
    case PRIM_CONTRACT: return node->transform ? "transform" : "product";
    case PRIM_REDUCE:
        return node->op == OP_ADD   ? "sum"
               : node->op == OP_MUL ? "prod"
               : node->op == OP_MIN ? "least"
                                    : "greatest";
    case PRIM_MAP: return op_info(node->op)->name;
    default: return node->kind == PRIM_VIEW && node->input_count > 1 ? "gather" : NULL;
    }
}

/* The first few kinds of thing that the kernel computes. */
static const char *title_of(Arena *arena, const Group *group)
{
    enum { MAX_TITLE = 24 };
    Text title = {.arena = arena};
    for (int i = group->members.count - 1; i >= 0 && title.length < MAX_TITLE; i--) {
        const char *word = word_for(group->members.at[i]);
        if (word && !strstr(text_string(&title), word))
            text_printf(&title, "%s%s", title.length ? "_" : "", word);
    }
    return title.length ? text_string(&title) : "copy";
}

static const char *attributes_of(Arena *arena, const Schedule *schedule, bool cooperative)
{
    const char *size =
        arena_printf(arena, "__attribute__((reqd_work_group_size(%d, 1, 1)))\n", schedule->group_size);
    return arena_printf(arena, "%s%s", schedule->group_size == 1 || cooperative ? size : "",
                        schedule->wide_registers ? "__attribute__((min_vector_width(512)))\n" : "");
}

static void count_bytes(Step *step, const Prim *node, const Buffer *buffer)
{
    for (Argument *argument = step->arguments.at; argument < step->arguments.at + step->arguments.count;
         argument++)
        if (argument->buffer == buffer)
            argument->bytes =
                min64(buffer->bytes,
                      saturating_add(argument->bytes, type_bytes(buffer->type, shape_count(&node->shape))));
}

static bool rounds_quotient(const Group *group)
{
    bool divides = false, rounds = false;
    for (int i = 0; i < group->members.count; i++) {
        const Prim *node = group->members.at[i];
        bool is_float_map = node->kind == PRIM_MAP && type_is_float(node->type);
        divides |= is_float_map && node->op == OP_DIV;
        rounds |= is_float_map && (node->op == OP_RINT || node->op == OP_FLOOR || node->op == OP_CEIL);
    }
    return divides && rounds;
}

static void list_result(Arena *arena, Step *step, const Store *store)
{
    for (int i = 0; i < step->arguments.count; i++)
        if (step->arguments.at[i].buffer == store->place.buffer)
            PUSH(arena, step->results, (Result){store->node, i, store->place.address});
}

static Emitter emit_groups(Emitter e, Arena *scratch, const Launch *launch, Type index_type)
{
    e.k = kernel_create(scratch);
    e.index_type = index_type;
    if (launch->blocks)
        open_blocks(&e, launch->blocks);
    for (int i = 0; i < launch->groups.count; i++) {
        begin_group(&e, launch->groups.at[i]);
        const Prim *anchor = e.group->contraction;
        (!anchor ? emit_pointwise : anchor->transform ? emit_transform : emit_contraction)(&e);
        close_blocks(e.k, e.k->root);
    }
    return e;
}

static int count_arguments(const Kernel *k)
{
    int count = 0;
    for (int i = 0; i < k->parameters.count; i++)
        count += k->parameters.at[i]->name->uses > 0;
    return count;
}

void generate_kernel(Arena *arena, const Launch *launch, const Schedule *schedule, const Target *target,
                     Exprs *x)
{
    Arena *scratch = arena_child(arena);
    Exprs own = {.arena = scratch, .outer = x, .steps = x->steps, .max_steps = x->max_steps};
    Emitter blank = {.x = &own,
                     .schedule = schedule,
                     .target = target,
                     .items = expr_int(x, 0),
                     .runs_once = launch->step->at_load,
                     .generic = launch->step->at_load,
                     .shared = (launch->groups.count > 1 && !launch->blocks) || schedule->group_size > 1};
    Emitter e = emit_groups(blank, scratch, launch, FUSECL_INT32);
    if (e.generic && (e.overflowed || count_arguments(e.k) > target->max_arguments)) {
        blank.generic = false;
        e = emit_groups(blank, scratch, launch, FUSECL_INT32);
    }
    if (e.overflowed && !target->has_int64)
        fail(arena->trap, FUSECL_UNSUPPORTED, "a tensor needs 64-bit indices, which this device lacks");
    if (e.overflowed)
        e = emit_groups(blank, scratch, launch, FUSECL_INT64);

    Step *step = launch->step;
    step->cooperative = e.member;
    kernel_print(e.k, title_of(scratch, launch->groups.at[0]),
                 attributes_of(scratch, schedule, step->cooperative), arena, step);
    step->wide = e.index_type == FUSECL_INT64;
    step->items = e.items->value;
    step->tile_key = launch->groups.at[0]->tile && !launch->blocks ? launch->groups.at[0]->tile->key : 0;
    step->group_size = schedule->group_size;
    for (int g = 0; g < launch->groups.count; g++) {
        const Group *group = launch->groups.at[g];
        step->rounds_quotient |= rounds_quotient(group);
        for (int i = 0; i < group->loads.count; i++)
            count_bytes(step, group->loads.at[i].node, group->loads.at[i].place.buffer);
        for (int i = 0; i < group->stores.count; i++) {
            count_bytes(step, group->stores.at[i].node, group->stores.at[i].place.buffer);
            list_result(arena, step, &group->stores.at[i]);
        }
    }
    x->steps = own.steps;
    arena_free(scratch);
}
