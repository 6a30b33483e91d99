/* Shape arithmetic, as expressions over the free dimensions. The walk sees through integer arithmetic, views
 * and concats, and through floats for as long as they are exact. Whatever else it meets is read in each run
 * (segments.c), and its elements are new dimensions. */
#include "lower/operator.h"

enum { MAX_STEPS = 512 }; /* bounds both the work and the recursion */

typedef struct Walk {
    Lowering *l;
    Exprs *x;
    int steps;
} Walk;

static Expr extent(Walk *w, Value node, const Index *at);
static Fraction fraction(Walk *w, Value node, const Index *at);

/* ---- Integers ---- */

/* Larger values are sentinels, such as "to the end" in a slice. */
static bool is_moderate(Expr e)
{
    return size_within(e, -INT32_MAX + 1, INT32_MAX - 1);
}

/* An integer division rounds towards zero. */
static Expr quotient(Exprs *x, Expr a, Expr b)
{
    return !expr_is(b, 1) && size_negative(a) ? expr_scale(x, expr_div(x, expr_scale(x, a, -1), b), -1)
                                              : expr_div(x, a, b);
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
    return size_within(e, type_is_signed(type) ? scalar_of(type, -INFINITY).i : 0,
                       type == FUSECL_UINT64 ? INT64_MAX : scalar_of(type, INFINITY).i);
}

static Expr map_extent(Walk *w, Value node, const Index *at)
{
    if (node->op == OP_CAST && node->type != FUSECL_BOOL && type_is_float(node->inputs[0]->type)) {
        Fraction f = fraction(w, node->inputs[0], at);
        Expr whole = f.over ? quotient(w->x, f.over, f.under) : NULL;
        return whole && fits(whole, node->type) ? whole : NULL;
    }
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

/* The piece that has a position, and its position in that. */
static Value piece_at(Walk *w, Value concat, const Index *at, Index *source)
{
    *source = *at;
    Expr *along = &source->at[concat->number];
    const Value *piece = concat->inputs;
    for (; !size_below(*along, dim_of(*piece, concat->number)); piece++)
        *along = expr_sub(w->x, *along, dim_of(*piece, concat->number));
    return *piece;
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
    Index source;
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
    case PRIM_CONCAT: return extent(w, piece_at(w, node, at, &source), &source);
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

/* ---- Floats ----
 *
 * A float32 holds a fraction exactly if `over` is below 2^24 and `under` is a power of two. Any other
 * quotient of such numbers is rounded, but never as far as an integer, so its floor and its ceiling are still
 * right. */

/* One that is near the limit at the typical sizes is left to be read, so that a guard does not keep failing.
 */
static bool is_short(Expr e)
{
    enum { LIMIT = (1 << 24) - 1, MARGIN = 64 };
    return e->typical <= LIMIT / MARGIN && e->typical >= -LIMIT / MARGIN && size_within(e, -LIMIT, LIMIT);
}

static bool is_exact(Fraction f)
{
    return f.over && !f.under->symbolic && !(f.under->constant & (f.under->constant - 1));
}

static Fraction constant_fraction(Exprs *x, double value)
{
    for (int64_t under = 1; under < 1 << 24 && fabs(value) < 1 << 24; under *= 2, value *= 2)
        if (value == floor(value))
            return (Fraction){expr_int(x, (int64_t)value), expr_int(x, under)};
    return (Fraction){0};
}

static Fraction exact_arithmetic(Exprs *x, Op op, Fraction a, Fraction b)
{
    int64_t under = max64(a.under->constant, b.under->constant);
    Expr left = expr_scale(x, a.over, under / a.under->constant);
    Expr right = expr_scale(x, b.over, under / b.under->constant);
    switch (op) {
    case OP_MUL: return (Fraction){expr_mul(x, a.over, b.over), expr_mul(x, a.under, b.under)};
    case OP_DIV: return size_at_least(right, 1) ? (Fraction){left, right} : (Fraction){0};
    case OP_ADD:
    case OP_SUB:
    case OP_NEG:
    case OP_MIN:
    case OP_MAX: return (Fraction){arithmetic(x, op, left, right), expr_int(x, under)};
    default: return (Fraction){0};
    }
}

static Fraction map_fraction(Walk *w, Value node, const Index *at)
{
    Expr one = expr_int(w->x, 1);
    if (node->op == OP_CAST && !type_is_float(node->inputs[0]->type))
        return (Fraction){extent(w, node->inputs[0], at), one};
    Fraction a = fraction(w, node->inputs[0], at);
    if (!a.over || node->op == OP_CAST)
        return a;
    if (node->op == OP_CEIL)
        a.over = expr_add(w->x, a.over, expr_offset(w->x, a.under, -1));
    if (node->op == OP_CEIL || node->op == OP_FLOOR)
        return (Fraction){expr_div(w->x, a.over, a.under), one};
    Fraction b = node->input_count > 1 ? fraction(w, node->inputs[1], at) : a;
    return is_exact(a) && is_exact(b) ? exact_arithmetic(w->x, node->op, a, b) : (Fraction){0};
}

static Fraction fraction(Walk *w, Value node, const Index *at)
{
    Fraction f = {0};
    if ((node->type != FUSECL_FLOAT32 && node->type != FUSECL_FLOAT64) || !node->facts.known ||
        ++w->steps > MAX_STEPS)
        return f;
    Index source = *at;
    if (node->kind == PRIM_CONSTANT && !position_in(w, node, at)->symbolic) {
        f = constant_fraction(w->x,
                              scalar_load(node->type, node->data, position_in(w, node, at)->constant).f);
    } else if (node->kind == PRIM_MAP) {
        f = map_fraction(w, node, at);
    } else if (node->kind == PRIM_CONCAT) {
        f = fraction(w, piece_at(w, node, at, &source), &source);
    } else if (node->kind == PRIM_STORED || (prim_is_view(node) && !node->view->guard_count)) {
        source = node->view ? view_source(w->x, node, at, NULL) : source;
        f = fraction(w, node->inputs[0], &source);
    }
    return f.over && is_short(f.over) && is_short(f.under) ? f : (Fraction){0};
}

/* ---- Elements ---- */

static Index index_of(Lowering *l, Value x, int64_t position)
{
    Index at = {0};
    expr_unflatten(l->x, rank_of(x), x->shape.dims, number(l, position), at.at);
    return at;
}

Expr extent_at(Lowering *l, Value x, int64_t position)
{
    Index at = index_of(l, x, position);
    Expr result = extent(&(Walk){.l = l, .x = l->x}, x, &at);
    return result ? result : lower_read_extent(l, x, position);
}

Fraction fraction_at(Lowering *l, Value x, int64_t position)
{
    Index at = index_of(l, x, position);
    return fraction(&(Walk){.l = l, .x = l->x}, x, &at);
}
