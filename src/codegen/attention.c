/* Attention, with a running softmax. A work-item holds the sums of a few queries and a few features. Those
 * that hold the other features of its queries are its *crew*, which sweeps over the keys a block at a time:
 *
 *     for each block of keys
 *         s = the scores of my few keys of the block          a small product, and then any maps
 *         peak' = the greatest score so far, in the crew      through local memory
 *         total and sums *= exp(peak - peak')
 *         weights[my keys] = exp(s - peak'), and total too    into local memory
 *         for each key of the block
 *             sums += weights[key] * values[key, my features]
 *     sums / the crew's total
 *
 * So no score is computed twice, and no work-item holds a whole head. Where queries are few, a team of crews
 * shares the keys, and merges its sums at the end in the same way.
 *
 * The softmax's values are vectors with a lane for each query. */
#include "base/arith.h"
#include "codegen/emitter.h"

#include <float.h>
#include <math.h>

typedef struct Sweep {
    Emitter *e;
    const Prim *node;
    Expr keys;
    int rows, vectors;
    int chunk;      /* the keys that a work-item scores in one block */
    int crew, team; /* work-items, and crews */
    Memory *peak, *total, **sums;
} Sweep;

static Inst *number(const Sweep *s, double value)
{
    return emit_scalar(s->e->k, FUSECL_FLOAT32, scalar_of(FUSECL_FLOAT32, value));
}

static Inst *apply(const Sweep *s, Op op, Inst *a, Inst *b)
{
    return emit_map(s->e->k, op, ARGS(a, b));
}

static Inst *choose(const Sweep *s, Inst *condition, Inst *a, Inst *b)
{
    return emit_map(s->e->k, OP_SELECT, ARGS(condition, a, b));
}

/* A NaN spoils its row by way of its weight, so the peak can ignore it, which costs less. */
static Inst *combine(const Sweep *s, Op op, Inst *a, Inst *b)
{
    return op == OP_MAX ? choose(s, apply(s, OP_LT, a, b), b, a) : apply(s, op, a, b);
}

static Index index_at(const Sweep *s, int row, int vector, Expr key)
{
    Index index = nest_position(s->e->nest, row, expr_int(s->e->x, vector));
    index.at[s->node->shape.rank] = key;
    return index;
}

/* A loop with no more than `most` turns. It may have none, so its counter must not simplify to 0, which would
 * let loads rise out of it. Mesa unrolls any loop whose turns it can count, and then runs out of registers.
 */
static Expr open_turns(const Sweep *s, Expr begin, Expr end, int64_t most, double usual)
{
    Emitter *e = s->e;
    end = expr_min(e->x, end, expr_int(e->x, most));
    Inst *first = emit_index(e, begin), *last = emit_index(e, end);
    /* PoCL takes minutes to compile barriers among many loops that might be skipped, so it is shown a turn.
     */
    if (expr_is_constant(end) && end->constant > 0 && !e->few_sizes)
        last = apply(s, OP_MAX, kernel_add_size(e->k, e->index_type, end), emit_index(e, expr_int(e->x, 1)));
    Expr turn = bind_var(e, open_loop(e->k, first, last, 1, usual), expr_int(e->x, max64(most, 2)));
    e->k->block->rolled = true;
    return turn;
}

static Expr open_count(const Sweep *s, int64_t count)
{
    Expr zero = expr_int(s->e->x, 0);
    return count > 1 ? open_turns(s, zero, expr_int(s->e->x, count), count, (double)count) : zero;
}

/* The loads of a loop that starts from 0, until it is closed. */
static void step_loads(Emitter *e, Expr turn)
{
    if (turn->kind == EXPR_VAR && schedule_find(e->nest->schedule, CHOICE_STEP, ANY_AXIS))
        e->stepping = (Stepping){.counter = turn, .first = expr_int(e->x, 0), .step = 1};
}

/* Whatever is computed from the result stays within the present block. */
static Expr pinned(Emitter *e, Expr value, Expr extent)
{
    Inst pin = {.opcode = INST_PIN, .type = e->index_type, .stem = "at"};
    return bind_var(e, emit_value(e->k, pin, ARGS(emit_index(e, value))), extent);
}

/* In a rolled loop of at most one turn, PoCL 3.1 has all work-items do as the first does. */
static Expr open_lone_turn(Emitter *e, Expr end)
{
    open_branch(e->k, emit_guard(e, expr_offset(e->x, end, -1)));
    return pinned(e, expr_int(e->x, 0), expr_int(e->x, 2));
}

/* ---- Local memory ---- */

static Expr slot_of(const Sweep *s, Expr slot, int lanes)
{
    return expr_add(s->e->x, expr_scale(s->e->x, slot, lanes), lane_var(s->e->x, lanes));
}

/* The first of the `count` work-items, `stride` apart, that this one is among. */
static Expr first_among(const Sweep *s, int count, int stride)
{
    Exprs *x = s->e->x;
    Expr own = expr_mod(x, expr_div(x, s->e->member, expr_int(x, stride)), expr_int(x, count));
    return expr_sub(x, s->e->member, expr_scale(x, own, stride));
}

/* Replaces each value by `op` over those of such work-items, in one order for them all. */
static void across(const Sweep *s, Op op, Inst **values, int count, int members, int stride)
{
    Emitter *e = s->e;
    Kernel *k = e->k;
    if (members == 1)
        return;
    Memory **parts = NEW_ARRAY(k->arena, Memory *, count), **all = NEW_ARRAY(k->arena, Memory *, count);
    for (int i = 0; i < count; i++) {
        parts[i] = local_array(e, "parts", FUSECL_FLOAT32, (int64_t)e->group_size * values[i]->lanes);
        emit_write(e, (Write){parts[i], slot_of(s, e->member, values[i]->lanes), values[i]});
    }
    emit_barrier(k);
    for (int i = 0; i < count; i++)
        all[i] = emit_total(k, "all", op, FUSECL_FLOAT32, values[i]->lanes);
    const Block *outside = k->block;
    Expr other =
        expr_add(e->x, first_among(s, members, stride), expr_scale(e->x, open_count(s, members), stride));
    for (int i = 0; i < count; i++) {
        Inst *part = load_at(e, parts[i], FUSECL_FLOAT32, slot_of(s, other, values[i]->lanes));
        emit_assign(k, all[i], combine(s, op, emit_read(k, all[i]), part));
    }
    close_blocks(k, outside);
    for (int i = 0; i < count; i++)
        values[i] = emit_read(k, all[i]);
}

/* ---- Scores ---- */

/* Past the end, the last keys are repeated. If there may be none, no load may rise out of their loop. */
static Expr key_of(const Sweep *s, Expr chunk, int key)
{
    Emitter *e = s->e;
    Exprs *x = e->x;
    if (!s->keys->symbolic && s->keys->constant % s->chunk == 0)
        return lane_position(x, s->keys, s->chunk, chunk, expr_int(x, key));
    Expr position =
        expr_min(x, expr_offset(x, expr_scale(x, chunk, s->chunk), key), expr_offset(x, s->keys, -1));
    return pinned(e, position, s->keys);
}

/* The first product for one chunk, by key and then by row. */
static Memory **emit_products(const Sweep *s, const Expr *keys)
{
    Emitter *e = s->e;
    Kernel *k = e->k;
    const Prim *node = e->group->scores;
    int count = s->chunk * s->rows, rank = node->shape.rank, lanes = e->traits->lanes;
    int64_t depth = node->inputs[0]->shape.dims[rank]->constant;
    while (depth % lanes)
        lanes /= 2;
    Memory **products = NEW_ARRAY(k->arena, Memory *, count);
    for (int i = 0; i < count; i++)
        products[i] = emit_total(k, "score", OP_ADD, FUSECL_FLOAT32, 1);
    const Block *outside = k->block;
    Expr turn = open_count(s, depth / lanes);
    step_loads(e, turn);
    for (int i = 0; i < count; i++) {
        Index index = index_at(s, i % s->rows, 0, keys[i / s->rows]);
        index = index_substitute(e->x, &e->group->scores_index, &index);
        index.at[rank] = slot_of(s, turn, lanes);
        Inst *a = value_at(e, node->inputs[0], &index), *b = value_at(e, node->inputs[1], &index),
             *sum = emit_read(k, products[i]);
        for (int lane = 0; lane < lanes; lane++)
            sum = emit_multiply_add(k, emit_lanes(k, a, lane, 1), emit_lanes(k, b, lane, 1), sum);
        emit_assign(k, products[i], sum);
    }
    close_blocks(k, outside);
    e->stepping = (Stepping){0};
    return products;
}

/* The scores or the gains of one key. `products` may be NULL. */
static Inst *column_of(const Sweep *s, int input, Expr key, Memory *const *products)
{
    Lane lanes[MAX_LANES] = {0};
    for (int row = 0; row < s->rows; row++) {
        Index index = index_at(s, row, 0, key);
        s->e->score = products ? emit_read(s->e->k, products[row]) : NULL;
        lanes[row].value = value_at(s->e, s->node->inputs[input], &index);
    }
    return emit_shuffle(s->e->k, lanes, s->rows);
}

static Inst *unless_past_end(const Sweep *s, Expr chunk, int key, Inst *score)
{
    Exprs *x = s->e->x;
    Expr left = expr_offset(x, expr_sub(x, s->keys, expr_scale(x, chunk, s->chunk)), -key - 1);
    return expr_never_negative(x, left) ? score
                                        : choose(s, emit_guard(s->e, left), score, number(s, -INFINITY));
}

/* ---- The softmax ---- */

static Inst *power_of(const Sweep *s, Inst *score, Inst *peak)
{
    return emit_map(s->e->k, OP_EXP, ARGS(apply(s, OP_SUB, score, peak)));
}

/* A row that will be blank must keep its sums finite, and leave it to its total to remember the NaN. */
static Inst *fit_for_sums(const Sweep *s, Inst *factor)
{
    return s->node->number == BLANK_UNDEFINED
               ? choose(s, apply(s, OP_EQ, factor, factor), factor, number(s, 0))
               : factor;
}

/* Returns the greatest peak among some work-items, and makes the sums so far relative to it. */
static Inst *raise_peak(const Sweep *s, Inst *peak, int members, int stride)
{
    Kernel *k = s->e->k;
    across(s, OP_MAX, &peak, 1, members, stride);
    Inst *decay = power_of(s, emit_read(k, s->peak), peak);
    emit_combine(k, s->total, OP_MUL, FUSECL_FLOAT32, decay);
    decay = fit_for_sums(s, decay);
    for (int i = 0; i < s->rows * s->vectors; i++)
        emit_combine(k, s->sums[i], OP_MUL, FUSECL_FLOAT32, emit_lanes(k, decay, i / s->vectors, 1));
    emit_assign(k, s->peak, peak);
    return peak;
}

/* Leaves the chunk's weights in local memory. They add up to 1 at most, over all the keys, so that no sum
 * overflows where the true one would not. */
static Memory *weigh_chunk(const Sweep *s, Expr chunk)
{
    Emitter *e = s->e;
    Kernel *k = e->k;
    Expr *keys = NEW_ARRAY(k->arena, Expr, s->chunk);
    for (int key = 0; key < s->chunk; key++)
        keys[key] = key_of(s, chunk, key);
    Memory **products = e->group->scores ? emit_products(s, keys) : NULL;
    Inst **scores = NEW_ARRAY(k->arena, Inst *, s->chunk), *peak = emit_read(k, s->peak);
    for (int key = 0; key < s->chunk; key++) {
        Inst *column = column_of(s, 0, keys[key], products ? &products[key * s->rows] : NULL);
        scores[key] = unless_past_end(s, chunk, key, column);
        peak = combine(s, OP_MAX, peak, scores[key]);
    }
    peak = raise_peak(s, peak, s->crew, 1);

    Inst *share = apply(s, OP_DIV, number(s, 1), emit_convert(k, FUSECL_FLOAT32, emit_index(e, s->keys)));
    Memory *weights = local_array(e, "weights", FUSECL_FLOAT32, (int64_t)e->group_size * s->chunk * s->rows);
    for (int key = 0; key < s->chunk; key++) {
        Inst *weight = apply(s, OP_MUL, power_of(s, scores[key], peak), share);
        emit_combine(k, s->total, OP_ADD, FUSECL_FLOAT32, weight);
        weight = fit_for_sums(s, weight);
        if (s->node->input_count > 2)
            weight = apply(s, OP_MUL, weight, column_of(s, 2, keys[key], NULL));
        Expr slot = expr_offset(e->x, expr_scale(e->x, e->member, s->chunk), key);
        emit_write(e, (Write){weights, slot_of(s, slot, s->rows), weight});
    }
    emit_barrier(k);
    return weights;
}

/* ---- Values ---- */

/* `key` counts from `first`, which is the first of the crew's. */
static void add_key(const Sweep *s, Memory *weights, Expr first, Expr key)
{
    Emitter *e = s->e;
    Kernel *k = e->k;
    Expr slot = expr_add(e->x, expr_scale(e->x, first_among(s, s->crew, 1), s->chunk), key);
    Inst *column = load_at(e, weights, FUSECL_FLOAT32, slot_of(s, slot, s->rows));
    for (int vector = 0; vector < s->vectors; vector++) {
        Index index = index_at(s, 0, vector, expr_add(e->x, first, key));
        Inst *value = value_at(e, s->node->inputs[1], &index);
        for (int row = 0; row < s->rows; row++) {
            Memory *sum = s->sums[row * s->vectors + vector];
            emit_assign(k, sum,
                        emit_multiply_add(k, emit_lanes(k, column, row, 1), value, emit_read(k, sum)));
        }
    }
}

/* Whole chunks, and then single keys. Those past the end cannot just have no weight: a value may be infinite.
 */
static void add_values(const Sweep *s, Memory *weights, Expr first_chunk)
{
    Exprs *x = s->e->x;
    const Block *outside = s->e->k->block;
    Expr zero = expr_int(x, 0), size = expr_int(x, s->chunk), first = expr_mul(x, first_chunk, size);
    Expr whole = expr_sub(x, expr_div(x, s->keys, size), first_chunk);
    Expr chunk = s->crew > 1 ? open_turns(s, zero, whole, s->crew, s->crew) : open_lone_turn(s->e, whole);
    if (s->crew > 1)
        step_loads(s->e, chunk);
    for (int key = 0; key < s->chunk; key++)
        add_key(s, weights, first, expr_offset(x, expr_mul(x, chunk, size), key));
    close_blocks(s->e->k, outside);
    s->e->stepping = (Stepping){0};
    if (expr_is(expr_mod(x, s->keys, size), 0))
        return;
    Expr rest = expr_max(x, expr_mul(x, whole, size), zero);
    add_key(s, weights, first, open_turns(s, rest, expr_sub(x, s->keys, first), s->crew * s->chunk, 0));
    close_blocks(s->e->k, outside);
}

/* ---- The whole ---- */

static void sweep_keys(const Sweep *s)
{
    Emitter *e = s->e;
    Exprs *x = e->x;
    const Block *outside = e->k->block;
    int members = s->crew * s->team;
    Expr blocks = expr_ceil_div(x, s->keys, (int64_t)members * s->chunk);
    Expr block = blocks->symbolic ? open_counter(e, blocks, 1) : open_count(s, blocks->constant);

    /* Addresses are cheap to work out once a block, and would take registers all through the sweep. */
    Nest nest = *e->nest;
    Expr own = e->member;
    e->member = pinned(e, own, expr_int(x, e->group_size));
    for (Loop *loop = e->nest->loops; loop->role == LOOP_PARALLEL; loop++) {
        loop->turn = pinned(e, loop->turn, loop->turns);
        if (loop->start)
            loop->start =
                pinned(e, loop->start, expr_offset(x, loop->length, 1 - loop->lanes * loop->copies));
    }

    Expr first = expr_scale(x, block, members), member = expr_mod(x, e->member, expr_int(x, members));
    Memory *weights = weigh_chunk(s, expr_add(x, first, member));
    add_values(s, weights,
               expr_add(x, first, expr_scale(x, expr_div(x, member, expr_int(x, s->crew)), s->crew)));
    close_blocks(e->k, outside);
    *e->nest = nest;
    e->member = own;
    e->values = (Table){0};
}

/* A sum over no keys is 0, whatever becomes of rows whose keys are all hidden. */
static Inst *reciprocal_of(const Sweep *s, Inst *total)
{
    Inst *zero = number(s, 0), *inverse = apply(s, OP_DIV, number(s, 1), total);
    switch ((Blanks)s->node->number) {
    case BLANK_HIDDEN: return choose(s, apply(s, OP_EQ, total, zero), zero, inverse);
    case BLANK_UNDEFINED: return choose(s, apply(s, OP_LT, zero, total), inverse, zero);
    default:
        return s->keys->lo ? inverse
                           : choose(s, emit_guard(s->e, expr_offset(s->e->x, s->keys, -1)), inverse, zero);
    }
}

Inst **emit_attention(Emitter *e)
{
    Kernel *k = e->k;
    const Schedule *schedule = e->nest->schedule;
    const Prim *node = e->group->contraction;
    Vectors vectors = schedule_vectors(schedule);
    int count = nest_copies(e->nest);
    Sweep s = {.e = e,
               .node = node,
               .keys = node->inputs[0]->shape.dims[node->shape.rank],
               .rows = count / vectors.count,
               .vectors = vectors.count,
               .chunk = (int)schedule_amount(schedule, CHOICE_SWEEP, ANY_AXIS),
               .crew = (int)schedule_amount(schedule, CHOICE_CREW, ANY_AXIS),
               .team = nest_team(e->nest),
               .sums = NEW_ARRAY(k->arena, Memory *, count)};
    /* From a finite peak, a hidden key has a weight of 0 even if it comes first. */
    s.peak = emit_variable(k, "peak", emit_lanes(k, number(&s, -FLT_MAX), 0, s.rows));
    s.total = emit_total(k, "total", OP_ADD, FUSECL_FLOAT32, s.rows);
    for (int i = 0; i < count; i++)
        s.sums[i] = emit_total(k, "sum", OP_ADD, FUSECL_FLOAT32, vectors.lanes);
    sweep_keys(&s);

    if (s.team > 1)
        raise_peak(&s, emit_read(k, s.peak), s.team, s.crew);
    Inst **values = NEW_ARRAY(k->arena, Inst *, count + 1), **total = &values[count];
    *total = emit_read(k, s.total);
    across(&s, OP_ADD, total, 1, s.crew, 1);
    for (int i = 0; i < count; i++)
        values[i] = emit_read(k, s.sums[i]);
    across(&s, OP_ADD, values, count + 1, s.team, s.crew);
    Inst *factors = reciprocal_of(&s, *total);
    for (int i = 0; i < count; i++)
        values[i] = apply(&s, OP_MUL, values[i], emit_lanes(k, factors, i / s.vectors, 1));
    if (s.team > 1) /* the first crew stores */
        open_branch(
            k, emit_guard(e, expr_sub(e->x, expr_int(e->x, s.crew - 1),
                                      expr_mod(e->x, e->member, expr_int(e->x, (int64_t)s.crew * s.team)))));
    return values;
}
