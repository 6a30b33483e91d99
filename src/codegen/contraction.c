/* A contraction's sums. A work-item holds a tile of them in registers, one for each copy of the nest's body:
 *
 *     for each turn of the sums' loops
 *         for each row, tap and vector              unrolled
 *             sum[row][vector] += a[row, tap] * b[tap, vector]
 *
 * The operands are ordinary values, so equal loads within the tile are made once. */
#include "codegen/operands.h"

/* ---- Loops ---- */

/* Skips what lies wholly in the first operand's padding. `known` has the axes that
 * are the same for the whole tile and already have their counters, and `fresh` those that got them last. */
static void skip_padding(Emitter *e, const Tile *t, uint64_t known, uint64_t fresh)
{
    const Prim *a = t->node->inputs[0];
    bool in_step = tile_has(t, CHOICE_STAGE) || tile_has(t, CHOICE_BROADCAST);
    if (in_step || !prim_is_view(a) || a->view->fill.i)
        return;
    for (int i = 0; i < a->view->guard_count; i++) {
        Expr guard = a->view->guards[i];
        if (guard->vars & ~known || !(guard->vars & fresh))
            continue;
        guard = expr_substitute(e->x, guard, tile_copy(t, 0, expr_int(e->x, 0)).index.at, MAX_RANK);
        open_branch(e->k, emit_guard(e, guard));
        PUSH(e->k->arena, e->assumed, guard);
        /* Above the branch, all the loads of a turn would be in registers at once. */
        e->k->load_ceiling = tile_has(t, CHOICE_ROLL) ? e->k->block : NULL;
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
        t->stage.position = expr_add(x, t->stage.position, expr_scale(x, turn, positions));
    if (tile_has(t, CHOICE_STEP) && turn->kind == EXPR_VAR &&
        (loop == t->inner || (prim_has_blocks(t->node) && loop->name == AXIS_SUM)))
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
    for (const Loop *loop = &nest->loops[next]; loop < nest->loops + nest->count - tile_has(t, CHOICE_PEEL);
         loop++) {
        open_sum(e, t, loop);
        if (loop->lanes * loop->copies == 1)
            skip_padding(e, t, known |= nest_axis_bits(nest, loop), nest_axis_bits(nest, loop));
    }
}

/* ---- Multiplying ---- */

static Inst *multiply_add(Kernel *k, Type type, Inst *a, Inst *b, Inst *sum)
{
    if (!sum)
        return emit_map(k, OP_MUL, ARGS(a, b));
    return type_is_float(type) ? emit_multiply_add(k, a, b, sum)
                               : emit_op(k, OP_ADD, type, ARGS(sum, emit_op(k, OP_MUL, type, ARGS(a, b))));
}

/* For one sum and one tap, `steps` of the positions in one of the first operand's vectors. */
static void add_products(Emitter *e, const Tile *t, Sum *own, Copy copy, int first, int steps)
{
    Kernel *k = e->k;
    Memory *sum = own->total;
    Type type = prim_multiplies_bytes(t->node) ? FUSECL_INT32 : t->node->type;
    if (tile_has(t, CHOICE_DOTS)) {
        add_dot(e, t, own, copy);
        return;
    }
    Inst *a = first_operand(e, t, copy), *halves = NULL;
    for (int step = first; step < first + steps; step++) {
        Inst *b = second_operand(e, t, copy, step), *factor = t->depth > 1 ? emit_lanes(k, a, step, 1) : a;
        if (t->halves)
            halves = multiply_add(k, type, factor, b, halves);
        else
            emit_assign(k, sum, multiply_add(k, type, factor, b, emit_read(k, sum)));
    }
    if (halves)
        emit_combine(k, sum, OP_ADD, type, emit_convert(k, sum->type, halves));
}

/* A pixel at a time, so that each is done with before the next needs a register. */
static void add_by_pixels(Emitter *e, const Tile *t, Sum *sums, const Copy *copies)
{
    const Loop *window = &t->nest->window;
    int64_t taps = window->length ? window->length->constant : 1;
    int vectors = t->vectors.count, stride = (int)schedule_amount(t->nest->schedule, CHOICE_SLIDE, ANY_AXIS);
    for (int64_t pixel = 0; pixel < (int64_t)(t->rows - 1) * stride + taps; pixel++)
        for (int64_t tap = pixel % stride; tap < taps && tap <= pixel; tap += stride)
            for (int vector = 0, row = (int)(pixel - tap) / stride; row < t->rows && vector < vectors;
                 vector++) {
                Copy copy = copies[row * vectors + vector];
                if (window->length)
                    *sum_at(t, &copy.index, window) = expr_int(e->x, tap);
                add_products(e, t, &sums[row * vectors + vector], copy, 0, t->depth);
            }
}

/* Where a pixel is a vector of channels, the weights are the more, so they go one at a time, after all the
 * pixels. Halves are added up apart from their sum, and need all of one vector's. */
static void add_by_weights(Emitter *e, const Tile *t, Sum *sums, const Copy *copies)
{
    int vectors = t->vectors.count, steps = t->halves ? t->depth : 1;
    for (int i = 0; i < t->rows * vectors; i += vectors)
        first_operand(e, t, copies[i]);
    for (int first = 0; first < t->depth; first += steps)
        for (int vector = 0; vector < vectors; vector++)
            for (int i = vector; i < t->rows * vectors; i += vectors)
                add_products(e, t, &sums[i], copies[i], first, steps);
}

/* One turn of the innermost loop. */
static void accumulate(Emitter *e, Tile *t, Sum *sums)
{
    int vectors = t->vectors.count;
    bool by_weights = t->depth > 1 && !t->nest->window.length && !tile_has(t, CHOICE_DOTS);
    Copy *copies = NEW_ARRAY(e->k->arena, Copy, t->rows * vectors);
    for (t->copy = 0; t->copy < (t->inner ? t->inner->copies : 1); t->copy++) {
        if (t->copy) {
            Expr *at = sum_at(t, &t->sums, t->inner);
            *at = expr_offset(e->x, *at, t->depth);
            t->stage.position = t->stage.second ? expr_offset(e->x, t->stage.position, t->depth) : NULL;
        }
        for (int i = 0; i < t->rows * vectors; i++)
            copies[i] = tile_copy(t, i / vectors, expr_int(e->x, i % vectors));
        (by_weights ? add_by_weights : add_by_pixels)(e, t, sums, copies);
    }
    for (int i = 0; i < t->rows * vectors; i++)
        close_pairs(e, &sums[i]);
}

/* ---- The sums ---- */

static void add_turn(Emitter *e, Tile *t, Sum *sums)
{
    if (tile_has(t, CHOICE_PREFETCH) && tile_has(t, CHOICE_PACK))
        prefetch_weights(e, t);
    if (tile_has(t, CHOICE_WARM))
        prefetch_first(e, t);
    accumulate(e, t, sums);
}

/* Assumes the guards that the innermost sum does not change, for every row, and returns whether they hold. */
static Inst *assume_no_padding(Emitter *e, const Tile *t)
{
    const Prim *a = t->node->inputs[0];
    Inst *holds = emit_literal(e->k, FUSECL_BOOL, (Scalar){.i = 1});
    for (int row = 0; row < t->rows; row++)
        for (int i = 0; prim_is_view(a) && i < a->view->guard_count; i++) {
            Expr guard = expr_substitute(e->x, a->view->guards[i],
                                         tile_copy(t, row, expr_int(e->x, 0)).index.at, MAX_RANK);
            if (guard->vars & (var_bit(LANE_VAR + 1) - 1))
                continue;
            holds = emit_map(e->k, OP_AND, ARGS(holds, emit_guard(e, guard)));
            PUSH(e->k->arena, e->assumed, guard);
        }
    return holds;
}

static void add_peeled_turns(Emitter *e, Tile *t, Sum *sums)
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

static Sum *declare_sums(Emitter *e, const Tile *t, const char *stem, Type type)
{
    Sum *sums = NEW_ARRAY(e->k->arena, Sum, t->rows * t->vectors.count);
    for (int i = 0; i < t->rows * t->vectors.count; i++)
        sums[i].total = emit_total(e->k, stem, OP_ADD, type, t->vectors.lanes);
    return sums;
}

/* The outermost sum is over blocks, and each of those has integer sums of its own. */
static void add_blocks(Emitter *e, Tile *t, const Sum *sums)
{
    const Loop *loop = t->nest->loops + nest_count(t->nest, LOOP_PARALLEL);
    open_sum(e, t, loop);
    const Block *block = e->k->block;
    Expr own = e->stepping.counter;
    Sum *parts = declare_sums(e, t, "part", FUSECL_INT32);
    while (loop < t->inner)
        open_sum(e, t, ++loop);
    add_turn(e, t, parts);
    close_blocks(e->k, block);
    if (e->stepping.counter != own) /* its loop has ended */
        e->stepping = (Stepping){0};
    for (int i = 0, vectors = t->vectors.count; i < t->rows * vectors; i++)
        add_block(e, t, sums[i].total, emit_read(e->k, parts[i].total),
                  tile_copy(t, i / vectors, expr_int(e->x, i % vectors)));
}

static void add_terms(Emitter *e, Tile *t, Sum *sums)
{
    open_sums(e, t);
    (t->inner && tile_has(t, CHOICE_PEEL) ? add_peeled_turns : add_turn)(e, t, sums);
}

static Inst *is_wanted(Emitter *e, const Tile *t, int row)
{
    Index index = nest_position(t->nest, row, expr_int(e->x, 0));
    const Prim *wanted = t->node->inputs[WANTED];
    for (int axis = 0; axis < wanted->shape.rank; axis++)
        index.at[axis] = wanted->facts.varies >> axis & 1 ? index.at[axis] : expr_int(e->x, 0);
    return value_at(e, wanted, &index);
}

static void skip_if_unwanted(Emitter *e, const Tile *t)
{
    Inst *any = is_wanted(e, t, 0);
    for (int row = 1; row < t->rows; row++)
        any = emit_map(e->k, OP_OR, ARGS(any, is_wanted(e, t, row)));
    open_branch(e->k, any);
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
    t.halves = tile_has(&t, CHOICE_HALVES);

    Sum *sums = declare_sums(e, &t, "sum", t.node->type);
    const Block *block = k->block;
    if (tile_has(&t, CHOICE_WARM))
        prefetch_epilogue(e, &t);
    if (prim_is_seldom_wanted(t.node))
        skip_if_unwanted(e, &t);
    if (prim_has_blocks(t.node))
        add_blocks(e, &t, sums);
    else
        add_terms(e, &t, sums);
    close_blocks(k, block);
    k->load_ceiling = NULL;
    e->stepping = (Stepping){0};
    e->sampling = e->widening = false;
    e->assumed.count = 0;
    e->values = (Table){0};

    Inst **values = NEW_ARRAY(k->arena, Inst *, count);
    for (int i = 0; i < count; i++)
        values[i] = emit_read(k, sums[i].total);
    for (int i = 0; prim_is_seldom_wanted(t.node) && i < count; i++)
        values[i] = emit_map(k, OP_SELECT,
                             ARGS(is_wanted(e, &t, i / t.vectors.count), values[i],
                                  emit_scalar(k, t.node->type, (Scalar){0})));
    if (nest_team(nest) > 1) {
        combine_team(e, OP_ADD, t.node->type, values, count);
        open_counter(e, expr_int(e->x, 1), nest_team(nest)); /* for the first member alone */
    }
    return values;
}
