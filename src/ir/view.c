/* Views: how they are built and composed. */
#include "ir/intern.h"

#include <string.h>

enum { MAX_GUARDS = 2 * MAX_RANK };

static bool is_identity(Ir *ir, const Prim *a, const Shape *shape, const View *view)
{
    Index own = ir_coordinates(ir->exprs, shape);
    return !view->guard_count && shape_identical(&a->shape, shape) && !memcmp(&own, &view->index, sizeof own);
}

/* `outer` applied to the view `inner`, as one view of that one's input. False if there is none worth having.
 */
static bool compose(Ir *ir, const View *outer, const View *inner, View *both)
{
    Exprs *x = ir->exprs;
    if ((outer->guard_count && inner->guard_count && outer->fill.i != inner->fill.i) ||
        outer->guard_count + inner->guard_count > MAX_GUARDS)
        return false;
    *both = (View){.index = index_substitute(x, &inner->index, &outer->index),
                   .fill = outer->guard_count ? outer->fill : inner->fill};
    Expr *guards = NEW_ARRAY(ir->arena, Expr, outer->guard_count + inner->guard_count);
    int size = index_size(&both->index);
    for (int i = 0; i < outer->guard_count; i++)
        guards[both->guard_count++] = outer->guards[i];
    for (int i = 0; i < inner->guard_count; i++) {
        guards[both->guard_count] = expr_substitute(x, inner->guards[i], outer->index.at, MAX_RANK);
        size += guards[both->guard_count++]->size;
    }
    both->guards = guards;
    if (outer->inverse && inner->inverse) {
        Index inverse = index_substitute(x, outer->inverse, inner->inverse);
        both->inverse = COPY_ARRAY(ir->arena, Index, &inverse, 1);
        size += index_size(&inverse);
    }
    return size <= MAX_INDEX_SIZE;
}

/* A lasting copy, without the guards that always hold. NULL if one never does. */
static View *settle(Ir *ir, const View *view)
{
    View *copy = NEW(ir->arena, View);
    Expr *guards = NEW_ARRAY(ir->arena, Expr, view->guard_count);
    for (int i = 0; i < view->guard_count; i++) {
        if (expr_always_negative(ir->exprs, view->guards[i]))
            return NULL;
        if (!expr_never_negative(ir->exprs, view->guards[i]))
            guards[copy->guard_count++] = view->guards[i];
    }
    copy->index = view->index;
    copy->guards = guards;
    copy->fill.i = copy->guard_count ? view->fill.i : 0;
    copy->inverse = view->inverse ? COPY_ARRAY(ir->arena, Index, view->inverse, 1) : NULL;
    return copy;
}

static bool has_dim(const Shape *shape, Expr dim)
{
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] == dim)
            return true;
    return false;
}

/* 1 if the shape has elements, and else 0. */
static Expr occupancy(Exprs *x, const Shape *shape)
{
    Expr least = expr_int(x, 1);
    for (int axis = 0; axis < shape->rank; axis++)
        least = expr_min(x, least, shape->dims[axis]);
    return least;
}

bool ir_can_take(Ir *ir, const Prim *a, const Shape *shape)
{
    for (int axis = 0; axis < a->shape.rank; axis++) {
        Expr dim = a->shape.dims[axis];
        if (dim->lo < 1 && !has_dim(shape, dim) && size_below(dim, occupancy(ir->exprs, shape)))
            return false;
    }
    return true;
}

void ir_refuse_empty(Ir *ir, const Prim *a)
{
    INVALID(ir, "elements are taken from %s, which is empty", DESCRIBE(ir, a));
}

/* NULL if it takes elements from a tensor that has none. */
static Prim *try_view(Ir *ir, Prim *a, const Shape *shape, const View *view)
{
    if (shape_is_empty(shape))
        return ir_constant(ir, a->type, shape, NULL);
    const Prim *absorbed = NULL;
    View both;
    if (prim_is_view(a) && compose(ir, view, a->view, &both)) {
        absorbed = a;
        a = a->inputs[0];
        view = &both;
    }
    const View *settled = settle(ir, view);
    if (!settled || (!settled->inverse && !ir_can_take(ir, a, shape)))
        return view->guard_count ? ir_fill(ir, a->type, shape, view->fill) : NULL;
    if (shape_is_empty(&a->shape))
        return ir_constant(ir, a->type, shape, NULL);
    if (is_identity(ir, a, shape, settled))
        return a;
    return ir_intern(ir, (Prim){.kind = PRIM_VIEW,
                                .type = a->type,
                                .shape = *shape,
                                .inputs = &a,
                                .input_count = 1,
                                .view = settled,
                                .provenance.absorbed = absorbed});
}

Prim *ir_view(Ir *ir, Prim *a, const Shape *shape, const View *view)
{
    Prim *made = try_view(ir, a, shape, view);
    if (!made)
        ir_refuse_empty(ir, a);
    return made;
}

Prim *ir_fill(Ir *ir, Type type, const Shape *shape, Scalar value)
{
    return ir_broadcast(ir, ir_scalar(ir, type, value), shape);
}

Shape ir_broadcast_shapes(Ir *ir, const Shape *a, const Shape *b)
{
    const Shape *shorter = a->rank < b->rank ? a : b;
    Shape shape = a->rank < b->rank ? *b : *a;
    for (int axis = 0; axis < shorter->rank; axis++) {
        Expr *dim = &shape.dims[shape.rank - shorter->rank + axis], other = shorter->dims[axis];
        if (expr_is(other, 1))
            continue;
        if (!expr_is(*dim, 1) && size_agrees(*dim, other))
            *dim = other->symbolic ? *dim : other;
        else if (size_agrees(*dim, expr_int(ir->exprs, 1)))
            *dim = other;
        else if (!size_is(other, 1))
            INVALID(ir, "the shapes %s and %s do not broadcast", strchr(shape_describe(ir->arena, 0, a), '['),
                    strchr(shape_describe(ir->arena, 0, b), '['));
    }
    return shape;
}

Prim *ir_broadcast(Ir *ir, Prim *a, const Shape *shape)
{
    if (shape_identical(&a->shape, shape))
        return a;
    Shape both = ir_broadcast_shapes(ir, &a->shape, shape);
    if (!shape_matches(&both, shape))
        INVALID(ir, "%s does not broadcast to %s", DESCRIBE(ir, a),
                shape_describe(ir->arena, a->type, shape));
    Exprs *x = ir->exprs;
    Index own = ir_coordinates(x, shape), inverse = {0};
    View view = {.inverse = &inverse};
    for (int axis = 0, source = a->shape.rank - shape->rank; axis < shape->rank; axis++, source++) {
        Expr from = source < 0 ? expr_int(x, 1) : a->shape.dims[source];
        bool stays = expr_is(from, 1) ? expr_is(shape->dims[axis], 1) : size_agrees(from, shape->dims[axis]);
        if (source >= 0)
            view.index.at[source] = stays ? own.at[axis] : expr_int(x, 0);
        inverse.at[axis] = expr_var(x, source, from);
        view.inverse = stays ? view.inverse : NULL;
    }
    return ir_view(ir, a, shape, &view);
}

Prim *ir_transpose(Ir *ir, Prim *a, const int *order)
{
    Shape shape = {.rank = a->shape.rank};
    Index inverse = {0};
    View view = {.inverse = &inverse};
    for (int axis = 0; axis < shape.rank; axis++) {
        int source = order[axis];
        if (source < 0 || source >= shape.rank || view.index.at[source])
            INVALID(ir, "the order of axes is not a permutation of those of %s", DESCRIBE(ir, a));
        shape.dims[axis] = a->shape.dims[source];
        view.index.at[source] = expr_var(ir->exprs, axis, shape.dims[axis]);
        inverse.at[axis] = expr_var(ir->exprs, source, shape.dims[axis]);
    }
    return ir_view(ir, a, &shape, &view);
}

Prim *ir_slice(Ir *ir, Prim *a, int axis, Expr start, int64_t step, Expr count)
{
    Shape shape = a->shape;
    shape.dims[axis] = count;
    View view = {.index = ir_coordinates(ir->exprs, &shape)};
    view.index.at[axis] = expr_add(ir->exprs, start, expr_scale(ir->exprs, view.index.at[axis], step));
    return ir_view(ir, a, &shape, &view);
}

Prim *ir_padded_view(Ir *ir, Prim *a, const Shape *shape, const Index *index, Scalar fill)
{
    Expr guards[MAX_GUARDS];
    View view = {.index = *index, .guards = guards, .fill = fill};
    for (int axis = 0; axis < a->shape.rank; axis++) {
        Expr last = expr_offset(ir->exprs, a->shape.dims[axis], -1);
        const Expr sides[] = {index->at[axis], expr_sub(ir->exprs, last, index->at[axis])};
        for (int side = 0; side < 2; side++)
            if (!expr_never_negative(ir->exprs, sides[side]))
                guards[view.guard_count++] = sides[side];
    }
    return ir_view(ir, a, shape, &view);
}

Prim *ir_narrow(Ir *ir, Prim *a, unsigned axes)
{
    Shape shape = a->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (!(axes >> axis & 1))
            shape.dims[axis] = expr_int(ir->exprs, 1);
    if (shape_identical(&shape, &a->shape))
        return a;
    /* Without elements, `a` is as well served by any value. */
    Prim *core = try_view(ir, a, &shape, &(View){.index = ir_coordinates(ir->exprs, &shape)});
    return core ? core : ir_fill(ir, a->type, &shape, (Scalar){0});
}
