/* Expressions as data: their bounds, values and text. The algebra is in simplify.c. */
#include "ir/expr.h"

#include "base/arith.h"
#include "base/type.h"

#include <inttypes.h>

static int64_t apply(ExprKind kind, int64_t a, int64_t b)
{
    switch (kind) {
    case EXPR_MUL: return saturating_mul(a, b);
    case EXPR_DIV: return floor_div(a, max64(b, 1));
    case EXPR_MOD: return floor_mod(a, max64(b, 1));
    case EXPR_MIN: return min64(a, b);
    default: return max64(a, b);
    }
}

static void analyse_sum(ExprNode *e)
{
    bool no_floor = false, no_ceiling = false; /* a bound that saturated stays so */
    e->lo = e->hi = e->value = e->constant;
    for (const Term *t = e->terms; t < e->terms + e->term_count; t++) {
        int64_t one = saturating_mul(t->scale, t->atom->lo), other = saturating_mul(t->scale, t->atom->hi);
        e->lo = saturating_add(e->lo, min64(one, other));
        e->hi = saturating_add(e->hi, max64(one, other));
        no_floor |= min64(one, other) <= -INT64_MAX || e->lo <= -INT64_MAX;
        no_ceiling |= max64(one, other) == INT64_MAX || e->hi == INT64_MAX;
        e->value = saturating_add(e->value, saturating_mul(t->scale, t->atom->value));
        e->size = (int)min64((int64_t)e->size + t->atom->size, INT32_MAX);
        e->vars |= t->atom->vars;
        e->symbolic |= t->atom->symbolic;
    }
    e->lo = no_floor ? INT64_MIN : e->lo;
    e->hi = no_ceiling ? INT64_MAX : e->hi;
}

static void analyse_binary(ExprNode *e)
{
    Expr a = e->a, b = e->b;
    e->lo = INT64_MAX;
    e->hi = INT64_MIN;
    for (int corner = 0; corner < 4; corner++) {
        int64_t value = apply(e->kind, corner & 1 ? a->hi : a->lo, corner & 2 ? b->hi : b->lo);
        e->lo = min64(e->lo, value);
        e->hi = max64(e->hi, value);
    }
    if (e->kind == EXPR_MOD) {
        e->lo = 0;
        e->hi = b->hi - 1;
    }
    e->value = apply(e->kind, a->value, b->value);
    e->size = (int)min64((int64_t)a->size + b->size + 1, INT32_MAX);
    e->vars = a->vars | b->vars;
    e->symbolic = a->symbolic || b->symbolic;
}

static void analyse(ExprNode *e)
{
    e->size = 1;
    if (e->kind == EXPR_SUM) {
        analyse_sum(e);
    } else if (e->kind == EXPR_VAR) {
        e->hi = max64(e->a->hi, 1) - 1;
        e->vars = var_bit(e->id);
        e->symbolic = e->a->symbolic;
    } else if (e->kind == EXPR_DIM) {
        e->lo = 2;
        e->hi = MAX_TENSOR_ELEMENTS;
        e->symbolic = true;
    } else {
        analyse_binary(e);
    }
}

static bool same_node(const void *item, const void *key)
{
    Expr e = item, f = key;
    if (e->kind != f->kind || e->id != f->id || e->a != f->a || e->b != f->b || e->constant != f->constant ||
        e->term_count != f->term_count)
        return false;
    for (int i = 0; i < e->term_count; i++)
        if (e->terms[i].scale != f->terms[i].scale || e->terms[i].atom != f->terms[i].atom)
            return false;
    return true;
}

void exprs_spend(Exprs *x, int64_t steps)
{
    if (x->max_steps && (x->steps = saturating_add(x->steps, steps)) > x->max_steps)
        fail(x->arena->trap, FUSECL_UNSUPPORTED,
             "unrolling the model and folding its constants passes the limit of %" PRId64 " steps",
             x->max_steps);
}

Expr expr_intern(Exprs *x, ExprNode node)
{
    exprs_spend(x, 6 + 2 * node.term_count);
    const uint64_t fields[] = {node.kind, (uint64_t)node.id, (uint64_t)node.constant,
                               node.a ? node.a->hash : 0, node.b ? node.b->hash : 0};
    node.hash = hash_bytes(0, fields, sizeof fields);
    for (int i = 0; i < node.term_count; i++)
        node.hash = hash_mix(node.hash + (uint64_t)node.terms[i].scale, node.terms[i].atom->hash);
    ExprNode *e = table_find(&x->table, node.hash, same_node, &node);
    if (e || (x->outer && (e = table_find(&x->outer->table, node.hash, same_node, &node))))
        return e;
    exprs_spend(x, sizeof node / 4);
    e = COPY_ARRAY(x->arena, ExprNode, &node, 1);
    e->terms = COPY_ARRAY(x->arena, Term, node.terms, node.term_count);
    analyse(e);
    table_add(x->arena, &x->table, e->hash, e);
    return e;
}

Expr expr_int(Exprs *x, int64_t value)
{
    Expr other = NULL, *known = value >= 0 && value < COUNT_OF(x->small) ? &x->small[value] : &other;
    return *known ? *known : (*known = expr_intern(x, (ExprNode){.kind = EXPR_SUM, .constant = value}));
}

Expr expr_var(Exprs *x, int id, Expr extent)
{
    return extent->hi <= 1 ? expr_int(x, 0)
                           : expr_intern(x, (ExprNode){.kind = EXPR_VAR, .id = id, .a = extent});
}

Expr expr_dim(Exprs *x, int id, int64_t value)
{
    return value < 2 ? expr_int(x, value)
                     : expr_intern(x, (ExprNode){.kind = EXPR_DIM, .id = id, .value = value});
}

/* A free dimension is short, as batches are, or long, as sequences and images are. */
static int64_t size_class(int64_t value)
{
    return value < 8 ? 4 : 64;
}

/* Without `vars`, dimensions stand for their size classes. */
static int64_t evaluate(Expr e, const int64_t *vars)
{
    if (vars && !e->vars)
        return e->value;
    switch (e->kind) {
    case EXPR_VAR: return vars ? vars[e->id] : 0;
    case EXPR_DIM: return size_class(e->value);
    case EXPR_SUM: {
        int64_t sum = e->constant;
        for (int i = 0; i < e->term_count; i++)
            sum = saturating_add(sum, saturating_mul(e->terms[i].scale, evaluate(e->terms[i].atom, vars)));
        return sum;
    }
    default: return apply(e->kind, evaluate(e->a, vars), evaluate(e->b, vars));
    }
}

int64_t expr_evaluate(Expr e, const int64_t *vars)
{
    return evaluate(e, vars);
}

int64_t expr_typical(Expr extent)
{
    return extent->symbolic ? max64(evaluate(extent, NULL), 2) : extent->value;
}

void expr_print(Text *text, Expr e)
{
    static const char *const NAMES[] = {
        [EXPR_MUL] = "mul", [EXPR_DIV] = "div", [EXPR_MOD] = "mod", [EXPR_MIN] = "min", [EXPR_MAX] = "max"};
    if (e->kind == EXPR_VAR || e->kind == EXPR_DIM) {
        text_printf(text, "%c%d", e->kind == EXPR_VAR ? 'i' : 'n', e->id);
    } else if (e->kind == EXPR_SUM) {
        for (int i = 0; i < e->term_count; i++) {
            text_printf(text, "%s", i ? " + " : "");
            if (e->terms[i].scale != 1)
                text_printf(text, "%" PRId64 "*", e->terms[i].scale);
            expr_print(text, e->terms[i].atom);
        }
        if (e->constant || !e->term_count)
            text_printf(text, "%s%" PRId64, e->term_count ? " + " : "", e->constant);
    } else {
        text_printf(text, "%s(", NAMES[e->kind]);
        expr_print(text, e->a);
        text_printf(text, ", ");
        expr_print(text, e->b);
        text_printf(text, ")");
    }
}
