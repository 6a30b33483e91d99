#include "runtime/ceilings.h"

#include "base/arith.h"
#include "kernels.h"
#include "runtime/program.h"
#include "runtime/stream.h"

#include <math.h>

enum { CHAINS = 12, MAX_ROUNDS = 1 << 20, MEMORY_BYTES = 256 << 20, REPEATS = 8 };
static const double LONG_ENOUGH_SECONDS = 0.005; /* and short enough for a phone's watchdog */

typedef struct Meter {
    Arena *arena;
    Stream stream;
    cl_program program;
    cl_mem memory;
    int group_size;
} Meter;

static double least_seconds(Meter *meter, const char *name, int64_t items, int64_t size, int repeats)
{
    Trap *trap = meter->arena->trap;
    Exprs x = {.arena = meter->arena};
    Step step = {
        .name = name, .items = expr_int(&x, items), .group_size = meter->group_size, .arguments.count = 1};
    PUSH(meter->arena, step.sizes, expr_int(&x, size));
    Command *command = command_create(meter->arena, meter->stream.device, &step, meter->program);
    command_bind(command, trap, 0, meter->memory);
    double least = INFINITY;
    for (int i = 0; i < repeats; i++) {
        uint64_t start, end;
        stream_launch(&meter->stream, trap, command);
        stream_finish(&meter->stream, trap);
        stream_read_span(&meter->stream, trap, meter->stream.timeline->spans.count - 1, &start, &end);
        least = fmin(least, 1e-9 * (double)(end > start ? end - start : 1));
    }
    return least;
}

static cl_program build(Device *device, Arena *scratch, int lanes)
{
    const Step *step =
        &(Step){.name = "arithmetic_ceiling",
                .source = arena_printf(scratch,
                                       "#define V float%d\n#define as_V as_float%d\n#define as_U as_uint%d\n"
                                       "#define ATTRIBUTES %s\n%s",
                                       lanes, lanes, lanes,
                                       lanes == 16 ? "__attribute__((min_vector_width(512)))" : "",
                                       kernel_source_ceilings)};
    cl_program program;
    Arena *locked = arena_child(scratch);
    device_lock(device, locked);
    program_build(&(Stream){.device = device}, locked, &step, 1, &program);
    arena_free(locked);
    return program;
}

void ceilings_measure(Device *device, Arena *scratch, double *flops_per_second, double *bytes_per_second)
{
    const Target *target = &device->hardware.target;
    bool is_gpu = device->hardware.info.is_gpu;
    int lanes = is_gpu || target->vector_width < 8 ? 4 : target->vector_width < 16 ? 8 : 16;
    int64_t vector_bytes = lanes * (int64_t)sizeof(float), bytes = MEMORY_BYTES;
    while (bytes > target->max_allocation || (uint64_t)bytes > device->hardware.info.memory_bytes / 8)
        bytes /= 2;

    Owned *owned = driver_own(scratch, device->cl);
    owned->memory = device_allocate(device, scratch->trap, CL_MEM_READ_WRITE, bytes, NULL);
    Meter meter = {.arena = scratch,
                   .stream = {.device = device,
                              .queue = device_queue(device, scratch, CL_QUEUE_PROFILING_ENABLE),
                              .timeline = &(Timeline){.arena = scratch}},
                   .program = build(device, scratch, lanes),
                   .memory = owned->memory,
                   .group_size = 1};
    while (is_gpu && meter.group_size < 64 && 2 * meter.group_size <= device->hardware.target.max_group_size)
        meter.group_size *= 2;

    int64_t items = min64(target->compute_units * (is_gpu ? 4096LL : 64), bytes / vector_bytes), rounds = 16;
    while (rounds < MAX_ROUNDS &&
           least_seconds(&meter, "arithmetic_ceiling", items, rounds, 2) < LONG_ENOUGH_SECONDS)
        rounds *= 2;
    *flops_per_second = 2.0 * CHAINS * lanes * (double)(items * rounds) /
                        least_seconds(&meter, "arithmetic_ceiling", items, rounds, REPEATS);

    /* A GPU wants neighbouring work-items on neighbouring vectors, and a CPU wants long runs. */
    int64_t run = is_gpu ? 1 : 4096;
    *bytes_per_second = 2.0 * (double)bytes /
                        least_seconds(&meter, "memory_ceiling", bytes / vector_bytes / run, run, REPEATS);
}
