#include "runtime/command.h"

#include "base/arith.h"

static void set_argument(const Command *command, Trap *trap, int argument, size_t size, const void *value)
{
    driver_check(trap, command->cl->SetKernelArg(command->kernel, (cl_uint)argument, size, value),
                 "set a kernel's argument");
}

static void bind_sizes(const Command *command, Trap *trap)
{
    const Step *step = command->step;
    int first = step->arguments.count + step->checks;
    for (int i = 0; i < step->sizes.count; i++) {
        cl_long wide = step->sizes.at[i];
        cl_int narrow = (cl_int)wide;
        if (step->wide)
            set_argument(command, trap, first + i, sizeof wide, &wide);
        else
            set_argument(command, trap, first + i, sizeof narrow, &narrow);
    }
}

static void choose_range(Command *command, Trap *trap, const Hardware *hardware)
{
    size_t limit;
    driver_check(trap,
                 command->cl->GetKernelWorkGroupInfo(command->kernel, hardware->id, CL_KERNEL_WORK_GROUP_SIZE,
                                                     sizeof limit, &limit, NULL),
                 "ask for a kernel's work-group size");
    int64_t allowed = min64((int64_t)limit, hardware->target.max_group_size);
    command->is_too_large = command->step->cooperative && allowed < command->step->group_size;
    int64_t local = max64(1, min64(command->step->group_size, allowed));
    command->local_size = (size_t)local;
    command->global_size = (size_t)(ceil_div(command->step->items, local) * local);
}

Command *command_create(Arena *arena, const Device *device, const Step *step, cl_program program)
{
    Command *command = NEW(arena, Command);
    *command =
        (Command){.step = step, .cl = device->cl, .buffers = NEW_ARRAY(arena, void *, step->arguments.count)};
    if (step->call)
        return command;
    Owned *owned = driver_own(arena, device->cl);
    cl_int code;
    command->kernel = owned->kernel = device->cl->CreateKernel(program, step->name, &code);
    driver_check(arena->trap, code, "create a kernel");
    bind_sizes(command, arena->trap);
    choose_range(command, arena->trap, &device->hardware);
    return command;
}

void command_bind(Command *command, Trap *trap, int argument, cl_mem memory)
{
    if (!command->step->call)
        set_argument(command, trap, argument, sizeof memory, &memory);
    else if (!command->step->arguments.at[argument].buffer->bytes)
        memory = NULL;
    command->buffers[argument] = memory;
}

void command_bind_alarm(const Command *command, Trap *trap, cl_mem alarm)
{
    set_argument(command, trap, command->step->arguments.count, sizeof alarm, &alarm);
}

void command_enqueue(const Command *command, Trap *trap, cl_command_queue queue, cl_event *event)
{
    const Call *call = command->step->call;
    if (call)
        call->enqueue(call, queue, command->buffers, trap);
    else if (command->global_size)
        driver_check(trap,
                     command->cl->EnqueueNDRangeKernel(queue, command->kernel, 1, NULL, &command->global_size,
                                                       &command->local_size, 0, NULL, event),
                     "launch a kernel");
}
