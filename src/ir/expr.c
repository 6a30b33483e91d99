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

/* Of an extent, from its operands'. */
static int64_t present_value(Expr e)
{
    if (e->kind != EXPR_SUM)
        return e->kind == EXPR_DIM ? e->present : apply(e->kind, e->a->present, e->b->present);
    int64_t sum = e->constant;
    for (const Term *t = e->terms; t < e->terms + e->term_count; t++)
        sum = saturating_add(sum, saturating_mul(t->scale, t->atom->present));
    return sum;
}

static int64_t typical_value(Expr e)
{
    if (e->kind == EXPR_VAR || e->kind == EXPR_DIM)
        return e->typical;
    if (e->kind != EXPR_SUM)
        return apply(e->kind, e->a->typical, e->b->typical);
    int64_t sum = e->constant;
    for (const Term *t = e->terms; t < e->terms + e->term_count; t++)
        sum = saturating_add(sum, saturating_mul(t->scale, t->atom->typical));
    return sum;
}

static void analyse_sum(ExprNode *e)
{
    bool no_floor = false, no_ceiling = false; /* a bound that saturated stays so */
    e->lo = e->hi = e->constant;
    for (const Term *t = e->terms; t < e->terms + e->term_count; t++) {
        int64_t one = saturating_mul(t->scale, t->atom->lo), other = saturating_mul(t->scale, t->atom->hi);
        e->lo = saturating_add(e->lo, min64(one, other));
        e->hi = saturating_add(e->hi, max64(one, other));
        no_floor |= min64(one, other) <= -INT64_MAX || e->lo <= -INT64_MAX;
        no_ceiling |= max64(one, other) == INT64_MAX || e->hi == INT64_MAX;
        e->last_dim = (int)max64(e->last_dim, t->atom->last_dim);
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
        e->hi = max64(b->hi, 1) - 1;
    }
    e->last_dim = (int)max64(a->last_dim, b->last_dim);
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
        e->symbolic = e->a->symbolic || expr_is_counter(e);
    } else if (e->kind == EXPR_DIM) {
        e->last_dim = e->id;
        e->hi = MAX_TENSOR_ELEMENTS;
        e->symbolic = true;
    } else {
        analyse_binary(e);
    }
    e->typical = typical_value(e);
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
             "lowering the model and folding its constants passes the limit of %" PRId64 " steps",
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
    analyse(&node);
    Exprs *owner = x->outer && !node.vars ? x->outer : x;
    e = COPY_ARRAY(owner->arena, ExprNode, &node, 1);
    e->terms = COPY_ARRAY(owner->arena, Term, node.terms, node.term_count);
    e->owner = owner;
    e->least = e->lo;
    e->most = e->hi;
    e->present = e->vars ? 0 : present_value(e);
    if (e->symbolic && !e->vars)
        PUSH(owner->arena, owner->dims.at[e->last_dim], e);
    else if (e->symbolic)
        PUSH(owner->arena, owner->indices, e);
    table_add(owner->arena, &owner->table, e->hash, e);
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

Expr expr_dim(Exprs *x, int64_t present, int64_t typical)
{
    x->settled += x->settled == x->dims.count;
    PUSH(x->arena, x->dims, (Dimension){0});
    return expr_intern(
        x, (ExprNode){.kind = EXPR_DIM, .id = x->dims.count - 1, .typical = typical, .present = present});
}

Expr expr_counter(Exprs *x, int number, Expr extent)
{
    return expr_intern(x, (ExprNode){.kind = EXPR_VAR, .id = FIRST_COUNTER + number, .a = extent});
}

void expr_count(Expr counter, int64_t value)
{
    ((ExprNode *)counter)->present = value;
}

int64_t expr_evaluate(Expr e, const int64_t *vars)
{
    if (!e->vars || expr_is_counter(e))
        return e->present;
    if (e->kind != EXPR_SUM)
        return e->kind == EXPR_VAR ? vars[e->id]
                                   : apply(e->kind, expr_evaluate(e->a, vars), expr_evaluate(e->b, vars));
    int64_t sum = e->constant;
    for (const Term *t = e->terms; t < e->terms + e->term_count; t++)
        sum = saturating_add(sum, saturating_mul(t->scale, expr_evaluate(t->atom, vars)));
    return sum;
}

static int64_t typical_at(Expr e, int id, int64_t value)
{
    if (!(e->vars & var_bit(id)))
        return e->typical;
    if (e->kind != EXPR_SUM)
        return e->kind == EXPR_VAR ? (e->id == id ? value : 0)
                                   : apply(e->kind, typical_at(e->a, id, value), typical_at(e->b, id, value));
    int64_t sum = e->constant;
    for (const Term *t = e->terms; t < e->terms + e->term_count; t++)
        sum = saturating_add(sum, saturating_mul(t->scale, typical_at(t->atom, id, value)));
    return sum;
}

int64_t expr_leap(Expr e, int id, int64_t step)
{
    return saturating_add(typical_at(e, id, step), saturating_mul(e->typical, -1));
}

int64_t expr_stride(Expr e, int id)
{
    return expr_leap(e, id, 1);
}

int64_t expr_typical(Expr extent)
{
    return extent->symbolic ? max64(extent->typical, 1) : extent->typical;
}

static void update_typical(const Dimension *nodes)
{
    for (int i = 0; i < nodes->count; i++)
        nodes->at[i]->typical = typical_value(nodes->at[i]);
}

void exprs_swap_typical(Exprs *x, int64_t *sizes)
{
    for (int id = 0; id < x->dims.count; id++) {
        ExprNode *dim = x->dims.at[id].at[0];
        int64_t old = dim->typical;
        dim->typical = sizes[id];
        sizes[id] = old;
        update_typical(&x->dims.at[id]);
    }
    update_typical(&x->indices);
}

bool expr_reaches(Expr extent, int64_t count)
{
    int64_t unit = extent->kind == EXPR_SUM ? extent->constant : 1;
    for (int i = 0; i < extent->term_count; i++)
        unit = gcd(unit, extent->terms[i].scale);
    return extent->lo >= count || unit >= count || !extent->hi;
}

void expr_bind(Expr dim, int64_t size)
{
    if (dim->present == size)
        return;
    Exprs *x = dim->owner;
    x->dims.at[dim->id].at[0]->present = size;
    x->settled = (int)min64(x->settled, dim->id);
    x->version++;
}

static bool settle(const Dimension *extents)
{
    bool holds = true;
    for (int i = 0; i < extents->count; i++) {
        ExprNode *e = extents->at[i];
        e->present = present_value(e);
        holds &= e->present >= e->least && e->present <= e->most;
    }
    return holds;
}

bool exprs_settle(Exprs *x, int count)
{
    for (; x->settled < count; x->settled++)
        if (!settle(&x->dims.at[x->settled]))
            return false;
    return true;
}

bool exprs_settle_part(Exprs *x, int first, int count)
{
    bool holds = true;
    for (int id = first; id < count; id++)
        holds &= settle(&x->dims.at[id]);
    x->settled = holds ? count : first;
    return holds;
}

void expr_print(Text *text, Expr e)
{
    static const char *const NAMES[] = {
        [EXPR_MUL] = "mul", [EXPR_DIV] = "div", [EXPR_MOD] = "mod", [EXPR_MIN] = "min", [EXPR_MAX] = "max"};
    if (expr_is_counter(e)) {
        text_printf(text, "t%d", e->id - FIRST_COUNTER);
    } else if (e->kind == EXPR_VAR || e->kind == EXPR_DIM) {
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
