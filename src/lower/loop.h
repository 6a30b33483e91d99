/* What the operators that are loops share. */
#ifndef FUSECL_LOWER_LOOP_H
#define FUSECL_LOWER_LOOP_H

#include "ir/loop.h"
#include "lower/operator.h"

/* An edge's value, on its way into or out of a subgraph. */
typedef struct Carried {
    Value codes;
    Type type;
} Carried;

/* A Loop or a Scan. The body's inputs are the states, and then an element of each sequence; its outputs are
 * the states, and then an entry for each list. A Loop's also start with its counter and its condition. */
typedef struct Passes {
    const Node *node;
    const Graph *body;
    bool is_loop;
    Expr trips;
    Value condition; /* before the first pass; NULL if there is none to heed */
    int state_count, sequence_count, list_count;
    const Carried *inputs; /* the first states, and then the sequences, which have the passes along axis 0 */
} Passes;

/* ---- loop.c ---- */

Carried carried(Lowering *l, const Edge *edge);
/* Whether it changes within a loop that is being built, so that lowering cannot read it. */
bool varies_by_pass(Lowering *l, Value x);
/* The one bool of a condition, at rank 0; and its value, which is read from the device if need be. */
Value truth(Lowering *l, Value condition);
bool holds(Lowering *l, Value condition);
/* loop_begin, within the limit on passes. */
Draft *begin_loop(Lowering *l, Expr passes);

/* Whether it is the constant true. */
bool is_true(Value condition);
/* Whether the model needs output k. States are always kept. */
bool is_wanted(Lowering *l, const Passes *p, int k);

/* Until `l->pass` is put back, random numbers depend on this counter too. */
void enter_pass(Lowering *l, Value counter);
/* Lowers the body on these inputs. A Scan ignores `counter`. */
void lower_pass(Lowering *l, const Passes *p, Value counter, const Carried *inputs);
Carried pass_output(Lowering *l, const Passes *p, int k);
/* Returns whether `action` worked. It must read nothing; `*unread` is what it last wanted to, or NULL. */
bool attempt(Lowering *l, void (*action)(Lowering *l, void *user), void *user, Value *unread);

/* ---- Three ways to lower the passes ---- */

/* Each returns the last states, and then the lists, with the passes along axis 0. A list that nobody wants
 * may have no codes. The first (loop.c) returns NULL unless all passes have the same shapes. The second
 * (routes.c) needs at least one pass, and the third (in_line.c) takes a few. */
Carried *roll_passes(Lowering *l, const Passes *p);
Carried *cycle_passes(Lowering *l, const Passes *p);
Carried *in_line_passes(Lowering *l, const Passes *p);

#endif
