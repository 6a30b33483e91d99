/* A transposition through local memory. The work-group is a square, whose sides are the nest's two innermost
 * loops. A work-item computes the tile at its own place, where its neighbours' loads lie beside its own. It
 * then stores the tile across the diagonal, where their stores do. */
#include "codegen/emitter.h"

/* Lines of the array have a spare slot, so that a column lies in different banks. */
static Expr slot_of(Emitter *e, const Loop *inner, int lanes)
{
    Exprs *x = e->x;
    Expr slot = expr_add(x, expr_scale(x, inner[-1].turn, inner->turns->constant + 1), inner->turn);
    return expr_add(x, expr_scale(x, slot, lanes), lane_var(x, lanes));
}

void exchange_writes(Emitter *e, Writes *writes)
{
    const Loop *inner = &e->nest->loops[e->nest->count - 1];
    int64_t side = inner->turns->constant;
    Memory **arrays = NEW_ARRAY(e->k->arena, Memory *, writes->count);
    for (int i = 0; i < writes->count; i++) {
        Inst *value = writes->at[i].value;
        arrays[i] = local_array(e, "square", value->type, side * (side + 1) * value->lanes);
        emit_write(e, (Write){arrays[i], slot_of(e, inner, value->lanes), value});
    }
    emit_barrier(e->k);
    swap_inner_turns(e);
    int stores = e->group->stores.count, vectors = schedule_vectors(e->nest->schedule).count;
    for (int i = 0; i < writes->count; i++) {
        Write *write = &writes->at[i];
        const Store *store = &e->group->stores.at[i % stores];
        Index position = nest_position(e->nest, i / stores / vectors, expr_int(e->x, i / stores % vectors));
        position = index_substitute(e->x, &store->index, &position);
        write->address = expr_substitute(e->x, store->place.address, position.at, MAX_RANK);
        write->value = load_at(e, arrays[i], write->value->type, slot_of(e, inner, write->value->lanes));
    }
}
