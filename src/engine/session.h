/* A session: a model on a device. Each of its parts has a file of its own. */
#ifndef FUSECL_ENGINE_SESSION_H
#define FUSECL_ENGINE_SESSION_H

#include "engine/draws.h"
#include "engine/recipe.h"
#include "engine/request.h"
#include "engine/variants.h"
#include "runtime/queue.h"

/* The values that the present call has read, each with the key of its segment. */
typedef struct Reading {
    uint64_t key;
    size_t offset;
} Reading;

typedef struct Readings {
    VEC(Reading) all;
    Text values; /* end to end */
} Readings;

typedef struct fusecl_session {
    Arena arena;
    Arena scratch;  /* for one run */
    Arena findings; /* what the latest call that verified or tuned has given the application */
    Trap trap;
    Device *device;
    Model *model;
    Recipe recipe;     /* how plans are made */
    Variants variants; /* those that have been */
    Request request;   /* the present call */
    Readings readings;
    Queue queue; /* where its work goes */
    Draws draws;
    Outcomes outcomes;   /* of the runs that it has enqueued */
    uint64_t model_hash; /* 0 until the shelf needs it */
    bool has_shelved;    /* a plan has come from there, so it has one already */
} Session;

/* `*result` is NULL after a failure. */
fusecl_status session_create(Device *device, Model *model, const fusecl_session_options *options,
                             Session **result, fusecl_error *error);
void session_destroy(Session *session);
void session_forget_plans(Session *session);
/* Gives back the memory that runs have grown. The next run allocates what it needs, and compiles nothing. */
void session_trim(Session *session);

#endif
