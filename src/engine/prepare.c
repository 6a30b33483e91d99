/* One plan usually serves a whole range, but a guard may split it among several. Asking whether a shape
 * passes the guards costs microseconds, so thousands are tried, and only those that no plan serves are run.
 *
 * Sizes are tried from the top, so that each plan grows the pools as far as it will need them. */
#include "engine/prepare.h"

#include "base/arith.h"
#include "base/host.h"
#include "engine/recover.h"
#include "engine/rehearsal.h"
#include "engine/run.h"

/* A refusal costs a lowering, and a model that takes only some of a range's sizes refuses most. */
enum { MAX_SHAPES = 4096, MAX_REFUSALS = 16 };

typedef struct Preparation {
    Session *session;
    Rehearsal rehearsal;
    Tensor **outputs;
    int64_t samples; /* the most sizes that are tried of one range */
    int plans, refusals;
    fusecl_error error;
} Preparation;

/* ---- Which shapes ---- */

static int64_t count_samples(const Sweep *sweep, int64_t samples)
{
    return min64(sweep->last, samples - 1) + 1;
}

/* Or any number above the limit. */
static int64_t count_shapes(const Rehearsal *r, int64_t samples)
{
    int64_t count = 1;
    for (int s = 0; s < r->sweeps.count && count <= MAX_SHAPES; s++)
        count *= count_samples(&r->sweeps.at[s], samples);
    return count;
}

/* Where they are too many to try, half are spread evenly, and half are the smallest: those are where most
 * guards fall, and they have every remainder. Sample 0 is the largest size. */
static void choose_sample(const Sweep *sweep, int64_t sample, int64_t samples)
{
    int64_t count = count_samples(sweep, samples), low = count / 2, spread = count - low;
    int64_t stride = max64((sweep->last - low) / spread, 1);
    sweep_choose(sweep, sample < spread ? sweep->last - sample * stride : count - 1 - sample);
}

/* Every range at once, as dimensions need that are equal, or add up, without having one name. */
static void choose_along_diagonal(const Preparation *p, int64_t shape)
{
    for (int s = 0; s < p->rehearsal.sweeps.count; s++) {
        const Sweep *sweep = &p->rehearsal.sweeps.at[s];
        choose_sample(sweep, shape * count_samples(sweep, p->samples) / p->samples, p->samples);
    }
}

static void choose_in_grid(const Preparation *p, int64_t shape)
{
    for (int s = 0; s < p->rehearsal.sweeps.count; s++) {
        const Sweep *sweep = &p->rehearsal.sweeps.at[s];
        choose_sample(sweep, shape % count_samples(sweep, p->samples), p->samples);
        shape /= count_samples(sweep, p->samples);
    }
}

/* ---- Running them ---- */

static fusecl_status try_run(Preparation *p)
{
    Session *session = p->session;
    ON_FAILURE (&session->trap, &p->error)
        if (!session_recover_to_retry(session))
            return session->trap.status;
    const Graph *graph = p->rehearsal.graph;
    rehearsal_fill(&p->rehearsal, &session->trap);
    request_take_inputs(&session->request, p->rehearsal.inputs, (size_t)graph->inputs.count);
    session_run(session, p->outputs);
    return FUSECL_OK;
}

/* By a plan that has been run here, and so is among the latest. An older one may be for other values. */
static bool is_served(const Preparation *p)
{
    const Variants *variants = &p->session->variants;
    for (int v = 0; v < p->plans && v < variants->count; v++)
        if (variant_takes_inputs(variants->at[v], p->rehearsal.types, p->rehearsal.graph->inputs.count))
            return true;
    return false;
}

static bool is_refusal(fusecl_status status)
{
    return status == FUSECL_INVALID_ARGUMENT || status == FUSECL_INVALID_MODEL ||
           status == FUSECL_UNSUPPORTED;
}

/* NULL, or why no more shapes are run. */
static const char *find_limit(const Preparation *p)
{
    if (p->plans == MAX_VARIANTS)
        return "the ranges are prepared only in part, since they need more plans than a session keeps";
    if (p->refusals == MAX_REFUSALS)
        return "the ranges are prepared only in part, since the model refuses many shapes in them: give them "
               "steps, or prepare several smaller ranges";
    return NULL;
}

static fusecl_status run_ends(Preparation *p)
{
    fusecl_status status = FUSECL_OK;
    int64_t ends = min64(count_shapes(&p->rehearsal, p->samples), 2);
    for (int end = 0; end < ends && !status; end++) {
        choose_along_diagonal(p, end * (p->samples - 1));
        p->plans += !is_served(p);
        status = try_run(p);
    }
    return status;
}

static fusecl_status run_between(Preparation *p)
{
    int64_t shapes = min64(count_shapes(&p->rehearsal, p->samples), MAX_SHAPES);
    for (int64_t shape = -p->samples; shape < shapes; shape++) {
        if (shape < 0)
            choose_along_diagonal(p, shape + p->samples);
        else
            choose_in_grid(p, shape);
        if (is_served(p))
            continue;
        if (find_limit(p)) {
            host_log(&p->session->arena.host, FUSECL_LOG_WARNING, find_limit(p));
            break;
        }
        fusecl_status status = try_run(p);
        if (status && !is_refusal(status))
            return status;
        p->plans += !status;
        p->refusals += status != FUSECL_OK;
    }
    return FUSECL_OK;
}

/* A stored plan goes as soon as another is compiled, so the shapes that it served are then run again. */
static fusecl_status run_all(Preparation *p)
{
    const Session *session = p->session;
    bool had_compiled = session->variants.count && !session->variants.at[0]->is_from_shelf;
    fusecl_status status = run_ends(p);
    status = status ? status : run_between(p);
    if (status || had_compiled || !session->has_shelved || session->variants.at[0]->is_from_shelf)
        return status;
    p->plans = p->refusals = 0;
    return run_all(p);
}

static fusecl_status try_set_up(Preparation *p, Arena *arena, Tensor *const *examples, size_t example_count,
                                const fusecl_range *ranges, size_t range_count)
{
    Session *session = p->session;
    ON_FAILURE (&session->trap, &p->error)
        return session_recover(session);
    p->rehearsal = rehearsal_create(arena, &session->request, examples, example_count, ranges, range_count);
    p->outputs = request_spare_outputs(&session->request, arena);
    int64_t largest = 2;
    for (int s = 0; s < p->rehearsal.sweeps.count; s++)
        largest = max64(largest, count_samples(&p->rehearsal.sweeps.at[s], MAX_SHAPES));
    for (p->samples = largest; p->samples > 2 && count_shapes(&p->rehearsal, p->samples) > MAX_SHAPES;)
        p->samples--;
    return FUSECL_OK;
}

fusecl_status session_prepare(Session *session, Tensor *const *examples, size_t example_count,
                              const fusecl_range *ranges, size_t range_count, fusecl_error *error)
{
    Preparation p = {.session = session};
    Arena arena = arena_like(&session->arena);
    uint32_t runs = session->draws.runs; /* these runs must not change what the application's draw */
    fusecl_status status = try_set_up(&p, &arena, examples, example_count, ranges, range_count);
    status = status ? status : run_all(&p);
    session->draws.runs = runs;
    arena_free(&arena);
    return status ? error_set(error, status, "%s", p.error.message) : FUSECL_OK;
}
