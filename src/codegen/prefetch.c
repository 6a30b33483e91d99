/* Hints that bring data to a core's own cache, while the core has arithmetic to do. */
#include "base/arith.h"
#include "codegen/operands.h"

enum { LINE = 64, AHEAD = 4096 }; /* bytes */

static void fetch(Emitter *e, Buffer *buffer, Expr address)
{
    address =
        expr_substitute(e->x, address, (Expr[LANE_VAR + 1]){[LANE_VAR] = expr_int(e->x, 0)}, LANE_VAR + 1);
    emit_statement(e->k, (Inst){.opcode = INST_PREFETCH, .memory = memory_of(e, buffer)},
                   ARGS(emit_index(e, address)));
}

/* ---- Weights ---- */

/* Codes and their scales lack some of the packed operand's summed axes. */
static bool is_packed_with(const Tile *t, const Load *load, const Shape *packed)
{
    const Shape *shape = &load->node->shape;
    bool is = load->in_product && load->place.buffer->kind == BUFFER_WEIGHT && shape->rank == packed->rank;
    for (int axis = 0; is && axis < t->node->shape.rank; axis++)
        is = shape->dims[axis] == packed->dims[axis];
    return is;
}

/* The first tile to use some weights would wait for memory, and the rest find them in the cache. So each turn
 * within the vector loop fetches a share of the next tile's weights. A lone tile fetches a little ahead. A
 * tile may span several panels, which lie one after another. */
static void prefetch_panels(Emitter *e, const Tile *t, Buffer *weights, const Shape *packed)
{
    Exprs *x = e->x;
    bool is_lone = true;
    Expr zero = expr_int(x, 0), turn = zero, turns = expr_int(x, 1);
    Index start = nest_position(t->nest, 0, zero), sums = t->sums;
    int64_t panel = packed->dims[packed->rank - 1]->typical;
    for (int axis = t->node->shape.rank; axis < packed->rank - 1; axis++) {
        panel *= packed->dims[axis]->typical;
        start.at[axis] = zero;
    }
    for (const Loop *loop = nest_vector_loop(t->nest) + 1; loop < t->nest->loops + t->nest->count; loop++) {
        bool is_sum = loop->role == LOOP_SUM;
        Expr extent = is_sum ? loop->length : loop->turns;
        if (is_sum && extent->symbolic)
            return;
        if (extent->symbolic && !tile_has(t, CHOICE_FIT)) /* this variant's rows may be just one */
            continue;
        is_lone &= is_sum || expr_is(extent, 1);
        turn = expr_add(x, expr_mul(x, turn, extent), is_sum ? *sum_at(t, &sums, loop) : loop->turn);
        turns = expr_scale(x, turns, expr_typical(extent));
    }
    Index first = packed_position(e, t, SECOND, (Copy){0, zero, start}, zero),
          last = packed_position(e, t, SECOND, (Copy){0, expr_int(x, t->vectors.count - 1), start}, zero);
    int64_t positions = t->inner ? t->inner->lanes * t->inner->copies : 1,
            count = last.at[t->vectors.axis]->typical - first.at[t->vectors.axis]->typical + 1,
            share = ceil_div(count * panel, turns->constant);
    Expr next = expr_flatten(x, packed->rank, packed->dims, first.at);
    int64_t lead = is_lone && count == 1 ? min64(panel, AHEAD / type_bytes(weights->type, 1)) : count * panel;
    next = expr_add(x, expr_offset(x, next, lead), expr_scale(x, turn, share));
    for (int64_t offset = 0; offset < share * positions; offset += LINE / type_bytes(weights->type, 1))
        fetch(e, weights, expr_offset(x, next, offset));
}

void prefetch_weights(Emitter *e, const Tile *t)
{
    const Shape *packed = &t->node->inputs[SECOND]->inputs[0]->shape;
    for (const Load *load = e->group->loads.at; load < e->group->loads.at + e->group->loads.count; load++)
        if (is_packed_with(t, load, packed) && loaded_place(e, load->node) == &load->place)
            prefetch_panels(e, t, load->place.buffer, &load->node->shape);
}

/* ---- Activations ---- */

static Expr address_at(Exprs *x, const Place *place, const Index *index, const Index *position)
{
    return expr_substitute(x, place->address, index_substitute(x, index, position).at, MAX_RANK);
}

static bool is_far(const Place *place)
{
    return place && place->buffer->kind != BUFFER_LOCAL && place->buffer->kind != BUFFER_WEIGHT;
}

/* Where a row finds the first operand, with one of the sums' loops at `position`. */
static Expr first_address(Exprs *x, const Tile *t, const Place *place, int row, const Loop *loop,
                          int position)
{
    Index index = tile_copy(t, row, expr_int(x, 0)).index;
    *sum_at(t, &index, loop) = expr_int(x, position);
    return address_at(x, place, &t->node->inputs[FIRST]->view->index, &index);
}

/* A tile reads its rows side by side, which a processor does not take for a stream. Where they lie one after
 * another, each turn fetches as much of the next tile's as it reads of its own. */
static void fetch_rows(Emitter *e, const Tile *t, const Place *place)
{
    Exprs *x = e->x;
    Index sums = t->sums;
    Expr start = first_address(x, t, place, 0, t->inner, 0), turn = *sum_at(t, &sums, t->inner);
    if (expr_sub(x, first_address(x, t, place, 1, t->inner, 0), start) == t->inner->length)
        fetch(e, place->buffer,
              expr_add(x, start, expr_scale(x, expr_add(x, turn, t->inner->length), t->rows)));
}

/* An image in planes is a short run from each of many lines, and the same runs of later lines follow. */
static void fetch_planes(Emitter *e, const Tile *t, const Place *place)
{
    Exprs *x = e->x;
    Expr start = first_address(x, t, place, 0, &t->nest->window, 0);
    if (!expr_is(expr_sub(x, first_address(x, t, place, 0, &t->nest->window, 1), start), 1))
        return;
    int64_t size = type_bytes(place->buffer->type, 1),
            run = t->rows * schedule_amount(t->nest->schedule, CHOICE_SLIDE, ANY_AXIS);
    for (int64_t offset = 0; offset < run; offset += LINE / size)
        fetch(e, place->buffer, expr_offset(x, start, AHEAD / size + offset));
}

void prefetch_first(Emitter *e, const Tile *t)
{
    const Prim *a = t->node->inputs[FIRST];
    const Place *place = prim_is_view(a) ? loaded_place(e, a->inputs[0]) : NULL;
    if (!is_far(place))
        return;
    if (t->nest->window.length)
        fetch_planes(e, t, place);
    else if (t->inner && t->rows > 1 && !a->view->guard_count)
        fetch_rows(e, t, place);
}

/* Only what follows the vectors, and only the first of those in each line. */
static void fetch_vector(Emitter *e, const Tile *t, const Place *place, const Index *index, Copy copy)
{
    if (!is_far(place) || index_vars(index) >> MAX_RANK)
        return;
    Expr address = address_at(e->x, place, index, &copy.index);
    if (expr_stride(address, LANE_VAR) == 1 &&
        type_bytes(place->buffer->type, copy.vector->constant * t->vectors.lanes) % LINE == 0)
        fetch(e, place->buffer, address);
}

/* A store too waits for its line. */
void prefetch_epilogue(Emitter *e, const Tile *t)
{
    const Group *group = e->group;
    for (int i = 0; i < t->rows * t->vectors.count; i++) {
        Copy copy = tile_copy(t, i / t->vectors.count, expr_int(e->x, i % t->vectors.count));
        copy.index = index_substitute(e->x, group->inverse, &copy.index);
        for (const Load *load = group->loads.at; load < group->loads.at + group->loads.count; load++)
            if (!load->in_product)
                fetch_vector(e, t, &load->place, &load->index, copy);
        for (const Store *store = group->stores.at; store < group->stores.at + group->stores.count; store++)
            fetch_vector(e, t, &store->place, &store->index, copy);
    }
}

/* ---- Groups without a contraction ----
 *
 * A processor follows no stream across a page, and leaves memory idle in a row's later passes. The
 * lines of stores are not fetched, since that makes a large norm a fifth slower on Zen 5. */

static void fetch_beyond(Emitter *e, const Place *place, const Index *index, const Index *position)
{
    if (!is_far(place) || index_vars(index) >> MAX_RANK)
        return;
    Expr address = address_at(e->x, place, index, position);
    if (expr_stride(address, LANE_VAR) == 1)
        fetch(e, place->buffer, expr_offset(e->x, address, AHEAD / type_bytes(place->buffer->type, 1)));
}

void prefetch_streams(Emitter *e, const Index *position)
{
    const Group *group = e->group;
    for (const Load *load = group->loads.at; load < group->loads.at + group->loads.count; load++)
        fetch_beyond(e, &load->place, &load->index, position);
}
