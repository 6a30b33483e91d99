#include "ir/evaluate.h"

#include "base/arith.h"
#include "ir/plan.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Views are followed and never held, since a contraction's operands span its whole iteration space. */
typedef struct Operand {
    const Prim *node;
    const void *data; /* NULL for a view or an iota */
    struct Operand **inputs;
    bool is_wanted; /* whole, by the caller */
    void **results; /* of a loop, once it has run */
} Operand;

typedef struct Position {
    int64_t at[VIEW_VARS];
} Position;

enum { ALL_AXES = (1 << MAX_RANK) - 1, STEPS_PER_NODE = 40 };

/* Moves on along some axes, in row-major order. After the last position, it is back at the first: false. */
static bool advance(Position *position, const Shape *shape, unsigned axes)
{
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        if (!(axes >> axis & 1))
            continue;
        if (++position->at[axis] < shape->dims[axis]->present)
            return true;
        position->at[axis] = 0;
    }
    return false;
}

static int64_t offset_of(const int64_t *at, const Shape *shape, unsigned axes)
{
    int64_t offset = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): `at` has this rank */
        offset = axes >> axis & 1 ? offset * shape->dims[axis]->present + at[axis] : offset;
    return offset;
}

static int64_t count_along(const Shape *shape, unsigned axes)
{
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= axes >> axis & 1 ? shape->dims[axis]->present : 1;
    return count;
}

static bool follow_view(const Prim *view, const int64_t *at, int64_t *source)
{
    for (int i = 0; i < view->view->guard_count; i++)
        if (expr_evaluate(view->view->guards[i], at) < 0)
            return false;
    for (int axis = 0; axis < view->inputs[0]->shape.rank; axis++)
        source[axis] = expr_evaluate(view->view->index.at[axis], at);
    return true;
}

static Scalar element(const Operand *x, const int64_t *at)
{
    Position sources[2];
    for (; !x->data; x = x->inputs[0]) {
        if (x->node->kind == PRIM_IOTA)
            return (Scalar){.i = expr_evaluate(x->node->view->index.at[0], at)};
        if (x->node->kind == PRIM_STORED)
            continue;
        int64_t *source = sources[at == sources[0].at].at;
        if (!follow_view(x->node, at, source))
            return x->node->view->fill;
        at = source;
    }
    return scalar_load(x->node->type, x->data, offset_of(at, &x->node->shape, ALL_AXES));
}

/* ---- Rounding ---- */

/* Rounds a float that was computed from terms of this size, all told, to the node's type. */
static Scalar round_result(Evaluation *e, const Prim *node, int64_t offset, double value, double size)
{
    if (e->skew && isfinite(size)) {
        bool in_halves = node->type == FUSECL_FLOAT16 || (node->kind == PRIM_CONTRACT && e->half_products);
        double error = in_halves ? 0x1p-10 : node->type == FUSECL_FLOAT32 ? 0x1p-18 : 0x1p-47;
        uint64_t toss = e->skew <= 2 ? e->skew : hash_mix(hash_mix(e->skew, node->hash), (uint64_t)offset);
        value += (toss & 1 ? error : -error) * size;
    }
    Scalar result = scalar_of(node->type, value);
    if (node->type == FUSECL_FLOAT16 && isinf(result.f) && isfinite(value) && !e->overflowed)
        e->overflowed = node;
    return result;
}

static bool is_exact(Op op)
{
    return op == OP_CAST || op == OP_NEG || op == OP_ABS || op == OP_MIN || op == OP_MAX || op == OP_FLOOR ||
           op == OP_CEIL || op == OP_RINT || op == OP_SELECT;
}

/* ---- One element at a time ---- */

static Scalar map(Evaluation *e, const Operand *x, const int64_t *at, int64_t offset)
{
    const Prim *node = x->node;
    Scalar operands[3] = {0};
    for (int i = 0; i < node->input_count; i++)
        operands[i] = element(x->inputs[i], at);
    Type from = node->inputs[0]->type;
    if (!type_is_float(node->type) || node->op == OP_BITCAST ||
        (node->op == OP_CAST && node->type != FUSECL_FLOAT16))
        return scalar_apply(node->op, node->type, from, operands);
    double value = scalar_apply(node->op, FUSECL_FLOAT64, from, operands).f;
    return round_result(e, node, offset, value, is_exact(node->op) ? 0 : fabs(value));
}

/* Floats accumulate in double precision. */
static Scalar reduce(Evaluation *e, const Operand *x, Position position, int64_t offset)
{
    const Prim *node = x->node;
    const Shape *space = &node->inputs[0]->shape;
    Type type = type_is_float(node->type) ? FUSECL_FLOAT64 : node->type;
    Scalar total = scalar_identity(node->op, type);
    double size = 0;
    for (int64_t left = count_along(space, ~0u << node->shape.rank); left; left--) {
        Scalar term = element(x->inputs[0], position.at);
        total = scalar_apply(node->op, type, type, (Scalar[]){total, term});
        size = is_exact(node->op) ? 0 : node->op == OP_ADD ? size + fabs(term.f) : fabs(total.f);
        advance(&position, space, ~0u << node->shape.rank);
    }
    return type == FUSECL_FLOAT64 ? round_result(e, node, offset, total.f, size) : total;
}

static Scalar gather(const Operand *x, Position position)
{
    for (int k = 1; k < x->node->input_count; k++) {
        int64_t last = gathered_extent(x->node, k - 1)->present - 1;
        position.at[GATHERED_VAR + k - 1] = min64(max64(element(x->inputs[k], position.at).i, 0), last);
    }
    Position source = {0};
    follow_view(x->node, position.at, source.at);
    return element(x->inputs[0], source.at);
}

static Scalar concat(const Operand *x, Position position)
{
    int axis = x->node->number;
    Operand *const *piece = x->inputs;
    for (; position.at[axis] >= (*piece)->node->shape.dims[axis]->present; piece++)
        position.at[axis] -= (*piece)->node->shape.dims[axis]->present;
    return element(*piece, position.at);
}

static Scalar compute(Evaluation *e, const Operand *x, const Position *position, int64_t offset)
{
    switch (x->node->kind) {
    case PRIM_MAP: return map(e, x, position->at, offset);
    case PRIM_CONCAT: return concat(x, *position);
    case PRIM_REDUCE: return reduce(e, x, *position, offset);
    default: return x->node->input_count > 1 ? gather(x, *position) : element(x, position->at);
    }
}

/* ---- Contractions: a row is what an operand gives to one sum, and is read once ---- */

/* Turns a row of attention's scores into its weights. */
static void weigh_row(const Operand *attention, Position position, int64_t keys, Scalar *row)
{
    const Prim *node = attention->node;
    double peak = -DBL_MAX, total = 0;
    for (int64_t i = 0; i < keys; i++)
        peak = fmax(peak, row[i].f);
    for (int64_t i = 0; i < keys; i++)
        total += row[i].f = exp(row[i].f - peak);
    bool is_blank =
        (node->number != BLANK_NONE && total == 0) || (node->number == BLANK_UNDEFINED && isnan(total));
    for (int64_t i = 0; i < keys; i++) {
        position.at[node->shape.rank] = i;
        row[i] = scalar_of(node->type, is_blank ? 0 : row[i].f / total);
        row[i].f *= node->input_count > 2 ? element(attention->inputs[2], position.at).f : 1;
    }
}

static Scalar decode(const Operand *product, Factor side, Scalar code, const int64_t *at)
{
    code.i -= side == SECOND ? element(product->inputs[SECOND_ZERO], at).i : 0;
    return (Scalar){.f = (double)code.i * element(product->inputs[FIRST_SCALE + side], at).f};
}

static void read_row(const Operand *product, const Operand *x, Position position, int64_t depth, Scalar *row)
{
    unsigned summed = ~(unsigned)(var_bit(product->node->shape.rank) - 1);
    for (int64_t i = 0; i < depth; i++, advance(&position, &x->node->shape, summed)) {
        row[i] = element(x, position.at);
        if (prim_has_blocks(product->node))
            row[i] = decode(product, x == product->inputs[FIRST] ? FIRST : SECOND, row[i], position.at);
    }
    if (product->node->kind == PRIM_ATTEND && x == product->inputs[0])
        weigh_row(product, position, depth, row);
}

static Scalar dot(Evaluation *e, const Prim *node, int64_t offset, const Scalar *a, const Scalar *b,
                  int64_t depth)
{
    if (!type_is_float(node->type)) {
        uint64_t bits = 0;
        for (int64_t i = 0; i < depth; i++)
            bits += (uint64_t)a[i].i * (uint64_t)b[i].i;
        return (Scalar){.i = (int64_t)bits};
    }
    double sum = 0, size = 0;
    for (int64_t i = 0; i < depth; i++) {
        sum += a[i].f * b[i].f;
        size += fabs(a[i].f * b[i].f);
    }
    return round_result(e, node, offset, sum, size);
}

static void contract(Evaluation *e, Arena *arena, const Operand *x, void *data)
{
    const Shape *shape = &x->node->shape;
    bool first_has_fewer_rows = count_along(shape, x->node->inputs[0]->facts.varies) <
                                count_along(shape, x->node->inputs[1]->facts.varies);
    const Operand *held = x->inputs[!first_has_fewer_rows], *passing = x->inputs[first_has_fewer_rows];
    unsigned summed = ~0u << shape->rank, held_axes = held->node->facts.varies,
             outer = passing->node->facts.varies;
    int64_t depth = count_along(&held->node->shape, summed), count = count_along(shape, held_axes);

    Arena *scratch = arena_child(arena);
    Scalar *rows = NEW_ARRAY(scratch, Scalar, count * depth), *row = NEW_ARRAY(scratch, Scalar, depth);
    Position position = {0};
    for (int64_t i = 0; i < count; i++, advance(&position, shape, held_axes))
        read_row(x, held, position, depth, rows + i * depth);
    do {
        read_row(x, passing, position, depth, row);
        do {
            int64_t offset = offset_of(position.at, shape, ALL_AXES);
            const Scalar *other = rows + offset_of(position.at, shape, held_axes) * depth;
            bool is_wanted = !prim_is_seldom_wanted(x->node) || element(x->inputs[WANTED], position.at).i;
            scalar_store(x->node->type, data, offset,
                         is_wanted ? dot(e, x->node, offset, row, other, depth) : (Scalar){0});
        } while (advance(&position, shape, ~outer));
    } while (advance(&position, shape, outer));
    arena_free(scratch);
}

/* ---- Loops ---- */

static bool evaluate_nodes(Arena *arena, const Prim *const *nodes, int count, Evaluation *e,
                           const void **values);

/* `inputs` are the body's, and start as the call's. */
static void run_pass(Evaluation *e, Arena *arena, const Body *body, const void **inputs, void **results)
{
    const Prim *const *outputs = (const Prim *const *)body->ir->outputs.at;
    int count = body->ir->outputs.count;
    int64_t pass = *(const int64_t *)inputs[body->inputs.count];
    const void **values = NEW_ARRAY(arena, const void *, count);
    Evaluation inner = *e;
    inner.inputs = inputs;
    inner.recall = NULL;
    evaluate_nodes(arena, outputs, count, &inner, values);
    e->overflowed = inner.overflowed;
    for (int k = 0; k < count; k++) /* it may be a state, which is about to change */
        values[k] = arena_copy(arena, values[k], (size_t)prim_bytes(outputs[k]), 1);
    for (int k = 0; k < count; k++) {
        int64_t bytes = prim_bytes(outputs[k]);
        memcpy((char *)results[k] + (k < body->state_count ? 0 : pass * bytes), values[k], (size_t)bytes);
    }
    for (int i = body->state_count; i < body->state_count + body->sequence_count; i++)
        inputs[i] = (const char *)inputs[i] + prim_bytes(body->inputs.at[i]);
}

static void **run_loop(Evaluation *e, Arena *arena, const Body *body, const void **inputs)
{
    int64_t pass = 0, passes = body->passes->present;
    void **results = NEW_ARRAY(arena, void *, body->ir->outputs.count);
    for (int k = 0; k < body->ir->outputs.count; k++) {
        size_t bytes = (size_t)prim_bytes(body->ir->outputs.at[k]);
        if (k < body->state_count)
            inputs[k] = results[k] = arena_copy(arena, inputs[k], bytes, 1);
        else
            results[k] = arena_alloc(arena, (size_t)passes, bytes);
    }
    inputs[body->inputs.count] = &pass;
    Arena *scratch = arena_child(arena);
    for (; pass < passes && (!body->conditional || *(const uint8_t *)inputs[body->state_count - 1]); pass++) {
        if (body->conditional && pass == MAX_READ_PASSES)
            fail(arena->trap, FUSECL_UNSUPPORTED,
                 "a loop's condition still holds past the limit of %d passes", MAX_READ_PASSES);
        run_pass(e, scratch, body, inputs, results);
        arena_free(scratch);
    }
    inputs[body->inputs.count] = NULL;
    return results;
}

/* ---- Whole tensors ---- */

static const void *compute_all(Evaluation *e, Arena *arena, const Operand *x);

/* With room for one more. */
static const void **compute_inputs(Evaluation *e, Arena *arena, const Operand *call)
{
    const void **inputs = NEW_ARRAY(arena, const void *, call->node->input_count + 1);
    for (int i = 0; i < call->node->input_count; i++)
        inputs[i] = compute_all(e, arena, call->inputs[i]);
    return inputs;
}

static const void *compute_all(Evaluation *e, Arena *arena, const Operand *x)
{
    const Prim *node = x->node;
    if (x->data)
        return x->data;
    if (node->kind == PRIM_RESULT && x->inputs[0]->node->call->body) {
        Operand *call = x->inputs[0];
        if (!call->results)
            call->results = run_loop(e, arena, call->node->call->body, compute_inputs(e, arena, call));
        return call->results[node->number];
    }
    void *data = arena_alloc(arena, (size_t)prim_bytes(node), 1);
    if (node->kind == PRIM_RESULT) {
        Operand *call = x->inputs[0];
        call->node->call->evaluate(call->node, compute_inputs(e, arena, call), data);
    } else if (prim_is_product(node)) {
        contract(e, arena, x, data);
    } else {
        Position position = {0};
        for (int64_t offset = 0, count = shape_count(&node->shape); offset < count; offset++) {
            scalar_store(node->type, data, offset, compute(e, x, &position, offset));
            advance(&position, &node->shape, ALL_AXES);
        }
    }
    return data;
}

/* Of reading one element of a node, through its views. */
static int64_t reading_steps(const Prim *node)
{
    int64_t steps = 1;
    for (; node->view || node->kind == PRIM_STORED; node = node->inputs[0]) {
        for (int i = 0; node->view && i < MAX_RANK && node->view->index.at[i]; i++)
            steps += node->view->index.at[i]->size / 2;
        for (int i = 0; node->view && i < node->view->guard_count; i++)
            steps += node->view->guards[i]->size / 2;
        steps++;
        if (!node->input_count)
            break;
    }
    return steps;
}

static int64_t computing_steps(const Prim *node)
{
    int64_t each = reading_steps(node);
    for (int i = 0; i < node->input_count; i++)
        each = saturating_add(each, reading_steps(node->inputs[i]));
    bool sums = node->kind == PRIM_REDUCE || prim_is_product(node);
    return saturating_mul(each, shape_count(sums ? &node->inputs[0]->shape : &node->shape));
}

typedef struct Walk {
    Arena *arena;
    const Evaluation *e;
    VEC(Operand *) needed;
    Table seen;
} Walk;

static Operand *need(Walk *walk, const Prim *node)
{
    const Evaluation *e = walk->e;
    uint64_t key = hash_mix(0, (uintptr_t)node);
    Operand *x = table_find(&walk->seen, key, NULL, NULL);
    if (x)
        return x;
    x = NEW(walk->arena, Operand);
    x->node = node;
    x->data = node->kind == PRIM_CONSTANT             ? node->data
              : !shape_count(&node->shape)            ? ""
              : node->kind == PRIM_INPUT && e->inputs ? e->inputs[node->number]
              : e->recall                             ? e->recall(e->user, node)
                                                      : NULL;
    table_add(walk->arena, &walk->seen, key, x);
    PUSH(walk->arena, walk->needed, x);
    return x;
}

static int by_id(const void *a, const void *b)
{
    return (*(const Operand *const *)a)->node->id - (*(const Operand *const *)b)->node->id;
}

static bool evaluate_nodes(Arena *arena, const Prim *const *nodes, int count, Evaluation *e,
                           const void **values)
{
    Walk walk = {.arena = arena, .e = e};
    for (int k = 0; k < count; k++)
        need(&walk, nodes[k])->is_wanted = true;
    for (int next = 0; next < walk.needed.count; next++) {
        Operand *x = walk.needed.at[next];
        if (x->data)
            continue;
        const Call *call = x->node->call;
        if (x->node->kind == PRIM_INPUT || (call && !call->evaluate && !call->body))
            return false;
        x->inputs = NEW_ARRAY(arena, Operand *, x->node->input_count);
        for (int i = 0; i < x->node->input_count; i++)
            x->inputs[i] = need(&walk, x->node->inputs[i]);
    }
    if (walk.needed.count)
        qsort(walk.needed.at, (size_t)walk.needed.count, sizeof(Operand *), by_id);

    for (int i = 0; i < walk.needed.count; i++) {
        Operand *x = walk.needed.at[i];
        PrimKind kind = x->node->kind;
        bool is_held = x->is_wanted || !(prim_is_view(x->node) || kind == PRIM_STORED || kind == PRIM_IOTA ||
                                         kind == PRIM_CALL);
        if (e->payer)
            exprs_spend(e->payer,
                        saturating_add(STEPS_PER_NODE, is_held && !x->data ? computing_steps(x->node) : 0));
        if (is_held)
            x->data = compute_all(e, arena, x);
    }
    for (int k = 0; k < count; k++)
        values[k] = need(&walk, nodes[k])->data;
    return true;
}

const void *ir_evaluate_with(Arena *arena, const Prim *node, Evaluation *e)
{
    const void *value = NULL;
    evaluate_nodes(arena, &node, 1, e, &value);
    return value;
}

static const void *evaluate_or_fail(Arena *arena, const Prim *node, Evaluation *e)
{
    const void *data = ir_evaluate_with(arena, node, e);
    if (!data)
        fail(arena->trap, FUSECL_UNSUPPORTED,
             "a value is needed on the host that only the device can compute");
    return data;
}

const void *ir_evaluate(Arena *arena, const Prim *node, const void *const *inputs)
{
    return evaluate_or_fail(arena, node, &(Evaluation){.inputs = inputs});
}

const void *ir_fold(Ir *ir, const Prim *node)
{
    for (int id = 0; node->facts.sized && id < ir->exprs->dims.count; id++)
        size_fix(ir->exprs->dims.at[id].at[0]);
    return evaluate_or_fail(ir->arena, node, &(Evaluation){.payer = ir->exprs});
}
