#include "cli.h"

#include <stdlib.h>
#include <string.h>

enum { WARM_UP_RUNS = 2 };

/* From inputs that the host has written to outputs that it can read. */
static double time_run(Job *job)
{
    double start = now_ms();
    job_run(job);
    for (size_t i = 0; i < job->output_count; i++) {
        const void *data;
        fusecl_error error;
        check(fusecl_tensor_read(job->outputs[i], &data, &error), job->options->model, &error);
    }
    return now_ms() - start;
}

/* Hands an input to the host and back, as each new frame would, so that the next run pays for its transfer.
 */
static void rewrite(fusecl_tensor *tensor)
{
    size_t bytes = tensor ? fusecl_tensor_get_info(tensor)->bytes : 0;
    if (!bytes)
        return;
    const void *old;
    void *fresh;
    fusecl_error error;
    check(fusecl_tensor_read(tensor, &old, &error), NULL, &error);
    void *copy = memcpy(allocate(bytes, 1), old, bytes);
    check(fusecl_tensor_write(tensor, &fresh, &error), NULL, &error);
    memcpy(fresh, copy, bytes);
    free(copy);
}

void command_bench(const Options *options)
{
    Job job = job_open(options);
    inputs_draw(&job);
    const fusecl_device_info *device = fusecl_device_get_info(job.device);
    double first_result = job.load_ms + time_run(&job);
    for (int run = 0; run < WARM_UP_RUNS; run++)
        time_run(&job);

    int runs = options->runs;
    double *times = allocate((size_t)runs, sizeof *times);
    for (int run = 0; run < runs; run++) {
        /* A CPU device works in the host's own memory, and has nothing to transfer. */
        for (size_t i = 0; device->is_gpu && i < job.input_count; i++)
            rewrite(job.inputs[i]);
        times[run] = time_run(&job);
    }
    double median = sort_for_median(times, (size_t)runs);
    Profile profile = options->profile || options->trace ? profile_take(&job) : (Profile){0};
    if (options->trace)
        profile_write_trace(&profile, options->trace);

    if (options->json) {
        cJSON *json = cJSON_CreateObject();
        cJSON_AddItemToObject(json, "device", json_string(device->name));
        cJSON_AddNumberToObject(json, "runs", runs);
        cJSON_AddNumberToObject(json, "median_ms", median);
        cJSON_AddNumberToObject(json, "min_ms", times[0]);
        cJSON_AddNumberToObject(json, "max_ms", times[runs - 1]);
        cJSON_AddNumberToObject(json, "first_result_ms", first_result);
        if (options->profile)
            profile_add_json(&profile, json);
        json_print(json);
    } else {
        printf("device        %s\nfirst result  %.1f ms\n", device->name, first_result);
        printf("median        %.3f ms (%.3f to %.3f, in %d runs)\n", median, times[0], times[runs - 1], runs);
        if (options->profile)
            profile_print(&profile);
    }
    free(profile.step_ms);
    free(times);
    job_close(&job);
}
