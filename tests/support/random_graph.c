#include "support/random_graph.h"

#include "base/arith.h"

enum { MAX_ELEMENTS = 1500, MAX_AXES = 5, MAX_VALUE = 255 };

typedef struct Maker {
    Lab *lab;
    Ir *ir;
    Exprs *x;
    VEC(Prim *) values;
} Maker;

#define PICK(m, type, ...) ((type[]){__VA_ARGS__}[below(m, COUNT_OF(((type[]){__VA_ARGS__})))])

static int below(Maker *m, int64_t count)
{
    return (int)lab_random(m->lab, count);
}

static Expr any_extent(Maker *m, int64_t limit)
{
    int64_t size =
        below(m, 60) ? min64(PICK(m, int, 1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 13, 16, 17, 32, 37), limit) : 0;
    return below(m, 4) ? expr_int(m->x, size) : expr_dim(m->x, size, PICK(m, int, 1, 8, 128));
}

static int64_t room_beside(const Shape *shape)
{
    return max64(MAX_ELEMENTS / max64(shape_count(shape), 1), 1);
}

static const void *any_data(Maker *m, Type type, const Shape *shape, int lowest, int highest)
{
    int64_t count = shape_count(shape);
    Scalar *data = NEW_ARRAY(&m->lab->arena, Scalar, count);
    for (int64_t i = 0; i < count; i++)
        scalar_store(type, data, i, scalar_of(type, lowest + below(m, highest - lowest + 1)));
    return data;
}

/* An input, or a weight. */
static Prim *source(Maker *m, Type type, const Shape *shape, int lowest, int highest)
{
    const void *data = any_data(m, type, shape, lowest, highest);
    bool weight = !shape_volume(m->x, shape)->symbolic && !below(m, 3);
    return weight ? ir_constant(m->ir, type, shape, data) : lab_input(m->lab, type, shape, data);
}

static Prim *new_value(Maker *m)
{
    Shape shape = {0};
    for (int rank = below(m, 5); shape.rank < rank; shape.rank++)
        shape.dims[shape.rank] = any_extent(m, room_beside(&shape));
    return source(m, FUSECL_FLOAT32, &shape, -4, 4);
}

static Prim *old_value(Maker *m)
{
    return m->values
        .at[m->values.count - 1 - below(m, below(m, 3) ? min64(m->values.count, 2) : m->values.count)];
}

/* Something that broadcasts to `shape`: an earlier value where one fits. */
static Prim *partner(Maker *m, Type type, const Shape *shape)
{
    for (int attempt = 0; attempt < 4; attempt++) {
        Prim *value = m->values.at[below(m, m->values.count)];
        if (shape_count(&value->shape) == shape_count(shape))
            return ir_cast(m->ir, ir_reshape(m->ir, value, shape), type);
    }
    Shape narrow = *shape;
    for (int axis = 0; axis < narrow.rank; axis++)
        narrow.dims[axis] = below(m, 3) ? narrow.dims[axis] : expr_int(m->x, 1);
    return source(m, type, &narrow, -3, 3);
}

static Prim *as_number(Maker *m, Prim *a)
{
    return a->type == FUSECL_BOOL || a->type == FUSECL_FLOAT16 ? ir_cast(m->ir, a, FUSECL_FLOAT32) : a;
}

/* Brings a sum or a product back within MAX_VALUE, cheaply or at a cost that fusion must weigh. */
static Prim *tamed(Maker *m, Prim *a)
{
    bool remainder = below(m, 2) && !(type_is_float(a->type) && test_spares_library());
    Prim *limit = ir_scalar(m->ir, a->type, scalar_of(a->type, remainder ? 23 : MAX_VALUE));
    if (remainder)
        return ir_map(m->ir, OP_REM, a, limit, NULL);
    a = ir_map(m->ir, OP_MIN, a, limit, NULL);
    return ir_map(m->ir, OP_MAX, a, ir_scalar(m->ir, a->type, scalar_of(a->type, -MAX_VALUE)), NULL);
}

/* ---- Each of these makes a value from `a`, whose rank is at least 1 ---- */

static Prim *map(Maker *m, Prim *a)
{
    a = as_number(m, a);
    Op op = PICK(m, Op, OP_ADD, OP_SUB, OP_MUL, OP_MIN, OP_MAX, OP_NEG, OP_ABS, OP_LT, OP_SELECT);
    Prim *b = op_info(op)->arity > 1 ? partner(m, a->type, &a->shape) : NULL;
    if (op == OP_SELECT)
        return ir_map(m->ir, op, partner(m, FUSECL_BOOL, &a->shape), a, b);
    Prim *result = ir_map(m->ir, op, a, b, NULL);
    return op == OP_ADD || op == OP_SUB || op == OP_MUL || op == OP_NEG ? tamed(m, result) : result;
}

static Prim *cast(Maker *m, Prim *a)
{
    return ir_cast(m->ir, a,
                   PICK(m, Type, FUSECL_FLOAT32, FUSECL_FLOAT16,
                        m->lab->target.has_float64 ? FUSECL_FLOAT64 : FUSECL_FLOAT32, FUSECL_INT8,
                        FUSECL_UINT8, FUSECL_INT32, FUSECL_INT64));
}

static Prim *transpose(Maker *m, Prim *a)
{
    int order[MAX_RANK] = {0};
    for (int axis = 0; axis < a->shape.rank; axis++) {
        int other = below(m, axis + 1);
        order[axis] = order[other];
        order[other] = axis;
    }
    return ir_transpose(m->ir, a, order);
}

static Prim *reshape(Maker *m, Prim *a)
{
    Shape shape = {0};
    for (int axis = 0; axis < a->shape.rank; axis++) {
        Expr dim = a->shape.dims[axis], factor = expr_int(m->x, 1 + below(m, 4));
        if (axis && below(m, 2))
            dim = expr_mul(m->x, dim, shape.dims[--shape.rank]);
        if (dim->present % factor->present == 0 && shape.rank + a->shape.rank - axis < MAX_AXES &&
            below(m, 2))
            dim = expr_div(m->x, dim, shape.dims[shape.rank++] = factor);
        shape.dims[shape.rank++] = dim;
    }
    return ir_reshape(m->ir, a, &shape);
}

static Prim *slice(Maker *m, Prim *a)
{
    int axis = below(m, a->shape.rank), step = PICK(m, int, 1, 1, 1, -1, 2, -2, 3);
    Expr extent = a->shape.dims[axis];
    int skipped = below(m, extent->present / 2 + 1), dropped = below(m, (extent->present - skipped) / 2 + 1);
    Expr start = step > 0 ? expr_int(m->x, skipped) : expr_offset(m->x, extent, -1 - skipped);
    return ir_slice(m->ir, a, axis, start, step,
                    expr_ceil_div(m->x, expr_offset(m->x, extent, -skipped - dropped), abs(step)));
}

static Prim *pad(Maker *m, Prim *a)
{
    int axis = below(m, a->shape.rank), before = below(m, 3);
    Shape shape = a->shape;
    shape.dims[axis] = expr_offset(m->x, shape.dims[axis], before + below(m, 3));
    Index index = ir_coordinates(m->x, &shape);
    index.at[axis] = expr_offset(m->x, index.at[axis], -before);
    return ir_padded_view(m->ir, a, &shape, &index, scalar_of(a->type, below(m, 2)));
}

static Prim *expand(Maker *m, Prim *a)
{
    Shape shape = {.rank = 1, .dims = {any_extent(m, room_beside(&a->shape))}};
    for (int axis = 0; axis < a->shape.rank; axis++)
        shape.dims[shape.rank++] = a->shape.dims[axis];
    Prim *ramp = ir_cast(m->ir, ir_iota(m->ir, &shape, expr_var(m->x, 0, shape.dims[0])), a->type);
    return below(m, 2) ? ir_broadcast(m->ir, a, &shape) : ir_map(m->ir, OP_MAX, a, ramp, NULL);
}

static Prim *concat(Maker *m, Prim *a)
{
    enum { MANY = 11 };
    int axis = below(m, a->shape.rank), count = below(m, 12) ? 2 + below(m, 2) : MANY;
    Prim *pieces[MANY];
    for (int i = 0; i < count; i++) {
        Shape shape = a->shape;
        shape.dims[axis] = below(m, 2) ? shape.dims[axis] : any_extent(m, 5);
        pieces[i] = ir_broadcast(m->ir, partner(m, a->type, &shape), &shape);
    }
    pieces[below(m, count)] = a;
    return ir_concat(m->ir, pieces, count, axis);
}

static Prim *gather(Maker *m, Prim *a)
{
    int axis = below(m, a->shape.rank);
    Expr extent = a->shape.dims[axis];
    Shape shape = a->shape;
    shape.dims[axis] = extent->present ? any_extent(m, 17) : extent;
    Prim *indices = partner(m, FUSECL_INT32, &shape); /* often out of range */
    Index index = ir_coordinates(m->x, &shape);
    index.at[axis] = ir_gathered(m->ir, 0, extent);
    return ir_gather(m->ir, a, &shape, &index, &indices, 1);
}

/* Half of the time it is taken from its own input again, as in a softmax. */
static Prim *reduce(Maker *m, Prim *a)
{
    a = as_number(m, a);
    unsigned axes = 1u << below(m, a->shape.rank);
    axes |= below(m, 3) ? 0 : 1u << below(m, a->shape.rank);
    Op op = shape_count(&a->shape) ? PICK(m, Op, OP_ADD, OP_ADD, OP_MIN, OP_MAX) : OP_ADD;
    Prim *total = ir_reduce(m->ir, op, a, axes);
    Shape kept = a->shape;
    for (int axis = 0; axis < kept.rank; axis++)
        kept.dims[axis] = axes >> axis & 1 ? expr_int(m->x, 1) : kept.dims[axis];
    return tamed(m, below(m, 2) ? total : ir_map(m->ir, OP_SUB, a, ir_reshape(m->ir, total, &kept), NULL));
}

/* Sums over one axis, and perhaps over a window on another: a matrix product or a convolution. */
static Prim *contract(Maker *m, Prim *a)
{
    Exprs *x = m->x;
    a = as_number(m, a);
    int rank = a->shape.rank, summed = below(m, rank), slid = below(m, rank);
    int taps = slid != summed && below(m, 2) ? PICK(m, int, 2, 3, 9) : 1,
        stride = taps > 1 ? 1 + below(m, 2) : 1;
    bool depthwise = taps > 1 && !below(m, 3);
    Shape space = a->shape;
    if (!depthwise)
        space.dims[summed] = any_extent(m, room_beside(&a->shape) * max64(a->shape.dims[summed]->present, 1));
    space.dims[slid] = expr_ceil_div(x, space.dims[slid], stride);
    space.dims[space.rank++] = expr_int(x, taps);
    space.dims[space.rank++] = depthwise ? expr_int(x, 1) : a->shape.dims[summed];
    Index own = ir_coordinates(x, &space), index = ir_coordinates(x, &a->shape);
    for (int axis = 0; axis < rank; axis++)
        index.at[axis] = axis == summed && !depthwise ? own.at[rank + 1] : own.at[axis];
    index.at[slid] =
        expr_offset(x, expr_add(x, expr_scale(x, index.at[slid], stride), own.at[rank]), -(taps / 2));

    Shape filter = space;
    for (int axis = 0; axis < rank; axis++)
        filter.dims[axis] = axis == summed || !below(m, 6) ? filter.dims[axis] : expr_int(x, 1);
    Prim *b = source(m, a->type, &filter, -2, 2);
    Prim *product = ir_contract(m->ir, ir_padded_view(m->ir, a, &space, &index, (Scalar){0}), b, 2);
    return tamed(m, below(m, 2)
                        ? product
                        : ir_map(m->ir, OP_MUL, product, source(m, a->type, &(Shape){0}, 1, 2), NULL));
}

static void choose_target(Maker *m, Target *target)
{
    target->family = below(m, 2) ? FAMILY_CPU : (Family)below(m, FAMILY_COUNT);
    target->vector_width = PICK(m, int, 1, 4, 8, 16, 16);
    target->compute_units = PICK(m, int, 1, 2, 8);
    int arguments = PICK(m, int, 12, 32, 128), local_bytes = PICK(m, int, 0, 1 << 10, 1 << 15, 1 << 15);
    target->max_arguments = (int)min64(arguments, target->max_arguments);
    target->local_bytes = min64(local_bytes, target->local_bytes);
}

void random_graph(Lab *lab, uint64_t seed, bool unfused)
{
    typedef Prim *Make(Maker *, Prim *);
    lab->seed = seed;
    lab->inputs.count = 0;
    lab->x = NEW(&lab->arena, Exprs);
    lab->x->arena = &lab->arena;
    lab->ir = ir_create(&lab->arena, lab->x);
    lab->ir->unfused = unfused;
    Maker maker = {.lab = lab, .ir = lab->ir, .x = lab->x}, *m = &maker;
    choose_target(m, &lab->target);
    lab->any_candidate = below(m, 2);
    Prim *value = new_value(m);
    int steps = 2 + below(m, 12);
    do {
        PUSH(&lab->arena, m->values, value);
        m->ir->origin = NEW(&lab->arena, Origin);
        Prim *a = old_value(m);
        Make *make = a->shape.rank ? PICK(m, Make *, map, map, map, map, cast, transpose, transpose, reshape,
                                          reshape, slice, slice, pad, expand, concat, concat, gather, reduce,
                                          reduce, contract, contract)
                                   : expand;
        value = make(m, a);
        if (shape_count(&value->shape) > 4 * MAX_ELEMENTS || value->shape.rank > MAX_AXES)
            value = new_value(m);
        value = unfused ? ir_stored(m->ir, value) : value;
    } while (--steps);
    lab_output(lab, value);
    while (!below(m, 2))
        lab_output(lab, m->values.at[below(m, m->values.count)]);
}

static bool draw_sizes(Maker *m)
{
    for (int id = 0; id < m->x->dims.count; id++)
        if (below(m, 2))
            expr_bind(m->x->dims.at[id].at[0],
                      PICK(m, int, 0, 1, 1, 2, 3, 4, 6, 7, 8, 9, 12, 16, 17, 24, 35));
    bool serves = exprs_settle(m->x, m->x->dims.count);
    for (int id = 0; serves && id < m->ir->nodes.count; id++)
        serves = shape_count(&m->ir->nodes.at[id]->shape) <=
                 (prim_is_view(m->ir->nodes.at[id]) ? 64 : 4) * MAX_ELEMENTS;
    return serves;
}

int check_at_random_sizes(Lab *lab, const Plan *plan)
{
    enum { DRAWS = 12 };
    lab_check(lab, plan, 0);
    Maker m = {.lab = lab, .ir = lab->ir, .x = lab->x};
    const char *label = lab->label;
    int count = 0;
    for (int draw = 0; lab->x->dims.count && draw < DRAWS; draw++) {
        if (!draw_sizes(&m))
            continue;
        for (Prim **node = m.ir->nodes.at; node < m.ir->nodes.at + m.ir->nodes.count; node++)
            if ((*node)->kind == PRIM_INPUT)
                lab->inputs.at[(*node)->number] = any_data(&m, (*node)->type, &(*node)->shape, -4, 4);
        lab->label = arena_printf(&lab->arena, "%sdraw %d: ", label, draw);
        lab_check(lab, plan, 0);
        count++;
    }
    return count;
}

Seeds seeds_to_try(unsigned long sampled, unsigned long full)
{
    char *given = getenv("FUSECL_SEEDS");
    if (!given)
        return (Seeds){1, test_is_full() ? full : sampled};
    unsigned long first = strtoul(given, &given, 10);
    return (Seeds){first, *given ? strtoul(given + 1, NULL, 10) : first};
}
