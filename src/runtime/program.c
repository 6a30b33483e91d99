#include "runtime/program.h"

#include "base/host.h"
#include "runtime/binaries.h"

enum { MAX_KERNELS = 24 };

const char *program_options(Arena *arena, const Target *target, unsigned needs)
{
    bool is_exact = needs & NEEDS_EXACT_DIVISION && target->has_exact_division;
    return arena_printf(arena, "-cl-std=CL%s -w%s",
                        !(needs & NEEDS_SUB_GROUPS)       ? "1.2"
                        : target->sub_group_language == 2 ? "2.0"
                                                          : "3.0",
                        is_exact ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
}

static const char *build_log(const Device *device, Arena *scratch, cl_program program)
{
    size_t size = 0;
    device->cl->GetProgramBuildInfo(program, device->hardware.id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = NEW_ARRAY(scratch, char, size + 1);
    device->cl->GetProgramBuildInfo(program, device->hardware.id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    return log;
}

static void build_from_source(Stream *stream, Arena *scratch, const char *source, const char *options,
                              Owned *attempt)
{
    const Device *device = stream->device;
    const Driver *cl = device->cl;
    cl_int code;
    attempt->program = cl->CreateProgramWithSource(device->context, 1, &source, NULL, &code);
    driver_check(scratch->trap, code, "create a program");

    code = cl->BuildProgram(attempt->program, 1, &device->hardware.id, options, NULL, NULL);
    if (code == CL_BUILD_PROGRAM_FAILURE) {
        const char *log = build_log(device, scratch, attempt->program);
        host_log(&scratch->host, FUSECL_LOG_ERROR, log);
        stream->build_failed = true;
        fail(scratch->trap, FUSECL_DEVICE_ERROR, "the driver could not compile a generated kernel: %.1500s",
             log);
    }
    driver_check(scratch->trap, code, "build a program");
}

static bool build_from_binary(const Device *device, const unsigned char *binary, size_t size,
                              const char *options, Owned *attempt)
{
    const Driver *cl = device->cl;
    cl_int code;
    attempt->program =
        cl->CreateProgramWithBinary(device->context, 1, &device->hardware.id, &size, &binary, NULL, &code);
    if (!code)
        code = cl->BuildProgram(attempt->program, 1, &device->hardware.id, options, NULL, NULL);
    if (code)
        driver_release(attempt);
    return !code;
}

static cl_program build(Stream *stream, Arena *scratch, const char *source, const char *options)
{
    Device *device = stream->device;
    CacheKey key = cache_key(device_cache_key(device, options), source);
    size_t size;
    const void *binary = cache_read(&device->cache, scratch, key, &size);
    Owned *attempt = driver_own(scratch, device->cl);
    bool was_cached = binary && build_from_binary(device, binary, size, options, attempt);
    if (!was_cached)
        build_from_source(stream, scratch, source, options, attempt);

    Owned *kept = driver_own(&device->arena, device->cl);
    device->cl->RetainProgram(kept->program = attempt->program);
    if (!was_cached && !stream->is_trial && cache_exists(&device->cache))
        device->unsaved =
            COPY_ARRAY(&device->arena, Unsaved, (&(Unsaved){kept->program, key, device->unsaved}), 1);
    return kept->program;
}

int program_build(Stream *stream, Arena *scratch, const Step *const *steps, int count, cl_program *programs)
{
    Device *device = stream->device;
    Text source = {.arena = scratch};
    Table added = {0};
    int taken = 0;
    unsigned needs = 0;
    for (; taken < count && added.count < MAX_KERNELS; taken++) {
        uint64_t key = hash_string(steps[taken]->name);
        if (!table_find(&device->programs, key, NULL, NULL) && !table_find(&added, key, NULL, NULL)) {
            table_add(scratch, &added, key, (void *)steps[taken]);
            needs |= steps[taken]->needs;
            text_printf(&source, "%s\n", steps[taken]->source);
        }
    }

    cl_program fresh = added.count ? build(stream, scratch, text_string(&source),
                                           program_options(scratch, &device->hardware.target, needs))
                                   : NULL;
    for (int i = 0; i < taken; i++) {
        uint64_t key = hash_string(steps[i]->name);
        programs[i] = table_find(&device->programs, key, NULL, NULL);
        if (!programs[i])
            table_add(&device->arena, &device->programs, key, programs[i] = fresh);
    }
    return taken;
}
