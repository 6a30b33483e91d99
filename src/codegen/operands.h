/* A contraction's tile, and how its operands reach it: from a buffer or an image, packed or not, or by way of
 * local memory. */
#ifndef FUSECL_CODEGEN_OPERANDS_H
#define FUSECL_CODEGEN_OPERANDS_H

#include "codegen/emitter.h"

/* What a work-group has copied to local memory, for one part of the innermost sum. */
typedef struct Stage {
    Memory *first;  /* as [position, row, work-item, channel]; NULL unless there are crews */
    Memory *second; /* as [position, work-item, vector, lane]; NULL if nothing is staged */
    Expr position;  /* the present one */
} Stage;

typedef struct Tile {
    const Prim *node;
    const Nest *nest;
    Vectors vectors;
    int rows;
    Index sums;        /* the present position on the summed axes; the others are NULL */
    const Loop *inner; /* the innermost sum, or NULL */
    int depth;         /* its positions in one turn, which the first operand gives as a vector */
    int copy;          /* the present one of its body */
    bool halves;
    Stage stage;
} Tile;

/* One of the tile's vectors of sums, at the present position on the summed axes. */
typedef struct Copy {
    int row;
    Expr vector;
    Index index;
} Copy;

static inline bool tile_has(const Tile *t, ChoiceKind kind)
{
    return schedule_find(t->nest->schedule, kind, ANY_AXIS);
}

static inline Expr *sum_at(const Tile *t, Index *index, const Loop *loop)
{
    return &index->at[group_axis(t->nest->group, loop->name)];
}

/* One of the tile's vectors of sums. */
typedef struct Sum {
    Memory *total;
    Inst *pairs; /* products of bytes that are not in the total yet, */
    int words;   /* from this many words */
} Sum;

static inline bool selects_whole(const Inst *value)
{
    return value->opcode == INST_MAP && value->op == OP_SELECT && value->operands[0]->lanes == 1;
}

Copy tile_copy(const Tile *t, int row, Expr vector);
/* Where one lane of a copy finds a factor, in its packed form. */
Index packed_position(Emitter *e, const Tile *t, Factor factor, Copy copy, Expr lane);

/* These three read tensors as they are. The lanes of weights are those that `lane` names, of the copy's
 * vector. */
Inst *read_first(Emitter *e, const Tile *t, Index index);
void begin_weights(Emitter *e, const Tile *t);
Inst *read_weights(Emitter *e, const Tile *t, Factor factor, Copy copy, Expr lane);

/* All of a turn's positions of the first operand, and one of the second, `step` positions into the turn. */
Inst *first_operand(Emitter *e, const Tile *t, Copy copy);
Inst *second_operand(Emitter *e, const Tile *t, Copy copy, int step);

/* In dots.c. The first adds the products of four bytes, and the second must end the turn. */
void add_dot(Emitter *e, const Tile *t, Sum *sum, Copy copy);
void close_pairs(Emitter *e, Sum *sum);
/* Scales the sum of one block's bytes, and adds it to the total. */
void add_block(Emitter *e, const Tile *t, Memory *total, Inst *block, Copy copy);

/* In prefetch.c. The first two belong in each turn of the innermost sum, and the last before the sums. */
void prefetch_weights(Emitter *e, const Tile *t);
void prefetch_first(Emitter *e, const Tile *t);
void prefetch_epilogue(Emitter *e, const Tile *t);

/* Opens a loop over parts of a sum, in which the work-group first copies the part's operands to local memory.
 * Returns the part's first position. */
Expr open_stages(Emitter *e, Tile *t, const Loop *loop);

#endif
