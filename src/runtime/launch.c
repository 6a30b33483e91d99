#include "runtime/launch.h"

#include "base/arith.h"

static void set_argument(const Launch *launch, Trap *trap, int argument, size_t size, const void *value)
{
    driver_check(trap, launch->cl->SetKernelArg(launch->kernel, (cl_uint)argument, size, value),
                 "set a kernel's argument");
}

static void bind_sizes(const Launch *launch, Trap *trap)
{
    const Step *step = launch->step;
    for (int i = 0; i < step->sizes.count; i++) {
        cl_long wide = step->sizes.at[i];
        cl_int narrow = (cl_int)wide;
        if (step->wide)
            set_argument(launch, trap, step->arguments.count + i, sizeof wide, &wide);
        else
            set_argument(launch, trap, step->arguments.count + i, sizeof narrow, &narrow);
    }
}

static void choose_range(Launch *launch, Trap *trap, const Hardware *hardware)
{
    size_t limit;
    driver_check(trap,
                 launch->cl->GetKernelWorkGroupInfo(launch->kernel, hardware->id, CL_KERNEL_WORK_GROUP_SIZE,
                                                    sizeof limit, &limit, NULL),
                 "ask for a kernel's work-group size");
    int64_t allowed = min64((int64_t)limit, hardware->target.max_group_size);
    launch->is_too_large = launch->step->cooperative && allowed < launch->step->group_size;
    int64_t local = max64(1, min64(launch->step->group_size, allowed));
    launch->local_size = (size_t)local;
    launch->global_size = (size_t)(ceil_div(launch->step->items, local) * local);
}

Launch *launch_create(Arena *arena, const Device *device, const Step *step, cl_program program)
{
    Launch *launch = NEW(arena, Launch);
    *launch =
        (Launch){.step = step, .cl = device->cl, .buffers = NEW_ARRAY(arena, void *, step->arguments.count)};
    if (step->call)
        return launch;
    Owned *owned = driver_own(arena, device->cl);
    cl_int code;
    launch->kernel = owned->kernel = device->cl->CreateKernel(program, step->name, &code);
    driver_check(arena->trap, code, "create a kernel");
    bind_sizes(launch, arena->trap);
    choose_range(launch, arena->trap, &device->hardware);
    return launch;
}

void launch_bind(Launch *launch, Trap *trap, int argument, cl_mem memory)
{
    if (!launch->step->call)
        set_argument(launch, trap, argument, sizeof memory, &memory);
    else if (!launch->step->arguments.at[argument].buffer->bytes)
        memory = NULL;
    launch->buffers[argument] = memory;
}

void launch_enqueue(const Launch *launch, Trap *trap, cl_command_queue queue, cl_event *event)
{
    const Call *call = launch->step->call;
    if (call)
        call->enqueue(call, queue, launch->buffers, trap);
    else if (launch->global_size)
        driver_check(trap,
                     launch->cl->EnqueueNDRangeKernel(queue, launch->kernel, 1, NULL, &launch->global_size,
                                                      &launch->local_size, 0, NULL, event),
                     "launch a kernel");
}
