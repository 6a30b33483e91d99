#include "runtime/executable.h"

static void prepare_output(const Executable *executable, Trap *trap, Tensor *tensor, const Buffer *buffer)
{
    int64_t dims[MAX_RANK];
    for (int axis = 0; axis < buffer->shape.rank; axis++)
        dims[axis] = buffer->shape.dims[axis]->value;
    tensor_unmap(tensor, trap, executable->stream->queue);
    tensor_set_outcome(tensor, NULL);
    tensor_reshape(tensor, trap, buffer->type, buffer->shape.rank, dims, NULL);
}

static void connect(const Executable *executable, Trap *trap, Port *port, Tensor *tensor)
{
    /* Kernels may read memory that the host has mapped only for reading. */
    if (tensor->access == ACCESS_WRITE)
        tensor_unmap(tensor, trap, executable->stream->queue);
    if (port->bound != tensor->allocation)
        command_bind(port->command, trap, port->argument, tensor->memory);
    port->bound = tensor->allocation;
}

/* Some drivers, and CLBlast, do most of their compiling at a kernel's first launch. */
static void run_first(Executable *executable, Trap *trap)
{
    Stream *stream = executable->stream;
    for (int i = 0; i < executable->commands.count; i++) {
        stream_run_step(executable->stream, trap, executable->plan, executable->commands.at[i]);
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
    for (int k = 0; k < plan->outputs.count; k++)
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
    for (int i = 0; i < executable->commands.count; i++)
        stream_run_step(executable->stream, trap, executable->plan, executable->commands.at[i]);
}
