/* How a team of work-items adds up the parts of a sum that it has shared. */
#include "codegen/emitter.h"

static Expr slot_of(Emitter *e, Expr member, int value, int lanes)
{
    Expr slot = expr_offset(e->x, member, (int64_t)value * e->group_size);
    return expr_add(e->x, expr_scale(e->x, slot, lanes), lane_var(e->x, lanes));
}

/* Every member adds up the same parts in the same order, and so all have the same result. */
void combine_team(Emitter *e, Op op, Type type, Inst **values, int count)
{
    Kernel *k = e->k;
    Exprs *x = e->x;
    int lanes = values[0]->lanes;
    Memory *parts = local_array(e, "parts", values[0]->type, (int64_t)count * e->group_size * lanes);
    Memory **totals = NEW_ARRAY(k->arena, Memory *, count);
    for (int i = 0; i < count; i++) {
        emit_write(e, (Write){parts, slot_of(e, e->member, i, lanes), values[i]});
        totals[i] = emit_total(k, "all", op, type, lanes);
    }
    emit_barrier(k);
    const Block *outside = k->block;
    Expr team = expr_int(x, nest_team(e->nest)), first = expr_mul(x, expr_div(x, e->member, team), team);
    Expr other = expr_add(x, first, open_counter(e, team, 1));
    for (int i = 0; i < count; i++)
        emit_combine(k, totals[i], op, type, load_at(e, parts, type, slot_of(e, other, i, lanes)));
    close_blocks(k, outside);
    for (int i = 0; i < count; i++)
        values[i] = emit_read(k, totals[i]);
}
