#include "runtime/alarm.h"

#include "base/host.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

/* The start of a block that goes with the last of its owners. */
typedef struct Shared {
    atomic_int owners;
    fusecl_host host;
} Shared;

struct Messages {
    Shared shared;
    char text[]; /* one string for each code, end to end */
};

struct Outcome {
    Shared shared;
    const Driver *cl;
    Messages *messages;
    cl_event fetched;
    cl_int code;
    atomic_bool is_heard; /* the application has had the error, or there is none */
};

static void *shared_create(const Arena *arena, size_t bytes)
{
    Shared *shared = arena->host.allocate(arena->host.user, bytes);
    if (!shared)
        fail(arena->trap, FUSECL_OUT_OF_MEMORY, "out of host memory, asking for %zu bytes", bytes);
    memset(shared, 0, bytes);
    atomic_init(&shared->owners, 1);
    shared->host = arena->host;
    return shared;
}

/* ---- Messages ---- */

static void messages_release(Messages *messages)
{
    if (messages && atomic_fetch_sub(&messages->shared.owners, 1) == 1)
        messages->shared.host.deallocate(messages->shared.host.user, messages);
}

static void release_own_messages(void *alarm)
{
    messages_release(((Alarm *)alarm)->messages);
}

static Messages *messages_create(Arena *scratch, const Plan *plan)
{
    Text text = {.arena = scratch};
    for (const Check *check = plan->checks.at; check < plan->checks.at + plan->checks.count; check++) {
        if (check->origin)
            text_printf(&text, "node '%.200s' (%.64s): ", check->origin->name, check->origin->op);
        text_printf(&text, "an index or a length is out of range: it must be from %" PRId64 " to %" PRId64,
                    check->wraps ? -check->extent->present : 0, check->extent->present - 1);
        text_append(&text, "", 1);
    }
    Messages *messages = shared_create(scratch, sizeof(Messages) + text.length);
    memcpy(messages->text, text_string(&text), text.length);
    return messages;
}

static const char *message_of(const Messages *messages, int code)
{
    const char *message = messages->text;
    while (--code)
        message += strlen(message) + 1;
    return message;
}

/* ---- Alarms ---- */

Alarm *alarm_create(Arena *arena, const Plan *plan, Stream *stream)
{
    if (!plan->checks.count)
        return NULL;
    Alarm *alarm = arena_resource(arena, sizeof *alarm, release_own_messages);
    alarm->stream = stream;
    Arena *scratch = arena_child(arena);
    alarm->messages = messages_create(scratch, plan);
    arena_free(scratch);
    Owned *owned = driver_own(arena, stream->device->cl);
    alarm->memory = owned->memory =
        device_allocate(stream->device, arena->trap, CL_MEM_READ_WRITE, sizeof(cl_int), NULL);
    return alarm;
}

void alarm_describe(Alarm *alarm, Arena *scratch, const Plan *plan)
{
    bool is_stale = false;
    for (int i = 0; i < plan->checks.count; i++)
        is_stale |= plan->checks.at[i].extent->symbolic;
    if (!is_stale)
        return;
    Messages *old = alarm->messages;
    alarm->messages = messages_create(scratch, plan);
    messages_release(old);
}

void alarm_arm(Alarm *alarm, Trap *trap)
{
    const cl_int zero = 0;
    if (!alarm)
        return;
    if (!alarm->is_clear)
        driver_check(trap,
                     alarm->stream->device->cl->EnqueueFillBuffer(alarm->stream->queue, alarm->memory, &zero,
                                                                  sizeof zero, 0, sizeof zero, 0, NULL, NULL),
                     "start to check indices");
    alarm->is_clear = false;
}

static void fetch(const Alarm *alarm, Trap *trap, cl_int *code, cl_event *event)
{
    driver_check(trap,
                 alarm->stream->device->cl->EnqueueReadBuffer(alarm->stream->queue, alarm->memory, CL_FALSE,
                                                              0, sizeof *code, code, 0, NULL, event),
                 "read whether indices were in range");
}

void alarm_fetch(Alarm *alarm, Trap *trap)
{
    if (alarm)
        fetch(alarm, trap, &alarm->code, NULL);
}

void alarm_check(Alarm *alarm, Trap *trap)
{
    if (!alarm)
        return;
    if (alarm->code)
        fail(trap, FUSECL_INVALID_ARGUMENT, "%s", message_of(alarm->messages, alarm->code));
    alarm->is_clear = true;
}

/* ---- Outcomes ---- */

#define EARLIER_RUN "a run that was enqueued earlier has failed: %s"

static void outcome_clear(Outcome *outcome)
{
    driver_release(&(Owned){.cl = outcome->cl, .event = outcome->fetched});
    messages_release(outcome->messages);
    outcome->fetched = NULL;
    outcome->messages = NULL;
    outcome->code = 0;
}

Outcome *outcome_retain(Outcome *outcome)
{
    if (outcome)
        atomic_fetch_add(&outcome->shared.owners, 1);
    return outcome;
}

void outcome_release(Outcome *outcome)
{
    if (!outcome || atomic_fetch_sub(&outcome->shared.owners, 1) > 1)
        return;
    outcome_clear(outcome);
    outcome->shared.host.deallocate(outcome->shared.host.user, outcome);
}

/* NULL, or the run's error. */
static const char *outcome_hear(Outcome *outcome, Trap *trap)
{
    cl_int status = outcome->cl->WaitForEvents(1, &outcome->fetched);
    outcome->is_heard = true;
    driver_check(trap, status, "finish an earlier run");
    return outcome->code ? message_of(outcome->messages, outcome->code) : NULL;
}

void outcome_check(Outcome *outcome, Trap *trap)
{
    const char *message = outcome ? outcome_hear(outcome, trap) : NULL;
    if (message)
        fail(trap, FUSECL_INVALID_ARGUMENT, "%s", message);
}

static Outcome *spare_outcome(Outcomes *outcomes, Arena *arena)
{
    int i = 0;
    for (const Outcome *taken; i < outcomes->all.count && (taken = outcomes->all.at[i]); i++)
        if (taken->is_heard && taken->shared.owners == 1)
            return outcomes->all.at[i];
    if (i == outcomes->all.count)
        PUSH(arena, outcomes->all, NULL);
    Outcome *outcome = outcomes->all.at[i] = shared_create(arena, sizeof(Outcome));
    atomic_init(&outcome->is_heard, true);
    return outcome;
}

Outcome *outcomes_fetch(Outcomes *outcomes, Arena *arena, Alarm *alarm)
{
    if (!alarm)
        return NULL;
    Outcome *outcome = spare_outcome(outcomes, arena);
    outcome->cl = alarm->stream->device->cl;
    outcome_clear(outcome);
    fetch(alarm, arena->trap, &outcome->code, &outcome->fetched);
    atomic_fetch_add(&alarm->messages->shared.owners, 1);
    outcome->messages = alarm->messages;
    outcome->is_heard = false;
    return outcome;
}

static bool has_ended(const Outcome *outcome, Trap *trap)
{
    cl_int status;
    driver_check(trap,
                 outcome->cl->GetEventInfo(outcome->fetched, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status,
                                           &status, NULL),
                 "ask whether an earlier run has ended");
    return status <= CL_COMPLETE;
}

void outcomes_check(Outcomes *outcomes, Trap *trap, bool wait)
{
    for (int i = 0; i < outcomes->all.count; i++) {
        Outcome *outcome = outcomes->all.at[i];
        if (!outcome || outcome->is_heard || !(wait || has_ended(outcome, trap)))
            continue;
        const char *message = outcome_hear(outcome, trap);
        if (message)
            fail(trap, FUSECL_INVALID_ARGUMENT, EARLIER_RUN, message);
    }
}

void outcomes_release(Outcomes *outcomes, const fusecl_host *host)
{
    for (int i = 0; i < outcomes->all.count; i++) {
        Outcome *outcome = outcomes->all.at[i];
        if (outcome && !outcome->is_heard && outcome->code) {
            fusecl_error warning;
            error_set(&warning, FUSECL_OK, EARLIER_RUN, message_of(outcome->messages, outcome->code));
            host_log(host, FUSECL_LOG_WARNING, warning.message);
        }
        outcome_release(outcome);
    }
}
