/* Questions about primitives, which change nothing. */
#include "ir/prim.h"

#include <string.h>

int64_t prim_bytes(const Prim *node)
{
    return type_bytes(node->type, shape_count(&node->shape));
}

bool prim_is_literal(const Prim *node, Scalar *value)
{
    if (prim_is_view(node) && !node->view->guard_count)
        node = node->inputs[0];
    if (node->kind != PRIM_CONSTANT || shape_is_empty(&node->shape) || shape_count(&node->shape) != 1)
        return false;
    if (value)
        *value = scalar_load(node->type, node->data, 0);
    return true;
}

/* Where a view has guards, or a concat several candidates, the index is clamped: kernels evaluate it in any
 * case, and then select, so they need no branches and never leave a buffer. */
Index view_source(Exprs *x, const Prim *view, const Index *position, const Expr *gathered)
{
    Expr values[VIEW_VARS] = {0};
    memcpy(values, position->at, sizeof position->at);
    for (int k = 0; k < view->input_count - 1; k++)
        values[GATHERED_VAR + k] = gathered[k];
    const Shape *source = &view->inputs[0]->shape;
    Index index = {0};
    for (int axis = 0; axis < source->rank; axis++) {
        Expr own = view->view->index.at[axis];
        index.at[axis] = expr_substitute(x, own, values, VIEW_VARS);
        if (view->view->guard_count && expr_clamp(x, own, source->dims[axis]) != own)
            index.at[axis] = expr_clamp(x, index.at[axis], source->dims[axis]);
    }
    return index;
}

bool concat_source(Exprs *x, const Prim *concat, int piece, Expr start, const Index *position, Index *index)
{
    int axis = concat->number;
    Expr extent = concat->inputs[piece]->shape.dims[axis], at = expr_sub(x, position->at[axis], start);
    if (expr_always_negative(x, at) || expr_never_negative(x, expr_sub(x, at, extent)))
        return false;
    *index = *position;
    index->at[axis] = expr_clamp(x, at, extent);
    return true;
}

static Expr find_var(Expr e, int id)
{
    if (!e || !(e->vars & var_bit(id)))
        return NULL;
    Expr found = e->kind == EXPR_VAR ? e : find_var(e->a, id);
    found = found ? found : find_var(e->b, id);
    for (int i = 0; !found && i < e->term_count; i++)
        found = find_var(e->terms[i].atom, id);
    return found;
}

Expr gathered_extent(const Prim *gather, int k)
{
    for (int axis = 0; axis < MAX_RANK; axis++) {
        Expr var = find_var(gather->view->index.at[axis], GATHERED_VAR + k);
        if (var)
            return var->a;
    }
    return gather->inputs[0]->shape.dims[0]; /* the index is unused, so any extent will do */
}

int feature_axis(const Prim *scores, const Prim *values)
{
    int axis = values->shape.rank - 2;
    while (axis >= 0 && (!((values->facts.varies & ~scores->facts.varies) >> axis & 1) ||
                         values->shape.dims[axis]->symbolic))
        axis--;
    return axis;
}

static const Prim *find_product(const Prim *node, int *visits)
{
    if (node->facts.known || !node->input_count || --*visits < 0)
        return NULL;
    const Shape *space = &node->inputs[0]->shape;
    if (node->kind == PRIM_CONTRACT && node->inputs[0]->type == FUSECL_FLOAT32 &&
        space->rank == node->shape.rank + 1)
        return space->dims[node->shape.rank]->symbolic ? NULL : node;
    bool is_pointwise = node->kind == PRIM_MAP || (prim_is_view(node) && node->view->inverse);
    const Prim *found = NULL;
    for (int i = 0; is_pointwise && !found && i < node->input_count; i++)
        found = find_product(node->inputs[i], visits);
    return found;
}

const Prim *product_beneath(const Prim *scores)
{
    enum { MAX_VISITS = 256 };
    return find_product(prim_is_view(scores) ? scores->inputs[0] : scores, &(int){MAX_VISITS});
}

bool *ir_live_nodes(const Ir *ir)
{
    bool *live = NEW_ARRAY(ir->arena, bool, ir->nodes.count);
    for (int k = 0; k < ir->outputs.count; k++)
        live[ir->outputs.at[k]->id] = true;
    for (int id = ir->nodes.count - 1; id >= 0; id--)
        for (int i = 0; live[id] && i < ir->nodes.at[id]->input_count; i++)
            live[ir->nodes.at[id]->inputs[i]->id] = true;
    return live;
}
