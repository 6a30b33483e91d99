#include "runtime/executable.h"
#include "runtime/program.h"

static void prepare_output(const Executable *executable, Trap *trap, Tensor *tensor, const Buffer *buffer)
{
    int64_t dims[MAX_RANK];
    for (int axis = 0; axis < buffer->shape.rank; axis++)
        dims[axis] = buffer->shape.dims[axis]->value;
    tensor_unmap(tensor, trap, executable->stream->queue);
    tensor_reshape(tensor, trap, buffer->type, buffer->shape.rank, dims, NULL);
}

static void connect(const Executable *executable, Trap *trap, Port *port, Tensor *tensor)
{
    /* Kernels may read memory that the host has mapped only for reading. */
    if (tensor->access == ACCESS_WRITE)
        tensor_unmap(tensor, trap, executable->stream->queue);
    if (port->bound != tensor->allocation)
        launch_bind(port->launch, trap, port->argument, tensor->memory);
    port->bound = tensor->allocation;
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

    Stream *stream = executable->stream;
    for (int i = 0; i < executable->launches.count; i++)
        stream_launch(stream, trap, executable->launches.at[i]);
    if (executable->has_run)
        return;

    /* An application may be killed before it closes the device, so only a slow driver waits until then. */
    stream_finish(stream, trap);
    if (!stream->device->hardware.has_slow_binaries)
        program_save_all(stream->device);
    executable->has_run = true;
}
