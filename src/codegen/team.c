/* How a team of work-items adds up the parts of a sum that it has shared. */
#include "codegen/emitter.h"

/* The work-items from one member of a team to the next. */
static int spacing(const Emitter *e, int team)
{
    return schedule_find(e->nest->schedule, CHOICE_UNIFORM, ANY_AXIS) ? e->group_size / team : 1;
}

Expr place_in_team(const Emitter *e, int team)
{
    Exprs *x = e->x;
    if (team == 1)
        return expr_int(x, 0);
    return expr_mod(x, expr_div(x, e->member, expr_int(x, spacing(e, team))), expr_int(x, team));
}

Expr place_of_team(const Emitter *e, int team)
{
    int apart = spacing(e, team);
    return apart > 1 ? expr_mod(e->x, e->member, expr_int(e->x, apart))
                     : expr_div(e->x, e->member, expr_int(e->x, team));
}

static Expr slot_of(Emitter *e, Expr member, int value, int lanes)
{
    Expr slot = expr_offset(e->x, member, (int64_t)value * e->group_size);
    return expr_add(e->x, expr_scale(e->x, slot, lanes), lane_var(e->x, lanes));
}

/* The sum of each lane over the work-item's sub-group. */
static Inst *sub_group_sum(Kernel *k, Inst *value)
{
    Lane lanes[MAX_LANES] = {0};
    for (int i = 0; i < value->lanes; i++)
        lanes[i].value = emit_value(k, (Inst){.opcode = INST_SUB_GROUP_SUM, .type = value->type},
                                    ARGS(emit_lanes(k, value, i, 1)));
    return emit_shuffle(k, lanes, value->lanes);
}

/* Every member adds up the same parts in the same order, and so all have the same result. */
void combine_team(Emitter *e, Op op, Type type, Inst **values, int count)
{
    Kernel *k = e->k;
    Exprs *x = e->x;
    int lanes = values[0]->lanes;
    Memory *parts = local_array(e, "parts", values[0]->type, (int64_t)count * e->group_size * lanes);
    Memory **totals = NEW_ARRAY(k->arena, Memory *, count);
    Expr team = expr_int(x, nest_team(e->nest)), own = e->member;
    int apart = spacing(e, nest_team(e->nest));
    Expr first = expr_scale(x, place_of_team(e, nest_team(e->nest)), apart > 1 ? 1 : team->constant);
    if (schedule_find(e->nest->schedule, CHOICE_SUB_GROUPS, ANY_AXIS) && op == OP_ADD &&
        type == FUSECL_FLOAT32) {
        for (int i = 0; i < count; i++)
            values[i] = sub_group_sum(k, values[i]);
        own = bind_var(e, emit_id(k, e->index_type, ID_SUB_GROUP), team);
    }
    for (int i = 0; i < count; i++) {
        emit_write(e, (Write){parts, slot_of(e, own, i, lanes), values[i]});
        totals[i] = emit_total(k, "all", op, type, lanes);
    }
    emit_barrier(k);
    const Block *outside = k->block;
    Inst *end = own == e->member ? emit_index(e, team) : emit_id(k, e->index_type, ID_SUB_GROUP_COUNT);
    Expr turn =
        bind_var(e, open_loop(k, emit_index(e, expr_int(x, 0)), end, 1, (double)team->constant), team);
    Expr other = expr_add(x, first, expr_scale(x, turn, apart));
    for (int i = 0; i < count; i++)
        emit_combine(k, totals[i], op, type, load_at(e, parts, type, slot_of(e, other, i, lanes)));
    close_blocks(k, outside);
    for (int i = 0; i < count; i++)
        values[i] = emit_read(k, totals[i]);
}
