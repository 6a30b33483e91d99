/* Indices and lengths that are data, and must lie in a range. The host checks those that it knows, and any
 * other is checked by the kernel that reads it. */
#include "ir/evaluate.h"
#include "lower/operator.h"

/* Whether the host can evaluate a known node within a budget of elements. */
static bool is_affordable(const Prim *node, int64_t *budget)
{
    enum { PER_NODE = 256 };
    *budget -= PER_NODE + (node->kind == PRIM_CONSTANT ? 0 : shape_fix_count(&node->shape));
    for (int i = 0; *budget >= 0 && i < node->input_count; i++)
        is_affordable(node->inputs[i], budget);
    return *budget >= 0;
}

/* A constant with the values that `indices` has, or NULL if they are left to the device. */
static const Prim *known_values(Lowering *l, Value indices)
{
    Value core = ir_narrow(l->ir, indices, indices->facts.varies);
    if (core->kind == PRIM_MAP && core->op == OP_CAST && core->inputs[0]->type == FUSECL_INT32)
        core = core->inputs[0];
    if (core->kind == PRIM_CONSTANT)
        return core;
    if (!core->facts.known || core->facts.sized || !is_affordable(core, &(int64_t){1 << 17}))
        return NULL;
    Prim values = {.type = core->type, .shape = core->shape, .data = ir_fold(l->ir, core)};
    return COPY_ARRAY(l->arena, Prim, &values, 1);
}

static Value checked(Lowering *l, Op op, Value indices, Expr extent)
{
    const Prim *values = l->rehearses ? NULL : known_values(l, indices);
    if (!values && l->active)
        indices = where(l, l->active, indices, scalar_like(l, indices, 0));
    if (!values)
        return ir_map(l->ir, op, indices, extent_value(l, extent, FUSECL_INT64), NULL);
    int64_t count = shape_fix_count(&values->shape);
    exprs_spend(l->x, count / 64);
    for (int64_t i = 0; i < count; i++) {
        int64_t value = scalar_load(values->type, values->data, i).i;
        if ((value < 0 && op != OP_WRAP) || size_at_most(extent, value < 0 ? ~value : value))
            fail(l->arena->trap, FUSECL_INVALID_ARGUMENT,
                 "the index or length %" PRId64 " is out of range: it must be from %" PRId64 " to %" PRId64,
                 value, op == OP_WRAP ? -extent->present : 0, extent->present - 1);
    }
    return op == OP_WRAP ? from_front(l, indices, extent) : indices;
}

Value checked_index(Lowering *l, Value indices, Expr extent)
{
    return checked(l, OP_WRAP, indices, extent);
}

Value checked_position(Lowering *l, Value positions, Expr extent)
{
    return checked(l, OP_BOUND, positions, extent);
}

Value checked_count(Lowering *l, Value counts, Expr most)
{
    return checked(l, OP_BOUND, counts, expr_offset(l->x, most, 1));
}

void check_element_indices(Lowering *l, Value x, int axis, Value indices)
{
    bool fits = rank_of(indices) == rank_of(x);
    for (int i = 0; fits && i < rank_of(x); i++)
        fits = i == axis || !size_below(dim_of(x, i), dim_of(indices, i));
    if (!fits)
        invalid(l, "the indices %s do not fit %s", describe(l, indices), describe(l, x));
}

Value rows_at(Lowering *l, Value table, Value ids)
{
    Shape shape = *SHAPE(dim_of(ids, 0), dim_of(ids, 1), dim_of(table, 1));
    Index index = {{ir_gathered(l->ir, 0, dim_of(table, 0)), ir_coordinates(l->x, &shape).at[2]}};
    ids = insert_axes(l, checked_position(l, ids, dim_of(table, 0)), 1u << 2);
    return ir_gather(l->ir, table, &shape, &index, &ids, 1);
}

Value looked_up_rows(Lowering *l, const Node *node, int table_input, int ids_input)
{
    Value table = ranked_input(l, node, table_input, 2, 2);
    ranked_input(l, node, ids_input, 2, 2);
    return rows_at(l, table, index_input(l, node, ids_input));
}
