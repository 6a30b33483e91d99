/* How the host learns that a kernel has met an index out of range: see Check. */
#ifndef FUSECL_RUNTIME_ALARM_H
#define FUSECL_RUNTIME_ALARM_H

#include "runtime/stream.h"

/* What each of a plan's codes means. It is shared, since an output may outlive its plan and its session. */
typedef struct Messages Messages;

/* The word on the device that a plan's kernels raise. */
typedef struct Alarm {
    Stream *stream;
    cl_mem memory;
    Messages *messages;
    cl_int code;   /* the host's copy */
    bool is_clear; /* the word is certainly 0 */
} Alarm;

/* NULL for a plan without checks. The functions below then do nothing. */
Alarm *alarm_create(Arena *arena, const Plan *plan, Stream *stream);
/* Brings its messages up to date with the present sizes. */
void alarm_describe(Alarm *alarm, Arena *scratch, const Plan *plan);
/* Comes before a run's steps. */
void alarm_arm(Alarm *alarm, Trap *trap);
/* Comes after them, and does not wait. */
void alarm_fetch(Alarm *alarm, Trap *trap);
/* Once the stream has finished that: fails if the alarm was raised. */
void alarm_check(Alarm *alarm, Trap *trap);

/* ---- Runs that nobody waits for ---- */

/* What the alarm of one such run says. Its session and its outputs share it, from any threads. */
typedef struct Outcome Outcome;

/* A session's, which are used again once they have been heard and no tensor has them. */
typedef struct Outcomes {
    VEC(Outcome *) all;
} Outcomes;

/* Takes the place of alarm_fetch. NULL without an alarm. The list grows in `arena`. */
Outcome *outcomes_fetch(Outcomes *outcomes, Arena *arena, Alarm *alarm);
/* Fails for a run whose error the application has not had yet. Without `wait`, only for one that has ended.
 */
void outcomes_check(Outcomes *outcomes, Trap *trap, bool wait);
/* Logs the errors that are left. The stream must have finished. */
void outcomes_release(Outcomes *outcomes, const fusecl_host *host);

/* Each of these takes NULL too. */
Outcome *outcome_retain(Outcome *outcome);
void outcome_release(Outcome *outcome);
/* Waits for the run, and fails if it raised its alarm. */
void outcome_check(Outcome *outcome, Trap *trap);

#endif
