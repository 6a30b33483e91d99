/* Work-items that cooperate through local memory. Each must reach every barrier, so none is ever turned away:
 * those past the end of the work repeat the last piece of it. */
#include "codegen/emitter.h"

static Expr volume_of(Exprs *x, const Expr *extents, int count)
{
    Expr volume = expr_int(x, 1);
    for (int i = 0; i < count; i++)
        volume = expr_mul(x, volume, extents[i]);
    return volume;
}

void open_teams(Emitter *e, int count, const Expr *extents, int common, int team, Expr *counters)
{
    Exprs *x = e->x;
    int size = e->schedule->group_size, teams = size / team;
    Expr inner = volume_of(x, extents + common, count - common), runs = expr_ceil_div(x, inner, teams);
    Expr groups = expr_mul(x, volume_of(x, extents, common), runs);
    Expr group = bind_var(e, emit_id(e, "($T)get_group_id(0)"), groups);
    e->member = bind_var(e, emit_id(e, "($T)get_local_id(0)"), expr_int(x, size));
    e->team = team;
    e->items = expr_scale(x, groups, size);
    e->top = e->k->block;
    e->top->times = (double)expr_typical(e->items);

    Expr turn = expr_add(x, expr_scale(x, expr_mod(x, group, runs), teams),
                         expr_div(x, e->member, expr_int(x, team)));
    expr_unflatten(x, common, extents, expr_div(x, group, runs), counters);
    expr_unflatten(x, count - common, extents + common,
                   bind_var(e, emit_index(e, expr_min(x, turn, expr_offset(x, inner, -1))), inner),
                   counters + common);
    for (int i = 0; i < count; i++)
        counters[i] = bind_var(e, emit_index(e, counters[i]), extents[i]);
}

Expr open_shared_counter(Emitter *e, Expr extent, int sharers)
{
    if (sharers <= 1)
        return open_counter(e, extent);
    Inst *first = emit_index(e, expr_mod(e->x, e->member, expr_int(e->x, sharers)));
    return bind_var(
        e, open_loop(e->k, first, emit_index(e, extent), sharers, (double)expr_typical(extent) / sharers),
        extent);
}

Buffer *local_array(Emitter *e, Type type, int64_t count)
{
    Buffer array = {.kind = BUFFER_LOCAL, .type = type, .bytes = type_bytes(type, count)};
    return COPY_ARRAY(e->k->arena, Buffer, &array, 1);
}

void emit_barrier(Emitter *e)
{
    emit_statement(e->k, "barrier(CLK_LOCAL_MEM_FENCE)", NULL);
}

static Expr slot_of(Emitter *e, Expr member, int value, int lanes)
{
    Expr slot = expr_offset(e->x, member, (int64_t)value * e->schedule->group_size);
    return expr_add(e->x, expr_scale(e->x, slot, lanes), lane_var(e, lanes));
}

/* Every member adds up the same parts in the same order, and so all have the same result. */
void combine_team(Emitter *e, Op op, Type type, Inst **values, int count)
{
    Kernel *k = e->k;
    Exprs *x = e->x;
    int lanes = values[0]->lanes;
    Buffer *parts = local_array(e, values[0]->type, (int64_t)count * e->schedule->group_size * lanes);
    for (int i = 0; i < count; i++) {
        emit_write(e, (Write){parts, slot_of(e, e->member, i, lanes), values[i]});
        values[i] =
            emit_variable(k, "all", emit_splat(k, emit_literal(k, type, scalar_identity(op, type)), lanes));
    }
    emit_barrier(e);
    const Block *outside = k->block;
    Expr team = expr_int(x, e->team);
    Expr other = expr_add(x, expr_mul(x, expr_div(x, e->member, team), team), open_counter(e, team));
    for (int i = 0; i < count; i++) {
        Inst *part = emit_load(e, parts, slot_of(e, other, i, lanes));
        emit_statement(k, "$0 = $1",
                       ARGS(values[i], emit_op(k, op, type, ARGS(emit_here(k, values[i]), part))));
    }
    close_blocks(k, outside);
}
