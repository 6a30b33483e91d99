#include "cli.h"

void command_tune(const Options *options)
{
    Job job = job_open(options);
    if (!job.has_cache)
        die("there is nowhere to keep what tuning finds: give --cache DIR");
    inputs_draw(&job);

    const fusecl_tuning *tuning;
    fusecl_error error;
    int output = output_divert();
    fusecl_status status;
    do
        status =
            fusecl_session_tune(job.session, job.inputs, job.input_count, options->seconds, &tuning, &error);
    while (inputs_retreat(&job, status));
    output_restore(output);
    progress_clear();
    check(status, options->model, &error);

    const char *device = fusecl_device_get_info(job.device)->name;
    if (options->json) {
        cJSON *json = cJSON_CreateObject();
        cJSON_AddItemToObject(json, "device", json_string(device));
        cJSON_AddNumberToObject(json, "before_ms", tuning->before_ms);
        cJSON_AddNumberToObject(json, "after_ms", tuning->after_ms);
        cJSON_AddNumberToObject(json, "candidate_count", (double)tuning->candidate_count);
        cJSON_AddNumberToObject(json, "rejected_count", (double)tuning->rejected_count);
        cJSON_AddNumberToObject(json, "changed_count", (double)tuning->changed_count);
        json_print(json);
    } else {
        printf("device      %s\ncandidates  %zu timed, %zu wrong, %zu kept\n", device,
               tuning->candidate_count, tuning->rejected_count, tuning->changed_count);
        printf("before      %.3f ms\nafter       %.3f ms\n", tuning->before_ms, tuning->after_ms);
    }
    job_close(&job);
}
