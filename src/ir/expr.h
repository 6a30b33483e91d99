/* Index expressions: integer polynomials over loop variables and the model's free dimensions, with floor
 * division, modulo, minimum and maximum. They are simplified as they are built and kept once each, so equal
 * expressions are equal pointers.
 *
 * An extent is an expression without variables. The simplifier uses only facts that hold at every size. What
 * else the compiler may know of an extent is in guard.h. */
#ifndef FUSECL_IR_EXPR_H
#define FUSECL_IR_EXPR_H

#include "base/table.h"
#include "base/text.h"

typedef enum ExprKind {
    EXPR_SUM, /* constant + the terms; with no terms, a constant */
    EXPR_VAR, /* takes the values from 0 to a - 1 */
    EXPR_DIM, /* a free dimension, from 0 upwards */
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

    int size;        /* as a tree */
    int64_t lo, hi;  /* bounds that hold at every size */
    int64_t typical; /* its value at the typical sizes, with every variable zero */
    uint64_t vars;   /* var_bit of each variable in it */
    bool symbolic;   /* it, or the range of a variable in it, depends on a free dimension */
    uint64_t hash;   /* of the structure alone */

    /* Of an extent */
    int64_t present;     /* its value in the present run */
    int64_t least, most; /* its guard: the compiler has relied on its being in this range */
    int last_dim;        /* the highest of its free dimensions */
    struct Exprs *owner;
} ExprNode;

/* A free dimension, and then the extents whose last it is, each after its operands. */
typedef VEC(ExprNode *) Dimension;

typedef struct Exprs {
    Arena *arena;
    Table table;
    Expr small[32]; /* the constants from 0, once they are made */
    struct Exprs
        *outer; /* may be NULL: a longer-lived set, which this one adds to, and which has all extents */
    Dimension indices; /* the symbolic expressions that have variables, each after its operands */
    VEC(Dimension) dims;
    int settled;      /* for this many of them, the extents are up to date and the guards hold */
    uint64_t version; /* changes whenever a dimension does */
    int64_t steps,
        max_steps; /* of work on the host, for these and for the graph that has them; 0 for no limit */
} Exprs;

/* A small file can describe any amount of work. A step is some ten nanoseconds of it, and a few bytes. */
void exprs_spend(Exprs *x, int64_t steps);

static inline uint64_t var_bit(int id)
{
    return (uint64_t)1 << ((unsigned)id < 63 ? id : 63);
}

enum { FIRST_COUNTER = 1 << 30 }; /* among the ids of variables */

static inline bool expr_is_counter(Expr e)
{
    return e->kind == EXPR_VAR && e->id >= FIRST_COUNTER;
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
/* A new free dimension. Schedules are made to suit its typical size, which must not follow from any one run.
 */
Expr expr_dim(Exprs *x, int64_t present, int64_t typical);

/* A variable that counts the passes of a loop. Like a dimension, it has a present value, which expr_count
 * sets; but it is no extent, so it can have no guard. */
Expr expr_counter(Exprs *x, int number, Expr extent);
void expr_count(Expr counter, int64_t value);

Expr expr_add(Exprs *x, Expr a, Expr b);
Expr expr_sub(Exprs *x, Expr a, Expr b);
Expr expr_mul(Exprs *x, Expr a, Expr b);
Expr expr_offset(Exprs *x, Expr a, int64_t amount);
Expr expr_scale(Exprs *x, Expr a, int64_t factor);
/* The divisor is an extent. Where it is not positive, the result means nothing. */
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
/* How far `e` moves, at the typical sizes, when one variable goes from 0 to 1 and the others stay at 0. */
int64_t expr_stride(Expr e, int id);
/* Likewise, from 0 to `step`. */
int64_t expr_leap(Expr e, int id, int64_t step);
/* What schedules and cost guards take an extent to be. */
int64_t expr_typical(Expr extent);
/* Exchanges the dimensions' typical sizes for these, so a second call restores them. */
void exprs_swap_typical(Exprs *x, int64_t *sizes);
/* Whether an extent is certain to be either 0 or at least `count`. */
bool expr_reaches(Expr extent, int64_t count);

/* Gives a free dimension its size for a run. */
void expr_bind(Expr dim, int64_t size);
/* Brings the extents over the first `count` dimensions up to date. False if one of them fails its guard. */
bool exprs_settle(Exprs *x, int count);
/* The same for the dimensions from `first` alone, where those just before belong to a loop that is not
 * running. It goes on past a guard that fails. */
bool exprs_settle_part(Exprs *x, int first, int count);

void expr_print(Text *text, Expr e);

/* The one copy of this node, as it is. Only the simplifier makes the forms that the algebra expects. */
Expr expr_intern(Exprs *x, ExprNode node);

#endif
