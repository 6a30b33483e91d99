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

Copy tile_copy(const Tile *t, int row, Expr vector);
/* Where one lane of a copy finds the second operand, in its packed form. */
Index packed_position(Emitter *e, const Tile *t, Copy copy, Expr lane);

/* All of a turn's positions of the first operand, and one of the second, `step` positions into the turn. */
Inst *first_operand(Emitter *e, const Tile *t, Copy copy);
Inst *second_operand(Emitter *e, const Tile *t, Copy copy, int step);
/* For bytes: a turn's four positions as a word. The second operand has one for each lane. */
Inst *first_word(Emitter *e, const Tile *t, Copy copy);
Inst *second_words(Emitter *e, const Tile *t, Copy copy);

/* Opens a loop over parts of a sum, in which the work-group first copies the part's operands to local memory.
 * Returns the part's first position. */
Expr open_stages(Emitter *e, Tile *t, const Loop *loop);

#endif
