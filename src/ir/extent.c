/* Shape arithmetic, evaluated to expressions. A choice between two of them goes by the present sizes: a
 * graph serves only the sizes that it was lowered for, so that is safe, and at worst changes a kernel's text.
 */
#include "ir/evaluate.h"

enum { MAX_STEPS = 512 }; /* bounds both the work and the recursion */

typedef struct Walk {
    Exprs *x;
    int steps;
} Walk;

static Expr extent(Walk *w, const Prim *node, const Index *at);

/* Larger values are sentinels, such as "to the end" in a slice. */
static bool is_moderate(Expr e)
{
    return e->value > -INT32_MAX && e->value < INT32_MAX;
}

static Expr map_extent(Walk *w, const Prim *node, const Index *at)
{
    Exprs *x = w->x;
    Expr a = extent(w, node->inputs[0], at);
    if (a && node->op == OP_SELECT)
        return extent(w, node->inputs[a->value ? 1 : 2], at);
    Expr b = a && node->input_count > 1 ? extent(w, node->inputs[1], at) : a;
    if (!b)
        return NULL;
    Scalar present = scalar_apply(node->op, node->type, node->inputs[0]->type,
                                  (Scalar[]){{.i = a->value}, {.i = b->value}});
    Expr result = NULL;
    if (is_moderate(a) && is_moderate(b))
        switch (node->op) {
        case OP_ADD: result = expr_add(x, a, b); break;
        case OP_SUB: result = expr_sub(x, a, b); break;
        case OP_MUL: result = expr_mul(x, a, b); break;
        case OP_NEG: result = expr_scale(x, a, -1); break;
        case OP_DIV: result = b->value > 0 ? expr_div(x, a, b) : NULL; break;
        case OP_REM: result = b->value > 0 ? expr_mod(x, a, b) : NULL; break;
        default: break;
        }
    if (node->op == OP_CAST || node->op == OP_ABS || node->op == OP_MIN || node->op == OP_MAX)
        result = a->value == present.i ? a : b;
    return result && result->value == present.i && node->type != FUSECL_BOOL ? result
                                                                             : expr_int(x, present.i);
}

static Expr view_extent(Walk *w, const Prim *node, const Index *at)
{
    Expr gathered[MAX_RANK];
    for (int i = 0; i < node->view->guard_count; i++)
        if (expr_substitute(w->x, node->view->guards[i], at->at, MAX_RANK)->value < 0)
            return expr_int(w->x, node->view->fill.i);
    for (int k = 1; k < node->input_count; k++) {
        Expr index = extent(w, node->inputs[k], at);
        if (!index || !is_moderate(index))
            return NULL;
        gathered[k - 1] = expr_clamp(w->x, index, gathered_extent(node, k - 1));
    }
    Index source = view_source(w->x, node, at, gathered);
    return extent(w, node->inputs[0], &source);
}

/* Shapes are multiplied together by ReduceProd. */
static Expr product_extent(Walk *w, const Prim *node, const Index *at)
{
    Index source = *at;
    Expr product = expr_int(w->x, 1);
    for (int64_t i = 0; i < node->inputs[0]->shape.dims[node->shape.rank]->value; i++) {
        source.at[node->shape.rank] = expr_int(w->x, i);
        Expr factor = extent(w, node->inputs[0], &source);
        if (!factor || !is_moderate(factor) || !is_moderate(product))
            return NULL;
        product = expr_mul(w->x, product, factor);
    }
    return product;
}

static Expr extent(Walk *w, const Prim *node, const Index *at)
{
    if (type_is_float(node->type) || ++w->steps > MAX_STEPS)
        return NULL;
    switch (node->kind) {
    case PRIM_CONSTANT: {
        Expr position = expr_flatten(w->x, node->shape.rank, node->shape.dims, at->at);
        return expr_int(w->x, scalar_load(node->type, node->data, position->value).i);
    }
    case PRIM_IOTA: return expr_substitute(w->x, node->view->index.at[0], at->at, MAX_RANK);
    case PRIM_STORED: return extent(w, node->inputs[0], at);
    case PRIM_MAP: return map_extent(w, node, at);
    case PRIM_VIEW: return view_extent(w, node, at);
    case PRIM_REDUCE:
        return node->op == OP_MUL && node->type == FUSECL_INT64 ? product_extent(w, node, at) : NULL;
    case PRIM_CONCAT: {
        Index source = *at;
        Expr *along = &source.at[node->number];
        Prim *const *piece = node->inputs;
        for (; (*along)->value >= (*piece)->shape.dims[node->number]->value; piece++)
            *along = expr_sub(w->x, *along, (*piece)->shape.dims[node->number]);
        return extent(w, *piece, &source);
    }
    default: return NULL;
    }
}

Expr ir_extent_at(Ir *ir, const Prim *node, int64_t position)
{
    Index at = {0};
    expr_unflatten(ir->exprs, node->shape.rank, node->shape.dims, expr_int(ir->exprs, position), at.at);
    Expr symbolic = extent(&(Walk){.x = ir->exprs}, node, &at);
    return symbolic ? symbolic : expr_int(ir->exprs, scalar_load(node->type, ir_fold(ir, node), position).i);
}
