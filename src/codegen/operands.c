#include "codegen/operands.h"

#include "base/arith.h"

Copy tile_copy(const Tile *t, int row, Expr vector)
{
    Copy copy = {row, vector, nest_position(t->nest, row, vector)};
    for (int axis = t->node->shape.rank; axis < MAX_RANK; axis++)
        copy.index.at[axis] = t->sums.at[axis];
    return copy;
}

/* ---- From their tensors ---- */

Index packed_position(Emitter *e, const Tile *t, Factor factor, Copy copy, Expr lane)
{
    int axis = t->vectors.axis;
    Expr first = expr_scale(e->x, nest_vector(t->nest, copy.vector), t->vectors.lanes);
    copy.index.at[axis] = expr_add(e->x, expr_add(e->x, e->group->origin.at[axis], first), lane);
    return packed_index(e->x, t->node, factor, t->nest->schedule, &t->node->inputs[factor]->inputs[0]->shape,
                        &copy.index);
}

Inst *read_weights(Emitter *e, const Tile *t, Factor factor, Copy copy, Expr lane)
{
    const Prim *b = t->node->inputs[factor];
    bool is_packed = tile_has(t, CHOICE_PACK) &&
                     (factor == SECOND || (factor % 2 == SECOND && b->facts.varies >> t->vectors.axis & 1));
    if (is_packed && !is_loaded(e, b)) {
        Index index = packed_position(e, t, factor, copy, lane);
        return value_at(e, b->inputs[0], &index);
    }
    for (int axis = 0; axis < b->shape.rank; axis++)
        if (!(b->facts.varies >> axis & 1))
            copy.index.at[axis] = expr_int(e->x, 0);
        else if (axis < t->node->shape.rank)
            copy.index.at[axis] = expr_substitute(e->x, copy.index.at[axis],
                                                  (Expr[LANE_VAR + 1]){[LANE_VAR] = lane}, LANE_VAR + 1);
    return value_at(e, b, &copy.index);
}

Inst *read_first(Emitter *e, const Tile *t, Index index)
{
    e->sampling = tile_has(t, CHOICE_SAMPLE);
    e->widening = false;
    const Loop *vectors = nest_vector_loop(t->nest);
    if (t->depth > 1) {
        for (int i = 0; vectors && i < vectors->axes.count; i++)
            index.at[vectors->axes.at[i]] = expr_int(e->x, 0);
        Expr *at = sum_at(t, &index, t->inner);
        *at = expr_add(e->x, *at, lane_var(e->x, t->depth));
    }
    return value_at(e, t->node->inputs[0], &index);
}

void begin_weights(Emitter *e, const Tile *t)
{
    e->sampling = !schedule_amount(t->nest->schedule, CHOICE_SAMPLE, ANY_AXIS);
    e->widening = tile_has(t, CHOICE_UNIFORM) && t->depth > 1;
}

/* ---- Transposed ----
 *
 * Each lane reads a run along the sum. Four vectors then hold squares of four runs, which two rounds of
 * shuffles turn round. No shuffle leaves its 128 bits, so each is one instruction on any processor. */

/* In each square: one half of `a` and of `b`, in turns of `width` lanes. Each step takes whole vectors, since
 * LLVM follows single lanes back to their loads. */
static Inst *interleaved(Kernel *k, Inst *a, Inst *b, int half, int width)
{
    int count = a->lanes, each = count / 2;
    Lane picked[MAX_LANES] = {0}, joined[MAX_LANES] = {0};
    for (int i = 0; i < count; i++)
        picked[i] = (Lane){i < each ? a : b, i % each / 2 * SQUARE + 2 * half + i % 2};
    Inst *parts[] = {emit_shuffle(k, picked, each), emit_shuffle(k, picked + each, each)};
    for (int i = 0; i < count; i++)
        joined[i] = (Lane){parts[i / each], i % each};
    Inst *both = emit_shuffle(k, joined, count);
    for (int i = 0; i < count; i++)
        picked[i] = (Lane){both, i / width % 2 * each + i / (2 * width) * width + i % width};
    return emit_shuffle(k, picked, count);
}

static Inst *read_transposed(Emitter *e, const Tile *t, Copy copy)
{
    Exprs *x = e->x;
    Lane lanes[SQUARE][MAX_LANES] = {0};
    Expr *at = sum_at(t, &copy.index, t->inner), *own = &copy.index.at[t->vectors.axis], all = *own;
    *at = expr_add(x, expr_offset(x, *at, -t->copy), lane_var(x, SQUARE));
    for (int lane = 0; lane < t->vectors.lanes; lane++) {
        *own = expr_substitute(x, all, (Expr[LANE_VAR + 1]){[LANE_VAR] = expr_int(x, lane)}, LANE_VAR + 1);
        Inst *run = read_weights(e, t, SECOND, copy, expr_int(x, lane));
        for (int i = 0; i < SQUARE; i++)
            lanes[lane % SQUARE][lane / SQUARE * SQUARE + i] = (Lane){run, i};
    }
    Inst *pairs[2];
    for (int i = 0; i < 2; i++)
        pairs[i] = interleaved(e->k, emit_shuffle(e->k, lanes[2 * i], t->vectors.lanes),
                               emit_shuffle(e->k, lanes[2 * i + 1], t->vectors.lanes), t->copy / 2, 1);
    return interleaved(e->k, pairs[0], pairs[1], t->copy % 2, 2);
}

/* ---- Through local memory ----
 *
 * A work-group is a grid of tiles. The work-items of a column have the same second operand. Those of a row,
 * a crew, have the same first. Each copies a share of what it has in common with the others. */

typedef struct Grid {
    int rows, columns;
    Expr row, column; /* the work-item's own */
} Grid;

static Grid grid_of(const Emitter *e)
{
    int columns = nest_crew(e->nest), rows = e->group_size / columns;
    return (Grid){rows, columns, expr_mod(e->x, e->member, expr_int(e->x, rows)),
                  expr_div(e->x, e->member, expr_int(e->x, rows))};
}

static Expr first_address(Emitter *e, const Tile *t, Expr position, int row)
{
    Exprs *x = e->x;
    Grid grid = grid_of(e);
    Expr slot = expr_scale(x, expr_offset(x, grid.row, (int64_t)row * grid.rows), t->depth);
    return expr_add(x, expr_add(x, expr_scale(x, position, (int64_t)t->rows * grid.rows), slot),
                    lane_var(x, t->depth));
}

static Expr second_address(Emitter *e, const Tile *t, Expr position, Expr vector)
{
    Exprs *x = e->x;
    Grid grid = grid_of(e);
    Expr slot = expr_add(x, expr_scale(x, position, grid.columns), grid.column);
    slot = expr_add(x, expr_scale(x, slot, t->vectors.count), vector);
    return expr_add(x, expr_scale(x, slot, t->vectors.lanes), lane_var(x, t->vectors.lanes));
}

static void stage_first(Emitter *e, const Tile *t, const Loop *loop, Expr start)
{
    Exprs *x = e->x;
    const Block *block = e->k->block;
    Grid grid = grid_of(e);
    Expr turn = open_shared_counter(e, expr_int(x, loop->staged / t->depth), grid.column, grid.columns),
         position = expr_scale(x, turn, t->depth);
    for (int row = 0; row < t->rows; row++) {
        Index index = tile_copy(t, row, expr_int(x, 0)).index;
        *sum_at(t, &index, loop) = expr_add(x, start, position);
        emit_write(e,
                   (Write){t->stage.first, first_address(e, t, expr_add(x, t->stage.position, position), row),
                           read_first(e, t, index)});
    }
    close_blocks(e->k, block);
}

static void stage_second(Emitter *e, const Tile *t, const Loop *loop, Expr start)
{
    Exprs *x = e->x;
    const Block *block = e->k->block;
    Grid grid = grid_of(e);
    Expr dims[] = {expr_int(x, loop->staged), expr_int(x, t->vectors.count)}, slot[2];
    expr_unflatten(x, 2, dims, open_shared_counter(e, expr_mul(x, dims[0], dims[1]), grid.row, grid.rows),
                   slot);
    Copy copy = tile_copy(t, 0, slot[1]);
    *sum_at(t, &copy.index, loop) = expr_add(x, start, slot[0]);
    emit_write(e, (Write){t->stage.second,
                          second_address(e, t, expr_add(x, t->stage.position, slot[0]), slot[1]),
                          read_weights(e, t, SECOND, copy, lane_var(x, t->vectors.lanes))});
    close_blocks(e->k, block);
}

/* Parts take turns in the two halves of each array, so a work-item may copy the next while others still read
 * this one, and one barrier does for each. */
Expr open_stages(Emitter *e, Tile *t, const Loop *loop)
{
    Exprs *x = e->x;
    emit_barrier(e->k);
    Expr parts = expr_ceil_div(x, loop->length, loop->staged), part = open_counter(e, parts, 1),
         start = expr_scale(x, part, loop->staged);
    Grid grid = grid_of(e);
    Type type = t->halves ? FUSECL_FLOAT16 : register_type(t->node->type);
    int64_t positions = min64(parts->constant, 2) * loop->staged;
    t->stage.position = expr_scale(x, expr_mod(x, part, expr_int(x, 2)), loop->staged);
    t->stage.second =
        local_array(e, "stage", type, positions * grid.columns * t->vectors.count * t->vectors.lanes);
    stage_second(e, t, loop, start);
    if (grid.columns > 1) {
        t->stage.first = local_array(e, "stage", type, positions * t->rows * grid.rows);
        stage_first(e, t, loop, start);
    }
    emit_barrier(e->k);
    return start;
}

/* ---- In the form that is multiplied ---- */

/* What has just been widened from memory is loaded again, as it is there. */
static Inst *as_half(Kernel *k, Inst *value)
{
    Inst **operands = value->operands;
    if (value->opcode == INST_SHUFFLE && value->operand_count == 1)
        return emit_value(
            k,
            (Inst){
                .opcode = INST_SHUFFLE, .type = FUSECL_FLOAT16, .lanes = value->lanes, .picks = value->picks},
            ARGS(as_half(k, operands[0])));
    if (selects_whole(value))
        return emit_map(k, OP_SELECT, ARGS(operands[0], as_half(k, operands[1]), as_half(k, operands[2])));
    const Memory *memory = value->memory;
    if (!memory || memory->type != FUSECL_FLOAT16 || memory->space == SPACE_IMAGE || value->lanes == 1)
        return emit_convert(k, FUSECL_FLOAT16, value);
    return emit_reload(k, value, FUSECL_FLOAT16);
}

Inst *first_operand(Emitter *e, const Tile *t, Copy copy)
{
    Inst *value = t->stage.first ? load_at(e, t->stage.first, t->node->type,
                                           first_address(e, t, t->stage.position, copy.row))
                                 : read_first(e, t, copy.index),
         **operands = value->operands;
    if (t->halves)
        return as_half(e->k, value);
    if (!e->traits->masks || t->depth > 1 || value->opcode != INST_MAP || value->op != OP_SELECT)
        return value;
    return emit_map(e->k, OP_SELECT,
                    ARGS(emit_lanes(e->k, operands[0], 0, t->vectors.lanes), operands[1], operands[2]));
}

Inst *second_operand(Emitter *e, const Tile *t, Copy copy, int step)
{
    begin_weights(e, t);
    if (tile_has(t, CHOICE_TRANSPOSE))
        return read_transposed(e, t, copy);
    if (step)
        *sum_at(t, &copy.index, t->inner) = expr_offset(e->x, *sum_at(t, &copy.index, t->inner), step);
    Inst *value = t->stage.second
                      ? load_at(e, t->stage.second, t->node->type,
                                second_address(e, t, expr_offset(e->x, t->stage.position, step), copy.vector))
                      : read_weights(e, t, SECOND, copy, lane_var(e->x, t->vectors.lanes));
    return t->halves ? as_half(e->k, value) : value;
}
