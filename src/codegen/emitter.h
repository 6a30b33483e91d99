/* What the skeletons are built from. A skeleton opens loops, whose counters are variables of index
 * expressions, and then asks for one thing: the value of a node at an index. If the index has the lane
 * variable in it, the value is a vector. Prologues, epilogues and inlined scalars all follow from that. */
#ifndef FUSECL_CODEGEN_EMITTER_H
#define FUSECL_CODEGEN_EMITTER_H

#include "codegen/kernel.h"
#include "ir/group.h"

typedef struct Emitter {
    Kernel *k;
    Exprs *x;
    const Schedule *schedule;
    const Target *target;
    Type index_type;
    bool overflowed; /* an index needs more than 32 bits */
    bool runs_once;  /* at load, and so compiling it takes longer than running it */
    bool generic;    /* each number in an index is an argument, so that other shapes give the same text */
    int sites;
    bool shared; /* work-items must check that they are in the group's range */
    Expr blocks; /* of a chain, or NULL */
    Expr items;  /* the work-items that the groups so far have taken */
    VEC(Inst *) vars;
    Table indices;

    /* Of a kernel whose work-items cooperate */
    Expr member; /* the work-item's position in its work-group, or NULL */
    int team;    /* how many neighbours share each sum */

    int64_t longest_sum, sum_bytes; /* in turns of its loop; of all the sums, for one work-item */

    /* The present group */
    const Group *group;
    Table loads, members, values;
    Block *top;        /* its outermost block */
    VEC(Expr) assumed; /* guards that hold in the present block */
    bool sampling;     /* loads may go through images */
    Inst *product;     /* the contraction's value, in an epilogue */
} Emitter;

/* ---- index.c ---- */

Inst *emit_index(Emitter *e, Expr expr);
/* Whether an expression is zero or more. */
Inst *emit_guard(Emitter *e, Expr guard);
/* A value that differs among work-items, though it has no operands. */
Inst *emit_id(Emitter *e, const char *text);
Expr lane_var(Emitter *e, int lanes);
/* A new variable for a value that lies in the range from 0 to extent - 1. */
Expr bind_var(Emitter *e, Inst *value, Expr extent);
/* Opens a loop, unless it would run only once, and returns its counter. */
Expr open_counter(Emitter *e, Expr extent);
/* Starts a chain's kernel, in which a work-item is a block. */
void open_blocks(Emitter *e, Expr blocks);
/* Spreads a nest of independent loops, outermost first, over a new range of work-items. The inner ones stay
 * loops, as far as the schedule wants. `work` is the cost of the body. */
void open_nest(Emitter *e, int count, const Expr *extents, double work, Expr *counters);

/* ---- team.c ---- */

/* As open_nest, but each turn goes to `team` neighbouring work-items, and all in a work-group have the same
 * counters for the first `common` loops. */
void open_teams(Emitter *e, int count, const Expr *extents, int common, int team, Expr *counters);
/* A loop whose turns are shared out among `sharers` neighbours. */
Expr open_shared_counter(Emitter *e, Expr extent, int sharers);
/* An array of the work-group's. */
Buffer *local_array(Emitter *e, Type type, int64_t count);
void emit_barrier(Emitter *e);
/* Replaces each value by `op` over those of the whole team. */
void combine_team(Emitter *e, Op op, Type type, Inst **values, int count);

/* ---- access.c ---- */

typedef struct Write {
    Buffer *buffer;
    Expr address;
    Inst *value;
} Write;

typedef VEC(Write) Writes;

Inst *lane_of(Kernel *k, Inst *value, int lane);
Inst *emit_load(Emitter *e, Buffer *buffer, Expr address);
/* A hint, so the address may lie past the buffer. */
void emit_prefetch(Emitter *e, Buffer *buffer, Expr address);
void emit_writes(Emitter *e, const Writes *writes);
void emit_write(Emitter *e, Write write);

/* ---- value.c ---- */

void begin_group(Emitter *e, const Group *group);
bool is_loaded(const Emitter *e, const Prim *node);
Inst *value_at(Emitter *e, const Prim *node, const Index *index);
/* Adds what the group must store for one position in its space. */
void collect_writes(Emitter *e, const Index *position, Writes *writes);

/* ---- The skeletons ---- */

Inst *emit_reduction(Emitter *e, const Prim *node, const Index *index);
void emit_pointwise(Emitter *e);
void emit_contraction(Emitter *e);
void emit_transform(Emitter *e);

#endif
