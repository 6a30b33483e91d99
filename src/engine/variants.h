/* The model as a session has compiled it. One variant serves all the runs that pass its guards, so most
 * sessions need no other. */
#ifndef FUSECL_ENGINE_VARIANTS_H
#define FUSECL_ENGINE_VARIANTS_H

#include "lower/cycle.h"
#include "runtime/executable.h"

enum { MAX_VARIANTS = 16 };

/* The plan for a segment. */
typedef struct Part {
    Plan *plan;             /* NULL if the device has nothing to compute */
    Executable *executable; /* NULL until it first runs */
    Arena *loaded;          /* its owner */
} Part;

/* A segment that ends in a value which lowering has read. */
typedef struct Stage {
    const Segment *segment;
    Part part;
    Tensor **tensors; /* room for its inputs and outputs */
} Stage;

typedef struct Variant {
    Arena arena;
    Signature signature;
    Partition *partition;   /* NULL without backends */
    VEC(Stage *) stages;    /* most models have none */
    VEC(Stage *) repeating; /* those within cycles, by their numbers */
    Part last;              /* computes the outputs; it has no plan until the variant is whole */

    bool is_from_shelf, is_to_shelve; /* see shelf.h */

    Arena *reported;           /* owns the report, */
    const fusecl_plan *report; /* which is NULL until it is asked for, */
    uint64_t report_version;   /* and is for these sizes */
} Variant;

/* The most recently used comes first. */
typedef struct Variants {
    Variant *at[MAX_VARIANTS + 1];
    int count;
} Variants;

/* An empty variant, which comes first. It fails as `like` does. */
Variant *variants_add(Variants *variants, const Arena *like);
/* Moves one to the front, and drops any past the limit. */
void variants_touch(Variants *variants, int position);
/* Frees whatever a failure has left half made. */
void variants_recover(Variants *variants);
/* Their activations start again from no room. */
void variants_forget_room(Variants *variants);
void variants_clear(Variants *variants);

/* Those of its stages, and then the last. NULL past that. */
Part *variant_part(Variant *variant, int position);
/* Gives its inputs' free dimensions the sizes of a run, and says whether it serves that run so far. */
bool variant_takes_inputs(const Variant *variant, const InputType *inputs, int count);
/* The stage for a segment, which is new, and has no plan yet, if `*is_new` is set. */
Stage *variant_stage(Variant *variant, const Segment *segment, bool *is_new);

#endif
