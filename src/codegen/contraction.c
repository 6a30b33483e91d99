/* The contraction skeleton. A work-item holds a tile of sums in registers:
 *
 *     for each tile
 *         for each position on the summed axes          the channel axis innermost
 *             for each row, tap and vector              unrolled
 *                 sum[row][vector] += a[row, tap] * b[tap, vector]
 *         for each row and vector                       unrolled
 *             store the epilogue of sum[row][vector]
 *
 * The operands are ordinary values, so equal loads within the tile are made once. On a GPU, a team may share
 * the channels of one tile, or a work-group may share the second operand through local memory. */
#include "base/arith.h"
#include "codegen/emitter.h"

typedef struct Tiling {
    const Prim *node;
    const Tile *tile;
    const Shape *space; /* the axes of the group's block, then the summed ones */
    const Index *origin;
    Index at; /* but for the axes of rows and lanes */
    Expr row_tile, lane_tile;
    Expr turn, turns; /* among the tiles that use the same second operand, one after another */
    Buffer *stage;    /* the second operand in local memory, as [channel, vector, lane] */
    Expr staged_channel;
} Tiling;

static Shape row_shape(const Tiling *t)
{
    Shape rows = {0};
    for (int axis = 0; axis < t->node->shape.rank; axis++)
        if (t->tile->row_axes >> axis & 1)
            rows.dims[rows.rank++] = t->space->dims[axis];
    return rows;
}

/* The last tile is moved back to end with the rows. If they may be fewer than a tile, the last is repeated.
 */
static void set_row(Emitter *e, const Tiling *t, int row, Index *index)
{
    Exprs *x = e->x;
    Shape rows = row_shape(t);
    int count = t->tile->rows;
    Expr length = shape_volume(x, &rows), coordinates[MAX_RANK];
    bool whole = length->lo >= count || (length->value >= count && expr_typical(length) > 4 * (int64_t)count);
    Expr position = t->tile->spread
                        ? expr_add(x, t->row_tile, expr_scale(x, expr_ceil_div(x, length, count), row))
                        : expr_offset(x, expr_scale(x, t->row_tile, count), row);
    position = whole && !t->tile->spread ? tile_lane_position(x, length, count, t->row_tile, expr_int(x, row))
                                         : expr_min(x, position, expr_offset(x, length, -1));

    expr_unflatten(x, rows.rank, rows.dims, position, coordinates);
    for (int axis = 0, next = 0; axis < t->node->shape.rank; axis++)
        if (t->tile->row_axes >> axis & 1)
            index->at[axis] = expr_add(x, t->origin->at[axis], coordinates[next++]);
}

static Expr vector_number(Emitter *e, const Tiling *t, Expr vector)
{
    return expr_add(e->x, expr_scale(e->x, t->lane_tile, t->tile->vectors), vector);
}

static Index position_of(Emitter *e, const Tiling *t, int row, Expr vector)
{
    const Tile *tile = t->tile;
    Index index = t->at;
    set_row(e, t, row, &index);
    if (tile->lane_axis >= 0)
        index.at[tile->lane_axis] =
            expr_add(e->x, t->origin->at[tile->lane_axis],
                     tile_lane_position(e->x, t->space->dims[tile->lane_axis], tile->lanes,
                                        vector_number(e, t, vector), lane_var(e, tile->lanes)));
    return index;
}

static Index packed_index(Emitter *e, const Tiling *t, Index index, Expr vector, Expr lane)
{
    const Tile *tile = t->tile;
    Expr first = expr_add(e->x, t->origin->at[tile->lane_axis],
                          expr_scale(e->x, vector_number(e, t, vector), tile->lanes));
    index.at[tile->lane_axis] = expr_add(e->x, first, lane);
    return tile_packed_index(e->x, tile, &t->node->inputs[1]->inputs[0]->shape, &index);
}

static Inst *second_operand(Emitter *e, const Tiling *t, Index index, Expr vector)
{
    const Tile *tile = t->tile;
    const Prim *b = t->node->inputs[1];
    if (!tile->packed || is_loaded(e, b)) {
        for (int axis = 0; axis < b->shape.rank; axis++)
            index.at[axis] = b->varies >> axis & 1 ? index.at[axis] : expr_int(e->x, 0);
        return value_at(e, b, &index);
    }
    index = packed_index(e, t, index, vector, lane_var(e, tile->lanes));
    return value_at(e, b->inputs[0], &index);
}

/* ---- Loops ---- */

static void open_tiles(Emitter *e, Tiling *t)
{
    Exprs *x = e->x;
    const Tile *tile = t->tile;
    Expr extents[MAX_RANK + 3], counters[MAX_RANK + 3], *owners[MAX_RANK + 3], lane_block = expr_int(x, 0);
    Expr lane_length = tile->lane_axis < 0 ? expr_int(x, 1) : t->space->dims[tile->lane_axis];
    Expr lane_tiles = expr_ceil_div(x, lane_length, (int64_t)tile->lanes * tile->vectors);
    Shape rows = row_shape(t);
    int count = 0, common = 0;
    /* Axes that choose among second operands go outside everything. */
    for (int inner = 0; inner < 2; inner++) {
        for (int axis = 0; axis < t->node->shape.rank; axis++)
            if (axis != tile->lane_axis && !(tile->row_axes >> axis & 1) &&
                inner != (int)(t->node->inputs[1]->varies >> axis & 1)) {
                extents[count] = t->space->dims[axis];
                owners[count++] = &t->at.at[axis];
            }
        if (inner) {
            extents[count] = expr_ceil_div(x, shape_volume(x, &rows), tile->rows);
            owners[count++] = &t->row_tile;
        }
        if (inner != tile->lanes_outside) {
            extents[count] = tile->lane_block ? expr_int(x, tile->lane_block) : lane_tiles;
            owners[count++] = &t->lane_tile;
        } else if (tile->lane_block) {
            extents[count] = expr_ceil_div(x, lane_tiles, tile->lane_block);
            owners[count++] = &lane_block;
        }
        common = !inner && tile->staged ? count : common;
    }
    double depth = shape_typical(t->space) / shape_typical(&e->group->block);
    if (tile->staged || tile->team > 1)
        open_teams(e, count, extents, common, tile->team, counters);
    else
        open_nest(e, count, extents, tile->rows * tile->vectors * (depth + e->group->size), counters);
    for (int axis = 0; axis < t->node->shape.rank; axis++)
        t->at.at[axis] = t->origin->at[axis];
    t->row_tile = t->lane_tile = t->turn = expr_int(x, 0);
    t->turns = expr_int(x, 1);
    for (int i = 0; i < count; i++) {
        *owners[i] = expr_add(x, *owners[i], counters[i]);
        bool fresh = owners[i] == &t->lane_tile;
        t->turn = fresh ? expr_int(x, 0) : expr_add(x, expr_mul(x, t->turn, extents[i]), counters[i]);
        t->turns = fresh ? expr_int(x, 1) : expr_mul(x, t->turns, extents[i]);
    }
    t->lane_tile = expr_add(x, t->lane_tile, expr_scale(x, lane_block, tile->lane_block));
}

/* Skips what lies wholly in the first operand's padding. `known` has the axes that are the same for the whole
 * tile and already have their counters, and `fresh` those that got them last. */
static void skip_padding(Emitter *e, const Tiling *t, uint64_t known, uint64_t fresh)
{
    const Prim *a = t->node->inputs[0];
    for (int i = 0; !t->tile->staged && prim_is_view(a) && !a->view->fill.i && i < a->view->guard_count;
         i++) {
        Expr guard = a->view->guards[i];
        if (guard->vars & ~known || !(guard->vars & fresh))
            continue;
        guard = expr_substitute(e->x, guard, t->at.at, MAX_RANK);
        open_branch(e->k, emit_guard(e, guard));
        PUSH(e->k->arena, e->assumed, guard);
    }
}

static Expr stage_address(Emitter *e, const Tile *tile, Expr channel, Expr vector)
{
    Expr slot = expr_add(e->x, expr_scale(e->x, channel, tile->vectors), vector);
    return expr_add(e->x, expr_scale(e->x, slot, tile->lanes), lane_var(e, tile->lanes));
}

/* Opens a loop over runs of channels, in which the work-group first copies the run's second operand. Returns
 * the run's first channel. */
static Expr open_stages(Emitter *e, Tiling *t)
{
    Exprs *x = e->x;
    const Tile *tile = t->tile;
    Expr first = expr_scale(
        x, open_counter(e, expr_ceil_div(x, t->space->dims[tile->channel_axis], tile->staged)), tile->staged);
    const Block *block = e->k->block;
    Expr dims[] = {expr_int(x, tile->staged), expr_int(x, tile->vectors)}, slot[2];
    t->stage = local_array(e, tile->half_products ? FUSECL_FLOAT16 : register_type(t->node->type),
                           (int64_t)tile->staged * tile->vectors * tile->lanes);
    emit_barrier(e);
    expr_unflatten(x, 2, dims, open_shared_counter(e, expr_mul(x, dims[0], dims[1]), e->schedule->group_size),
                   slot);
    Index index = position_of(e, t, 0, slot[1]);
    index.at[tile->channel_axis] = expr_add(x, first, slot[0]);
    emit_write(
        e, (Write){t->stage, stage_address(e, tile, slot[0], slot[1]), second_operand(e, t, index, slot[1])});
    close_blocks(e->k, block);
    emit_barrier(e);
    return first;
}

/* For a loop over taps, just opened. A GPU's compiler would load the whole window ahead, and run out of
 * registers. */
static void keep_rolled(Emitter *e, Expr counter)
{
    e->k->block->rolled |= e->schedule->group_size > 1 && counter->vars;
}

static void open_channels(Emitter *e, Tiling *t)
{
    Exprs *x = e->x;
    const Tile *tile = t->tile;
    Expr first = tile->staged ? open_stages(e, t) : expr_int(x, 0);
    Expr count = tile->staged ? expr_int(x, tile->staged) : t->space->dims[tile->channel_axis];
    t->staged_channel =
        expr_scale(x, open_shared_counter(e, expr_ceil_div(x, count, tile->depth), tile->team), tile->depth);
    t->at.at[tile->channel_axis] = expr_add(x, first, t->staged_channel);
    if (tile->unrolled_axis >= 0)
        keep_rolled(e, t->staged_channel);
}

static void open_sums(Emitter *e, Tiling *t)
{
    const Tile *tile = t->tile;
    uint64_t known = (var_bit(t->node->shape.rank) - 1) & ~(uint64_t)tile->row_axes &
                     ~(tile->lane_axis < 0 ? 0 : var_bit(tile->lane_axis));
    skip_padding(e, t, known, known);
    for (int axis = t->node->shape.rank; axis < t->space->rank; axis++)
        if (axis != tile->unrolled_axis && axis != tile->channel_axis) {
            t->at.at[axis] = open_counter(e, t->space->dims[axis]);
            keep_rolled(e, t->at.at[axis]);
            skip_padding(e, t, known |= var_bit(axis), var_bit(axis));
        }
    if (tile->channel_axis < 0)
        return;
    open_channels(e, t);
    if (tile->depth == 1) /* in a depthwise convolution, these "channels" are taps */
        skip_padding(e, t, known | var_bit(tile->channel_axis), var_bit(tile->channel_axis));
}

/* ---- The tile ---- */

static void multiply_add(Kernel *k, Type type, Inst *sum, Inst *a, Inst *b)
{
    if (type_is_float(type)) /* one expression, which the compiler may contract */
        emit_statement(k, "$0 += $1 * $2", ARGS(sum, a, b));
    else
        emit_statement(k, "$0 = $1",
                       ARGS(sum, emit_op(k, OP_ADD, type,
                                         ARGS(emit_here(k, sum), emit_op(k, OP_MUL, type, ARGS(a, b))))));
}

/* With a depth, it is a vector along the channels. */
static Inst *first_operand(Emitter *e, const Tiling *t, Index index)
{
    const Tile *tile = t->tile;
    if (tile->depth > 1 && tile->lane_axis >= 0)
        index.at[tile->lane_axis] = expr_int(e->x, 0);
    if (tile->depth > 1)
        index.at[tile->channel_axis] = expr_add(e->x, index.at[tile->channel_axis], lane_var(e, tile->depth));
    return value_at(e, t->node->inputs[0], &index);
}

static Inst *weights_at(Emitter *e, const Tiling *t, Index index, Expr vector, int step)
{
    if (t->stage)
        return emit_load(e, t->stage,
                         stage_address(e, t->tile, expr_offset(e->x, t->staged_channel, step), vector));
    if (step)
        index.at[t->tile->channel_axis] = expr_offset(e->x, index.at[t->tile->channel_axis], step);
    return second_operand(e, t, index, vector);
}

static Inst *as_half(Kernel *k, Inst *value)
{
    return value->narrow ? value->narrow : emit_convert(k, FUSECL_FLOAT16, value);
}

/* One turn of the innermost loop, for one sum and one tap. */
static void add_products(Emitter *e, const Tiling *t, Inst *sum, Index index, Expr vector)
{
    Kernel *k = e->k;
    Inst *a = first_operand(e, t, index), *halves = NULL;
    for (int step = 0; step < t->tile->depth; step++) {
        Inst *b = weights_at(e, t, index, vector, step);
        if (t->tile->half_products)
            halves = emit(k, FUSECL_FLOAT16, halves ? "$2 + $0 * $1" : "$0 * $1",
                          ARGS(lane_of(k, as_half(k, a), step), as_half(k, b), halves));
        else
            multiply_add(k, t->node->type, sum, t->tile->depth > 1 ? lane_of(k, a, step) : a, b);
    }
    if (halves)
        emit_statement(k, "$0 += $1", ARGS(sum, emit_convert(k, FUSECL_FLOAT32, halves)));
}

static void accumulate(Emitter *e, const Tiling *t, Inst *const *sums, const Index *positions)
{
    const Tile *tile = t->tile;
    int64_t taps = tile->unrolled_axis < 0 ? 1 : t->space->dims[tile->unrolled_axis]->value;
    e->sampling = e->schedule->max_texels;
    /* A pixel at a time, so that each is done with before the next needs a register. */
    for (int64_t pixel = 0; pixel < (int64_t)(tile->rows - 1) * tile->stride + taps; pixel++)
        for (int64_t tap = pixel % tile->stride; tap < taps && tap <= pixel; tap += tile->stride)
            for (int vector = 0, row = (int)(pixel - tap) / tile->stride;
                 row < tile->rows && vector < tile->vectors; vector++) {
                Index index = positions[row * tile->vectors + vector];
                if (tile->unrolled_axis >= 0)
                    index.at[tile->unrolled_axis] = expr_int(e->x, tap);
                add_products(e, t, sums[row * tile->vectors + vector], index, expr_int(e->x, vector));
            }
    e->sampling = false;
}

/* The first tile to use some weights would wait for memory, and the rest find them in the cache. So each of
 * those fetches a share of the next weights. */
static void prefetch_weights(Emitter *e, const Tiling *t)
{
    enum { LINE = 64 };
    Exprs *x = e->x;
    const Shape *packed = &t->node->inputs[1]->inputs[0]->shape;
    Buffer *weights = NULL;
    for (const Load *load = e->group->loads.at; load < e->group->loads.at + e->group->loads.count; load++)
        if (load->in_product && load->place.buffer->kind == BUFFER_WEIGHT &&
            shape_identical(&load->node->shape, packed))
            weights = load->place.buffer;
    Expr step = expr_int(x, 0), steps = expr_int(x, 1);
    Index start = position_of(e, t, 0, expr_int(x, 0));
    for (int axis = t->node->shape.rank; axis < t->space->rank; axis++) {
        if (axis != t->tile->unrolled_axis) {
            step = expr_add(x, expr_mul(x, step, t->space->dims[axis]), t->at.at[axis]);
            steps = expr_mul(x, steps, t->space->dims[axis]);
        }
        start.at[axis] = expr_int(x, 0);
    }
    if (!weights || steps->symbolic || t->tile->channel_axis < 0)
        return;
    int64_t panel = 1;
    for (int axis = t->node->shape.rank; axis < packed->rank; axis++)
        panel *= packed->dims[axis]->value;
    int64_t share = ceil_div(panel, steps->value * expr_typical(t->turns));
    start = packed_index(e, t, start, expr_int(x, 0), expr_int(x, 0));
    Expr next = expr_offset(x, expr_flatten(x, packed->rank, packed->dims, start.at), panel);
    next = expr_add(x, next, expr_scale(x, expr_add(x, expr_mul(x, t->turn, steps), step), share));
    for (int64_t offset = 0; offset < share; offset += LINE / type_bytes(weights->type, 1))
        emit_prefetch(e, weights, expr_offset(x, next, offset));
}

void emit_contraction(Emitter *e)
{
    Kernel *k = e->k;
    const Prim *node = e->group->contraction;
    const Tile *tile = e->group->tile;
    Shape space = node->inputs[0]->shape;
    for (int axis = 0; axis < node->shape.rank; axis++)
        space.dims[axis] = e->group->block.dims[axis];
    Tiling t = {.node = node, .tile = tile, .space = &space, .origin = &e->group->origin};
    open_tiles(e, &t);

    int count = tile->rows * tile->vectors;
    Inst **sums = NEW_ARRAY(k->arena, Inst *, count);
    for (int i = 0; i < count; i++)
        sums[i] =
            emit_variable(k, "sum", emit_splat(k, emit_literal(k, node->type, (Scalar){0}), tile->lanes));
    const Block *block = k->block;
    open_sums(e, &t);
    if (e->schedule->prefetch && tile->packed && tile->lanes_outside)
        prefetch_weights(e, &t);
    Index *positions = NEW_ARRAY(k->arena, Index, count);
    for (int i = 0; i < count; i++)
        positions[i] = position_of(e, &t, i / tile->vectors, expr_int(e->x, i % tile->vectors));
    accumulate(e, &t, sums, positions);
    close_blocks(k, block);
    e->assumed.count = 0;
    e->values = (Table){0};
    if (tile->team > 1) {
        combine_team(e, OP_ADD, node->type, sums, count);
        open_shared_counter(e, expr_int(e->x, 1), tile->team); /* for the first member alone */
    }

    Writes writes = {0};
    for (int i = 0; i < count; i++) {
        Index position = index_substitute(e->x, e->group->inverse, &positions[i]);
        e->product = sums[i];
        collect_writes(e, &position, &writes);
    }
    emit_writes(e, &writes);
}
