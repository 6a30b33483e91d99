/* A session: a model on a device, with a plan for each set of input types that it has met lately. */
#ifndef FUSECL_API_SESSION_H
#define FUSECL_API_SESSION_H

#include "lower/lower.h"
#include "runtime/executable.h"

enum { MAX_VARIANTS = 16 };

/* The model, compiled for one set of input types. */
typedef struct Variant {
    Arena compiled, loaded; /* the owners of the plan and of the executable */
    const InputType *inputs;
    Partition *partition;      /* NULL without backends */
    const Plan *plan;          /* NULL while the variant is vacant */
    Executable *executable;    /* NULL until it first runs */
    const fusecl_plan *report; /* NULL until it is asked for */
    uint64_t last_use;
} Variant;

typedef struct fusecl_session {
    Arena arena;
    Arena scratch; /* for one call */
    Trap trap;
    Device *device;
    Model *model;
    fusecl_opencl opencl;
    Backends backends;
    Target target;
    bool no_fuse;
    InputType *inputs; /* those of the present call */
    Variant variants[MAX_VARIANTS];
    uint64_t clock;
} Session;

/* The variant for session->inputs. If it is new, it is compiled in place of the least recently used. */
Variant *variant_find(Session *session);
Executable *variant_load(Session *session, Variant *variant);
/* Frees whatever a failure has left half made. */
void variant_recover(Variant *variant);
void variant_vacate(Variant *variant);

/* The public description of a plan. `partition` may be NULL. */
const fusecl_plan *report_plan(Arena *arena, const Plan *plan, const Partition *partition);

#endif
