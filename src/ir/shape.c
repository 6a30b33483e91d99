#include "base/arith.h"
#include "ir/prim.h"

Shape shape_of(Exprs *x, int rank, const int64_t *dims)
{
    Shape shape = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        shape.dims[axis] = expr_int(x, dims[axis]);
    return shape;
}

Expr shape_volume(Exprs *x, const Shape *shape)
{
    Expr volume = expr_int(x, 1);
    for (int axis = 0; axis < shape->rank; axis++)
        volume = expr_mul(x, volume, shape->dims[axis]);
    return volume;
}

int64_t shape_count(const Shape *shape)
{
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count = saturating_mul(count, shape->dims[axis]->present);
    return count;
}

double shape_typical(const Shape *shape)
{
    double count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= (double)expr_typical(shape->dims[axis]);
    return count;
}

bool shape_is_free(const Shape *shape)
{
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis]->symbolic)
            return true;
    return false;
}

bool shape_is_empty(const Shape *shape)
{
    for (int axis = 0; axis < shape->rank; axis++)
        if (expr_is(shape->dims[axis], 0))
            return true;
    return false;
}

bool shape_has_elements(const Shape *shape)
{
    bool has_elements = !shape_is_empty(shape);
    for (int axis = 0; has_elements && axis < shape->rank; axis++)
        has_elements = !size_is(shape->dims[axis], 0);
    return has_elements;
}

bool shape_is_single(const Shape *shape)
{
    bool single = true;
    for (int axis = 0; axis < shape->rank; axis++)
        single &= shape->dims[axis]->lo <= 1 && shape->dims[axis]->hi >= 1;
    for (int axis = 0; single && axis < shape->rank; axis++)
        single = size_is(shape->dims[axis], 1);
    return single;
}

int64_t shape_fix_count(const Shape *shape)
{
    for (int axis = 0; axis < shape->rank; axis++)
        size_fix(shape->dims[axis]);
    return shape_count(shape);
}

bool shape_matches(const Shape *a, const Shape *b)
{
    bool same = a->rank == b->rank;
    for (int axis = 0; same && axis < a->rank; axis++)
        same = size_equal(a->dims[axis], b->dims[axis]);
    return same;
}

bool shape_identical(const Shape *a, const Shape *b)
{
    bool same = a->rank == b->rank;
    for (int axis = 0; same && axis < a->rank; axis++)
        same = a->dims[axis] == b->dims[axis];
    return same;
}

const char *shape_describe(Arena *arena, Type type, const Shape *shape)
{
    int64_t dims[MAX_RANK] = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        dims[axis] = shape->dims[axis]->present;
    return dims_describe(arena, type, shape->rank, dims);
}

Index ir_coordinates(Exprs *x, const Shape *shape)
{
    Index index = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        index.at[axis] = expr_var(x, axis, shape->dims[axis]);
    return index;
}

Index index_substitute(Exprs *x, const Index *index, const Index *position)
{
    Index result = {0};
    for (int axis = 0; axis < MAX_RANK && index->at[axis]; axis++)
        result.at[axis] = expr_substitute(x, index->at[axis], position->at, MAX_RANK);
    return result;
}

int index_size(const Index *index)
{
    int64_t size = 0;
    for (int axis = 0; axis < MAX_RANK && index->at[axis]; axis++)
        size += index->at[axis]->size;
    return (int)min64(size, INT32_MAX);
}

uint64_t index_vars(const Index *index)
{
    uint64_t vars = 0;
    for (int axis = 0; axis < MAX_RANK && index->at[axis]; axis++)
        vars |= index->at[axis]->vars;
    return vars;
}
