#include "runtime/program.h"

#include "base/host.h"
#include "runtime/binaries.h"
#include "runtime/catalogue.h"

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

/* ---- Building ---- */

static const char *build_log(const Device *device, Arena *scratch, cl_program program)
{
    size_t size = 0;
    device->cl->GetProgramBuildInfo(program, device->hardware.id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = NEW_ARRAY(scratch, char, size + 1);
    device->cl->GetProgramBuildInfo(program, device->hardware.id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    return log;
}

/* These two give a program that lasts as long as `scratch`. */
static cl_program build_from_source(Stream *stream, Arena *scratch, const char *source, const char *options)
{
    const Device *device = stream->device;
    const Driver *cl = device->cl;
    Owned *attempt = driver_own(scratch, cl);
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
    return attempt->program;
}

/* NULL if the driver refuses it. */
static cl_program build_from_binary(const Device *device, Arena *scratch, Binary binary, const char *options)
{
    const Driver *cl = device->cl;
    Owned *attempt = driver_own(scratch, cl);
    cl_int code;
    attempt->program = cl->CreateProgramWithBinary(device->context, 1, &device->hardware.id, &binary.size,
                                                   &binary.bytes, NULL, &code);
    if (!code)
        code = cl->BuildProgram(attempt->program, 1, &device->hardware.id, options, NULL, NULL);
    return code ? NULL : attempt->program;
}

static cl_program keep(Device *device, cl_program program)
{
    Owned *kept = driver_own(&device->arena, device->cl);
    device->cl->RetainProgram(kept->program = program);
    return program;
}

/* ---- Through the cache ---- */

/* NULL if the cache has nothing of use. */
static cl_program load(Device *device, Arena *scratch, CacheKey key, unsigned needs)
{
    cl_program program = table_find(&device->loaded, key.words[0], NULL, NULL);
    if (program)
        return program;
    Binary binary;
    binary.bytes = cache_read(&device->cache, scratch, key, &binary.size);
    if (!binary.bytes || (device->hardware.saving == SAVE_AFTER_LAUNCH && binary_is_bitcode(binary)))
        return NULL;
    program =
        build_from_binary(device, scratch, binary, program_options(scratch, &device->hardware.target, needs));
    if (program)
        table_add(&device->arena, &device->loaded, key.words[0], keep(device, program));
    return program;
}

static cl_program build_and_save(Stream *stream, Arena *scratch, const char *source, const char *options,
                                 CacheKey key)
{
    Device *device = stream->device;
    if (device->hardware.saving == SAVE_BITCODE) {
        Binary bitcode = binary_compile_bitcode(device, scratch, source, options);
        cl_program program = bitcode.size ? build_from_binary(device, scratch, bitcode, options) : NULL;
        if (program) {
            cache_write(&device->cache, scratch, key, bitcode.bytes, bitcode.size);
            return keep(device, program);
        }
    }
    cl_program program = keep(device, build_from_source(stream, scratch, source, options));
    if (device->hardware.saving == SAVE_AT_ONCE)
        binary_save(device, scratch, program, key);
    if (device->hardware.saving == SAVE_AFTER_LAUNCH)
        device->unsaved = COPY_ARRAY(&device->arena, Unsaved, (&(Unsaved){program, key, device->unsaved}), 1);
    return program;
}

/* ---- Kernels into programs ---- */

/* The kernels that are to share a new program. */
typedef struct Batch {
    Text source;
    unsigned needs;
    Catalogue listings;
} Batch;

static cl_program build_batch(Stream *stream, Arena *scratch, Batch *batch)
{
    Device *device = stream->device;
    const char *source = text_string(&batch->source);
    const char *options = program_options(scratch, &device->hardware.target, batch->needs);
    CacheKey key = cache_key(device_cache_key(device, options), source);
    cl_program program = load(device, scratch, key, batch->needs);
    if (program)
        return program;
    if (stream->is_trial || !cache_exists(&device->cache))
        return keep(device, build_from_source(stream, scratch, source, options));

    for (int i = 0; i < batch->listings.count; i++)
        batch->listings.at[i] = (Listing){batch->listings.at[i].kernel, key, batch->needs};
    catalogue_add(device, scratch, batch->listings);
    return build_and_save(stream, scratch, source, options, key);
}

/* Takes the kernel from a program in the cache, or else adds it to the batch. */
static void find_or_add(Device *device, Arena *scratch, Catalogue catalogue, const Step *step, Batch *batch)
{
    uint64_t kernel = hash_mix(hash_string(step->source),
                               hash_string(program_options(scratch, &device->hardware.target, step->needs)));
    if (catalogue_find(batch->listings, kernel))
        return;
    const Listing *listing = catalogue_find(catalogue, kernel);
    cl_program program = listing ? load(device, scratch, listing->program, (unsigned)listing->needs) : NULL;
    if (program) {
        table_add(&device->arena, &device->programs, hash_string(step->name), program);
        return;
    }
    text_printf(&batch->source, "%s\n", step->source);
    batch->needs |= step->needs;
    PUSH(scratch, batch->listings, (Listing){.kernel = kernel});
}

static cl_program program_of(const Device *device, const Step *step)
{
    return table_find(&device->programs, hash_string(step->name), NULL, NULL);
}

int program_build(Stream *stream, Arena *scratch, const Step *const *steps, int count, cl_program *programs)
{
    Device *device = stream->device;
    int taken = 0;
    while (taken < count && program_of(device, steps[taken]))
        taken++;
    Catalogue catalogue = taken < count ? catalogue_read(device, scratch) : (Catalogue){0};
    Batch batch = {.source.arena = scratch};
    for (; taken < count && batch.listings.count < MAX_KERNELS; taken++)
        if (!program_of(device, steps[taken]))
            find_or_add(device, scratch, catalogue, steps[taken], &batch);

    cl_program fresh = batch.listings.count ? build_batch(stream, scratch, &batch) : NULL;
    for (int i = 0; i < taken; i++) {
        programs[i] = program_of(device, steps[i]);
        if (!programs[i])
            table_add(&device->arena, &device->programs, hash_string(steps[i]->name), programs[i] = fresh);
    }
    return taken;
}
