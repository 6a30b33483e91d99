/* The output is meant to be pasted into a bug report as it is. */
#include "cli.h"

#include <inttypes.h>

static void print_field(const char *label, const char *text)
{
    printf("%-11s", label);
    text_print(stdout, text);
    putchar('\n');
}

static void print_setting(const Job *job)
{
    const fusecl_device_info *device = fusecl_device_get_info(job->device);
    print_field("fusecl", fusecl_version());
    printf("%-10s", "command");
    for (char **word = job->options->words; *word; word++) {
        putchar(' ');
        text_print(stdout, *word);
    }
    putchar('\n');
    print_field("device", device->name);
    print_field("vendor", device->vendor);
    print_field("platform", device->platform);
    print_field("driver", device->driver);
    print_field("versions", device->versions);
    output_flush(); /* a driver may yet crash */
}

static void print_verdict(const fusecl_verdict *verdict)
{
    printf("%-11s%zu steps, %" PRIu64 " elements\n", "compared", verdict->step_count, verdict->element_count);
    if (verdict->overflow)
        print_field("overflow", verdict->overflow);
    print_field("difference", verdict->difference ? verdict->difference : "none");
    if (verdict->source)
        printf("\n%s", verdict->source);
}

static void print_as_json(const Job *job, const fusecl_verdict *verdict)
{
    const fusecl_device_info *device = fusecl_device_get_info(job->device);
    const char *const texts[][2] = {
        {"version", fusecl_version()},  {"device", device->name},        {"vendor", device->vendor},
        {"platform", device->platform}, {"driver", device->driver},      {"versions", device->versions},
        {"source", verdict->source},    {"overflow", verdict->overflow}, {"difference", verdict->difference},
    };
    cJSON *json = cJSON_CreateObject();
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        cJSON_AddItemToObject(json, texts[i][0], texts[i][1] ? json_string(texts[i][1]) : cJSON_CreateNull());
    cJSON_AddNumberToObject(json, "step_count", (double)verdict->step_count);
    cJSON_AddNumberToObject(json, "element_count", (double)verdict->element_count);
    json_print(json);
}

void command_verify(const Options *options)
{
    Job job = job_open(options);
    inputs_draw(&job);
    if (!options->json)
        print_setting(&job);

    const fusecl_verdict *verdict;
    fusecl_error error;
    int output = output_divert();
    fusecl_status status;
    do
        status = fusecl_session_verify(job.session, job.inputs, job.input_count, &verdict, &error);
    while (inputs_retreat(&job, status));
    output_restore(output);
    progress_clear();
    check(status, options->model, &error);

    if (options->json)
        print_as_json(&job, verdict);
    else
        print_verdict(verdict);
    const char *fault = verdict->difference ? "this device gives a wrong result"
                        : verdict->overflow ? "a float16 tensor overflows"
                                            : NULL;
    job_close(&job);
    if (fault)
        die("%s: %s", options->model, fault);
}
