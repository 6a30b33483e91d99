/* Loops. A loop is a call whose work is a graph of its own, the body, which runs once for each pass:
 *
 *     the call's inputs     first states    sequences         invariants
 *     the body's inputs     states          an element each   invariants    the number of the pass
 *     the body's outputs    next states     entries
 *     the call's results    last states     the entries of all passes, stacked
 *
 * Sequences and stacks have the passes along axis 0. The number of the pass is data, so no shape and no guard
 * can depend on it.
 *
 * A body is built among the nodes around it, on placeholders, and is cut out at its end. What does not depend
 * on a placeholder stays behind, and so is computed once. */
#ifndef FUSECL_IR_LOOP_H
#define FUSECL_IR_LOOP_H

#include "ir/plan.h"

typedef VEC(Prim *) Prims;

/* A loop while its body is being built. */
typedef struct Draft {
    Ir *ir;
    Expr passes; /* a conditional loop may lower it, up to its end */
    int first;   /* the id of its first node */
    Prim *pass;  /* an int64, from 0 */
    Prims first_states, states, next_states;
    Prims sequences, elements;
    Prims entries;
    bool conditional; /* see Body */
} Draft;

/* If `passes` is the constant 1, there are no placeholders and will be no call: the body is built in line. */
Draft *loop_begin(Ir *ir, Expr passes);
/* Each returns what the body sees. */
Prim *loop_add_state(Draft *loop, Prim *first);
Prim *loop_add_sequence(Draft *loop, Prim *sequence);
/* Give one for each state, in order, with its very type and shape. */
void loop_add_next(Draft *loop, Prim *next);
void loop_add_entry(Draft *loop, Prim *entry);
/* The last states, and then the stacks. */
Prim **loop_end(Draft *loop);

/* The entry has fewer than MAX_RANK axes. */
Shape loop_stacked_shape(Expr count, const Shape *entry);
/* Whether a node depends on a placeholder of this loop, or of one within it. */
bool loop_varies(const Draft *loop, const Prim *node);
/* A copy of the body in which the number of the pass is an expression, and not an input. */
Ir *loop_body_at(const Body *body, Expr pass);

#endif
