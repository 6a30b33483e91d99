/* Loading goes one weight at a time: a raw weight is uploaded just before the step that packs it and released
 * just after, so the device never holds two copies of the model. Nor does the host hold one, since the pages
 * of the file are given back as they are read. The largest weights go first, while there is most room for
 * them. Activations get their memory when the plan runs. */
#include "base/arith.h"
#include "base/file.h"
#include "runtime/executable.h"
#include "runtime/program.h"
#include "runtime/slabs.h"

#include <stdlib.h>

enum { MIN_PIECE_BYTES = 1 << 19 };

typedef struct Slot {
    Owned *owned;
    bool resident;        /* runs use it */
    bool is_image;        /* to some step, so it cannot be a sub-buffer */
    const Step *last_use; /* among the steps that run at load */
    int64_t urgency;      /* the greatest among those steps that use it */
} Slot;

typedef struct Task {
    const Step *step;
    int position;
    int64_t urgency; /* at load: the largest buffer of the step, or of one that waits for it. Else -1. */
} Task;

typedef struct Loader {
    Arena *arena, *scratch;
    Device *device;
    Executable *executable;
    const Arena *files;                 /* that the weights lie in */
    Slot *slots;                        /* for each buffer */
    Berth *berths;                      /* likewise */
    VEC(Task) tasks;                    /* the steps that are needed, in the order to prepare them */
    Table convoys;                      /* their kernels, by the hashes of their names */
    void *room;                         /* for a piece of a weight, on its way from a watched file */
    int64_t piece_bytes, touched_bytes; /* how much of the model's file may be in memory, and how much is */
} Loader;

static Slot *slot_of(const Loader *loader, const Step *step, int argument)
{
    return &loader->slots[step->arguments.at[argument].buffer->id];
}

/* A key names data by its address, but no two executables that are alive can mean different data by one. */
static void share_weight(Loader *loader, const Buffer *buffer)
{
    Owned *owned = loader->slots[buffer->id].owned;
    for (const Executable *other = loader->device->executables; other && !owned->memory; other = other->next)
        owned->memory = table_find(&other->weights, buffer->key, NULL, NULL);
    if (owned->memory)
        loader->device->cl->RetainMemObject(owned->memory);
}

static void create_slots(Loader *loader, const Plan *plan)
{
    loader->slots = NEW_ARRAY(loader->scratch, Slot, plan->buffers.count);
    for (int i = 0; i < plan->buffers.count; i++) {
        loader->slots[i].owned = driver_own(loader->arena, loader->device->cl);
        if (plan->buffers.at[i]->kind == BUFFER_WEIGHT)
            share_weight(loader, plan->buffers.at[i]);
    }
}

/* 0 if nothing needs it. */
static int64_t urgency_at_load(const Loader *loader, const Step *step)
{
    bool is_needed = false;
    int64_t urgency = 1;
    for (int i = 0; i < step->arguments.count; i++) {
        const Slot *slot = slot_of(loader, step, i);
        bool is_awaited = step->arguments.at[i].written && (slot->resident || slot->urgency);
        is_needed |= is_awaited && !slot->owned->memory;
        urgency =
            max64(urgency, max64(buffer_bytes(step->arguments.at[i].buffer), is_awaited ? slot->urgency : 0));
    }
    return is_needed ? urgency : 0;
}

static int by_urgency(const void *a, const void *b)
{
    const Task *p = a, *q = b;
    return p->urgency != q->urgency ? (p->urgency < q->urgency ? 1 : -1) : p->position - q->position;
}

/* Works back from the runs to the steps at load that they still need. */
static void choose_tasks(Loader *loader, const Plan *plan)
{
    for (int s = plan->steps.count - 1; s >= 0; s--) {
        const Step *step = plan->steps.at[s];
        int64_t urgency = step->at_load ? urgency_at_load(loader, step) : -1;
        if (!urgency)
            continue;
        PUSH(loader->scratch, loader->tasks, (Task){step, s, urgency});
        for (int i = 0; i < step->arguments.count; i++) {
            Slot *slot = slot_of(loader, step, i);
            slot->resident |= !step->at_load;
            slot->is_image |= step->arguments.at[i].image;
            slot->urgency = max64(slot->urgency, urgency);
        }
    }
    if (loader->tasks.count)
        qsort(loader->tasks.at, (size_t)loader->tasks.count, sizeof(Task), by_urgency);
    for (int t = 0; t < loader->tasks.count && loader->tasks.at[t].step->at_load; t++)
        for (int i = 0; i < loader->tasks.at[t].step->arguments.count; i++)
            slot_of(loader, loader->tasks.at[t].step, i)->last_use = loader->tasks.at[t].step;
}

static void choose_berths(Loader *loader, const Plan *plan)
{
    Weights all = plan_list_weights(loader->scratch, plan), wanted = {0};
    for (int i = 0; i < all.count; i++) {
        const Slot *slot = &loader->slots[all.at[i]->id];
        if (!slot->owned->memory && !slot->is_image && buffer_bytes(all.at[i]))
            PUSH(loader->scratch, wanted, all.at[i]);
    }
    loader->berths = NEW_ARRAY(loader->scratch, Berth, plan->buffers.count);
    (plan->runs_in_files ? slabs_map : slabs_lay_out)(loader->scratch, loader->device, wanted,
                                                      loader->berths);
}

static void advance(const Loader *loader, int work)
{
    Executable *executable = loader->executable;
    executable->work_done += work;
    stream_report(executable->stream, loader->arena->trap, (double)executable->work_done / executable->work);
}

/* What the driver builds for a step. Tuning changes a few kernels at a time, and would compile all a convoy's
 * again. */
static const Step *kernel_of(const Loader *loader, const Step *step)
{
    return step->convoy && !loader->executable->stream->is_trial ? step->convoy : step;
}

/* The programs of the tasks' kernels, in order. */
static const cl_program *build_kernels(Loader *loader)
{
    VEC(const Step *) kernels = {0};
    for (int t = 0; t < loader->tasks.count; t++)
        if (!loader->tasks.at[t].step->call)
            PUSH(loader->scratch, kernels, kernel_of(loader, loader->tasks.at[t].step));
    loader->executable->work = loader->tasks.count + kernels.count;
    cl_program *programs = NEW_ARRAY(loader->scratch, cl_program, kernels.count);
    Arena *sources = arena_child(loader->scratch);
    if (kernels.count)
        advance(loader, 0);
    for (int next = 0, built; next < kernels.count; next += built) {
        built = program_build(loader->executable->stream, sources, kernels.at + next, kernels.count - next,
                              programs + next);
        arena_free(sources);
        advance(loader, built);
    }
    return programs;
}

static int64_t choose_piece_bytes(const Plan *plan)
{
    enum { PIECES = 32 };
    int64_t bytes = 0;
    for (int i = 0; i < plan->buffers.count; i++)
        bytes = saturating_add(bytes, plan->buffers.at[i]->data ? buffer_bytes(plan->buffers.at[i]) : 0);
    return max64(MIN_PIECE_BYTES, bytes / PIECES);
}

static void note_touched(Loader *loader, int64_t bytes)
{
    const Arena *files = loader->files;
    loader->touched_bytes += bytes;
    if (files && loader->touched_bytes >= loader->piece_bytes) {
        file_return_pages(files);
        loader->touched_bytes = 0;
    }
}

static void upload(Loader *loader, const Buffer *buffer, Owned *owned)
{
    Trap *trap = loader->arena->trap;
    const Arena *files = loader->files;
    bool is_watched = file_is_watched(files, buffer->data);
    if (is_watched && !loader->room)
        loader->room = arena_alloc(loader->scratch, MIN_PIECE_BYTES, 1);
    int64_t piece_bytes = is_watched ? MIN_PIECE_BYTES : loader->piece_bytes;
    for (int64_t done = 0, bytes; done < buffer_bytes(buffer); done += bytes) {
        bytes = min64(piece_bytes, buffer_bytes(buffer) - done);
        const void *piece =
            file_fetch(files, trap, (const char *)buffer->data + done, (size_t)bytes, loader->room);
        bool is_whole = !owned->memory && bytes == buffer_bytes(buffer);
        if (!owned->memory)
            owned->memory = device_allocate(loader->device, trap, CL_MEM_READ_ONLY, buffer_bytes(buffer),
                                            is_whole ? piece : NULL);
        if (!is_whole)
            driver_check(trap,
                         loader->device->cl->EnqueueWriteBuffer(loader->executable->stream->queue,
                                                                owned->memory, CL_TRUE, (size_t)done,
                                                                (size_t)bytes, piece, 0, NULL, NULL),
                         "copy weights to the device");
        note_touched(loader, bytes);
    }
}

static cl_mem weight_of(Loader *loader, const Buffer *buffer)
{
    Owned *owned = loader->slots[buffer->id].owned;
    if (owned->memory)
        return owned->memory;
    owned->memory = berth_take(loader->berths[buffer->id], loader->executable->stream, loader->scratch,
                               buffer_bytes(buffer));
    if (buffer->data && !loader->berths[buffer->id].is_filled)
        upload(loader, buffer, owned);
    else if (!owned->memory)
        owned->memory = device_allocate(loader->device, loader->arena->trap, CL_MEM_READ_WRITE,
                                        buffer_bytes(buffer), NULL);
    return owned->memory;
}

static Command *create_command(Loader *loader, Arena *arena, const Step *step, cl_program program)
{
    if (kernel_of(loader, step) == step)
        return command_create(arena, loader->device, step, program);
    uint64_t key = hash_string(step->convoy->name);
    cl_kernel kernel = table_find(&loader->convoys, key, NULL, NULL);
    if (!kernel)
        table_add(loader->scratch, &loader->convoys, key,
                  kernel = driver_create_kernel(arena, loader->device->cl, program, step->convoy->name));
    return command_create_in_convoy(arena, loader->device, step, kernel);
}

static Command *prepare(Loader *loader, Arena *arena, const Step *step, cl_program program)
{
    Command *command = create_command(loader, arena, step, program);
    if (command->is_too_large) {
        loader->executable->stream->build_failed = true;
        loader->executable->stream->allowed_group = (int)command->local_size;
        fail(arena->trap, FUSECL_UNSUPPORTED,
             "the kernel %s needs work-groups of %d, but the driver allows it %d", step->name,
             step->group_size, (int)command->local_size);
    }
    for (int i = 0; i < step->arguments.count; i++) {
        const Buffer *buffer = step->arguments.at[i].buffer;
        cl_mem weight = buffer->kind == BUFFER_WEIGHT ? weight_of(loader, buffer) : NULL;
        if (!step->arguments.at[i].image)
            command_bind(command, arena->trap, i, weight);
        else if (weight)
            command_bind_image(command, arena, i, weight, buffer_bytes(buffer));
        if (buffer->kind == BUFFER_INPUT || buffer->kind == BUFFER_OUTPUT)
            PUSH(arena, loader->executable->ports,
                 (Port){.command = command, .argument = i, .buffer = buffer});
    }
    if (step->checks)
        command_bind(command, arena->trap, step->arguments.count, loader->executable->alarm->memory);
    return command;
}

static void run_at_load(Loader *loader, const Step *step, cl_program program)
{
    Trap *trap = loader->arena->trap;
    Stream *stream = loader->executable->stream;
    Arena *once = arena_child(loader->scratch);
    stream_run_step(stream, trap, loader->executable->plan, prepare(loader, once, step, program));
    stream_finish(stream, trap);
    arena_free(once);
    for (int i = 0; i < step->arguments.count; i++) {
        Slot *slot = slot_of(loader, step, i);
        if (slot->last_use == step && !slot->resident)
            driver_release(slot->owned);
    }
    advance(loader, 1);
}

static void keep_weights(Loader *loader, const Plan *plan)
{
    for (int i = 0; i < plan->buffers.count; i++) {
        const Buffer *buffer = plan->buffers.at[i];
        const Slot *slot = &loader->slots[i];
        if (!slot->resident)
            driver_release(slot->owned);
        else if (buffer->kind == BUFFER_WEIGHT && slot->owned->memory)
            table_add(loader->arena, &loader->executable->weights, buffer->key, slot->owned->memory);
    }
}

static void withdraw_weights(void *resource)
{
    const Executable *executable = *(Executable **)resource;
    Device *device = executable->stream->device;
    mutex_lock(device->mutex);
    Executable **link = &device->executables;
    while (*link != executable)
        link = &(*link)->next;
    *link = executable->next;
    mutex_unlock(device->mutex);
}

/* This comes last, so that the weights are withdrawn before they are released. */
static void offer_weights(Loader *loader)
{
    *(Executable **)arena_resource(loader->arena, sizeof(Executable *), withdraw_weights) =
        loader->executable;
    loader->executable->next = loader->device->executables;
    loader->device->executables = loader->executable;
}

static void drop_views(void *resource)
{
    pools_drop_views(*(Pools **)resource);
}

Executable *executable_load(Arena *arena, Arena *scratch, Plan *plan, Stream *stream)
{
    Executable *executable = NEW(arena, Executable);
    *executable = (Executable){.plan = plan, .stream = stream, .scratch = arena_child(arena)};
    Loader loader = {.arena = arena,
                     .scratch = scratch,
                     .device = stream->device,
                     .executable = executable,
                     .files = plan->files ? plan->files : stream->files,
                     .piece_bytes = choose_piece_bytes(plan)};
    Arena *locked = arena_child(scratch);
    device_lock(stream->device, locked);
    executable->alarm = alarm_create(arena, plan, stream);
    create_slots(&loader, plan);
    choose_tasks(&loader, plan);
    const cl_program *next_program = build_kernels(&loader);
    choose_berths(&loader, plan);

    for (int t = 0; t < loader.tasks.count; t++) {
        const Step *step = loader.tasks.at[t].step;
        cl_program program = step->call ? NULL : *next_program++;
        if (step->at_load)
            run_at_load(&loader, step, program);
        else
            PUSH(arena, executable->commands, prepare(&loader, arena, step, program));
    }
    note_touched(&loader, loader.piece_bytes);
    keep_weights(&loader, plan);
    /* The views go before the weights, since recordings among them have both as arguments. */
    *(Pools **)arena_resource(arena, sizeof(Pools *), drop_views) = stream->pools;
    offer_weights(&loader);
    arena_free(locked);
    return executable;
}
