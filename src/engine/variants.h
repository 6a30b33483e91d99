/* The plan cache: the model, compiled for each set of input types that a session has met lately. */
#ifndef FUSECL_ENGINE_VARIANTS_H
#define FUSECL_ENGINE_VARIANTS_H

#include "lower/lower.h"
#include "runtime/executable.h"

enum { MAX_VARIANTS = 16 };

/* The plan for a segment. */
typedef struct Part {
    uint64_t key;
    const Plan *plan;
    Executable *executable; /* NULL until it first runs */
    Arena *loaded;          /* its owner */
} Part;

/* A segment that ends in a value which lowering has read. */
typedef struct Stage {
    const Segment *segment;
    Part *part;       /* NULL if there is nothing to compute */
    Tensor **tensors; /* room for its inputs and outputs */
} Stage;

/* The model, compiled for one set of input types, and for the values that its stages read. Most models have
 * no stages. */
typedef struct Variant {
    Arena arena;
    InputType *inputs, *outputs;
    Partition *partition; /* NULL without backends */
    VEC(Stage) stages;
    Text values;               /* the bytes that they read, end to end */
    Part *last;                /* computes the outputs; NULL while the variant is vacant */
    VEC(Part *) parts;         /* its own */
    unsigned lenders;          /* a bit for each other variant whose parts it uses */
    const fusecl_plan *report; /* NULL until it is asked for */
    uint64_t last_use;
} Variant;

typedef struct Variants {
    Variant at[MAX_VARIANTS];
    uint64_t clock;
} Variants;

/* One that was lowered for these input types, and for values that start with `values`. NULL if none was. */
Variant *variants_find(Variants *variants, const InputType *inputs, int input_count, const Text *values);
/* Vacates the least recently used, and returns it. */
Variant *variants_make_room(Variants *variants);
/* Marks it as just used, with those whose parts it uses. */
void variants_touch(Variants *variants, Variant *variant);
/* The part with this key, which `borrower` then uses. NULL if no variant has one. */
Part *variants_borrow(Variants *variants, Variant *borrower, uint64_t key);

/* Frees whatever a failure has left half made. */
void variants_recover(Variants *variants);
void variants_clear(Variants *variants);

#endif
