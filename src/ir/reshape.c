/* A reshape, as a view and its inverse. */
#include "ir/intern.h"

/* The products of the first so many of a shape's axes, and of the others. */
typedef struct Cuts {
    Expr before[MAX_RANK + 1], after[MAX_RANK + 1];
} Cuts;

static Cuts cuts_of(Exprs *x, const Shape *shape)
{
    Cuts cuts = {.before[0] = expr_int(x, 1)};
    cuts.after[shape->rank] = expr_int(x, 1);
    for (int axis = 0, back = shape->rank - 1; back >= 0; axis++, back--) {
        cuts.before[axis + 1] = expr_mul(x, cuts.before[axis], shape->dims[axis]);
        cuts.after[back] = expr_mul(x, cuts.after[back + 1], shape->dims[back]);
    }
    return cuts;
}

static Shape run_of(const Shape *shape, int first, int end, int *axes)
{
    Shape run = {0};
    for (int axis = first; axis < end; axis++)
        if (!expr_is(shape->dims[axis], 1)) {
            axes[run.rank] = axis;
            run.dims[run.rank++] = shape->dims[axis];
        }
    return run;
}

/* Whether they are the same sizes under other names. If they are not, nothing relies on that. */
static bool are_paired(const Shape *a, const Shape *b)
{
    bool paired = a->rank == b->rank;
    for (int axis = 0; paired && axis < a->rank; axis++)
        paired = a->dims[axis]->present == b->dims[axis]->present &&
                 a->dims[axis]->symbolic == b->dims[axis]->symbolic;
    return paired && shape_matches(a, b);
}

typedef struct Side {
    const Shape *shape;
    int first, end; /* the present run */
    Index index;    /* its coordinates, over those of the other side */
} Side;

static void reshape_run(Exprs *x, const Side *from, Side *to)
{
    int own_axes[MAX_RANK] = {0}, axes[MAX_RANK] = {0};
    Shape own = run_of(from->shape, from->first, from->end, own_axes),
          run = run_of(to->shape, to->first, to->end, axes);
    Index at = {0};
    for (int k = 0; k < own.rank; k++)
        at.at[k] = expr_var(x, own_axes[k], own.dims[k]);
    if (!are_paired(&own, &run))
        expr_unflatten(x, run.rank, run.dims, expr_flatten(x, own.rank, own.dims, at.at), at.at);
    for (int axis = to->first; axis < to->end; axis++)
        to->index.at[axis] = expr_int(x, 0);
    for (int k = 0; k < run.rank; k++)
        to->index.at[axes[k]] = at.at[k];
}

/* Runs of axes that hold equally many at every size are reshaped apart. */
Prim *ir_reshape(Ir *ir, Prim *a, const Shape *shape)
{
    Exprs *x = ir->exprs;
    bool valid = true;
    for (int axis = 0; axis < shape->rank; axis++)
        valid &= !size_negative(shape->dims[axis]);
    if (!valid || shape_count(shape) != shape_count(&a->shape))
        INVALID(ir, "cannot reshape %s to %s", DESCRIBE(ir, a), shape_describe(ir->arena, a->type, shape));
    if ((shape_is_empty(shape) || shape_is_empty(&a->shape)) && !shape_has_elements(&a->shape))
        return ir_constant(ir, a->type, shape, NULL);
    Cuts have = cuts_of(x, &a->shape), want = cuts_of(x, shape);
    size_equal(have.after[0], want.after[0]);
    Side from = {.shape = &a->shape}, to = {.shape = shape};
    for (int i = 0; i <= a->shape.rank; i++)
        for (int j = to.end; j <= shape->rank; j++) {
            bool is_last = i == a->shape.rank && j == shape->rank;
            if (!is_last && have.before[i] != want.before[j] && have.after[i] != want.after[j])
                continue;
            from.end = i;
            to.end = j;
            reshape_run(x, &from, &to);
            reshape_run(x, &to, &from);
            from.first = i;
            to.first = j;
        }
    return ir_view(ir, a, shape, &(View){.index = from.index, .inverse = &to.index});
}
