/* Index expressions: integer polynomials over loop variables and the model's free dimensions, with floor
 * division, modulo, minimum and maximum. They are simplified as they are built and kept once each, so equal
 * expressions are equal pointers.
 *
 * An extent is an expression without variables. It carries its present `value`, but the simplifier uses only
 * facts that hold at every size, so that most new sizes give the same kernel text. */
#ifndef FUSECL_IR_EXPR_H
#define FUSECL_IR_EXPR_H

#include "base/table.h"
#include "base/text.h"

typedef enum ExprKind {
    EXPR_SUM, /* constant + the terms; with no terms, a constant */
    EXPR_VAR, /* takes the values from 0 to a - 1 */
    EXPR_DIM, /* a free dimension, at least 2: sizes 0 and 1 broadcast differently, and become constants */
    EXPR_MUL, /* a product of atoms, nested to the right */
    EXPR_DIV,
    EXPR_MOD,
    EXPR_MIN,
    EXPR_MAX,
} ExprKind;

typedef const struct ExprNode *Expr;

typedef struct Term {
    int64_t scale;
    Expr atom; /* not a sum */
} Term;

typedef struct ExprNode {
    ExprKind kind;
    int id; /* of a variable or a dimension */
    Expr a, b;
    int64_t constant;
    const Term *terms;
    int term_count;

    int size;       /* as a tree */
    int64_t lo, hi; /* bounds that hold at every size */
    int64_t value;  /* at the present sizes, with every variable zero */
    uint64_t vars;  /* var_bit of each variable in it */
    bool symbolic;  /* it, or the range of a variable in it, depends on a free dimension */
    uint64_t hash;  /* of the structure alone */
} ExprNode;

typedef struct Exprs {
    Arena *arena;
    Table table;
    Expr small[32];            /* the constants from 0, once they are made */
    const struct Exprs *outer; /* may be NULL: a longer-lived set, which this one adds to */
    int64_t steps,
        max_steps; /* of work on the host, for these and for the graph that has them; 0 for no limit */
} Exprs;

/* A small file can describe any amount of work. A step is some ten nanoseconds of it, and a few bytes. */
void exprs_spend(Exprs *x, int64_t steps);

static inline uint64_t var_bit(int id)
{
    return (uint64_t)1 << ((unsigned)id < 63 ? id : 63);
}

static inline bool expr_is_constant(Expr e)
{
    return e->kind == EXPR_SUM && !e->term_count;
}

static inline bool expr_is(Expr e, int64_t value)
{
    return expr_is_constant(e) && e->constant == value;
}

Expr expr_int(Exprs *x, int64_t value);
Expr expr_var(Exprs *x, int id, Expr extent);
Expr expr_dim(Exprs *x, int id, int64_t value);

Expr expr_add(Exprs *x, Expr a, Expr b);
Expr expr_sub(Exprs *x, Expr a, Expr b);
Expr expr_mul(Exprs *x, Expr a, Expr b);
Expr expr_offset(Exprs *x, Expr a, int64_t amount);
Expr expr_scale(Exprs *x, Expr a, int64_t factor);
/* The divisor is a positive extent. */
Expr expr_div(Exprs *x, Expr a, Expr divisor);
Expr expr_mod(Exprs *x, Expr a, Expr divisor);
Expr expr_ceil_div(Exprs *x, Expr a, int64_t divisor);
Expr expr_min(Exprs *x, Expr a, Expr b);
Expr expr_max(Exprs *x, Expr a, Expr b);
/* Into the range from 0 to extent - 1. */
Expr expr_clamp(Exprs *x, Expr a, Expr extent);

/* Whether that can be proved for every value of the variables, at every size. */
bool expr_never_negative(Exprs *x, Expr e);
bool expr_always_negative(Exprs *x, Expr e);

/* Replaces variable i by values[i], for each i below `count` whose entry is not NULL. */
Expr expr_substitute(Exprs *x, Expr e, const Expr *values, int count);
/* The row-major position of `index` in `shape`, and the reverse. */
Expr expr_flatten(Exprs *x, int rank, const Expr *shape, const Expr *index);
void expr_unflatten(Exprs *x, int rank, const Expr *shape, Expr position, Expr *index);

/* The value at the present sizes, with variable i at vars[i]. */
int64_t expr_evaluate(Expr e, const int64_t *vars);
/* How far `e` moves when one variable goes from 0 to 1, and the others stay at 0. */
int64_t expr_stride(Exprs *x, Expr e, int id);
/* What schedules and cost guards take an extent to be: the same for a whole class of sizes. */
int64_t expr_typical(Expr extent);

void expr_print(Text *text, Expr e);

/* For the simplifier: the one copy of this node. */
Expr expr_intern(Exprs *x, ExprNode node);

#endif
