#include "ir/guard.h"

#include "base/arith.h"

#include <inttypes.h>

static bool rely_on(Expr size, int64_t least, int64_t most)
{
    ExprNode *node = (ExprNode *)size;
    node->least = max64(node->least, least);
    node->most = min64(node->most, most);
    return true;
}

bool size_within(Expr size, int64_t least, int64_t most)
{
    if (size->present < least)
        return !rely_on(size, INT64_MIN, least - 1);
    return size->present > most ? !rely_on(size, most + 1, INT64_MAX) : rely_on(size, least, most);
}

bool size_at_least(Expr size, int64_t least)
{
    return size_within(size, least, INT64_MAX);
}

bool size_at_most(Expr size, int64_t most)
{
    return size_within(size, INT64_MIN, most);
}

bool size_is(Expr size, int64_t value)
{
    return size_within(size, value, value);
}

bool size_equal(Expr a, Expr b)
{
    if (!a->symbolic || !b->symbolic)
        return a->symbolic ? size_is(a, b->present) : size_is(b, a->present);
    return a == b || size_is(expr_sub(a->owner, a, b), 0);
}

bool size_agrees(Expr a, Expr b)
{
    return a->present == b->present && size_equal(a, b);
}

bool size_below(Expr a, Expr b)
{
    if (!a->symbolic || !b->symbolic)
        return a->symbolic ? !size_at_least(a, b->present) : !size_at_most(b, a->present);
    return size_negative(expr_sub(a->owner, a, b));
}

bool size_is_multiple(Expr size, int64_t unit)
{
    return size_is(expr_mod(size->owner, size, expr_int(size->owner, unit)), 0);
}

int64_t size_fix(Expr size)
{
    size_is(size, size->present);
    return size->present;
}

int64_t size_limit(Expr size, int64_t unit)
{
    int64_t limit = size->symbolic ? unit : size->present;
    while (limit < size->present)
        limit = saturating_mul(limit, 2);
    size_at_most(size, limit);
    return limit;
}

Expr size_or_zero(Expr size)
{
    return size->least >= 0 ? size : expr_max(size->owner, size, expr_int(size->owner, 0));
}

void guards_print(Text *text, const Exprs *x)
{
    for (const Dimension *dim = x->dims.at; dim < x->dims.at + x->dims.count; dim++)
        for (int i = 0; i < dim->count; i++) {
            Expr e = dim->at[i];
            if (e->least == e->lo && e->most == e->hi)
                continue;
            text_add(text, "guard ");
            if (e->least > e->lo && e->least < e->most)
                text_printf(text, "%" PRId64 " <= ", e->least);
            expr_print(text, e);
            if (e->least == e->most || e->most < e->hi)
                text_printf(text, " %s %" PRId64, e->least == e->most ? "==" : "<=", e->most);
            text_add(text, "\n");
        }
}

Expr condition_and(Exprs *x, Expr a, Expr b)
{
    a = a && a->lo < 0 ? a : NULL;
    b = b && b->lo < 0 ? b : NULL;
    return a && b ? expr_min(x, a, b) : a ? a : b;
}

Expr condition_not(Exprs *x, Expr a)
{
    return a ? expr_sub(x, expr_int(x, -1), a) : expr_int(x, -1);
}
