/* The loops over a group's results, and how work-items divide them. */
#include "codegen/emitter.h"

static Expr turns_of(Exprs *x, const Loop *loops, int count)
{
    Expr total = expr_int(x, 1);
    for (int i = 0; i < count; i++)
        total = expr_mul(x, total, loops[i].turns);
    return total;
}

/* Gives the loops the turns that one position among them all stands for. */
static void set_turns(Exprs *x, Loop *loops, int count, Expr position)
{
    Expr extents[AXIS_COUNT] = {0}, turns[AXIS_COUNT];
    for (int i = 0; i < count; i++)
        extents[i] = loops[i].turns;
    expr_unflatten(x, count, extents, position, turns);
    for (int i = 0; i < count; i++)
        loops[i].turn = turns[i];
}

/* Turns become variables of their own, so that the indices built on them stay short. */
static void name_turns(Emitter *e, Loop *loops, int count)
{
    for (int i = 0; i < count; i++)
        loops[i].turn = bind_var(e, emit_index(e, loops[i].turn), loops[i].turns);
}

/* Mesa unrolls any short loop whose turns it can count, whatever it is told, and then runs out of registers.
 * Intel's compiler makes a longer loop of one that it can count. So a rolled loop's end is an argument. */
static Expr open_turns(Emitter *e, Expr extent, Expr first, int team, bool rolled)
{
    if (team == 1 && expr_is(extent, 1))
        return first;
    Inst *begin = emit_index(e, first), *end = emit_index(e, extent);
    if (rolled && end->constant && !e->few_sizes)
        end = kernel_add_size(e->k, e->index_type, extent);
    Inst *counter = open_loop(e->k, begin, end, team, (double)expr_typical(extent) / team);
    e->k->block->rolled = rolled;
    return bind_var(e, counter, extent);
}

Expr open_counter(Emitter *e, Expr extent, int team)
{
    return open_turns(e, extent, place_in_team(e, team), team, false);
}

Expr open_rolled_counter(Emitter *e, Expr extent, int team)
{
    return open_turns(e, extent, place_in_team(e, team), team, true);
}

Expr open_shared_counter(Emitter *e, Expr extent, Expr place, int team)
{
    return open_turns(e, extent, place, team, false);
}

/* ---- Ranges that are arguments ---- */

static Inst *own_item(Emitter *e)
{
    Inst *item = emit_id(e->k, e->index_type, ID_GLOBAL);
    return e->first_item ? emit_map(e->k, OP_ADD, ARGS(item, e->first_item)) : item;
}

static Inst *own_group(Emitter *e)
{
    Inst *group = emit_id(e->k, e->index_type, ID_GROUP);
    if (!e->first_item)
        return group;
    Inst *size = emit_literal(e->k, e->index_type, (Scalar){.i = e->group_size});
    return emit_map(e->k, OP_ADD, ARGS(group, emit_map(e->k, OP_DIV, ARGS(e->first_item, size))));
}

/* Work-items that cooperate must all take the same way. */
void open_given_range(Emitter *e)
{
    Kernel *k = e->k;
    e->first_item = kernel_add_size(k, e->index_type, NULL);
    Inst *end = kernel_add_size(k, e->index_type, NULL),
         *size = emit_literal(k, e->index_type, (Scalar){.i = e->group_size});
    Inst *item = launch_cooperates(e->launch) ? emit_map(k, OP_MUL, ARGS(own_group(e), size)) : own_item(e);
    open_branch(k, emit_map(k, OP_LT, ARGS(item, end)));
    k->ceiling = k->block;
}

/* ---- Work-items that are independent ---- */

/* Takes the next `count` work-items, and returns the position among them. */
static Expr open_range(Emitter *e, Expr count)
{
    Kernel *k = e->k;
    Inst *item = own_item(e);
    Expr start = e->items;
    e->items = expr_add(e->x, start, count);
    note_magnitude(e, e->items);
    if ((e->group_size > 1 && !e->first_item) || (e->launch->groups.count > 1 && !e->launch->blocks)) {
        Inst *first = emit_index(e, start), *inside = emit_map(k, OP_LT, ARGS(item, emit_index(e, e->items)));
        if (!expr_is(start, 0)) {
            inside = emit_map(k, OP_AND, ARGS(emit_map(k, OP_LE, ARGS(first, item)), inside));
            item = emit_map(k, OP_SUB, ARGS(item, first));
        }
        open_branch(k, inside);
        item = emit_value(k, (Inst){.opcode = INST_PIN, .type = item->type, .stem = "item"}, ARGS(item));
    }
    e->top = k->block;
    k->block->times = (double)expr_typical(count);
    return bind_var(e, item, count);
}

/* The block is the first variable to be bound, and so BLOCK_VAR. */
void open_blocks(Emitter *e)
{
    if (e->group_size == 1) {
        open_range(e, e->launch->blocks);
        return;
    }
    bind_var(e, own_group(e), e->launch->blocks);
    e->member = bind_var(e, emit_id(e->k, e->index_type, ID_LOCAL), expr_int(e->x, e->group_size));
    e->items = expr_scale(e->x, e->launch->blocks, e->group_size);
    note_magnitude(e, e->items);
    e->k->block->times = (double)expr_typical(e->items);
}

/* Returns how many of the nest's loops it has opened. */
static int open_items(Emitter *e, Nest *nest)
{
    Exprs *x = e->x;
    if (!nest->bound) {
        open_range(e, expr_int(x, 1));
        return 0;
    }
    Loop *last = &nest->loops[nest->bound - 1];
    Expr turns = last->turns;
    last->turns = expr_ceil_div(x, turns, nest->chunk);
    set_turns(x, nest->loops, nest->bound, open_range(e, turns_of(x, nest->loops, nest->bound)));
    last->turns = turns;
    name_turns(e, nest->loops, nest->bound - (nest->chunk > 1));
    if (nest->chunk > 1) {
        Expr first = expr_scale(x, last->turn, nest->chunk);
        Inst *begin = emit_index(e, first),
             *end = emit_index(e, expr_min(x, expr_offset(x, first, nest->chunk), turns));
        last->turn = bind_var(e, open_loop(e->k, begin, end, 1, (double)nest->chunk), turns);
    }
    return nest->bound;
}

/* ---- Work-items that cooperate ---- */

/* The outer loops, on which a whole work-group must agree if it is to share the second operand. */
static int count_common(const Nest *nest)
{
    int common = schedule_shares_operand(nest->schedule) ? nest_count(nest, LOOP_PARALLEL) : 0;
    while (common && !(nest_axis_bits(nest, &nest->loops[common - 1]) &
                       nest->group->contraction->inputs[1]->facts.varies))
        common--;
    return common;
}

/* Takes `count` whole work-groups, and returns the position among them. */
static Expr open_groups(Emitter *e, Expr count)
{
    Expr group = bind_var(e, own_group(e), count);
    e->member = bind_var(e, emit_id(e->k, e->index_type, ID_LOCAL), expr_int(e->x, e->group_size));
    e->items = expr_scale(e->x, count, e->group_size);
    note_magnitude(e, e->items);
    e->top = e->k->block;
    e->top->times = (double)expr_typical(e->items);
    return group;
}

/* Each turn goes to a team. Every work-item must reach every barrier, so none is turned away: those past the
 * end of the work repeat the last piece of it. With crews, a work-group has several turns of one common loop.
 */
static int open_teams(Emitter *e, Nest *nest)
{
    Exprs *x = e->x;
    int count = nest_count(nest, LOOP_PARALLEL), common = count_common(nest), crew = nest_crew(nest);
    int teams = e->group_size / nest_team(nest) / crew;
    Loop *wide = crew > 1 ? (Loop *)nest_vector_loop(nest) : NULL;
    Expr turns = wide ? wide->turns : NULL;
    if (wide)
        wide->turns = expr_ceil_div(x, turns, crew);
    Expr inner = turns_of(x, nest->loops + common, count - common), runs = expr_ceil_div(x, inner, teams);
    Expr group = open_groups(e, expr_mul(x, turns_of(x, nest->loops, common), runs));
    Expr place = wide ? expr_mod(x, e->member, expr_int(x, teams)) : place_of_team(e, nest_team(nest)),
         turn = expr_add(x, expr_scale(x, expr_mod(x, group, runs), teams), place);
    set_turns(x, nest->loops, common, expr_div(x, group, runs));
    set_turns(x, nest->loops + common, count - common,
              bind_var(e, emit_index(e, expr_min(x, turn, expr_offset(x, inner, -1))), inner));
    if (wide) {
        turn = expr_add(x, expr_scale(x, wide->turn, crew), expr_div(x, e->member, expr_int(x, teams)));
        wide->turn = expr_min(x, turn, expr_offset(x, turns, -1));
        wide->turns = turns;
    }
    name_turns(e, nest->loops, count);
    return count;
}

/* Likewise for attention, where a crew takes neighbouring turns of the last loop. The work-items of a crew
 * are neighbours, and so are the crews of a team. */
static int open_crews(Emitter *e, Nest *nest)
{
    Exprs *x = e->x;
    int count = nest_count(nest, LOOP_PARALLEL);
    int64_t crew = nest_crew(nest), team = crew * nest_team(nest);
    Loop *last = &nest->loops[count - 1];
    Expr turns = last->turns;
    last->turns = expr_ceil_div(x, turns, crew);
    Expr all = turns_of(x, nest->loops, count);
    Expr group = open_groups(e, expr_ceil_div(x, all, e->group_size / team));
    Expr turn =
        expr_add(x, expr_scale(x, group, e->group_size / team), expr_div(x, e->member, expr_int(x, team)));
    set_turns(x, nest->loops, count,
              bind_var(e, emit_index(e, expr_min(x, turn, expr_offset(x, all, -1))), all));
    turn = expr_add(x, expr_scale(x, last->turn, crew), expr_mod(x, e->member, expr_int(x, crew)));
    last->turn = expr_min(x, turn, expr_offset(x, turns, -1));
    last->turns = turns;
    name_turns(e, nest->loops, count);
    return count;
}

/* The work-items of a block share out its turns. */
static int open_members(Emitter *e, Nest *nest)
{
    int count = nest_count(nest, LOOP_PARALLEL);
    if (e->group_size == 1)
        return 0;
    set_turns(e->x, nest->loops, count, open_counter(e, turns_of(e->x, nest->loops, count), e->group_size));
    name_turns(e, nest->loops, count);
    return count;
}

/* The simplifier cannot tell that a free axis is long enough, since only the launch's condition says so. From
 * a variable's range it sees that the turn lies within the axis, and which of its positions can meet padding.
 */
static void name_starts(Emitter *e, Nest *nest)
{
    for (Loop *loop = nest->loops; loop < nest->loops + nest_count(nest, LOOP_IN_ROW); loop++) {
        Expr start = nest_moved_start(nest, loop);
        if (start)
            loop->start = bind_var(e, emit_index(e, start),
                                   expr_offset(e->x, loop->length, 1 - loop->lanes * loop->copies));
    }
}

void open_results(Emitter *e)
{
    Nest *nest = e->nest;
    int next = e->launch->blocks                                       ? open_members(e, nest)
               : schedule_find(nest->schedule, CHOICE_SWEEP, ANY_AXIS) ? open_crews(e, nest)
               : schedule_cooperates(nest->schedule)                   ? open_teams(e, nest)
                                                                       : open_items(e, nest);
    for (; next < nest_count(nest, LOOP_PARALLEL); next++)
        nest->loops[next].turn = open_counter(e, nest->loops[next].turns, 1);
    e->estimate.turns = e->k->block->times;

    /* A team shares out the loops within its row. If there are none, its first member stores. */
    int count = nest_count(nest, LOOP_IN_ROW) - next;
    Loop *loops = nest->loops + next;
    if (nest->rows.team > 1)
        set_turns(e->x, loops, count, open_counter(e, turns_of(e->x, loops, count), nest->rows.team));
    for (int i = 0; nest->rows.team == 1 && i < count; i++)
        loops[i].turn = open_counter(e, loops[i].turns, 1);
    name_starts(e, nest);
}

void swap_inner_turns(Emitter *e)
{
    Loop *inner = &e->nest->loops[e->nest->count - 1];
    Expr turn = inner->turn;
    inner->turn = inner[-1].turn;
    inner[-1].turn = turn;
    name_starts(e, e->nest);
}
