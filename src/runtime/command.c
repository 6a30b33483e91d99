#include "runtime/command.h"

#include "base/arith.h"

/* PoCL compiles a kernel again for a launch with this many work-items or more. */
enum { LARGE_GRID = 0xFFFF };

static void set_argument(const Command *command, Trap *trap, int argument, size_t size, const void *value)
{
    driver_check(trap, command->cl->SetKernelArg(command->kernel, (cl_uint)argument, size, value),
                 "set a kernel's argument");
}

/* The ends of a range count as the first two. */
static void set_size(const Command *command, Trap *trap, int position, int64_t size)
{
    if (command->sizes[position] == size)
        return;
    const Step *step = command->step;
    int argument = step->arguments.count + step->checks + position;
    if (step->wide)
        set_argument(command, trap, argument, sizeof(cl_long), &(cl_long){size});
    else
        set_argument(command, trap, argument, sizeof(cl_int), &(cl_int){(cl_int)size});
    command->sizes[position] = size;
}

static void set_sizes(const Command *command, Trap *trap)
{
    const Step *step = command->step;
    for (int i = 0; i < step->sizes.count; i++)
        set_size(command, trap, 2 * step->ranged + i, step->sizes.at[i]->present);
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
    command->local_size = local;
    command->max_items =
        hardware->compiles_for_grids && command->step->ranged ? (LARGE_GRID - 1) / local * local : INT64_MAX;
}

Command *command_create_in_convoy(Arena *arena, const Device *device, const Step *step, cl_kernel kernel)
{
    Command *command = NEW(arena, Command);
    *command = (Command){.step = step,
                         .device = device,
                         .cl = device->cl,
                         .kernel = kernel,
                         .in_convoy = kernel,
                         .buffers = NEW_ARRAY(arena, void *, step->arguments.count + step->checks)};
    if (kernel)
        command->sites = NEW_ARRAY(arena, Site, step->arguments.count + step->checks);
    return command;
}

Command *command_create(Arena *arena, const Device *device, const Step *step, cl_program program)
{
    Command *command = command_create_in_convoy(arena, device, step, NULL);
    if (step->call)
        return command;
    command->kernel = driver_create_kernel(arena, device->cl, program, step->name);
    int size_count = 2 * step->ranged + step->sizes.count;
    command->sizes = NEW_ARRAY(arena, int64_t, size_count);
    for (int i = 0; i < size_count; i++)
        command->sizes[i] = INT64_MIN;
    choose_range(command, arena->trap, &device->hardware);
    return command;
}

void command_bind(Command *command, Trap *trap, int argument, cl_mem memory)
{
    if (!command->step->call && !command->in_convoy)
        set_argument(command, trap, argument, sizeof memory, &memory);
    else if (command->step->call && !buffer_bytes(command->step->arguments.at[argument].buffer))
        memory = NULL;
    command->buffers[argument] = memory;
    if (!command->in_convoy)
        return;
    const Step *step = command->step;
    bool is_weight =
        argument < step->arguments.count && step->arguments.at[argument].buffer->kind == BUFFER_WEIGHT;
    command->sites[argument] =
        is_weight && memory ? site_of(command->device, trap, memory) : (Site){.root = memory};
}

void command_bind_image(Command *command, Arena *arena, int argument, cl_mem memory, int64_t bytes)
{
    const Device *device = command->device;
    Type type = command->step->arguments.at[argument].buffer->type;
    cl_image_format format = {CL_RGBA, type == FUSECL_FLOAT16 ? CL_HALF_FLOAT : CL_FLOAT};
    cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER,
        .image_width = (size_t)min64(bytes / type_bytes(type, 4), device->hardware.target.max_texels)};
    shape.buffer = memory;
    Owned *image = driver_own(arena, device->cl);
    cl_int code;
    image->memory = device->cl->CreateImage(device->context, CL_MEM_READ_ONLY, &format, &shape, NULL, &code);
    driver_check(arena->trap, code, "view a buffer as an image");
    command_bind(command, arena->trap, argument, image->memory);
}

static size_t global_size(const Command *command, int64_t items)
{
    return (size_t)align_up(items, command->local_size);
}

static void launch(const Command *command, Trap *trap, cl_command_queue queue, int64_t items, cl_event *event)
{
    size_t local = (size_t)command->local_size, global = global_size(command, items);
    driver_check(
        trap,
        command->cl->EnqueueNDRangeKernel(queue, command->kernel, 1, NULL, &global, &local, 0, NULL, event),
        "launch a kernel");
}

static void launch_idle(const Command *command, Trap *trap, cl_command_queue queue, int64_t items)
{
    set_size(command, trap, 0, 0);
    if (command->step->ranged)
        set_size(command, trap, 1, 0);
    launch(command, trap, queue, items, NULL);
}

/* PoCL loads a kernel again, and never frees that, whenever a launch is the widest so far. */
static void widen(Command *command, Trap *trap, cl_command_queue queue)
{
    int64_t items = min64(command->step->items->present, command->max_items);
    if (!command->step->ranged || !command->device->hardware.compiles_for_grids || items <= command->widest)
        return;
    if (command->widest)
        launch_idle(command, trap, queue, items = min64(2 * items, command->max_items));
    command->widest = items;
}

/* The work-items of each launch, at the present sizes. Those that are cut for a watchdog are about equal. */
static int64_t items_at_a_time(const Command *command)
{
    const Step *step = command->step;
    if (!step->ranged || !step->watchdog.most_work)
        return command->max_items;
    int64_t items = step->items->present, pieces = min64(ceil_div(step_work(step), step->watchdog.most_work),
                                                         items / step->watchdog.least_items);
    int64_t groups = ceil_div(ceil_div(items, command->local_size), max64(pieces, 1));
    return min64(groups * command->local_size, command->max_items);
}

static void set_range(const Command *command, Trap *trap, int64_t first, int64_t count)
{
    if (!command->step->ranged)
        return;
    set_size(command, trap, 0, first);
    set_size(command, trap, 1, first + count);
}

void command_enqueue(Command *command, Trap *trap, cl_command_queue queue, cl_event *event)
{
    const Step *step = command->step;
    if (step->call) {
        step->call->enqueue(step->call, queue, command->buffers, trap);
        return;
    }
    set_sizes(command, trap);
    widen(command, trap, queue);
    for (int64_t first = 0, most = items_at_a_time(command), count; first < step->items->present;
         first += count) {
        count = min64(step->items->present - first, most);
        if (first && step->watchdog.most_work) /* a driver may hand all that it has to the GPU as one job */
            driver_check(trap, command->cl->Flush(queue), "start the model's work");
        set_range(command, trap, first, count);
        launch(command, trap, queue, count, event);
    }
}

bool command_is_one_launch(const Command *command)
{
    const Step *step = command->step;
    return !step->call && step->items->present > 0 &&
           (command->in_convoy || step->items->present <= items_at_a_time(command));
}

size_t command_prepare(const Command *command, Trap *trap)
{
    set_sizes(command, trap);
    set_range(command, trap, 0, command->step->items->present);
    return global_size(command, command->step->items->present);
}

/* A hand-written kernel has no range, but its first size is the number of its work-items. */
void command_warm(const Command *command, Trap *trap, cl_command_queue queue)
{
    const Step *step = command->step;
    if (step->call || !(step->ranged || step->items->symbolic))
        return;
    set_sizes(command, trap);
    launch_idle(command, trap, queue,
                !step->ranged && command->device->hardware.compiles_for_grids ? LARGE_GRID : 1);
}
