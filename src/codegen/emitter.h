/* What a group's code is built from. The generator opens loops, whose counters are variables of index
 * expressions, and then asks for one thing: the value of a node at an index. If the index has the lane
 * variable in it, the value is a vector. Prologues, epilogues and inlined scalars all follow from that.
 *
 * Each file below builds on those before it. */
#ifndef FUSECL_CODEGEN_EMITTER_H
#define FUSECL_CODEGEN_EMITTER_H

#include "codegen/arithmetic.h"
#include "codegen/codegen.h"
#include "codegen/nest.h"

/* A pointer that follows `origin + stride * counter`, at a distance. */
typedef struct Cursor {
    Inst *pointer;
    Expr origin, stride;
} Cursor;

/* The loop whose loads go through cursors. */
typedef struct Stepping {
    Expr counter; /* NULL if there is none */
    Expr first;
    int step;
    VEC(Cursor) cursors;
} Stepping;

typedef struct Emitter {
    Kernel *k;
    Exprs *x;
    const Target *target;
    const Traits *traits;
    Estimate estimate;

    /* Indices */
    Type index_type;
    VEC(Expr) magnitudes; /* extents that must stay small, if 32 bits are to do */
    bool is_estimate;     /* nothing will run, so there is no need of those */
    bool few_sizes;       /* only free dimensions are arguments, and the kernel works out the other extents */
    bool generic;         /* each number in one is an argument, so that other shapes give the same text */
    VEC(Inst *) vars;
    Table indices;

    /* Work-items */
    const Launch *launch;
    int group_size;
    Inst *first_item; /* of this part of the range, if the kernel takes one; else NULL */
    Expr items;       /* those that the groups so far have taken */
    Expr member;      /* the work-item's position in its work-group, if they cooperate; else NULL */

    /* Checks */
    int earlier_checks; /* those of the plan's other kernels so far */
    VEC(const Prim *) checks;
    Memory *alarm; /* NULL until there is one */
    Inst *first_code;

    /* The present group */
    const Group *group;
    Nest *nest;
    Table loads, members, values;
    Block *top;            /* its outermost block */
    VEC(Expr) assumed;     /* guards that hold in the present block */
    const Block *unpadded; /* NULL, or the present block if it is a loop in which all of them hold */
    bool sampling;         /* loads may go through images */
    bool widening;         /* a load of weights may take their neighbours with it */
    Stepping stepping;
    Inst *product; /* the contraction's value, in an epilogue */
    Inst *score;   /* likewise, that of attention's first product */
} Emitter;

/* ---- index.c ---- */

Inst *emit_index(Emitter *e, Expr expr);
/* Whether an expression is zero or more. */
Inst *emit_guard(Emitter *e, Expr guard);
/* For a number that the kernel computes in some other way than by emit_index. */
void note_magnitude(Emitter *e, Expr expr);
/* Whether 32 bits do for all the indices so far. If so, a guard sees that they go on doing. */
bool indices_are_narrow(const Emitter *e);
/* A new variable for a value that lies in the range from 0 to extent - 1. */
Expr bind_var(Emitter *e, Inst *value, Expr extent);
/* The kernel counts these passes itself, so the counter is no argument. */
void bind_counter(Emitter *e, Expr counter, Inst *value);

/* ---- loops.c ---- */

/* Opens a loop whose turns are shared out among `team` neighbouring work-items, and returns its counter. A
 * loop that would run only once is left out. */
Expr open_counter(Emitter *e, Expr extent, int team);
/* Likewise, but the driver's compiler cannot unroll it. */
Expr open_rolled_counter(Emitter *e, Expr extent, int team);
/* Likewise, for any `team` work-items, among which this one has the given place. */
Expr open_shared_counter(Emitter *e, Expr extent, Expr place, int team);
/* Starts a kernel that takes its range of work-items as arguments. All the rest lies within that. */
void open_given_range(Emitter *e);
/* Starts a chain's kernel, in which a work-group is a block. */
void open_blocks(Emitter *e);
/* Opens the nest's loops over results, and gives each its turn. */
void open_results(Emitter *e);
/* Gives each of the two innermost the other's turn. */
void swap_inner_turns(Emitter *e);

/* ---- access.c ---- */

typedef struct Write {
    Memory *memory;
    Expr address;
    Inst *value;
} Write;

typedef VEC(Write) Writes;

Memory *memory_of(Emitter *e, Buffer *buffer);
/* An array of the work-group's, which it may fill again and again. */
Memory *local_array(Emitter *e, const char *stem, Type type, int64_t count);
/* `type` is that of the elements' primitive. */
Inst *load_at(Emitter *e, Memory *memory, Type type, Expr address);
/* A vector of uint32 from bytes; or NULL if it might not be aligned. */
Inst *load_words(Emitter *e, Memory *memory, Expr start, int count);
void emit_writes(Emitter *e, const Writes *writes);
void emit_write(Emitter *e, Write write);

/* ---- team.c ---- */

/* The work-item's position in its team of this size, and that team's in the work-group. */
Expr place_in_team(const Emitter *e, int team);
Expr place_of_team(const Emitter *e, int team);
/* Replaces each value by `op` over those of the whole team. */
void combine_team(Emitter *e, Op op, Type type, Inst **values, int count);

/* ---- check.c ---- */

/* The value of an OP_BOUND or an OP_WRAP. */
Inst *emit_check(Emitter *e, const Prim *node, Inst *index, Inst *extent);
/* Makes the alarm the last of the kernel's memories. */
void close_checks(Emitter *e);
void list_checks(const Emitter *e, Arena *arena, Plan *plan);

/* ---- value.c ---- */

void begin_group(Emitter *e, const Group *group);
/* NULL unless the group loads the node. */
const Place *loaded_place(const Emitter *e, const Prim *node);
bool is_loaded(const Emitter *e, const Prim *node);
Inst *value_at(Emitter *e, const Prim *node, const Index *index);
/* Adds what the group must store for one position in its space. */
void collect_writes(Emitter *e, const Index *position, Writes *writes);

/* ---- exchange.c ---- */

/* Replaces the writes of all the body's copies by those of another work-item's. */
void exchange_writes(Emitter *e, Writes *writes);

/* ---- prefetch.c ---- */

/* For a group without a contraction: what lies some way past the vectors that it moves at this position. */
void prefetch_streams(Emitter *e, const Index *position);

/* ---- contraction.c, over operands.h ---- */

/* The contraction's value in each copy of the body. */
Inst **emit_sums(Emitter *e);

/* ---- attention.c ---- */

/* Likewise, for a PRIM_ATTEND. */
Inst **emit_attention(Emitter *e);

#endif
