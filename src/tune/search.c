/* Tuning times the model itself, since a kernel's speed depends on what is fused into it and on what its
 * neighbours leave in the caches. Each trial compiles and runs all of it:
 *
 *     schedules  the costliest steps each try one other candidate at once, and are judged by their own time
 *     a region   one goes to its backend or comes back, which changes its neighbours too, so whole runs count
 *
 * A candidate that wins is checked against the evaluator before it is kept. */
#include "base/host.h"
#include "base/system.h"
#include "engine/recover.h"
#include "engine/run.h"
#include "tune/check.h"
#include "tune/tune.h"

#include <float.h>
#include <math.h>

enum { MIN_RUNS = 3, MAX_RUNS = 30, REMATCHES = 2 };
static const double TIMING_MS = 200, MIN_SHARE = 0.002, MIN_GAIN = 0.03, REGION_SHARE = 0.25, NEAR = 0.25;

typedef enum Setting { SETTING_OLD, SETTING_BEST, SETTING_TRIED, SETTING_COUNT } Setting;

/* One thing to choose. */
typedef struct Knob {
    uint64_t key;
    const uint32_t *codes; /* the likeliest first */
    int count, next;
    uint32_t settings[SETTING_COUNT];
    double best_ms, ms, run_ms; /* its steps' time: at best, in the latest trial, and in its present run */
    bool wins;
    VEC(struct Knob *) mates; /* those that have shared a step with it, as in a chain */
} Knob;

typedef struct Search {
    Session *session;
    Arena work;
    Tensor *const *inputs;
    size_t input_count;
    Tensor **outputs;
    VEC(Knob *) knobs;
    Table by_key, trusted; /* the knobs; the steps that need no check */
    Setting setting;
    Checker checker;
    double run_ms; /* of the latest trial */
    double start, budget_ms, region_ms;
    Stream stream; /* the session's, as it was */
    bool cancelled;
    fusecl_tuning *result;
} Search;

static double now_ms(void)
{
    return 1e-6 * (double)system_clock();
}

static double share_spent(const Search *s)
{
    return fmin(1, (now_ms() - s->start) / s->budget_ms);
}

static bool is_region(const Knob *knob)
{
    return knob->codes[0] == CODE_BACKEND || knob->codes[0] == CODE_GENERATED;
}

static bool is_tried(const Knob *knob)
{
    return knob->settings[SETTING_TRIED] != knob->settings[SETTING_BEST];
}

static Knob *knob_of(const Search *s, const Step *step, int i)
{
    return table_find(&s->by_key, step->keys.at[i], NULL, NULL);
}

/* The one of the step's knobs that the trial has turned, or NULL. */
static Knob *tried_knob(const Search *s, const Step *step)
{
    for (int i = 0; i < step->keys.count; i++)
        if (knob_of(s, step, i) && is_tried(knob_of(s, step, i)))
            return knob_of(s, step, i);
    return NULL;
}

static bool has_tried_mate(const Knob *knob)
{
    bool tried = false;
    for (int i = 0; i < knob->mates.count; i++)
        tried |= is_tried(knob->mates.at[i]);
    return tried;
}

static void add_mate(Search *s, Knob *knob, Knob *mate)
{
    for (int i = 0; i < knob->mates.count; i++)
        if (knob->mates.at[i] == mate)
            return;
    PUSH(&s->work, knob->mates, mate);
}

static void charge_step(Search *s, const Step *step, double ms)
{
    for (int i = 0; i < step->keys.count; i++) {
        Knob *knob = knob_of(s, step, i);
        for (int k = 0; knob && k < step->keys.count; k++)
            if (knob_of(s, step, k) && knob_of(s, step, k) != knob)
                add_mate(s, knob, knob_of(s, step, k));
        if (knob)
            knob->run_ms += ms;
    }
}

/* ---- What the session calls back ---- */

static uint32_t choose(void *user, uint64_t key, const uint32_t *codes, int count)
{
    Search *s = user;
    Arena *arena = &s->work;
    Knob *knob = table_find(&s->by_key, key, NULL, NULL);
    if (!knob) {
        uint32_t old = answers_find(&s->session->recipe.answers, key, codes, count);
        knob = NEW(arena, Knob);
        *knob = (Knob){.key = key,
                       .codes = COPY_ARRAY(arena, uint32_t, codes, count),
                       .count = count,
                       .settings = {old, old, old}};
        PUSH(arena, s->knobs, knob);
        table_add(arena, &s->by_key, key, knob);
    }
    return knob->settings[s->setting];
}

/* Only a candidate's trial is cut short when the time is up. */
static bool report(void *user, double compiled)
{
    (void)compiled;
    Search *s = user;
    double done = share_spent(s);
    s->cancelled |= s->stream.progress && !s->stream.progress(s->stream.progress_user, done);
    return !s->cancelled && (done < 1 || s->setting != SETTING_TRIED);
}

static bool trust(Search *s, const Step *step)
{
    uint64_t key = step->call ? step->call->key : hash_string(step->name);
    bool is_new = !table_find(&s->trusted, key, NULL, NULL);
    if (is_new)
        table_add(&s->work, &s->trusted, key, s);
    return is_new;
}

static void observe(void *user, const Plan *plan, const Command *command)
{
    Search *s = user;
    const Step *step = command->step;
    Knob *knob = tried_knob(s, step);
    if (step->at_load || (knob && !knob->wins) || !trust(s, step)) {
        check_skip(&s->checker, plan, command);
        return;
    }
    const char *difference = check_step(&s->checker, plan, command).difference;
    if (!difference)
        return;
    host_log(&s->session->arena.host, FUSECL_LOG_WARNING,
             arena_printf(s->checker.arena, "tuning drops %s: %s",
                          step->call ? step->call->backend : step->name, difference));
    s->trusted = (Table){0};
    for (int i = 0; i < s->knobs.count; i++)
        if (s->knobs.at[i]->wins && (s->knobs.at[i] == knob || !knob)) {
            s->knobs.at[i]->wins = false;
            s->result->rejected_count++;
        }
}

/* ---- Trials ---- */

static void time_run(Search *s)
{
    Session *session = s->session;
    queue_start_timeline(&session->queue);
    session_run(session, s->outputs);
    uint64_t first = 0, start, end = 0;
    for (int i = 0; i < session->queue.timeline.spans.count; i++) {
        const Step *step = session->queue.timeline.spans.at[i].step;
        stream_read_span(&session->queue.stream, &session->trap, i, &start, &end);
        first = i ? first : start;
        charge_step(s, step, 1e-6 * (double)(end - start));
        if (s->setting != SETTING_TRIED)
            trust(s, step);
    }
    queue_stop_timeline(&session->queue);
    s->run_ms = fmin(s->run_ms, end > first ? 1e-6 * (double)(end - first) : 0);
    for (Knob **knob = s->knobs.at; knob < s->knobs.at + s->knobs.count; knob++) {
        (*knob)->ms = fmin((*knob)->ms, (*knob)->run_ms);
        (*knob)->run_ms = 0;
    }
}

/* The least of several times is the one that other work has disturbed least. */
static double time_setting(Search *s, Setting setting)
{
    s->setting = setting;
    session_forget_plans(s->session);
    session_run(s->session, s->outputs);
    s->run_ms = INFINITY;
    for (int i = 0; i < s->knobs.count; i++) {
        s->knobs.at[i]->ms = INFINITY;
        s->knobs.at[i]->run_ms = 0;
    }
    double start = now_ms();
    for (int run = 0; run < MIN_RUNS || (run < MAX_RUNS && now_ms() - start < TIMING_MS); run++)
        time_run(s);
    for (Knob **knob = s->knobs.at; knob < s->knobs.at + s->knobs.count; knob++)
        if (setting != SETTING_TRIED || (!is_tried(*knob) && !has_tried_mate(*knob) && !(*knob)->best_ms))
            (*knob)->best_ms = (*knob)->ms;
    return s->run_ms;
}

/* The session's plans are those of the candidates. */
static void keep_winners(Search *s)
{
    bool any = false;
    for (int i = 0; i < s->knobs.count; i++) {
        any |= s->knobs.at[i]->wins;
        s->result->candidate_count += is_tried(s->knobs.at[i]);
    }
    if (!any)
        return;
    s->checker = (Checker){.arena = arena_child(&s->work), .session = s->session};
    s->session->queue.stream.observe = observe;
    s->session->queue.stream.observer = s;
    session_run(s->session, s->outputs);
    s->session->queue.stream.observe = NULL;
    arena_free(s->checker.arena);
    for (Knob **knob = s->knobs.at; knob < s->knobs.at + s->knobs.count; knob++)
        if ((*knob)->wins) {
            (*knob)->settings[SETTING_BEST] = (*knob)->settings[SETTING_TRIED];
            (*knob)->best_ms = (*knob)->ms;
        }
}

/* A winner changes what its mates have to beat, and may bring in knobs that have not been timed. */
static void try_schedules(Search *s)
{
    time_setting(s, SETTING_TRIED);
    for (Knob **knob = s->knobs.at; knob < s->knobs.at + s->knobs.count; knob++)
        (*knob)->wins = is_tried(*knob) && (*knob)->ms > 0 && (*knob)->ms < (1 - MIN_GAIN) * (*knob)->best_ms;
    keep_winners(s);
    bool is_stale = false;
    for (int i = 0; i < s->knobs.count; i++)
        is_stale |= s->knobs.at[i]->wins && s->knobs.at[i]->mates.count;
    if (is_stale)
        time_setting(s, SETTING_BEST);
}

static void try_region(Search *s)
{
    double best_ms = time_setting(s, SETTING_BEST), tried_ms = time_setting(s, SETTING_TRIED);
    for (int i = 0; i < s->knobs.count; i++)
        s->knobs.at[i]->wins = is_tried(s->knobs.at[i]) && tried_ms < (1 - MIN_GAIN) * best_ms;
    keep_winners(s);
}

/* A step's claim on the next trial: its time, over the candidates that it has had. 0 if it has none left, or
 * takes too little time to matter. */
static double claim_of(const Search *s, Knob *knob)
{
    knob->next += knob->next < knob->count && knob->codes[knob->next] == knob->settings[SETTING_OLD];
    if (knob->next == knob->count || (!is_region(knob) && knob->best_ms <= MIN_SHARE * s->result->before_ms))
        return 0;
    return fmax(knob->best_ms, DBL_MIN) / (1 + knob->next);
}

/* Of those that the trial could still turn; or NULL. */
static Knob *neediest(const Search *s, bool region, double least)
{
    Knob *best = NULL;
    for (Knob **knob = s->knobs.at; knob < s->knobs.at + s->knobs.count; knob++)
        if (is_region(*knob) == region && !is_tried(*knob) && !has_tried_mate(*knob) &&
            claim_of(s, *knob) > least)
            least = claim_of(s, best = *knob);
    return best;
}

/* Sets the next candidate of one region, or of each schedule whose claim is near the greatest. A trial takes
 * as long as its new kernels take to build, so the others wait. */
static bool turn_knobs(Search *s, bool region)
{
    for (int i = 0; i < s->knobs.count; i++) {
        s->knobs.at[i]->wins = false;
        s->knobs.at[i]->settings[SETTING_TRIED] = s->knobs.at[i]->settings[SETTING_BEST];
    }
    Knob *first = neediest(s, region, 0);
    double least = first && !region ? NEAR * claim_of(s, first) : INFINITY;
    for (Knob *knob = first; knob; knob = neediest(s, region, least))
        knob->settings[SETTING_TRIED] = knob->codes[knob->next++];
    return first;
}

/* ---- The search ---- */

static void begin(Search *s)
{
    arena_free(&s->session->findings);
    s->result = NEW(&s->session->findings, fusecl_tuning);
    s->outputs = request_spare_outputs(&s->session->request, &s->work);
    request_take_inputs(&s->session->request, s->inputs, s->input_count);
    s->result->before_ms = s->result->after_ms = time_setting(s, SETTING_OLD);
}

/* Times that were taken far apart can mislead, so the winners must also beat the old answers in turn. */
static void conclude(Search *s)
{
    Session *session = s->session;
    Answers answers = {0};
    for (Knob **knob = s->knobs.at; knob < s->knobs.at + s->knobs.count; knob++)
        if ((*knob)->settings[SETTING_BEST] != (*knob)->settings[SETTING_OLD])
            PUSH(&s->work, answers, (Answer){(*knob)->key, (*knob)->settings[SETTING_BEST]});
    double old_ms = INFINITY, new_ms = INFINITY;
    for (int i = 0; answers.count && i < REMATCHES; i++) {
        s->result->before_ms = s->result->after_ms = old_ms = fmin(old_ms, time_setting(s, SETTING_OLD));
        new_ms = fmin(new_ms, time_setting(s, SETTING_BEST));
    }
    if (new_ms < old_ms) {
        session->recipe.answers = answers_merge(&session->arena, answers, session->recipe.answers);
        answers_write(session->device, &session->scratch, answers);
        s->result->after_ms = new_ms;
        s->result->changed_count = (size_t)answers.count;
    }
    s->budget_ms = 0;
    s->setting = SETTING_BEST;
    stream_report(&session->queue.stream, &session->trap, 1);
}

static fusecl_status attempt(Search *s, void (*action)(Search *s), fusecl_error *error)
{
    ON_FAILURE (&s->session->trap, error)
        return session_recover(s->session);
    action(s);
    return FUSECL_OK;
}

/* A candidate that the driver cannot build or run has only lost. */
static fusecl_status try_candidates(Search *s, fusecl_error *error)
{
    while (share_spent(s) < 1) {
        double start = now_ms();
        bool region = s->region_ms < REGION_SHARE * (start - s->start) && s->result->candidate_count;
        if (!turn_knobs(s, region) && !turn_knobs(s, region = !region))
            break;
        fusecl_error cause;
        fusecl_status status = attempt(s, region ? try_region : try_schedules, &cause);
        s->region_ms += region ? now_ms() - start : 0;
        if (s->cancelled)
            return error_set(error, FUSECL_CANCELLED, "%s", cause.message);
        if (status && status != FUSECL_CANCELLED) {
            host_log(&s->session->arena.host, FUSECL_LOG_WARNING, cause.message);
            s->trusted = (Table){0};
        }
    }
    return FUSECL_OK;
}

fusecl_status tune_search(Session *session, Tensor *const *inputs, size_t input_count, double seconds,
                          const fusecl_tuning **result, fusecl_error *error)
{
    Search s = {.session = session,
                .work = arena_like(&session->arena),
                .inputs = inputs,
                .input_count = input_count,
                .start = now_ms(),
                .budget_ms = 1e3 * seconds,
                .stream = session->queue.stream};
    Tuner tuner = session->recipe.tuner;
    session->recipe.tuner.choose = choose;
    session->recipe.tuner.user = session->queue.stream.progress_user = &s;
    session->queue.stream.progress = report;
    session->queue.stream.is_trial = true;

    fusecl_status status = attempt(&s, begin, error);
    if (!status)
        status = try_candidates(&s, error);
    if (!status)
        status = attempt(&s, conclude, error);

    session->recipe.tuner = tuner;
    session->queue.stream = s.stream;
    session_forget_plans(session);
    arena_free(&s.work);
    *result = status ? NULL : s.result;
    return status;
}
