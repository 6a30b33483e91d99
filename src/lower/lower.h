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

/* An input or an output, at every size that the graph serves. */
typedef struct Declared {
    Type type; /* as the model has it: a narrow type is lowered to bytes */
    Shape shape;
} Declared;

/* Each axis of an input is a constant or a free dimension. Those come first in `sizes`, and
 * `input_dims` of its dimensions are known before anything is read. */
typedef struct Signature {
    Exprs *sizes;
    int input_dims;
    Declared *inputs, *outputs;
} Signature;

/* If the model draws random numbers, the slot after its inputs has these, each a uint32: the number of the
 * run, and the run's seed for the nodes that have none of their own. */
enum { RUN_NUMBER, RUN_SEED, RUN_WORDS };

static inline int lower_run_slot(const Model *model)
{
    return model->graph.inputs.count;
}

/* The work that must run before lowering can read a value, and go on. Tensors pass between segments in slots,
 * the first of which are the model's inputs. */
typedef struct Segment {
    Ir *ir;       /* NULL if the value is in a slot already */
    bool on_host; /* it is so little work, on inputs and sizes, that the evaluator does it */
    uint64_t key; /* equal for segments that do the same to the slots, after the same before them */
    VEC(int) inputs, outputs; /* the slots of the graph's */
    int slot;                 /* that is to be read, unless the host computes the value */
    const char *reader;       /* the node that reads it, as messages name it */

    Type type;
    int count;
    const void *value; /* that lowering was told */
    Expr *dims;        /* for each element, the dimension that it is; or NULL, if it must be as in `value` */
    int first_dim;     /* the first of those */
    int dim_count;     /* of all the dimensions that are known before the next is read */

    struct Cycle *cycle; /* NULL, or the loop that it stands for, in place of a graph: see cycle.h */
    bool repeats;        /* it lies within such a loop, */
    int number;          /* and this many others that do were first read before it */
} Segment;

/* Whoever holds the slots. */
typedef struct Runner {
    /* Runs the segment, which lasts as long as the graph, and gives the value. */
    const void *(*read)(void *user, const Segment *segment);
    /* Slot `to` keeps its first `kept` bytes, which the `bytes` of slot `from` then follow. That one is
     * spent. */
    void (*move)(void *user, int from, int to, int64_t kept, int64_t bytes);
    /* May be NULL. Takes note of a cycle that lowering has run, unless that lies within another. */
    void (*note_cycle)(void *user, const Segment *segment);
    void *user;
} Runner;

typedef struct LowerOptions {
    const InputType *inputs; /* one for each of the model's */
    Signature *signature;    /* unless it is NULL, it is filled in, with the inputs before anything is read */
    bool no_fuse;            /* store each operator's results */
    bool shares;             /* the graph's outputs may share memory with the model's inputs */
    Partition *partition;    /* NULL without backends */
    bool *draws;             /* is set as soon as the graph needs the run's words */
    Runner runner;           /* zero if nothing can be run */
} LowerOptions;

/* The nodes that have one operator, and the same verdict on it. */
typedef struct OperatorUse {
    fusecl_operator_info info;
    const Node *first;
} OperatorUse;

typedef VEC(OperatorUse *) OperatorUses;

/* Of the nodes that the outputs depend on, in the order of their first use. */
OperatorUses lower_list_operators(Arena *arena, const Model *model);

/* Fails, listing them all, if the model has operators that cannot be lowered and that no backend defines.
 * `backends` may be NULL. */
void lower_check_operators(Arena *arena, const Model *model, const Backends *backends);

/* Checks the inputs against the model's declarations, binds its free dimensions, and lowers it. The graph has
 * an output for each of the model's. It is the last segment, and its inputs are numbered by slot. */
Ir *lower_model(Arena *arena, const Model *model, const LowerOptions *options);

#endif
