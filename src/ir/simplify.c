/* The algebra of index expressions. Its aim is that splitting an index and joining it again, as a reshape
 * and a tiled loop do, leaves no trace. */
#include "base/arith.h"
#include "ir/expr.h"

enum { MAX_TERMS = 96, MAX_SIZE = 1 << 16 };

/* Any expression, seen as a sum. `single` is the storage for an atom's one term. */
static const Term *terms_of(Expr e, Term *single, int *count)
{
    *single = (Term){1, e};
    *count = e->kind == EXPR_SUM ? e->term_count : 1;
    return e->kind == EXPR_SUM ? e->terms : single;
}

#define FOR_EACH_TERM(t, e) \
    Term t##_single;        \
    int t##_count;          \
    for (const Term *t = terms_of(e, &t##_single, &t##_count), *t##_end = t + t##_count; t < t##_end; t++)

static int64_t multiply_add(Exprs *x, int64_t a, int64_t b, int64_t c)
{
    int64_t result;
    if (__builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, c, &result))
        fail(x->arena->trap, FUSECL_UNSUPPORTED, "a size or an index overflows 64 bits");
    return result;
}

/* a + factor * b. Terms stay ordered by their atoms' hashes. */
static Expr combine(Exprs *x, Expr a, int64_t factor, Expr b)
{
    Term a_single, b_single, terms[MAX_TERMS];
    int a_count, b_count, count = 0;
    const Term *left = terms_of(a, &a_single, &a_count), *right = terms_of(b, &b_single, &b_count);
    if (a_count + b_count > MAX_TERMS || a->size > MAX_SIZE || b->size > MAX_SIZE)
        fail(x->arena->trap, FUSECL_UNSUPPORTED, "an index expression is too long");
    for (int i = 0, j = 0; i < a_count || j < b_count;) {
        bool take_left = j == b_count || (i < a_count && left[i].atom->hash <= right[j].atom->hash);
        Term term = take_left ? left[i++] : (Term){0, right[j].atom};
        if (j < b_count && right[j].atom == term.atom)
            term.scale = multiply_add(x, factor, right[j++].scale, term.scale);
        if (term.scale)
            terms[count++] = term;
    }
    int64_t constant = multiply_add(x, factor, b->constant, a->constant);
    if (count == 1 && terms[0].scale == 1 && !constant)
        return terms[0].atom;
    return expr_intern(
        x, (ExprNode){.kind = EXPR_SUM, .constant = constant, .terms = terms, .term_count = count});
}

Expr expr_add(Exprs *x, Expr a, Expr b)
{
    return combine(x, a, 1, b);
}

Expr expr_sub(Exprs *x, Expr a, Expr b)
{
    return combine(x, a, -1, b);
}

Expr expr_offset(Exprs *x, Expr a, int64_t amount)
{
    return amount ? combine(x, a, 1, expr_int(x, amount)) : a;
}

Expr expr_scale(Exprs *x, Expr a, int64_t factor)
{
    return factor == 1 ? a : combine(x, expr_int(x, 0), factor, a);
}

static Expr binary(Exprs *x, ExprKind kind, Expr a, Expr b)
{
    Expr e = expr_intern(x, (ExprNode){.kind = kind, .a = a, .b = b});
    return e->lo == e->hi ? expr_int(x, e->lo) : e;
}

/* ---- Products ---- */

static Expr first_factor(Expr atom)
{
    return atom->kind == EXPR_MUL ? atom->a : atom;
}

static Expr other_factors(Expr atom)
{
    return atom->kind == EXPR_MUL ? atom->b : NULL;
}

static Expr multiply_atoms(Exprs *x, Expr a, Expr b)
{
    if (!a || !b)
        return a ? a : b;
    if (first_factor(a)->hash > first_factor(b)->hash)
        return multiply_atoms(x, b, a);
    Expr rest = multiply_atoms(x, other_factors(a), b);
    return expr_intern(x, (ExprNode){.kind = EXPR_MUL, .a = first_factor(a), .b = rest});
}

/* An extent as one atom, so that it is not multiplied out. */
static Expr sealed(Exprs *x, Expr e)
{
    return e->vars || e->kind != EXPR_SUM
               ? e
               : expr_intern(x, (ExprNode){.kind = EXPR_DIV, .a = e, .b = expr_int(x, 1)});
}

/* The volume of four padded axes would have 81 terms. */
Expr expr_mul(Exprs *x, Expr a, Expr b)
{
    if ((a->term_count + 1) * (b->term_count + 1) > MAX_TERMS / 2 && a->term_count && b->term_count) {
        a = sealed(x, a);
        b = sealed(x, b);
    }
    Expr product = expr_scale(x, a, b->constant);
    FOR_EACH_TERM (right, b) {
        product = combine(x, product, multiply_add(x, a->constant, right->scale, 0), right->atom);
        FOR_EACH_TERM (left, a)
            product = combine(x, product, multiply_add(x, left->scale, right->scale, 0),
                              multiply_atoms(x, left->atom, right->atom));
    }
    return product;
}

/* atom / divisor, if the divisor's factors are among the atom's; else NULL. */
static Expr divide_atoms(Exprs *x, Expr atom, Expr divisor)
{
    Expr rest = NULL;
    for (; atom; atom = other_factors(atom))
        if (divisor && first_factor(atom) == first_factor(divisor))
            divisor = other_factors(divisor);
        else
            rest = multiply_atoms(x, rest, first_factor(atom));
    return divisor ? NULL : rest ? rest : expr_int(x, 1);
}

/* Whether each term of `part` is a term of `whole`. */
static bool has_terms(Expr whole, Expr part)
{
    FOR_EACH_TERM (wanted, part) {
        bool found = false;
        FOR_EACH_TERM (term, whole)
            found |= term->atom == wanted->atom && term->scale == wanted->scale;
        if (!found)
            return false;
    }
    return true;
}

/* ---- Proofs ---- */

static Expr bound(Exprs *x, Expr e, bool upper);

static Expr atom_bound(Exprs *x, Expr e, bool upper)
{
    if (!e->vars)
        return e;
    if (e->symbolic && upper && (e->kind == EXPR_VAR || e->kind == EXPR_MOD))
        return expr_offset(x, e->kind == EXPR_VAR ? e->a : e->b, -1);
    if (e->symbolic && e->b && e->kind != EXPR_MOD) {
        Expr a = bound(x, e->a, upper), b = bound(x, e->b, upper);
        if (a && e->kind == EXPR_DIV)
            return expr_div(x, a, e->b);
        if (a && b && e->kind == EXPR_MUL && e->a->lo >= 0 && e->b->lo >= 0)
            return expr_mul(x, a, b);
        if (a && b && e->kind == (upper ? EXPR_MIN : EXPR_MAX))
            return e->a->vars ? b : a; /* either holds, and a clamp's own limit is the useful one */
        if (a && b && e->kind != EXPR_MUL)
            return upper ? expr_max(x, a, b) : expr_min(x, a, b);
    }
    int64_t limit = upper ? e->hi : e->lo;
    return limit > -INT32_MAX && limit < INT32_MAX ? expr_int(x, limit) : NULL;
}

/* A bound in terms of the free dimensions alone, or NULL. */
static Expr bound(Exprs *x, Expr e, bool upper)
{
    Expr sum = expr_int(x, e->constant);
    FOR_EACH_TERM (term, e) {
        Expr part = atom_bound(x, term->atom, upper == (term->scale > 0));
        if (!part)
            return NULL;
        sum = combine(x, sum, term->scale, part);
    }
    return sum;
}

/* A quotient lies less than 1 below its fraction, so the extents before and after a stride can be compared.
 * The outermost goes first, since its numerator may cancel the others. `extent` counts in parts of 1 /
 * `unit`. */
static bool holds_in_fractions(Exprs *x, Expr extent, int64_t unit)
{
    enum { MAX_FACTOR = 1 << 12 };
    Term outermost = {0};
    bool is_small = unit < MAX_FACTOR && extent->constant > -INT32_MAX && extent->constant < INT32_MAX;
    FOR_EACH_TERM (term, extent) {
        Expr atom = term->atom;
        is_small &= term->scale > -INT32_MAX && term->scale < INT32_MAX;
        if (atom->kind == EXPR_DIV && expr_is_constant(atom->b) && atom->b->constant < MAX_FACTOR &&
            (!outermost.atom || atom->size > outermost.atom->size))
            outermost = *term;
    }
    if (extent->lo > -unit || !outermost.atom || !is_small)
        return extent->lo > -unit;
    int64_t divisor = outermost.atom->b->constant;
    Expr others = expr_scale(x, combine(x, extent, -outermost.scale, outermost.atom), divisor);
    Expr numerator = expr_offset(x, outermost.atom->a, outermost.scale > 0 ? 1 - divisor : 0);
    return holds_in_fractions(x, combine(x, others, outermost.scale, numerator), unit * divisor);
}

bool expr_never_negative(Exprs *x, Expr e)
{
    if (e->lo >= 0 || e->hi < 0 || !e->symbolic)
        return e->lo >= 0;
    Expr lowest = e->vars ? bound(x, e, false) : e;
    return lowest && holds_in_fractions(x, lowest, 1);
}

bool expr_always_negative(Exprs *x, Expr e)
{
    return e->hi < 0 || (e->symbolic && expr_never_negative(x, expr_sub(x, expr_int(x, -1), e)));
}

static bool within(Exprs *x, Expr e, Expr extent)
{
    return expr_never_negative(x, e) && expr_always_negative(x, expr_sub(x, e, extent));
}

/* ---- Division ---- */

/* a = whole * divisor + rest */
typedef struct Split {
    Expr whole, rest;
} Split;

static Split split_by_constant(Exprs *x, Expr a, int64_t divisor)
{
    Expr whole = expr_int(x, 0);
    FOR_EACH_TERM (term, a)
        if (term->scale % divisor == 0)
            whole = combine(x, whole, term->scale / divisor, term->atom);
    Expr rest = combine(x, a, -divisor, whole);
    /* Bring the rest's lowest value into the first period, so that it is never negative. */
    bool bounded = rest->lo > -INT32_MAX && rest->lo < INT32_MAX && (rest->vars || !rest->symbolic);
    int64_t periods = floor_div(bounded ? rest->lo : rest->constant, divisor);
    return (Split){expr_offset(x, whole, periods), combine(x, rest, -periods, expr_int(x, divisor))};
}

static Split split(Exprs *x, Expr a, Expr divisor)
{
    if (expr_is_constant(divisor))
        return split_by_constant(x, a, divisor->constant);
    Split parts = {expr_int(x, 0), a};
    Term lead = divisor->kind == EXPR_SUM ? divisor->terms[0] : (Term){1, divisor};
    FOR_EACH_TERM (term, a) {
        Expr atom = term->scale % lead.scale ? NULL : divide_atoms(x, term->atom, lead.atom);
        if (!atom)
            continue;
        Expr times = expr_scale(x, atom, term->scale / lead.scale), multiple = expr_mul(x, times, divisor);
        if (has_terms(parts.rest, multiple))
            parts = (Split){expr_add(x, parts.whole, times), expr_sub(x, parts.rest, multiple)};
    }
    return parts;
}

/* A factor g of the divisor with a = g * whole + rest and 0 <= rest < g, else 1. This is what takes a
 * vector's lane out of a division: (16i + lane) / 64 = i / 4. */
static int64_t common_factor(Exprs *x, Expr a, int64_t divisor, Split *parts)
{
    FOR_EACH_TERM (term, a) {
        int64_t factor = gcd(term->scale, divisor);
        if (factor == 1)
            continue;
        *parts = split_by_constant(x, a, factor);
        if (parts->rest->lo >= 0 && parts->rest->hi < factor)
            return factor;
    }
    return 1;
}

/* a / b if b divides a for certain, else NULL. */
static Expr exact_quotient(Exprs *x, Expr a, Expr b)
{
    Split parts = split(x, a, b);
    return expr_is(parts.rest, 0) ? parts.whole : NULL;
}

static void check_divisor(Exprs *x, Expr divisor)
{
    if (divisor->hi <= 0 || divisor->vars)
        fail(x->arena->trap, FUSECL_INVALID_MODEL, "a size is divided by zero, or by a negative number");
}

static Expr divide_rest(Exprs *x, Expr a, Expr divisor)
{
    if (within(x, a, divisor))
        return expr_int(x, 0);
    if (a->kind == EXPR_DIV)
        return expr_div(x, a->a, expr_mul(x, a->b, divisor));
    Expr inner = a->term_count == 1 && a->terms[0].scale == 1 ? a->terms[0].atom : a;
    if (!a->vars && inner->kind == EXPR_DIV &&
        expr_is_constant(inner->b)) /* as one stride after another gives */
        return expr_div(x, combine(x, inner->a, a->constant, inner->b), expr_mul(x, inner->b, divisor));
    Expr periods = a->kind == EXPR_MOD ? exact_quotient(x, a->b, divisor) : NULL;
    if (periods)
        return expr_mod(x, expr_div(x, a->a, divisor), periods);
    Split parts;
    int64_t factor = expr_is_constant(divisor) ? common_factor(x, a, divisor->constant, &parts) : 1;
    if (factor > 1)
        return expr_div(x, parts.whole, expr_int(x, divisor->constant / factor));
    return binary(x, EXPR_DIV, a, divisor);
}

Expr expr_div(Exprs *x, Expr a, Expr divisor)
{
    check_divisor(x, divisor);
    Split parts = split(x, a, divisor);
    return expr_add(x, parts.whole, divide_rest(x, parts.rest, divisor));
}

Expr expr_mod(Exprs *x, Expr a, Expr divisor)
{
    check_divisor(x, divisor);
    a = split(x, a, divisor).rest;
    if (within(x, a, divisor))
        return a;
    if (a->kind == EXPR_MOD && exact_quotient(x, a->b, divisor))
        return expr_mod(x, a->a, divisor);
    Split parts;
    int64_t factor = expr_is_constant(divisor) ? common_factor(x, a, divisor->constant, &parts) : 1;
    if (factor > 1)
        return combine(x, parts.rest, factor,
                       expr_mod(x, parts.whole, expr_int(x, divisor->constant / factor)));
    return binary(x, EXPR_MOD, a, divisor);
}

Expr expr_ceil_div(Exprs *x, Expr a, int64_t divisor)
{
    return expr_div(x, expr_offset(x, a, divisor - 1), expr_int(x, divisor));
}

/* The sum with `low`, a multiple of y mod d, joined to the digit above it; or NULL if that is not there. */
static Expr join_digit(Exprs *x, Expr sum, const Term *low, Expr mod)
{
    Expr unit = expr_scale(x, divide_atoms(x, low->atom, mod), low->scale);
    Expr carry = expr_mul(x, unit, mod->b), above = expr_div(x, mod->a, mod->b);
    Expr others = combine(x, sum, -low->scale, low->atom), high = expr_mul(x, carry, above);
    if (!expr_is_constant(high) && has_terms(others, high)) /* y mod d + d (y / d) = y */
        return expr_add(x, expr_sub(x, others, high), expr_mul(x, unit, mod->a));
    FOR_EACH_TERM (term, others)
        for (Expr rest = term->atom; rest; rest = other_factors(rest)) {
            Expr digit = first_factor(rest); /* y mod d + d ((y / d) mod e) = y mod de */
            if (digit->kind != EXPR_MOD || expr_mod(x, above, digit->b) != digit)
                continue;
            high = expr_mul(x, carry, digit);
            if (has_terms(others, high))
                return expr_add(x, expr_sub(x, others, high),
                                expr_mul(x, unit, expr_mod(x, mod->a, expr_mul(x, mod->b, digit->b))));
        }
    return NULL;
}

static Expr join_digits(Exprs *x, Expr sum)
{
    for (int i = 0; sum->term_count > 1 && i < sum->term_count; i++)
        for (Expr rest = sum->terms[i].atom; rest; rest = other_factors(rest)) {
            Expr factor = first_factor(rest);
            Expr joined = factor->kind == EXPR_MOD ? join_digit(x, sum, &sum->terms[i], factor) : NULL;
            if (joined && joined->size < sum->size)
                return join_digits(x, joined);
        }
    return sum;
}

/* ---- The rest ---- */

static Expr extremum(Exprs *x, ExprKind kind, Expr a, Expr b)
{
    if (a->lo >= b->hi || expr_never_negative(x, expr_sub(x, a, b)))
        return kind == EXPR_MIN ? b : a;
    if (b->lo >= a->hi || expr_never_negative(x, expr_sub(x, b, a)))
        return kind == EXPR_MIN ? a : b;
    return binary(x, kind, a, b);
}

Expr expr_min(Exprs *x, Expr a, Expr b)
{
    return extremum(x, EXPR_MIN, a, b);
}

Expr expr_max(Exprs *x, Expr a, Expr b)
{
    return extremum(x, EXPR_MAX, a, b);
}

Expr expr_clamp(Exprs *x, Expr a, Expr extent)
{
    return expr_min(x, expr_max(x, a, expr_int(x, 0)), expr_offset(x, extent, -1));
}

Expr expr_substitute(Exprs *x, Expr e, const Expr *values, int count)
{
    static Expr (*const BUILD[])(Exprs *, Expr, Expr) = {[EXPR_MUL] = expr_mul,
                                                         [EXPR_DIV] = expr_div,
                                                         [EXPR_MOD] = expr_mod,
                                                         [EXPR_MIN] = expr_min,
                                                         [EXPR_MAX] = expr_max};
    if (!e->vars)
        return e;
    if (e->kind == EXPR_VAR)
        return e->id < count && values[e->id] ? values[e->id] : e;
    if (e->kind != EXPR_SUM)
        return BUILD[e->kind](x, expr_substitute(x, e->a, values, count),
                              expr_substitute(x, e->b, values, count));
    Expr sum = expr_int(x, e->constant);
    FOR_EACH_TERM (term, e)
        sum = combine(x, sum, term->scale, expr_substitute(x, term->atom, values, count));
    return join_digits(x, sum);
}

Expr expr_flatten(Exprs *x, int rank, const Expr *shape, const Expr *index)
{
    Expr position = expr_int(x, 0);
    for (int axis = 0; axis < rank; axis++)
        position = expr_add(x, expr_mul(x, position, shape[axis]), index[axis]);
    return join_digits(x, position);
}

void expr_unflatten(Exprs *x, int rank, const Expr *shape, Expr position, Expr *index)
{
    int first = 0; /* the outermost axis with a choice needs no modulo */
    while (first < rank - 1 && expr_is(shape[first], 1))
        index[first++] = expr_int(x, 0);
    for (int axis = rank - 1; axis >= first; axis--) {
        index[axis] = axis > first ? expr_mod(x, position, shape[axis]) : position;
        position = expr_div(x, position, shape[axis]);
    }
}
