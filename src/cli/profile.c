/* bench --profile and --trace: where a run's time goes. */
#include "cli.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PROFILED_RUNS = 100, MAX_SHOWN_OPS = 6 };

static const fusecl_plan *profile_run(Job *job)
{
    const fusecl_plan *plan;
    fusecl_error error;
    fusecl_status status;
    do
        status = fusecl_session_profile(job->session, job->inputs, job->input_count, job->outputs,
                                        job->output_count, &plan, &error);
    while (inputs_retreat(job, status));
    check(status, job->options->model, &error);
    return plan;
}

Profile profile_take(Job *job)
{
    Profile profile = {0};
    fusecl_error error;
    if (job->options->profile)
        check(
            fusecl_device_measure(job->device, &profile.flops_per_second, &profile.bytes_per_second, &error),
            NULL, &error);

    size_t runs = job->options->runs < MAX_PROFILED_RUNS ? (size_t)job->options->runs : MAX_PROFILED_RUNS;
    size_t steps = profile_run(job)->step_count;
    double *times = allocate(steps * runs, sizeof *times);
    for (size_t run = 0; run < runs; run++) {
        profile.plan = profile_run(job);
        if (profile.plan->step_count != steps)
            die("the model's steps change from run to run, so they cannot be profiled");
        for (size_t i = 0; i < steps; i++)
            times[i * runs + run] = profile.plan->steps[i]->time_ms;
    }
    profile.step_ms = allocate(steps, sizeof *profile.step_ms);
    for (size_t i = 0; i < steps; i++)
        profile.step_ms[i] = sort_for_median(times + i * runs, runs);
    free(times);
    return profile;
}

/* In thousands of millions a second. */
static double rate(uint64_t amount, double ms)
{
    return ms > 0 ? 1e-6 * (double)amount / ms : 0;
}

/* ---- The table ---- */

static void print_row(const Profile *profile, double ms, double total_ms, uint64_t flops, uint64_t bytes)
{
    double gflops = rate(flops, ms), gbytes = rate(bytes, ms);
    printf("%9.3f %5.1f%% %8.1f %4.0f%% %7.1f %4.0f%%  ", ms, total_ms > 0 ? 100 * ms / total_ms : 0, gflops,
           1e11 * gflops / profile->flops_per_second, gbytes, 1e11 * gbytes / profile->bytes_per_second);
}

static void print_work(const fusecl_step *step)
{
    for (size_t i = 0; i < step->node_count && i < MAX_SHOWN_OPS; i++) {
        text_print(stdout, step->nodes[i]->op);
        putchar(' ');
    }
    if (step->node_count > MAX_SHOWN_OPS)
        printf("and %zu more ", step->node_count - MAX_SHOWN_OPS);
    if (step->backend)
        printf("by %s ", step->backend);
    size_t written = 0;
    while (written < step->value_count && !step->values[written]->written)
        written++;
    printf("-> %s\n", written < step->value_count ? step->values[written]->shape : "nothing");
}

void profile_print(const Profile *profile)
{
    const fusecl_plan *plan = profile->plan;
    double total_ms = 0;
    uint64_t flops = 0, bytes = 0;
    for (size_t i = 0; i < plan->step_count; i++) {
        total_ms += profile->step_ms[i];
        flops += plan->steps[i]->flops;
        bytes += plan->steps[i]->bytes_moved;
    }
    printf("ceilings      %.0f GFLOP/s, %.1f GB/s\n\n", 1e-9 * profile->flops_per_second,
           1e-9 * profile->bytes_per_second);
    puts("step       ms  share        GFLOP/s          GB/s  operators");
    for (size_t i = 0; i < plan->step_count; i++) {
        printf("%4zu", i);
        print_row(profile, profile->step_ms[i], total_ms, plan->steps[i]->flops, plan->steps[i]->bytes_moved);
        print_work(plan->steps[i]);
    }
    fputs(" all", stdout);
    print_row(profile, total_ms, total_ms, flops, bytes);
    puts("(without the gaps between steps)");
}

/* ---- JSON ---- */

static void add_rates(cJSON *json, const fusecl_step *step, double ms)
{
    cJSON_AddNumberToObject(json, "gflop_per_s", rate(step->flops, ms));
    cJSON_AddNumberToObject(json, "gb_per_s", rate(step->bytes_moved, ms));
}

void profile_add_json(const Profile *profile, cJSON *json)
{
    cJSON *ceilings = cJSON_AddObjectToObject(json, "ceilings"),
          *steps = cJSON_AddArrayToObject(json, "steps");
    cJSON_AddNumberToObject(ceilings, "gflop_per_s", 1e-9 * profile->flops_per_second);
    cJSON_AddNumberToObject(ceilings, "gb_per_s", 1e-9 * profile->bytes_per_second);
    for (size_t i = 0; i < profile->plan->step_count; i++) {
        cJSON *step = step_json(profile->plan->steps[i]);
        cJSON_AddNumberToObject(step, "median_ms", profile->step_ms[i]);
        add_rates(step, profile->plan->steps[i], profile->step_ms[i]);
        cJSON_AddItemToArray(steps, step);
    }
}

/* A complete event of the Trace Event Format. Its times are whole nanoseconds, so that neighbours never seem
 * to overlap. */
static cJSON *trace_event(const fusecl_step *step)
{
    cJSON *event = cJSON_CreateObject(), *details = step_json(step);
    cJSON_AddItemToObject(event, "name", json_string(step->node_count ? step->nodes[0]->name : "copy"));
    cJSON_AddStringToObject(event, "cat", step->kind);
    cJSON_AddStringToObject(event, "ph", "X");
    cJSON_AddNumberToObject(event, "ts", round(1e6 * step->start_ms) / 1e3);
    cJSON_AddNumberToObject(event, "dur", round(1e6 * step->time_ms) / 1e3);
    cJSON_AddNumberToObject(event, "pid", 1);
    cJSON_AddNumberToObject(event, "tid", 1);
    cJSON_DeleteItemFromObject(details, "source");
    add_rates(details, step, step->time_ms);
    cJSON_AddItemToObject(event, "args", details);
    return event;
}

void profile_write_trace(const Profile *profile, const char *path)
{
    cJSON *json = cJSON_CreateObject(), *events = cJSON_AddArrayToObject(json, "traceEvents");
    for (size_t i = 0; i < profile->plan->step_count; i++)
        cJSON_AddItemToArray(events, trace_event(profile->plan->steps[i]));
    FILE *file = output_open(path);
    json_write(file, json);
    output_close(file, path);
    output_publish();
}
