#include "cli.h"

#include <stdlib.h>

/* For the caller to free. As elsewhere, the last --shape for an input counts. */
static fusecl_range *collect_ranges(const Job *job, size_t *count)
{
    const Strings *shapes = &job->options->shapes;
    fusecl_range *ranges = allocate((size_t)shapes->count * MAX_RANK, sizeof *ranges);
    bool *is_given = allocate(job->input_count, sizeof *is_given);
    *count = 0;
    for (int i = shapes->count - 1; i >= 0; i--) {
        Shape shape;
        size_t input = argument_shape(job, shapes->at[i], &shape);
        if (is_given[input])
            continue;
        is_given[input] = true;
        shape_parse(argument_match(job, shapes->at[i], &input), &shape, ranges + *count);
        for (int axis = 0; axis < shape.rank; axis++)
            ranges[(*count)++].input = input;
    }
    free(is_given);
    return ranges;
}

void command_prepare(const Options *options)
{
    Job job = job_open(options);
    if (!job.has_cache)
        die("there is nowhere to keep the kernels: give --cache DIR");

    size_t count;
    fusecl_range *ranges = collect_ranges(&job, &count);
    fusecl_error error;
    double start = now_ms();
    int output = output_divert();
    fusecl_status status =
        fusecl_session_prepare(job.session, job.inputs, job.input_count, ranges, count, &error);
    output_restore(output);
    double time = job.load_ms + now_ms() - start;
    free(ranges);
    progress_clear();
    check(status, options->model, &error);

    if (options->json) {
        cJSON *json = cJSON_CreateObject();
        cJSON_AddItemToObject(json, "device", json_string(job_device_name(&job)));
        cJSON_AddNumberToObject(json, "time_ms", time);
        json_print(json);
    } else {
        printf("device    %s\nprepared  in %.1f s\n", job_device_name(&job), time / 1000);
    }
    job_close(&job);
}
