/* Reading at positions that are data. */
#include "lower/operator.h"

static Value one_known_position(Lowering *l, Value x, int axis, Value indices)
{
    Expr at = extent_at(l, indices, 0), extent = dim_of(x, axis);
    Expr position =
        size_negative(at) && size_at_least(at, -MAX_TENSOR_ELEMENTS) ? expr_add(l->x, at, extent) : at;
    if (size_negative(position) || !size_below(position, extent))
        invalid(l, "index %" PRId64 " is out of range for axis %d of %s", at->present, axis, describe(l, x));
    return ir_slice(l->ir, x, axis, position, 1, number(l, 1));
}

static Value gather(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0), indices = index_input(l, node, 1);
    int axis = attr_axis(l, node, 0, rank_of(x)), after = axis + rank_of(indices);
    Shape shape = {0};
    append_dims(l, &shape, x, 0, axis);
    append_dims(l, &shape, indices, 0, rank_of(indices));
    append_dims(l, &shape, x, axis + 1, rank_of(x));
    if (indices->facts.known && !shape_is_free(&indices->shape) && shape_is_single(&indices->shape))
        return reshape(l, one_known_position(l, x, axis, indices), &shape);

    Index own = ir_coordinates(l->x, &shape), index = {0};
    for (int i = 0; i < rank_of(x); i++)
        index.at[i] =
            i == axis ? ir_gathered(l->ir, 0, dim_of(x, axis)) : own.at[i < axis ? i : after + i - axis - 1];
    indices = checked_index(l, indices, dim_of(x, axis));
    indices = insert_axes(l, indices, axis_range(rank_of(indices), shape.rank - axis));
    return ir_gather(l->ir, x, &shape, &index, &indices, 1);
}

static Value gather_elements(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0), indices = index_input(l, node, 1);
    int axis = attr_axis(l, node, 0, rank_of(x));
    check_element_indices(l, x, axis, indices);
    Index index = ir_coordinates(l->x, &indices->shape);
    index.at[axis] = ir_gathered(l->ir, 0, dim_of(x, axis));
    indices = checked_index(l, indices, dim_of(x, axis));
    return ir_gather(l->ir, x, &indices->shape, &index, &indices, 1);
}

static Value gather_nd(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0), tuples = index_input(l, node, 1), indices[MAX_RANK];
    int last = rank_of(tuples) - 1;
    int64_t batch = attr_int(l, node, "batch_dims", 0);
    if (batch < 0 || batch > last || batch + size_of(tuples, last) > rank_of(x))
        invalid(l, "the indices %s do not fit %s", describe(l, tuples), describe(l, x));
    int count = (int)size_of(tuples, last), rest = (int)batch + count;
    Shape shape = {0};
    append_dims(l, &shape, tuples, 0, last);
    append_dims(l, &shape, x, rest, rank_of(x));

    Index own = ir_coordinates(l->x, &shape), index = {0};
    for (int axis = 0; axis < batch; axis++) {
        check_dim(l, x, axis, dim_of(tuples, axis), "the data");
        index.at[axis] = own.at[axis];
    }
    for (int k = 0; k < count; k++) {
        Expr extent = dim_of(x, (int)batch + k);
        indices[k] =
            insert_axes(l, checked_index(l, pick(l, tuples, last, k), extent), axis_range(last, shape.rank));
        index.at[batch + k] = ir_gathered(l->ir, k, extent);
    }
    for (int axis = rest; axis < rank_of(x); axis++)
        index.at[axis] = own.at[last + axis - rest];
    return ir_gather(l->ir, x, &shape, &index, indices, count);
}

static Value reverse_sequence(Lowering *l, const Node *node)
{
    Value x = ranked_input(l, node, 0, 2, MAX_RANK);
    int time = checked_axis(l, attr_int(l, node, "time_axis", 0), 2);
    if (attr_int(l, node, "batch_axis", 1) != 1 - time)
        invalid(l, "'time_axis' and 'batch_axis' must be 0 and 1, in either order");
    Value lengths = along_axis(l, checked_count(l, index_input(l, node, 1), dim_of(x, time)), x, 1 - time);
    Value step = positions(l, &x->shape, time);
    return take(l, x, time, where(l, less(l, step, lengths), sub(l, plus(l, lengths, -1), step), step));
}

static const Operator ROWS[] = {
    {"Gather", 1, 2, 2, "axis", gather, .types = AS_GIVEN},
    {"GatherElements", 11, 2, 2, "axis", gather_elements, .types = AS_GIVEN},
    {"GatherND", 11, 2, 2, "batch_dims", gather_nd, .types = AS_GIVEN},
    {"ReverseSequence", 10, 2, 2, "batch_axis time_axis", reverse_sequence, .types = AS_GIVEN},
    {0},
};

const OperatorFamily GATHER_OPERATORS = {"Gathers", ROWS};
