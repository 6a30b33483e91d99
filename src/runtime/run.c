#include "ir/memory.h"
#include "runtime/repeat.h"
#include "runtime/replay.h"

void tensor_take_label(Tensor *tensor, Trap *trap, Type type, const Shape *shape)
{
    int64_t dims[MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++)
        dims[axis] = shape->dims[axis]->present;
    tensor_label(tensor, trap, type, shape->rank, dims);
}

static void prepare_output(const Executable *executable, Trap *trap, Tensor *tensor, const Buffer *buffer)
{
    tensor_unmap(tensor, trap, executable->stream->queue);
    tensor_set_outcome(tensor, NULL);
    tensor_reserve(tensor, trap, buffer_bytes(buffer));
    tensor_take_label(tensor, trap, buffer->type, &buffer->shape);
}

static void connect(const Executable *executable, Trap *trap, Port *port, Tensor *tensor)
{
    /* Kernels may read memory that the host has mapped only for reading. */
    if (tensor->access == ACCESS_WRITE)
        tensor_unmap(tensor, trap, executable->stream->queue);
    if (port->buffer->kind == BUFFER_INPUT && !tensor_is_dense(tensor))
        tensor_gather(tensor, trap, executable->stream->queue);
    if (port->bound != tensor->allocation)
        command_bind(port->command, trap, port->argument, tensor->memory);
    port->bound = tensor->allocation;
}

static void bind_activations(Executable *executable, Trap *trap)
{
    const Plan *plan = executable->plan;
    Pools *pools = executable->stream->pools;
    if (executable->epoch == pools->epoch)
        pools_drop_views(pools);
    pools_reserve(pools, plan);
    cl_mem *views = NEW_ARRAY(executable->scratch, cl_mem, plan->buffers.count);
    for (int c = 0; c < executable->commands.count; c++) {
        Command *command = executable->commands.at[c];
        for (int i = 0; i < command->step->arguments.count; i++) {
            const Buffer *buffer = command->step->arguments.at[i].buffer;
            cl_mem *view = &views[buffer->id];
            if (buffer->kind != BUFFER_ACTIVATION)
                continue;
            if (command->step->arguments.at[i].image)
                command_bind_image(command, pools->views, i, pools->all.at[buffer->number].owned->memory,
                                   buffer->room);
            else
                command_bind(command, trap, i, *view = *view ? *view : pools_view(pools, buffer));
        }
    }
    executable->epoch = pools->epoch;
    executable->placements = plan->placements;
}

static void follow_sizes(Executable *executable, Trap *trap)
{
    Plan *plan = executable->plan;
    arena_free(executable->scratch);
    if (executable->version != plan->sizes->version || !plan->is_placed) {
        plan_make_room(plan, executable->scratch);
        alarm_describe(executable->alarm, executable->scratch, plan);
        executable->version = plan->sizes->version;
    }
    if (executable->epoch != executable->stream->pools->epoch || executable->placements != plan->placements)
        bind_activations(executable, trap);
    arena_free(executable->scratch);
}

/* Some drivers, and CLBlast, do most of their compiling at a kernel's first launch. */
static void run_first(Executable *executable, Trap *trap)
{
    Stream *stream = executable->stream;
    for (int i = 0, next = 0; i < executable->commands.count; i++) {
        const Command *command = executable->commands.at[i];
        const Step *step = command->step;
        if (!step_runs(step) || !command_is_one_launch(command) || !step->ranged || step->repeat)
            stream_warm(stream, trap, command);
        if (i == next)
            next = repeat_run(executable, trap, i);
        if (stream->progress)
            stream_finish(stream, trap);
        stream_report(stream, trap, (double)(executable->work_done + i + 1) / executable->work);
    }
    stream_finish(stream, trap);
    device_save_programs(stream->device);
    executable->has_run = true;
}

void executable_run(Executable *executable, Trap *trap, Tensor *const *inputs, Tensor *const *outputs)
{
    const Plan *plan = executable->plan;
    follow_sizes(executable, trap);
    for (int k = 0; k < plan->outputs.count; k++)
        if (!plan->outputs.at[k]->growth)
            prepare_output(executable, trap, outputs[k], plan->outputs.at[k]);
    for (int i = 0; i < executable->ports.count; i++) {
        Port *port = &executable->ports.at[i];
        connect(executable, trap, port,
                (port->buffer->kind == BUFFER_INPUT ? inputs : outputs)[port->buffer->number]);
    }

    alarm_arm(executable->alarm, trap);
    if (!executable->has_run) {
        run_first(executable, trap);
        return;
    }
    replay_prepare(executable);
    for (int i = 0, next; i < executable->commands.count; i = next) {
        next = replay_run(executable, trap, i);
        next = next > i ? next : repeat_run(executable, trap, i);
    }
    stream_depart(executable->stream);
}
