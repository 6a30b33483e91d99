#include "codegen/codegen.h"

#include "codegen/emitter.h"
#include "kernel/opencl.h"

#include <string.h>

/* ---- Instructions ---- */

/* The loops of the group's nest, and within them all the copies of its body. */
static void emit_group(Emitter *e, const Group *group, const Schedule *schedule)
{
    Nest *nest = e->nest = NEW(e->k->arena, Nest);
    const char *refusal = nest_apply(nest, e->x, group, schedule);
    if (refusal)
        fail(e->k->arena->trap, FUSECL_UNSUPPORTED, "internal error: a schedule is not legal: %s", refusal);
    const Block *outside = e->k->block;
    begin_group(e, group);
    open_results(e);
    Inst **sums = !group->contraction                       ? NULL
                  : group->contraction->kind == PRIM_ATTEND ? emit_attention(e)
                                                            : emit_sums(e);
    int vectors = schedule_vectors(schedule).count;
    Writes writes = {0};
    for (int copy = 0, first = e->k->block->body.count; copy < nest_copies(nest); copy++) {
        Index position = nest_position(nest, copy / vectors, expr_int(e->x, copy % vectors));
        if (sums) {
            position = index_substitute(e->x, group->inverse, &position);
            e->product = sums[copy];
        }
        if (!sums && schedule_find(schedule, CHOICE_WARM, ANY_AXIS))
            prefetch_streams(e, &position);
        collect_writes(e, &position, &writes);
        int abreast = e->is_estimate ? 0 : e->traits->abreast;
        if (abreast && copy % abreast && ((copy + 1) % abreast == 0 || copy + 1 == nest_copies(nest))) {
            kernel_interleave(e->k, first);
            first = e->k->block->body.count;
        }
    }
    if (schedule_find(schedule, CHOICE_EXCHANGE, ANY_AXIS))
        exchange_writes(e, &writes);
    emit_writes(e, &writes);
    close_blocks(e->k, outside);
}

/* ---- A loop that is one kernel ---- */

/* `only_if` is NULL, or a guard that is the same for the whole work-group. Returns the position of the next
 * group.
 */
static int emit_stage(Emitter *e, int first, bool looped, Expr only_if)
{
    const Block *outside = e->k->block;
    int next = first;
    for (; next < e->launch->groups.count && e->launch->groups.at[next]->is_looped == looped; next++) {
        const Group *group = e->launch->groups.at[next];
        if (only_if)
            open_branch(e->k, emit_guard(e, only_if));
        e->top = e->k->block;
        emit_group(e, group, &group->schedule);
        close_blocks(e->k, outside);
        if (e->member && (looped || (!first && e->launch->groups.at[next + 1]->is_looped)))
            emit_global_barrier(e->k);
    }
    return next;
}

/* The first states are copied in by the first launch, and the last are copied out by the last. */
static void emit_loop(Emitter *e, const Repeat *repeat)
{
    Exprs *x = e->x;
    Expr start = repeat->stride ? repeat->start : expr_int(x, 0);
    Expr end =
        repeat->stride ? expr_min(x, expr_add(x, start, repeat->stride), repeat->passes) : repeat->passes;
    int next = emit_stage(e, 0, false, repeat->stride ? expr_scale(x, start, -1) : NULL);
    const Block *outside = e->k->block;
    Inst *begin = emit_index(e, start);
    bind_counter(e, repeat->counter,
                 open_loop(e->k, begin, emit_index(e, end), 1, (double)expr_typical(repeat->passes)));
    next = emit_stage(e, next, true, NULL);
    close_blocks(e->k, outside);
    emit_stage(e, next, false, repeat->stride ? expr_sub(x, end, repeat->passes) : NULL);
}

/* ---- Kernels ---- */

static Emitter begin_kernel(const Generator *generator, Exprs *x, Arena *scratch, const Launch *launch)
{
    return (Emitter){.k = kernel_create(scratch),
                     .x = x,
                     .target = generator->target,
                     .traits = generator->traits,
                     .index_type = FUSECL_INT32,
                     .earlier_checks = generator->plan->checks.count,
                     .launch = launch,
                     .group_size = 1,
                     .items = expr_int(x, 0)};
}

static Emitter emit_launch(Emitter e, Type index_type, bool generic)
{
    e.k = kernel_create(e.k->arena);
    e.index_type = index_type;
    e.generic = generic;
    e.group_size = launch_group_size(e.launch);
    if (launch_is_free(e.launch) || step_may_be_long(e.launch->step))
        open_given_range(&e);
    if (e.launch->blocks)
        open_blocks(&e);
    if (launch_loops(e.launch))
        emit_loop(&e, e.launch->repeat);
    for (int i = 0; i < e.launch->groups.count && !launch_loops(e.launch); i++)
        emit_group(&e, e.launch->groups.at[i], &e.launch->groups.at[i]->schedule);
    /* Where a branch has barriers and does not end in one, PoCL 3.1 has all work-items leave it as the first
     * does. */
    if (e.member && e.first_item)
        emit_barrier(e.k);
    close_blocks(e.k, e.k->root);
    close_checks(&e);
    e.k->group_size = e.member || e.group_size == 1 ? e.group_size : 0;
    return e;
}

/* The expressions of one kernel are made in its scratch arena, and counted among the graph's steps. */
static Exprs scratch_exprs(Exprs *outer, Arena *scratch)
{
    return (Exprs){.arena = scratch, .outer = outer, .steps = outer->steps, .max_steps = outer->max_steps};
}

Estimate estimate_group(const Generator *generator, const Launch *launch, const Group *group,
                        const Schedule *schedule)
{
    Arena *scratch = arena_child(generator->x->arena);
    Exprs x = scratch_exprs(generator->x, scratch);
    Emitter e = begin_kernel(generator, &x, scratch, &(Launch){.blocks = launch->blocks});
    e.is_estimate = true;
    e.group_size = (int)schedule_amount(schedule, CHOICE_GROUP, ANY_AXIS);
    if (launch->blocks)
        open_blocks(&e);
    emit_group(&e, group, schedule);
    e.estimate.cost = kernel_cost(e.k);
    generator->x->steps = x.steps;
    arena_free(scratch);
    return e.estimate;
}

/* ---- The step ---- */

static const char *word_for(const Prim *node)
{
    switch (node->kind) {
    case PRIM_CONTRACT: return "product";
    case PRIM_REDUCE:
        return node->op == OP_ADD   ? "sum"
               : node->op == OP_MUL ? "prod"
               : node->op == OP_MIN ? "least"
                                    : "greatest";
    case PRIM_MAP: return op_checks(node->op) ? NULL : op_info(node->op)->name;
    default: return node->kind == PRIM_VIEW && node->input_count > 1 ? "gather" : NULL;
    }
}

/* The first few kinds of thing that the kernel computes. */
static const char *title_of(Arena *arena, const Launch *launch)
{
    enum { MAX_TITLE = 24 };
    Text title = {.arena = arena};
    Group *const *first = launch->groups.at;
    while (launch_loops(launch) && !(*first)->is_looped)
        first++;
    const Group *group = *first;
    if (group->contraction && group->contraction->kind == PRIM_ATTEND)
        return "attention";
    text_add(&title, launch_loops(launch) ? "loop" : "");
    for (int i = group->members.count - 1; i >= 0 && title.length < MAX_TITLE; i--) {
        const char *word = word_for(group->members.at[i]);
        if (word && !strstr(text_string(&title), word))
            text_printf(&title, "%s%s", title.length ? "_" : "", word);
    }
    return title.length ? text_string(&title) : "copy";
}

static int count_arguments(const Kernel *k)
{
    int count = 0;
    for (int i = 0; i < k->memories.count; i++)
        count += memory_is_argument(k->memories.at[i]);
    for (int i = 0; i < k->sizes.count; i++)
        count += k->sizes.at[i]->uses > 0;
    return count;
}

static void list_arguments(Arena *arena, Step *step, const Kernel *k)
{
    for (int i = 0; i < k->memories.count; i++) {
        const Memory *memory = k->memories.at[i];
        if (memory_is_argument(memory) && memory->buffer)
            PUSH(arena, step->arguments,
                 (Argument){.buffer = memory->buffer,
                            .written = memory->last_store != NULL,
                            .image = memory->space == SPACE_IMAGE});
    }
    for (int i = 0; i < k->sizes.count; i++)
        if (k->sizes.at[i]->uses && k->sizes.at[i]->size)
            PUSH(arena, step->sizes, k->sizes.at[i]->size);
}

static bool is_made_from(const Prim *node, const Prim *source, int depth)
{
    bool is = node == source;
    for (int i = 0; !is && depth && node->facts.known && i < node->input_count; i++)
        is = is_made_from(node->inputs[i], source, depth - 1);
    return is;
}

/* What a gather or a slice takes from a table, or else all that is loaded. */
static const Prim *part_loaded(const Group *group, const Load *load)
{
    enum { DECODING = 10 }; /* the most nodes from a table's codes to its values */
    double whole = shape_typical(&load->node->shape);
    for (int i = 0; load->node->facts.known && !load->in_product && i < group->members.count; i++) {
        const Prim *view = group->members.at[i];
        if (view->kind == PRIM_VIEW && shape_typical(&view->shape) < whole &&
            is_made_from(view->inputs[0], load->node, DECODING))
            return view;
    }
    return load->node;
}

static void add_part(Arena *arena, Step *step, const Prim *node, const Buffer *buffer)
{
    for (int i = 0; i < step->arguments.count; i++)
        if (step->arguments.at[i].buffer == buffer)
            PUSH(arena, step->arguments.at[i].parts, &node->shape);
}

static Result result_at(const Step *step, const Prim *node, const Place *place)
{
    int argument = step->arguments.count - 1;
    while (argument >= 0 && step->arguments.at[argument].buffer != place->buffer)
        argument--;
    return (Result){node, argument, place->address};
}

/* What a loop's kernel copies is overwritten by its passes, so there is nothing of that to verify. */
static void list_traffic(Arena *arena, Step *step, const Launch *launch, const Group *group)
{
    bool lasts = !launch_loops(launch) || group->is_looped;
    for (const Load *load = group->loads.at; load < group->loads.at + group->loads.count; load++) {
        Result given = result_at(step, load->node, &load->place);
        add_part(arena, step, part_loaded(group, load), load->place.buffer);
        if (lasts && given.argument >= 0 && prim_is_given(load->node))
            PUSH(arena, step->given, given);
    }
    for (const Store *store = group->stores.at; store < group->stores.at + group->stores.count; store++) {
        Result result = result_at(step, store->node, &store->place);
        add_part(arena, step, store->node, store->place.buffer);
        if (lasts && result.argument >= 0)
            PUSH(arena, step->results, result);
    }
}

/* A kernel that runs once takes longer to compile than to run, so it is made to serve many shapes if it can.
 */
const Kernel *generate_kernel(const Generator *generator, Arena *scratch, const Launch *launch)
{
    Arena *arena = generator->arena;
    Step *step = launch->step;
    step->watchdog = generator->traits->watchdog;
    Exprs x = scratch_exprs(generator->x, scratch);
    Emitter blank = begin_kernel(generator, &x, scratch, launch),
            e = emit_launch(blank, FUSECL_INT32, launch->at_load);
    if ((e.generic && !indices_are_narrow(&e)) || count_arguments(e.k) > generator->target->max_arguments) {
        blank.few_sizes = true;
        e = emit_launch(blank, FUSECL_INT32, false);
    }
    if (!indices_are_narrow(&e)) {
        if (!generator->target->has_int64)
            fail(arena->trap, FUSECL_UNSUPPORTED, "a tensor needs 64-bit indices, which this device lacks");
        e = emit_launch(blank, FUSECL_INT64, false);
    }
    generator->x->steps = x.steps;

    bool for_convoy = generator->convoys && !launch->at_load && count_arguments(e.k) <= CONVOY_BUFFERS;
    kernel_write(e.k, &generator->traits->dialect, title_of(scratch, launch), for_convoy, arena, step);
    list_arguments(arena, step, e.k);
    for (int g = 0; g < launch->groups.count; g++)
        list_traffic(arena, step, launch, launch->groups.at[g]);
    list_checks(&e, arena, generator->plan);
    step->checks = e.alarm;
    step->counts = kernel_count(e.k);
    step->wide = e.index_type == FUSECL_INT64;
    step->items = e.items;
    step->ranged = e.first_item;
    step->group_size = e.group_size;
    step->cooperative = e.member;
    return e.k;
}
