/* A plan, as data: a flat list of steps over buffers. The runtime needs nothing else. Its sizes are extents,
 * so it serves every run that passes the guards. */
#ifndef FUSECL_IR_PLAN_H
#define FUSECL_IR_PLAN_H

#include "ir/prim.h"
#include "ir/target.h"

typedef enum BufferKind {
    BUFFER_INPUT,      /* the caller's tensor `number` */
    BUFFER_OUTPUT,     /* likewise */
    BUFFER_ACTIVATION, /* at `offset` in pool `number` */
    BUFFER_WEIGHT,     /* a copy of `data`, or, without that, written by steps that run at load */
    BUFFER_LOCAL,      /* an array within one kernel, and so never an argument */
} BufferKind;

/* An output that continues an input: it is a concat whose first piece that is, or else the input itself. The
 * input's rows are in the output's memory before the first step, so the two may well share that. */
typedef struct Growth {
    int output;
    const Prim *past, *whole;
    /* Of a concat: a free dimension, for the positions that the memory has room for on its axis. Steps find
     * the input there too, and write only the other pieces. */
    Expr pitch;
} Growth;

typedef struct Buffer {
    BufferKind kind;
    int id; /* its position in the plan */
    Type type;
    Shape shape;
    int number;
    int64_t offset, room; /* in bytes. An activation has both (memory.h), and a local array the second. */
    const void *data;
    uint64_t key;         /* of a weight: the same in every plan that has these contents in this layout */
    const char *reason;   /* why an activation is stored, and not fused into its readers */
    const Growth *growth; /* NULL, unless it is such an output */
} Buffer;

/* Its shape, with any spare room. */
Shape buffer_room(const Buffer *buffer);
/* Of that, in the present run. */
int64_t buffer_bytes(const Buffer *buffer);

/* A node whose value one of a step's arguments holds. */
typedef struct Result {
    const Prim *node;
    int argument;
    Expr address; /* over the node's coordinates; NULL for row-major order */
} Result;

/* What a backend's call stands for, in the nodes that lowering first made. */
typedef struct Reference {
    VEC(Result) aliases;
    const Prim **wanted, **got; /* each output of the region: by its own operators, and by way of the call */
} Reference;

enum { MAX_CALL_SIZES = 7 };

/* What a loop repeats: see loop.h. */
typedef struct Body {
    Ir *ir;
    VEC(Prim *) inputs; /* one for each of the call's */
    Prim *pass;
    Expr passes;
    int state_count, sequence_count;
    bool conditional; /* the last state is a bool, and the loop ends early once that is false */
} Body;

/* A condition that still holds after this many passes is taken to hold for ever. */
enum { MAX_READ_PASSES = 100000 };

/* What a PRIM_CALL runs: work that a backend enqueues, a hand-written kernel, or a loop. */
typedef struct Call {
    const char *backend;
    uint64_t key; /* of a backend's call: equal, in all of a session's graphs, for the same work */
    const Origin *const *origins;
    int origin_count;
    int64_t scratch_bytes;
    /* `buffers` has a cl_mem for each input, then for each result, and last for the scratch. It is NULL for
     * one that is empty, but a result that nobody reads still has its buffer. `queue` is a cl_command_queue.
     */
    void (*enqueue)(const struct Call *call, void *queue, void *const *buffers, Trap *trap);
    void *state;
    int result_count;
    const int64_t *result_bytes;
    const Reference *reference;
    const Body *body; /* of a loop, which has only a key and results besides */

    /* Of a hand-written kernel (opaque.h), which has one result and no scratch. See Step. */
    const char *name, *source;
    Expr sizes[MAX_CALL_SIZES]; /* the first is the number of work-items */
    int size_count;
    Op op;
    void (*evaluate)(const Prim *node, const void *const *inputs, void *result);
} Call;

typedef struct Argument {
    Buffer *buffer;
    bool written;
    bool image;               /* the kernel reads it as a one-dimensional image of four channels */
    VEC(const Shape *) parts; /* the tensors in it that the step touches */
} Argument;

/* What a generated kernel does in one launch, at the typical sizes, counted in elements from its IR. */
typedef struct Counts {
    double global_loads, image_loads, local_loads;
    double multiply_adds, half_multiply_adds;
    double barriers;
    int registers; /* the most 32-bit words that a work-item holds at once */
    int64_t local_bytes;
} Counts;

/* What a kernel needs of the options that it is built with. */
enum { NEEDS_EXACT_DIVISION = 1, NEEDS_SUB_GROUPS = 2 };

/* A range that a kernel holds indices to. A plan that has any also has an alarm: one int32, which is 0 unless
 * a check fails and raises it to its own position in the plan's list, plus 1. */
typedef struct Check {
    const Origin *origin; /* may be NULL */
    Expr extent;
    bool wraps; /* it takes negative indices too */
} Check;

/* A loop in a plan. The steps that are in it follow one another, and run once in each round. */
typedef struct Repeat {
    const struct Repeat *outer; /* may be NULL */
    const Origin *origin;       /* likewise */
    Expr passes;
    Expr counter;            /* the present pass; afterwards, how many there were */
    const Buffer *condition; /* NULL, or the state that is read before each pass */

    /* A round is one pass, unless the loop is one kernel. That makes `stride` passes from the counter
     * `start`, or all of them if it has no stride. */
    bool is_kernel;
    Expr start, stride;
} Repeat;

/* Whether `repeat` is `outer` or lies within it. NULL stands for the whole plan. */
static inline bool repeat_is_within(const Repeat *repeat, const Repeat *outer)
{
    while (repeat && repeat != outer)
        repeat = repeat->outer;
    return repeat == outer;
}

/* A kernel's body as a function, which a convoy can call. */
typedef struct Routine {
    size_t length;    /* of the part of the step's source that defines it */
    const char *call; /* a statement, in the terms of kernels/convoy.cl */
    int64_t local_bytes;
} Routine;

typedef struct Step {
    VEC(Argument) arguments;
    VEC(Result) results; /* all that it stores, for verification */
    VEC(Result) given;   /* likewise, the inputs and the results of calls that it loads */
    VEC(const Origin *) origins;
    VEC(const Prim *) work; /* the nodes whose arithmetic it does */
    bool at_load;
    Expr condition;       /* it is one of several variants, and runs where this holds: see guard.h */
    const Repeat *repeat; /* the innermost loop that it is in, or NULL */
    const Call *call;     /* NULL for a kernel, which the rest describes */
    const char *name, *source;
    bool checks;       /* the alarm is an argument, after the buffers */
    bool ranged;       /* then come the number of its first work-item, and the end of their range */
    VEC(Expr) sizes;   /* the last arguments */
    bool wide;         /* all those are long, not int */
    Expr items;        /* work-items; the kernel ignores any beyond them */
    int group_size;    /* the work-group size wanted */
    bool cooperative;  /* and then required, since its work-items share local memory */
    Watchdog watchdog; /* if it is ranged, it is cut into launches to suit that */
    unsigned needs;
    const char *schedule; /* as text */
    VEC(uint64_t) keys;   /* of its schedules: see Tuner */
    Counts counts;

    /* A step with a routine has a convoy: the name, source and needs of a kernel that runs it with others. */
    const Routine *routine;
    const struct Step *convoy;
    int entry; /* which of the convoy's routines it is */
} Step;

static inline bool step_runs(const Step *step)
{
    return !step->condition || step->condition->present >= 0;
}

/* In the present run, and in all passes of the loops that count theirs. What a kernel computes twice, or for
 * lanes that it throws away, is not counted. */
int64_t step_flops(const Step *step);
/* Roughly, the additions that it is worth, in the present run and in one pass. */
int64_t step_work(const Step *step);
/* Whether that could be too much for one launch, in any run. */
bool step_may_be_long(const Step *step);
int64_t argument_bytes(const Argument *argument);

typedef struct Plan {
    Arena *arena;       /* that it lives in */
    const Arena *files; /* NULL, or where its weights are mapped, if that is not with the model */
    bool runs_in_files; /* the device reads them there */
    const Exprs *sizes;
    Target target;
    VEC(Buffer *) buffers;
    VEC(Step *) steps;  /* those at load, then those of each run */
    VEC(int64_t) pools; /* the bytes of each allocation that activations share */
    bool is_placed;
    int placements; /* how often they have been given places */
    VEC(Buffer *) outputs;
    VEC(Growth) growths; /* those with a pitch come first */
    VEC(Check) checks;
} Plan;

#endif
