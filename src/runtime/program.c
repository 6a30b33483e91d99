#include "runtime/program.h"

#include "base/host.h"

static const char BUILD_OPTIONS[] = "-cl-std=CL1.2 -w";

static const char *build_log(const Device *device, Arena *scratch, cl_program program)
{
    size_t size = 0;
    device->cl->GetProgramBuildInfo(program, device->hardware.id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = NEW_ARRAY(scratch, char, size + 1);
    device->cl->GetProgramBuildInfo(program, device->hardware.id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    return log;
}

static cl_program build(Device *device, Arena *scratch, const char *source)
{
    const Driver *cl = device->cl;
    Owned *attempt = driver_own(scratch, cl);
    cl_int code;
    attempt->program = cl->CreateProgramWithSource(device->context, 1, &source, NULL, &code);
    driver_check(scratch->trap, code, "create a program");

    code = cl->BuildProgram(attempt->program, 1, &device->hardware.id, BUILD_OPTIONS, NULL, NULL);
    if (code == CL_BUILD_PROGRAM_FAILURE) {
        const char *log = build_log(device, scratch, attempt->program);
        host_log(&scratch->host, FUSECL_LOG_ERROR, log);
        fail(scratch->trap, FUSECL_DEVICE_ERROR, "the driver could not compile a generated kernel: %.1500s",
             log);
    }
    driver_check(scratch->trap, code, "build a program");

    Owned *kept = driver_own(&device->arena, cl);
    cl->RetainProgram(attempt->program);
    return kept->program = attempt->program;
}

void program_build(Device *device, Arena *scratch, const Step *const *steps, int count, cl_program *programs)
{
    device_lock(device, scratch);
    Text source = {.arena = scratch};
    Table added = {0};
    for (int i = 0; i < count; i++) {
        uint64_t key = hash_string(steps[i]->name);
        if (!table_find(&device->programs, key, NULL, NULL) && !table_find(&added, key, NULL, NULL)) {
            table_add(scratch, &added, key, (void *)steps[i]);
            text_printf(&source, "%s\n", steps[i]->source);
        }
    }

    cl_program fresh = added.count ? build(device, scratch, text_string(&source)) : NULL;
    for (int i = 0; i < count; i++) {
        uint64_t key = hash_string(steps[i]->name);
        programs[i] = table_find(&device->programs, key, NULL, NULL);
        if (!programs[i])
            table_add(&device->arena, &device->programs, key, programs[i] = fresh);
    }
}
