/* A contraction's sums. A work-item holds a tile of them in registers, one for each copy of the nest's body:
 *
 *     for each turn of the sums' loops
 *         for each row, tap and vector              unrolled
 *             sum[row][vector] += a[row, tap] * b[tap, vector]
 *
 * The operands are ordinary values, so equal loads within the tile are made once. */
#include "base/arith.h"
#include "codegen/emitter.h"

typedef struct Tile {
    const Prim *node;
    const Nest *nest;
    Vectors vectors;
    int rows;
    Index sums;        /* the present position on the summed axes; the others are NULL */
    const Loop *inner; /* the innermost sum, or NULL */
    int depth;         /* its positions in one turn, which the first operand gives as a vector */
    Memory *stage;     /* the second operand in local memory, as [position, vector, lane] */
    Expr staged_position;
    bool halves;
} Tile;

static bool has_choice(const Tile *t, ChoiceKind kind)
{
    return schedule_find(t->nest->schedule, kind, ANY_AXIS);
}

static Expr *sum_at(const Tile *t, Index *index, const Loop *loop)
{
    return &index->at[group_axis(t->nest->group, loop->name)];
}

static Index position_of(const Tile *t, int row, Expr vector)
{
    Index index = nest_position(t->nest, row, vector);
    for (int axis = t->node->shape.rank; axis < MAX_RANK; axis++)
        index.at[axis] = t->sums.at[axis];
    return index;
}

/* ---- Operands ---- */

static Index in_packed(Emitter *e, const Tile *t, Index index, Expr vector, Expr lane)
{
    int axis = t->vectors.axis;
    Expr first = expr_scale(e->x, nest_vector(t->nest, vector), t->vectors.lanes);
    index.at[axis] = expr_add(e->x, expr_add(e->x, e->group->origin.at[axis], first), lane);
    return packed_index(e->x, axis, &t->node->inputs[1]->inputs[0]->shape, &index);
}

static Inst *second_operand(Emitter *e, const Tile *t, Index index, Expr vector)
{
    const Prim *b = t->node->inputs[1];
    if (!has_choice(t, CHOICE_PACK) || is_loaded(e, b)) {
        for (int axis = 0; axis < b->shape.rank; axis++)
            index.at[axis] = b->facts.varies >> axis & 1 ? index.at[axis] : expr_int(e->x, 0);
        return value_at(e, b, &index);
    }
    index = in_packed(e, t, index, vector, lane_var(e->x, t->vectors.lanes));
    return value_at(e, b->inputs[0], &index);
}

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
    if (value->opcode == INST_MAP && value->op == OP_SELECT && operands[0]->lanes == 1)
        return emit_map(k, OP_SELECT, ARGS(operands[0], as_half(k, operands[1]), as_half(k, operands[2])));
    const Memory *memory = value->memory;
    if (!memory || memory->type != FUSECL_FLOAT16 || memory->space == SPACE_IMAGE || value->lanes == 1)
        return emit_convert(k, FUSECL_FLOAT16, value);
    return emit_reload(k, value, FUSECL_FLOAT16);
}

static Inst *first_operand(Emitter *e, const Tile *t, Index index)
{
    e->sampling = has_choice(t, CHOICE_SAMPLE);
    e->widening = false;
    const Loop *vectors = nest_vector_loop(t->nest);
    if (t->depth > 1) {
        for (int i = 0; vectors && i < vectors->axes.count; i++)
            index.at[vectors->axes.at[i]] = expr_int(e->x, 0);
        Expr *at = sum_at(t, &index, t->inner);
        *at = expr_add(e->x, *at, lane_var(e->x, t->depth));
    }
    Inst *value = value_at(e, t->node->inputs[0], &index), **operands = value->operands;
    if (t->halves)
        return as_half(e->k, value);
    if (!e->traits->masks || t->depth > 1 || value->opcode != INST_MAP || value->op != OP_SELECT)
        return value;
    return emit_map(e->k, OP_SELECT,
                    ARGS(emit_lanes(e->k, operands[0], 0, t->vectors.lanes), operands[1], operands[2]));
}

/* ---- Staging ---- */

static Expr stage_address(Emitter *e, const Tile *t, Expr position, Expr vector)
{
    Expr slot = expr_add(e->x, expr_scale(e->x, position, t->vectors.count), vector);
    return expr_add(e->x, expr_scale(e->x, slot, t->vectors.lanes), lane_var(e->x, t->vectors.lanes));
}

/* Opens a loop over parts of a sum, in which the work-group first copies the part's second operand. Returns
 * the part's first position. Parts take turns in the two halves of the array, so a work-item may copy the
 * next while others still read this one, and one barrier does for each. */
static Expr open_stages(Emitter *e, Tile *t, const Loop *loop)
{
    Exprs *x = e->x;
    emit_barrier(e->k);
    Expr parts = expr_ceil_div(x, loop->length, loop->staged), part = open_counter(e, parts, 1),
         first = expr_scale(x, part, loop->staged);
    const Block *block = e->k->block;
    Expr dims[] = {expr_int(x, loop->staged), expr_int(x, t->vectors.count)}, slot[2];
    t->stage = local_array(e, "stage", t->halves ? FUSECL_FLOAT16 : register_type(t->node->type),
                           min64(parts->constant, 2) * loop->staged * t->vectors.count * t->vectors.lanes);
    t->staged_position = expr_scale(x, expr_mod(x, part, expr_int(x, 2)), loop->staged);
    expr_unflatten(x, 2, dims, open_counter(e, expr_mul(x, dims[0], dims[1]), e->group_size), slot);
    Index index = position_of(t, 0, slot[1]);
    *sum_at(t, &index, loop) = expr_add(x, first, slot[0]);
    emit_write(e, (Write){t->stage, stage_address(e, t, expr_add(x, t->staged_position, slot[0]), slot[1]),
                          second_operand(e, t, index, slot[1])});
    close_blocks(e->k, block);
    emit_barrier(e->k);
    return first;
}

/* ---- Loops ---- */

/* Skips what lies wholly in the first operand's padding. `known` has the axes that
 * are the same for the whole tile and already have their counters, and `fresh` those that got them last. */
static void skip_padding(Emitter *e, const Tile *t, uint64_t known, uint64_t fresh)
{
    const Prim *a = t->node->inputs[0];
    if (has_choice(t, CHOICE_STAGE) || !prim_is_view(a) || a->view->fill.i)
        return;
    for (int i = 0; i < a->view->guard_count; i++) {
        Expr guard = a->view->guards[i];
        if (guard->vars & ~known || !(guard->vars & fresh))
            continue;
        guard = expr_substitute(e->x, guard, position_of(t, 0, expr_int(e->x, 0)).at, MAX_RANK);
        open_branch(e->k, emit_guard(e, guard));
        PUSH(e->k->arena, e->assumed, guard);
        /* Above the branch, all the loads of a turn would be in registers at once. */
        e->k->load_ceiling = has_choice(t, CHOICE_ROLL) ? e->k->block : NULL;
    }
}

static void open_sum(Emitter *e, Tile *t, const Loop *loop)
{
    Exprs *x = e->x;
    Expr first = loop->staged ? open_stages(e, t, loop) : expr_int(x, 0);
    int positions = loop->lanes * loop->copies;
    Expr turns = loop->staged ? expr_int(x, loop->staged / positions) : loop->turns;
    Expr turn = (loop->rolled ? open_rolled_counter : open_counter)(e, turns, loop->team);
    *sum_at(t, &t->sums, loop) = expr_add(x, first, expr_scale(x, turn, positions));
    if (loop->staged)
        t->staged_position = expr_add(x, t->staged_position, expr_scale(x, turn, positions));
    if (has_choice(t, CHOICE_STEP) && turn->kind == EXPR_VAR && loop == t->inner)
        e->stepping = (Stepping){.counter = turn, .first = place_in_team(e, loop->team), .step = loop->team};
}

/* A peeled sum is left to its copies. */
static void open_sums(Emitter *e, Tile *t)
{
    const Nest *nest = t->nest;
    uint64_t known = var_bit(t->node->shape.rank) - 1;
    int next = 0;
    for (; next < nest_count(nest, LOOP_PARALLEL); next++)
        if (nest->loops[next].vectorised || nest->loops[next].copies > 1)
            known &= ~(uint64_t)nest_axis_bits(nest, &nest->loops[next]);
    skip_padding(e, t, known, known);
    for (const Loop *loop = &nest->loops[next]; loop < nest->loops + nest->count - has_choice(t, CHOICE_PEEL);
         loop++) {
        open_sum(e, t, loop);
        if (loop->lanes * loop->copies == 1)
            skip_padding(e, t, known |= nest_axis_bits(nest, loop), nest_axis_bits(nest, loop));
    }
}

/* ---- Multiplying ---- */

/* The second operand, `step` positions further along the innermost sum. */
static Inst *weights_at(Emitter *e, const Tile *t, Index index, Expr vector, int step)
{
    e->sampling = !schedule_amount(t->nest->schedule, CHOICE_SAMPLE, ANY_AXIS);
    e->widening = has_choice(t, CHOICE_UNIFORM) && t->depth > 1;
    if (t->stage)
        return load_at(e, t->stage, t->node->type,
                       stage_address(e, t, expr_offset(e->x, t->staged_position, step), vector));
    if (step)
        *sum_at(t, &index, t->inner) = expr_offset(e->x, *sum_at(t, &index, t->inner), step);
    return second_operand(e, t, index, vector);
}

static Inst *multiply_add(Kernel *k, Type type, Inst *a, Inst *b, Inst *sum)
{
    if (!sum)
        return emit_map(k, OP_MUL, ARGS(a, b));
    return type_is_float(type) ? emit_multiply_add(k, a, b, sum)
                               : emit_op(k, OP_ADD, type, ARGS(sum, emit_op(k, OP_MUL, type, ARGS(a, b))));
}

/* For one sum and one tap, `steps` of the positions in one of the first operand's vectors. */
static void add_products(Emitter *e, const Tile *t, Memory *sum, Index index, Expr vector, int first,
                         int steps)
{
    Kernel *k = e->k;
    Type type = t->node->type;
    Inst *a = first_operand(e, t, index), *halves = NULL;
    for (int step = first; step < first + steps; step++) {
        Inst *b = weights_at(e, t, index, vector, step),
             *factor = t->depth > 1 ? emit_lanes(k, a, step, 1) : a;
        if (t->halves)
            halves = multiply_add(k, type, factor, as_half(k, b), halves);
        else
            emit_assign(k, sum, multiply_add(k, type, factor, b, emit_read(k, sum)));
    }
    if (halves)
        emit_combine(k, sum, OP_ADD, type, emit_convert(k, sum->type, halves));
}

/* A pixel at a time, so that each is done with before the next needs a register. */
static void add_by_pixels(Emitter *e, const Tile *t, Memory *const *sums, const Index *positions)
{
    const Loop *window = &t->nest->window;
    int64_t taps = window->length ? window->length->constant : 1;
    int vectors = t->vectors.count, stride = (int)schedule_amount(t->nest->schedule, CHOICE_SLIDE, ANY_AXIS);
    for (int64_t pixel = 0; pixel < (int64_t)(t->rows - 1) * stride + taps; pixel++)
        for (int64_t tap = pixel % stride; tap < taps && tap <= pixel; tap += stride)
            for (int vector = 0, row = (int)(pixel - tap) / stride; row < t->rows && vector < vectors;
                 vector++) {
                Index index = positions[row * vectors + vector];
                if (window->length)
                    *sum_at(t, &index, window) = expr_int(e->x, tap);
                add_products(e, t, sums[row * vectors + vector], index, expr_int(e->x, vector), 0, t->depth);
            }
}

/* Where a pixel is a vector of channels, the weights are the more, so they go one at a time, after all the
 * pixels. Halves are added up apart from their sum, and need all of one vector's. */
static void add_by_weights(Emitter *e, const Tile *t, Memory *const *sums, const Index *positions)
{
    int vectors = t->vectors.count, steps = t->halves ? t->depth : 1;
    for (int i = 0; i < t->rows * vectors; i += vectors)
        first_operand(e, t, positions[i]);
    for (int first = 0; first < t->depth; first += steps)
        for (int vector = 0; vector < vectors; vector++)
            for (int i = vector; i < t->rows * vectors; i += vectors)
                add_products(e, t, sums[i], positions[i], expr_int(e->x, vector), first, steps);
}

/* One turn of the innermost loop. */
static void accumulate(Emitter *e, Tile *t, Memory *const *sums)
{
    int vectors = t->vectors.count;
    Index *positions = NEW_ARRAY(e->k->arena, Index, t->rows * vectors);
    for (int copy = 0; copy < (t->inner ? t->inner->copies : 1); copy++) {
        if (copy) {
            Expr *at = sum_at(t, &t->sums, t->inner);
            *at = expr_offset(e->x, *at, t->depth);
            t->staged_position = t->stage ? expr_offset(e->x, t->staged_position, t->depth) : NULL;
        }
        for (int i = 0; i < t->rows * vectors; i++)
            positions[i] = position_of(t, i / vectors, expr_int(e->x, i % vectors));
        (t->depth > 1 && !t->nest->window.length ? add_by_weights : add_by_pixels)(e, t, sums, positions);
    }
}

/* ---- Fetching ahead ---- */

static Buffer *packed_weights(const Group *group, const Shape *packed)
{
    Buffer *weights = NULL;
    for (const Load *load = group->loads.at; load < group->loads.at + group->loads.count; load++)
        if (load->in_product && load->place.buffer->kind == BUFFER_WEIGHT &&
            shape_identical(&load->node->shape, packed))
            weights = load->place.buffer;
    return weights;
}

/* The first tile to use some weights would wait for memory, and the rest find them in the cache. So each turn
 * within the vector loop fetches a share of the next weights. */
static void prefetch_weights(Emitter *e, const Tile *t)
{
    enum { LINE = 64 };
    Exprs *x = e->x;
    const Shape *packed = &t->node->inputs[1]->inputs[0]->shape;
    Buffer *weights = packed_weights(e->group, packed);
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
        turn = expr_add(x, expr_mul(x, turn, extent), is_sum ? *sum_at(t, &sums, loop) : loop->turn);
        turns = expr_scale(x, turns, expr_typical(extent));
        weights = is_sum && extent->symbolic ? NULL : weights;
    }
    if (!weights)
        return;
    int64_t share = ceil_div(panel, turns->constant);
    Expr next = expr_flatten(x, packed->rank, packed->dims, in_packed(e, t, start, zero, zero).at);
    next = expr_add(x, expr_offset(x, next, panel), expr_scale(x, turn, share));
    for (int64_t offset = 0; offset < share; offset += LINE / type_bytes(weights->type, 1))
        emit_statement(e->k, (Inst){.opcode = INST_PREFETCH, .memory = memory_of(e, weights)},
                       ARGS(emit_index(e, expr_offset(x, next, offset))));
}

/* ---- The sums ---- */

static void add_turn(Emitter *e, Tile *t, Memory *const *sums)
{
    if (has_choice(t, CHOICE_PREFETCH) && has_choice(t, CHOICE_PACK))
        prefetch_weights(e, t);
    accumulate(e, t, sums);
}

/* Assumes the guards that the innermost sum does not change, for every row, and returns whether they hold. */
static Inst *assume_no_padding(Emitter *e, const Tile *t)
{
    const Prim *a = t->node->inputs[0];
    Inst *holds = emit_literal(e->k, FUSECL_BOOL, (Scalar){.i = 1});
    for (int row = 0; row < t->rows; row++)
        for (int i = 0; prim_is_view(a) && i < a->view->guard_count; i++) {
            Expr guard = expr_substitute(e->x, a->view->guards[i], position_of(t, row, expr_int(e->x, 0)).at,
                                         MAX_RANK);
            if (guard->vars & (var_bit(LANE_VAR + 1) - 1))
                continue;
            holds = emit_map(e->k, OP_AND, ARGS(holds, emit_guard(e, guard)));
            PUSH(e->k->arena, e->assumed, guard);
        }
    return holds;
}

static void add_peeled_turns(Emitter *e, Tile *t, Memory *const *sums)
{
    const Block *block = e->k->block;
    int assumed = e->assumed.count;
    Inst *inside = assume_no_padding(e, t);
    for (int copy = 0; copy < 2; copy++) {
        open_branch(e->k, copy ? emit_map(e->k, OP_NOT, ARGS(inside)) : inside);
        open_sum(e, t, t->inner);
        e->unpadded = copy ? NULL : e->k->block;
        add_turn(e, t, sums);
        close_blocks(e->k, block);
        e->assumed.count = assumed;
        e->values = (Table){0};
    }
}

Inst **emit_sums(Emitter *e)
{
    Kernel *k = e->k;
    const Nest *nest = e->nest;
    int count = nest_copies(nest);
    Tile t = {.node = e->group->contraction, .nest = nest, .vectors = schedule_vectors(nest->schedule)};
    t.rows = count / t.vectors.count;
    t.inner = nest->count > nest_count(nest, LOOP_PARALLEL) ? &nest->loops[nest->count - 1] : NULL;
    t.depth = t.inner ? t.inner->lanes : 1;
    t.halves = has_choice(&t, CHOICE_HALVES);

    Memory **sums = NEW_ARRAY(k->arena, Memory *, count);
    for (int i = 0; i < count; i++)
        sums[i] = emit_total(k, "sum", OP_ADD, t.node->type, t.vectors.lanes);
    const Block *block = k->block;
    open_sums(e, &t);
    if (t.inner && has_choice(&t, CHOICE_PEEL))
        add_peeled_turns(e, &t, sums);
    else
        add_turn(e, &t, sums);
    close_blocks(k, block);
    k->load_ceiling = NULL;
    e->stepping = (Stepping){0};
    e->sampling = e->widening = false;
    e->assumed.count = 0;
    e->values = (Table){0};

    Inst **values = NEW_ARRAY(k->arena, Inst *, count);
    for (int i = 0; i < count; i++)
        values[i] = emit_read(k, sums[i]);
    if (nest_team(nest) > 1) {
        combine_team(e, OP_ADD, t.node->type, values, count);
        open_counter(e, expr_int(e->x, 1), nest_team(nest)); /* for the first member alone */
    }
    return values;
}
