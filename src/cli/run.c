#include "cli.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SHOWN_ELEMENTS = 10 };

static void print_elements(const fusecl_tensor_info *info, const void *data)
{
    int digits = strstr(fusecl_type_name(info->type), "float") ? 6 : 20;
    long double least = INFINITY, most = -INFINITY, sum = 0;
    size_t nans = 0, most_at = 0;
    fputs("   ", stdout);
    for (size_t i = 0; i < info->count; i++) {
        long double value = element_value(info->type, data, i);
        if (i < SHOWN_ELEMENTS)
            printf(" %.*Lg", digits, value);
        if (isnan(value)) {
            nans++;
            continue;
        }
        most_at = value > most ? i : most_at;
        most = value > most ? value : most;
        least = value < least ? value : least;
        sum += value;
    }
    puts(info->count > SHOWN_ELEMENTS ? " ..." : "");
    if (info->count > 1 && nans < info->count)
        printf("    min %.*Lg, mean %Lg, max %.*Lg at element %zu\n", digits, least,
               sum / (info->count - nans), digits, most, most_at);
    if (nans)
        printf("    %zu NaN\n", nans);
}

static void print_summary(fusecl_tensor *tensor, const char *name)
{
    const fusecl_tensor_info *info = fusecl_tensor_get_info(tensor);
    text_print(stdout, name);
    printf(": %s[", fusecl_type_name(info->type));
    for (int axis = 0; axis < info->rank; axis++)
        printf("%s%" PRId64, axis ? "," : "", info->dims[axis]);
    puts("]");
    if (!info->count || !element_is_readable(info->type))
        return;
    const void *data;
    fusecl_error error;
    check(fusecl_tensor_read(tensor, &data, &error), name, &error);
    print_elements(info, data);
}

static void make_folders(const char *folder)
{
    char *path = allocate(strlen(folder) + 1, 1);
    for (size_t length = 0; folder[length];) {
        path[length] = folder[length];
        length++;
        if (strchr(SEPARATORS, folder[length]) && folder[length] != ':' && !folder_make(path))
            die("%s: cannot create the folder: %s", path, strerror(errno));
    }
    free(path);
}

static void save_outputs(const Job *job, const char *folder)
{
    make_folders(folder);
    char *path = allocate(strlen(folder) + 64, 1);
    for (size_t i = 0; i < job->output_count; i++) {
        sprintf(path, "%s/output_%zu.%s", folder, i, job->options->protobuf ? "pb" : "npy");
        tensor_save(job->outputs[i], fusecl_model_output(job->model, i)->name, path, job->options->protobuf);
    }
    free(path);
}

void command_run(const Options *options)
{
    Labels labels = options->labels ? labels_read(options->labels) : (Labels){0};
    Job job = job_open(options);
    inputs_require(&job);
    job_run(&job);
    if (options->output_folder)
        save_outputs(&job, options->output_folder);
    if (options->json) {
        cJSON *json = plan_json(&job, job_plan(&job));
        if (options->top)
            classes_report(&job, &labels, cJSON_AddArrayToObject(json, "top"));
        json_print(json);
    } else if (options->top) {
        classes_report(&job, &labels, NULL);
    } else if (!options->output_folder) {
        for (size_t i = 0; i < job.output_count; i++)
            print_summary(job.outputs[i], fusecl_model_output(job.model, i)->name);
    }
    output_flush();
    output_publish();
    labels_free(&labels);
    job_close(&job);
}
