/* From ONNX operators to primitives. */
#ifndef FUSECL_LOWER_LOWER_H
#define FUSECL_LOWER_LOWER_H

#include "ir/prim.h"
#include "partition/partition.h"

/* What a run is given for one of the model's inputs. */
typedef struct InputType {
    Type type; /* FUSECL_UNDEFINED for an input that is left to its default */
    int rank;
    int64_t dims[MAX_TENSOR_RANK];
} InputType;

typedef struct LowerOptions {
    const InputType *inputs; /* one for each of the model's */
    bool no_fuse;            /* store each operator's results */
    Partition *partition;    /* NULL without backends */
} LowerOptions;

/* Fails, listing them all, if the model has operators that cannot be lowered and that no backend defines.
 * `backends` may be NULL. */
void lower_check_operators(Arena *arena, const Model *model, const Backends *backends);

/* Checks the inputs against the model's declarations, binds its free dimensions, and lowers it. The graph has
 * an output for each of the model's. */
Ir *lower_model(Arena *arena, const Model *model, const LowerOptions *options);

#endif
