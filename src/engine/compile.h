/* The pipeline from primitives to a plan. */
#ifndef FUSECL_ENGINE_COMPILE_H
#define FUSECL_ENGINE_COMPILE_H

#include "passes/passes.h"
#include "schedule/schedule.h"

/* What a pass takes or gives. Each form adds to those before it. */
typedef enum Form {
    FORM_GRAPH,     /* `ir` */
    FORM_TILES,     /* `tiles` */
    FORM_LAYOUTS,   /* `layouts` */
    FORM_LAUNCHES,  /* `launches`, and the plan's buffers */
    FORM_SCHEDULES, /* each group's whole schedule */
    FORM_STEPS,     /* the plan's steps */
    FORM_KERNELS,   /* their sources, each made by way of `kernel` */
    FORM_PLAN,      /* the places of the activations */
} Form;

typedef struct Compilation {
    const Target *target;
    Traits traits;
    const Tuner *tuner;
    const struct Observer *observer;
    const struct Pass *pass; /* the present one */
    int shared_inputs;       /* as in the graph that it was given */

    /* Of a loop's body */
    const Repeat *repeat;
    bool is_kernel; /* the loop is to be one kernel */

    Ir *ir;
    Schedule *tiles; /* by node id */
    Layout *layouts; /* likewise */
    Launches launches;
    const Kernel *kernel; /* the latest, while the observer is shown it; else NULL */
    const Step *step;     /* whose kernel that is */
    Plan *plan;
} Compilation;

typedef struct Pass {
    const char *name;
    Form input, output;
    void (*run)(Compilation *c);
} Pass;

/* The last has no name. */
extern const Pass PASSES[];

/* `see` is called after each pass, and with each kernel. */
typedef struct Observer {
    void (*see)(void *user, Compilation *c);
    void *user;
} Observer;

/* The plan lives in the graph's arena. `tuner` and `observer` may be NULL. */
Plan *compile_graph(Ir *ir, const Target *target, const Tuner *tuner, const Observer *observer);

#endif
