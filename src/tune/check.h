/* Follows a run step by step, and holds what each step wrote against the evaluator.
 *
 * The evaluator starts from what the device itself gave the step, so errors do not pile up, and a difference
 * lies in the step that shows it. */
#ifndef FUSECL_TUNE_CHECK_H
#define FUSECL_TUNE_CHECK_H

#include "engine/session.h"

typedef struct Checker {
    Arena *arena;
    Session *session;
    VEC(struct Memo *) memos; /* what steps have written, for as long as later ones may read it */
} Checker;

/* The strings last as long as the checker's arena. */
typedef struct Finding {
    bool unchecked; /* only a backend knows what it computes */
    int64_t elements;
    const char *difference, *overflow; /* each NULL, or a sentence */
} Finding;

/* Give one of these each step of a run, in order, once it has been enqueued. The second only takes note of
 * its results, or, if it runs at load, leaves them for the host to compute again. */
Finding check_step(Checker *checker, const Plan *plan, const Command *command);
void check_skip(Checker *checker, const Plan *plan, const Command *command);

#endif
