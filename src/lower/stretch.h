/* The first of the two passes that regions.c describes: showing backends what has been lowered. */
#ifndef FUSECL_LOWER_STRETCH_H
#define FUSECL_LOWER_STRETCH_H

#include "lower/lowering.h"

/* The nodes of the main graph that have had the first pass alone. */
typedef struct Stretch {
    int first, end;
    const Units *units; /* once it is closed: NULL, or its second pass */
    jmp_buf restart;
} Stretch;

/* A backend may have built in any shape or constant that the node reads. */
uint64_t hash_node(const Lowering *l, uint64_t hash, const Node *node);
/* Returns whether the backends claim any of it. The node at its end belongs to no stretch. */
bool close_stretch(Lowering *l);

#endif
