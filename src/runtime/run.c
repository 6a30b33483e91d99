#include "runtime/executable.h"
#include "runtime/program.h"

static void prepare_output(const Executable *executable, Trap *trap, Tensor *tensor, const Buffer *buffer)
{
    int64_t dims[MAX_RANK];
    for (int axis = 0; axis < buffer->shape.rank; axis++)
        dims[axis] = buffer->shape.dims[axis]->value;
    tensor_unmap(tensor, trap, executable->queue);
    tensor_reshape(tensor, trap, buffer->type, buffer->shape.rank, dims, NULL);
}

static void connect(const Executable *executable, Trap *trap, Port *port, Tensor *tensor)
{
    /* Kernels may read memory that the host has mapped only for reading. */
    if (tensor->access == ACCESS_WRITE)
        tensor_unmap(tensor, trap, executable->queue);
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

    for (int i = 0; i < executable->launches.count; i++)
        launch_enqueue(executable->launches.at[i], trap, executable->queue);

    /* What the host read last time it will probably read again. Mapping that now saves it a second wait. */
    for (int k = 0; k < plan->outputs.count; k++) {
        if (outputs[k]->host_reads)
            tensor_map(outputs[k], trap, executable->queue, ACCESS_READ, false);
        outputs[k]->host_reads = false;
    }
    driver_check(trap, executable->device->cl->Finish(executable->queue), "run the model");
    /* An application may be killed before it closes the device, so only a slow driver waits until then. */
    if (!executable->has_run && !executable->device->hardware.has_slow_binaries)
        program_save_all(executable->device);
    executable->has_run = true;
}
