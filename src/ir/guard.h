/* One plan serves every size that passes its guards. So the compiler must not simply look at the size of an
 * extent: it asks one of these questions, and the answer becomes a guard. A run whose sizes would answer
 * otherwise is lowered again. The weakest question that will do makes the plan that serves the most.
 *
 * `present` may be read without a guard only for a message, and once the plan is made. */
#ifndef FUSECL_IR_GUARD_H
#define FUSECL_IR_GUARD_H

#include "ir/expr.h"

bool size_at_least(Expr size, int64_t least);
bool size_at_most(Expr size, int64_t most);
bool size_within(Expr size, int64_t least, int64_t most);
bool size_is(Expr size, int64_t value);
bool size_equal(Expr a, Expr b);
/* Like size_equal, but only a yes is a guard. What follows a no must be right for equal sizes too. */
bool size_agrees(Expr a, Expr b);
bool size_below(Expr a, Expr b);
bool size_is_multiple(Expr size, int64_t unit);
/* The size itself, which ties the plan to it. */
int64_t size_fix(Expr size);
/* A limit on the size: `unit`, doubled as often as it takes. The plan serves all sizes up to that. A constant
 * is its own limit. */
int64_t size_limit(Expr size, int64_t unit);
/* The greater of the size and 0. It makes no guard, but is the size itself if one says that will do. */
Expr size_or_zero(Expr size);

static inline bool size_negative(Expr size)
{
    return !size_at_least(size, 0);
}

/* One line for each guard. */
void guards_print(Text *text, const Exprs *x);

/* A condition is an extent that holds where it is not negative, or NULL for one that always holds. Unlike a
 * guard, it chooses among steps that are all in the plan. */
Expr condition_and(Exprs *x, Expr a, Expr b);
Expr condition_not(Exprs *x, Expr a);

#endif
