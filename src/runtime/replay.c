/* A recording holds sizes and memories as they were. So steps are recorded only once the sizes have settled,
 * and the recordings lie among the pools' views, and go when those do. Steps that touch the caller's tensors
 * are left out, so the caller may change those from run to run, and free them at any time. */
#include "runtime/replay.h"

enum {
    SETTLED_RUNS = 2, /* at the same sizes, since recording costs as much as launching */
    MIN_STEPS = 4,
};

/* Neighbouring commands, which are recorded together. */
typedef struct Stretch {
    const Recording *recording; /* may be NULL */
    Parcel parcel;
    int end;
} Stretch;

static bool is_idle(const Step *step)
{
    return !step->repeat && (!step_runs(step) || (!step->call && !step->items->present));
}

/* A size with a variable in it is a loop's count, which may differ in every run. */
static bool may_record(const Command *command)
{
    const Step *step = command->step;
    bool may = !step->repeat && !command->in_convoy && command_is_one_launch(command);
    for (int i = 0; i < step->sizes.count; i++)
        may &= !step->sizes.at[i]->vars;
    for (int i = 0; i < step->arguments.count; i++)
        may &= step->arguments.at[i].buffer->kind != BUFFER_INPUT &&
               step->arguments.at[i].buffer->kind != BUFFER_OUTPUT;
    return may;
}

/* It is no more than the driver may be handed at a time. `chosen` has room for all the commands. */
static Stretch record_from(const Executable *executable, int first, Command **chosen)
{
    const Stream *stream = executable->stream;
    Stretch stretch = {.end = first};
    Parcel *parcel = &stretch.parcel;
    for (; stretch.end < executable->commands.count; stretch.end++) {
        Command *command = executable->commands.at[stretch.end];
        if (is_idle(command->step))
            continue;
        double share = parcel->share + parcel_of(command->step).share;
        if (!may_record(command) || share > 1 || (parcel->steps && parcel->steps == stream->flush_steps))
            break;
        chosen[parcel->steps++] = command;
        parcel->share = share;
    }
    if (parcel->steps >= MIN_STEPS)
        stretch.recording =
            recording_make(executable->replay.arena, stream->queue, chosen, (int)parcel->steps);
    return stretch;
}

static void record(Executable *executable)
{
    Replay *replay = &executable->replay;
    int count = executable->commands.count;
    Stretch *stretches = NEW_ARRAY(replay->arena, Stretch, count);
    Command **chosen = NEW_ARRAY(replay->arena, Command *, count);
    for (int i = 0; i < count; i = stretches[i].end + (stretches[i].end == i))
        stretches[i] = record_from(executable, i, chosen);
    replay->stretches = stretches;
}

/* An observer and a timeline want each step by itself. */
static bool may_replay(const Stream *stream)
{
    return stream->device->hardware.records && !stream->observe && !stream->timeline;
}

void replay_prepare(Executable *executable)
{
    Replay *replay = &executable->replay;
    Pools *pools = executable->stream->pools;
    if (!may_replay(executable->stream))
        return;
    if (replay->epoch != pools->epoch)
        *replay = (Replay){arena_child(pools->views), pools->epoch, executable->version, 0, NULL};
    if (replay->version != executable->version) {
        arena_free(replay->arena);
        *replay = (Replay){replay->arena, pools->epoch, executable->version, 0, NULL};
    }
    if (replay->runs < SETTLED_RUNS && ++replay->runs == SETTLED_RUNS)
        record(executable);
}

int replay_run(const Executable *executable, Trap *trap, int first)
{
    const Stretch *stretches = may_replay(executable->stream) ? executable->replay.stretches : NULL;
    bool has_run =
        stretches && stretches[first].recording &&
        stream_replay(executable->stream, trap, stretches[first].recording, stretches[first].parcel);
    return has_run ? stretches[first].end : first;
}
