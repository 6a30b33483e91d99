/* A launch has a table of 64-bit words, in a buffer of its own, since an earlier one may still be running:
 *
 *     a line for the work-items that are done, and one for each core's part of them, all zero
 *     a row for each step: its routine, its work-items, the row's length, its buffers and its sizes
 *
 * A buffer is an offset above the number of one of the kernel's arguments. An activation is given by its
 * pool, since a kernel may not have sub-buffers that overlap, and a weight by its slab. */
#include "runtime/convoy.h"

#include "base/arith.h"

enum {
    LINE = 16, /* words, so that no two counters share a cache line */
    MAX_CORES = 256,
    MAX_STEPS = 4096,
    LONG_WORK = 1 << 24, /* some hundreds of microseconds */
};

Convoy *convoy_create(Arena *arena, const Pools *pools)
{
    int cores = (int)min64(pools->device->hardware.target.compute_units, MAX_CORES);
    return COPY_ARRAY(arena, Convoy, (&(Convoy){.arena = arena, .pools = pools, .cores = cores}), 1);
}

void convoy_disband(Convoy *convoy)
{
    convoy->kernel = NULL;
    convoy->steps = convoy->table.count = convoy->buffer_count = 0;
}

void convoy_depart(Convoy *convoy, cl_command_queue queue, cl_event *event)
{
    if (!convoy->kernel)
        return;
    const Device *device = convoy->pools->device;
    const Driver *cl = device->cl;
    Trap *trap = convoy->arena->trap;
    cl_mem table = device_allocate(device, trap, CL_MEM_READ_WRITE,
                                   convoy->table.count * (int64_t)sizeof(int64_t), convoy->table.at);
    cl_int code = cl->SetKernelArg(convoy->kernel, 0, sizeof table, &table);
    code = code ? code : cl->SetKernelArg(convoy->kernel, 1, sizeof(cl_int), &(cl_int){convoy->steps});
    for (int i = 0; i < CONVOY_BUFFERS && !code; i++)
        code = cl->SetKernelArg(convoy->kernel, (cl_uint)i + 2, sizeof(cl_mem),
                                i < convoy->buffer_count ? &convoy->buffers[i] : NULL);
    code = code ? code
                : cl->EnqueueNDRangeKernel(queue, convoy->kernel, 1, NULL, &(size_t){(size_t)convoy->cores},
                                           &(size_t){1}, 0, NULL, event);
    cl->ReleaseMemObject(table);
    convoy_disband(convoy);
    driver_check(trap, code, "launch a kernel");
}

static void add_word(Convoy *convoy, int64_t word)
{
    PUSH(convoy->arena, convoy->table, word);
}

static void add_buffer(Convoy *convoy, cl_mem memory, int64_t offset)
{
    int position = 0;
    while (position < convoy->buffer_count && convoy->buffers[position] != memory)
        position++;
    convoy->buffers[position] = memory;
    convoy->buffer_count += position == convoy->buffer_count;
    add_word(convoy, offset << 8 | position);
}

static void add_arguments(Convoy *convoy, const Command *command, int64_t items)
{
    const Step *step = command->step;
    for (int i = 0; i < step->arguments.count + step->checks; i++) {
        const Buffer *buffer = i < step->arguments.count ? step->arguments.at[i].buffer : NULL;
        if (buffer && buffer->kind == BUFFER_ACTIVATION && buffer->room)
            add_buffer(convoy, convoy->pools->all.at[buffer->number].owned->memory, buffer->offset);
        else
            add_buffer(convoy, command->sites[i].root, command->sites[i].offset);
    }
    for (int end = 0; step->ranged && end < 2; end++)
        add_word(convoy, end * items);
    for (int i = 0; i < step->sizes.count; i++)
        add_word(convoy, step->sizes.at[i]->present);
}

/* Cores spin while they wait, but not for a launch's last step. */
static bool keeps_cores_waiting(const Convoy *convoy, const Step *step, int64_t items)
{
    return items && items < convoy->cores &&
           ((step->repeat && step->repeat->is_kernel) || step_work(step) > LONG_WORK);
}

void convoy_add(Convoy *convoy, cl_command_queue queue, const Command *command)
{
    const Step *step = command->step;
    if (convoy->kernel != command->kernel || convoy->steps == MAX_STEPS || convoy->is_closed ||
        convoy->buffer_count + step->arguments.count + step->checks > CONVOY_BUFFERS)
        convoy_depart(convoy, queue, NULL);
    while (convoy->table.count < LINE * (convoy->cores + 1))
        add_word(convoy, 0);
    int start = convoy->table.count;
    int64_t items = step_runs(step) ? step->items->present : 0;
    add_word(convoy, step->entry);
    add_word(convoy, items);
    add_word(convoy, 0);
    add_arguments(convoy, command, items);
    convoy->table.at[start + 2] = convoy->table.count - start;
    convoy->kernel = command->kernel;
    convoy->steps++;
    convoy->is_closed = keeps_cores_waiting(convoy, step, items);
}
