/* Every pass runs the same kernels, so an observer is shown only one: the last, or the first if nobody knows
 * which that will be. */
#include "runtime/repeat.h"

#include "base/arith.h"

typedef struct Runner {
    const Executable *executable;
    Trap *trap;
    int64_t launches; /* within loops */
} Runner;

static int run_next(Runner *r, int first, const Repeat *within, bool observed);

static const Repeat *repeat_at(const Runner *r, int position)
{
    return r->executable->commands.at[position]->step->repeat;
}

static void run_step(Runner *r, Command *command, bool observed)
{
    enum { MAX_QUEUED = 4096 }; /* a driver holds memory for each */
    Stream *stream = r->executable->stream;
    if (observed)
        stream_run_step(stream, r->trap, r->executable->plan, command);
    else
        stream_launch(stream, r->trap, command);
    if (command->step->repeat && ++r->launches % MAX_QUEUED == 0)
        stream_finish(stream, r->trap);
}

/* The step that writes a state's first value comes before the loop. */
static cl_mem memory_of(const Runner *r, const Buffer *state, int loop)
{
    for (Command *const *command = r->executable->commands.at + loop - 1;; command--)
        for (int i = 0; i < (*command)->step->arguments.count; i++)
            if ((*command)->step->arguments.at[i].buffer == state)
                return (*command)->buffers[i];
}

static bool condition_holds(const Runner *r, const Repeat *repeat, int first, int64_t pass)
{
    const Stream *stream = r->executable->stream;
    cl_uchar holds;
    stream_depart(stream);
    driver_check(r->trap,
                 stream->device->cl->EnqueueReadBuffer(stream->queue, memory_of(r, repeat->condition, first),
                                                       CL_TRUE, (size_t)pass % 2, 1, &holds, 0, NULL, NULL),
                 "read a loop's condition");
    if (holds && pass == MAX_READ_PASSES)
        fail(r->trap, FUSECL_UNSUPPORTED,
             "node '%.200s' (Loop): its condition still holds after the limit of %d passes",
             repeat->origin ? repeat->origin->name : "", MAX_READ_PASSES);
    return holds;
}

static void run_round(Runner *r, const Repeat *repeat, int first, int end, bool observed)
{
    while (first < end)
        first = run_next(r, first, repeat, observed);
}

static void run_passes(Runner *r, const Repeat *repeat, int first, int end, bool observed)
{
    int64_t pass = 0, passes = repeat->passes->present;
    for (; pass < passes && (!repeat->condition || condition_holds(r, repeat, first, pass)); pass++) {
        expr_count(repeat->counter, pass);
        run_round(r, repeat, first, end, observed && pass == (repeat->condition ? 0 : passes - 1));
    }
    expr_count(repeat->counter, pass);
}

/* The kernel also copies the states in and out, so it runs even if there are no passes. */
static void run_kernel(Runner *r, const Repeat *repeat, int first, int end, bool observed)
{
    int64_t start = 0, passes = repeat->passes->present,
            stride = repeat->stride ? repeat->stride->present : passes;
    expr_count(repeat->counter, max64(passes - 1, 0));
    do {
        expr_count(repeat->start, start);
        start += stride;
        run_round(r, repeat, first, end, observed && passes && start >= passes);
    } while (start < passes);
}

static int run_next(Runner *r, int first, const Repeat *within, bool observed)
{
    const Repeat *repeat = repeat_at(r, first);
    if (repeat == within) {
        if (step_runs(r->executable->commands.at[first]->step))
            run_step(r, r->executable->commands.at[first], observed);
        return first + 1;
    }
    while (repeat->outer != within)
        repeat = repeat->outer;
    int end = first;
    while (end < r->executable->commands.count && repeat_is_within(repeat_at(r, end), repeat))
        end++;
    (repeat->is_kernel ? run_kernel : run_passes)(r, repeat, first, end, observed);
    return end;
}

int repeat_run(const Executable *executable, Trap *trap, int first)
{
    return run_next(&(Runner){.executable = executable, .trap = trap}, first, NULL, true);
}
