/* A session: a model on a device, with a plan for each set of input types that it has met lately. */
#ifndef FUSECL_API_SESSION_H
#define FUSECL_API_SESSION_H

#include "lower/lower.h"
#include "runtime/choices.h"
#include "runtime/executable.h"
#include "schedule/schedule.h"

enum { MAX_VARIANTS = 16 };
/* The candidates for who runs a region. No tile has these codes. */
enum { CHOICE_GENERATED = INT32_MAX - 1, CHOICE_BACKEND };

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

/* How far a session has backed away from kernels that the driver could not build, and from what. */
typedef struct Fallback {
    int level;
    Target target;
    bool no_fuse;
} Fallback;

typedef struct fusecl_session {
    Arena arena;
    Arena scratch;        /* for one run */
    Arena work, findings; /* for one call that verifies or tunes, and for what it gives the caller */
    Trap trap;
    Device *device;
    Model *model;
    fusecl_opencl opencl;
    Stream stream;
    cl_command_queue plain_queue, timed_queue; /* the stream's, and the one that takes its place to profile */
    Timeline timeline;
    Arena events; /* the timeline's */
    Backends backends;
    Target target;
    bool no_fuse;
    InputType *inputs;   /* those of the present call */
    Text values;         /* that it has read */
    VEC(Tensor *) slots; /* its inputs, and then the session's own tensors, which pass between segments */
    Table tile_widths;   /* see Tuner */
    Tuner tuner;
    Choices choices;
    fusecl_tuning tuning;
    Fallback fallback;
    bool draws;    /* the model has random numbers, which follow from */
    uint32_t runs; /* the number of runs so far */
    Variant *compiling;
    Variant variants[MAX_VARIANTS];
    uint64_t clock;
} Session;

/* Leaves a session that has failed as good as before, and returns the failure's status. */
fusecl_status session_recover(Session *session);
/* The same, but true if it has changed to plainer kernels, with which the call is worth another try. */
bool session_recover_to_retry(Session *session);
void session_forget_plans(Session *session);

void session_read_inputs(Session *session, Tensor *const *inputs, size_t count);
/* Tensors for the outputs of runs that the caller does not see. */
Tensor **session_spare_outputs(Session *session, Arena *arena);
/* Runs the present call, and waits. */
Variant *session_run(Session *session, Tensor *const *outputs);
const fusecl_plan *session_report(Session *session, Variant *variant);

/* Between these two, the stream records when each step runs. */
void session_start_timeline(Session *session);
void session_stop_timeline(Session *session);
const fusecl_plan *session_profile(Session *session, Tensor *const *outputs);

/* The variant for the present call, with its stages run. If it is new, it is compiled in place of the least
 * recently used. */
Variant *variant_find(Session *session);
/* Enqueues the rest. */
void variant_finish(Session *session, Variant *variant, Tensor *const *outputs);
/* Frees whatever a failure has left half made. */
void variant_recover(Session *session, Variant *variant);
/* Also vacates those that use its parts. */
void variant_vacate(Session *session, Variant *variant);

/* The public description of all the steps of a run. */
const fusecl_plan *report_plan(Variant *variant, int input_count);

#endif
