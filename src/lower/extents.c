/* Shape arithmetic, as expressions over the free dimensions. The walk sees through integer arithmetic, views
 * and concats. Whatever else it meets is read in each run (segments.c), and its elements are new dimensions.
 */
#include "lower/operator.h"

enum { MAX_STEPS = 512 }; /* bounds both the work and the recursion */

typedef struct Walk {
    Lowering *l;
    Exprs *x;
    int steps;
} Walk;

static Expr extent(Walk *w, Value node, const Index *at);

/* Larger values are sentinels, such as "to the end" in a slice. */
static bool is_moderate(Expr e)
{
    return size_within(e, -INT32_MAX + 1, INT32_MAX - 1);
}

/* An integer division rounds towards zero. */
static Expr quotient(Exprs *x, Expr a, Expr b)
{
    return size_negative(a) ? expr_scale(x, expr_div(x, expr_scale(x, a, -1), b), -1) : expr_div(x, a, b);
}

/* NULL if the operation has no form as an expression. */
static Expr arithmetic(Exprs *x, Op op, Expr a, Expr b)
{
    switch (op) {
    case OP_CAST: return a;
    case OP_EQ: return expr_int(x, size_equal(a, b));
    case OP_LT: return expr_int(x, size_below(a, b));
    case OP_LE: return expr_int(x, !size_below(b, a));
    default: break;
    }
    if (!is_moderate(a) || !is_moderate(b))
        return op == OP_MIN || op == OP_MAX ? (size_below(a, b) == (op == OP_MIN) ? a : b) : NULL;
    switch (op) {
    case OP_ADD: return expr_add(x, a, b);
    case OP_SUB: return expr_sub(x, a, b);
    case OP_MUL: return expr_mul(x, a, b);
    case OP_NEG: return expr_scale(x, a, -1);
    case OP_ABS: return size_negative(a) ? expr_scale(x, a, -1) : a;
    case OP_MIN: return expr_min(x, a, b);
    case OP_MAX: return expr_max(x, a, b);
    case OP_DIV: return size_at_least(b, 1) ? quotient(x, a, b) : NULL;
    case OP_REM: return size_at_least(b, 1) && !size_negative(a) ? expr_mod(x, a, b) : NULL;
    default: return NULL;
    }
}

static bool fits(Expr e, Type type)
{
    return size_within(e, scalar_of(type, -INFINITY).i,
                       type == FUSECL_UINT64 ? INT64_MAX : scalar_of(type, INFINITY).i);
}

static Expr map_extent(Walk *w, Value node, const Index *at)
{
    Expr a = extent(w, node->inputs[0], at);
    if (a && node->op == OP_SELECT)
        return extent(w, node->inputs[size_fix(a) ? 1 : 2], at);
    Expr b = a && node->input_count > 1 ? extent(w, node->inputs[1], at) : a;
    Type from = node->inputs[0]->type;
    if (!b)
        return NULL;
    if (!a->symbolic && !b->symbolic)
        return expr_int(
            w->x,
            scalar_apply(node->op, node->type, from, (Scalar[]){{.i = a->constant}, {.i = b->constant}}).i);
    if (node->op == OP_CAST && node->type == FUSECL_BOOL)
        return expr_int(w->x, !size_is(a, 0));
    Expr result = fits(a, from) && fits(b, from) ? arithmetic(w->x, node->op, a, b) : NULL;
    return result && fits(result, node->type) ? result : NULL;
}

static Expr view_extent(Walk *w, Value node, const Index *at)
{
    Expr gathered[MAX_RANK];
    for (int i = 0; i < node->view->guard_count; i++)
        if (size_negative(expr_substitute(w->x, node->view->guards[i], at->at, MAX_RANK)))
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
static Expr product_extent(Walk *w, Value node, const Index *at)
{
    Index source = *at;
    Expr product = expr_int(w->x, 1), length = dim_of(node->inputs[0], rank_of(node));
    if (node->op != OP_MUL || node->type != FUSECL_INT64 || length->symbolic)
        return NULL;
    for (int64_t i = 0; i < length->constant; i++) {
        source.at[rank_of(node)] = expr_int(w->x, i);
        Expr factor = extent(w, node->inputs[0], &source);
        if (!factor || !(product = arithmetic(w->x, OP_MUL, product, factor)))
            return NULL;
    }
    return product;
}

static Expr concat_extent(Walk *w, Value node, const Index *at)
{
    Index source = *at;
    Expr *along = &source.at[node->number];
    const Value *piece = node->inputs;
    for (; !size_below(*along, dim_of(*piece, node->number)); piece++)
        *along = expr_sub(w->x, *along, dim_of(*piece, node->number));
    return extent(w, *piece, &source);
}

static Expr position_in(Walk *w, Value node, const Index *at)
{
    return expr_flatten(w->x, rank_of(node), node->shape.dims, at->at);
}

/* A condition that follows from data is read whole, since that is one value, however many it compares. */
static Expr see_through(Walk *w, Value node, const Index *at)
{
    if (op_checks(node->op) || (node->type == FUSECL_BOOL && !node->facts.known && node->kind == PRIM_MAP))
        return NULL;
    switch (node->kind) {
    case PRIM_CONSTANT: {
        Expr position = position_in(w, node, at);
        return position->symbolic ? NULL
                                  : expr_int(w->x, scalar_load(node->type, node->data, position->constant).i);
    }
    case PRIM_IOTA: return expr_substitute(w->x, node->view->index.at[0], at->at, MAX_RANK);
    case PRIM_STORED: return extent(w, node->inputs[0], at);
    case PRIM_MAP: return map_extent(w, node, at);
    case PRIM_VIEW: return view_extent(w, node, at);
    case PRIM_REDUCE: return product_extent(w, node, at);
    case PRIM_CONCAT: return concat_extent(w, node, at);
    default: return NULL;
    }
}

/* NULL leaves it to the node above, which may be smaller, or have integers. */
static Expr extent(Walk *w, Value node, const Index *at)
{
    if (type_is_float(node->type) || ++w->steps > MAX_STEPS)
        return NULL;
    Expr result = see_through(w, node, at);
    if (result || shape_is_free(&node->shape) || shape_fix_count(&node->shape) > MAX_NEW_DIMS)
        return result;
    Expr position = position_in(w, node, at);
    return position->symbolic ? NULL : lower_read_extent(w->l, node, position->constant);
}

Expr extent_at(Lowering *l, Value x, int64_t position)
{
    Index at = {0};
    expr_unflatten(l->x, rank_of(x), x->shape.dims, number(l, position), at.at);
    Expr result = extent(&(Walk){.l = l, .x = l->x}, x, &at);
    return result ? result : lower_read_extent(l, x, position);
}
