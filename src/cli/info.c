/* What a model declares, which operators it has, and whether it can run. No device is opened. */
#include "cli.h"

#include <inttypes.h>

typedef const fusecl_value_info *ValueAt(const fusecl_model *model, size_t index);

static void print_values(const fusecl_model *model, const char *title, ValueAt *value_at)
{
    puts(title);
    const fusecl_value_info *value;
    for (size_t i = 0; (value = value_at(model, i)); i++) {
        fputs("  ", stdout);
        text_print(stdout, value->name);
        printf(": %s%s", value->type ? fusecl_type_name(value->type) : "any type",
               value->rank < 0 ? "" : "[");
        for (int axis = 0; axis < value->rank; axis++) {
            fputs(axis ? "," : "", stdout);
            if (value->dims[axis] >= 0)
                printf("%" PRId64, value->dims[axis]);
            else
                text_print(stdout, value->dim_names[axis] ? value->dim_names[axis] : "?");
        }
        printf("%s%s\n", value->rank < 0 ? ", any shape" : "]", value->has_default ? ", with a default" : "");
    }
}

static void print_operator(void *user, const fusecl_operator_info *info)
{
    (void)user;
    printf("  %6zu  ", info->count);
    text_print(stdout, info->domain);
    fputs(*info->domain ? "::" : "", stdout);
    text_print(stdout, info->op);
    printf(" (opset %d)%s", info->opset, info->unsupported ? ": " : "");
    text_print(stdout, info->unsupported ? info->unsupported : "");
    putchar('\n');
}

static void print_verdict(const Verdict *verdict)
{
    fputs(verdict->support == SUPPORT_FULL      ? "The model is supported."
          : verdict->support == SUPPORT_REFUSED ? "The model cannot run: "
                                                : "The model could be checked only in part.",
          stdout);
    text_print(stdout, verdict->cause);
    for (int i = 0; i < verdict->unchecked_count; i++) {
        fputs("\nNot checked: ", stdout);
        text_print(stdout, verdict->unchecked[i]);
    }
    putchar('\n');
}

static cJSON *dim_json(const fusecl_value_info *value, int axis)
{
    if (value->dims[axis] >= 0)
        return cJSON_CreateNumber((double)value->dims[axis]);
    return value->dim_names[axis] ? json_string(value->dim_names[axis]) : cJSON_CreateNull();
}

static void add_values(const fusecl_model *model, cJSON *list, ValueAt *value_at)
{
    const fusecl_value_info *value;
    for (size_t i = 0; (value = value_at(model, i)); i++) {
        cJSON *json = cJSON_CreateObject();
        cJSON_AddItemToObject(json, "name", json_string(value->name));
        if (value->type)
            cJSON_AddStringToObject(json, "type", fusecl_type_name(value->type));
        cJSON *shape = value->rank < 0 ? NULL : cJSON_AddArrayToObject(json, "shape");
        for (int axis = 0; axis < value->rank; axis++)
            cJSON_AddItemToArray(shape, dim_json(value, axis));
        if (value->has_default)
            cJSON_AddTrueToObject(json, "has_default");
        cJSON_AddItemToArray(list, json);
    }
}

static void add_operator(void *list, const fusecl_operator_info *info)
{
    cJSON *json = cJSON_CreateObject();
    cJSON_AddItemToObject(json, "op", json_string(info->op));
    cJSON_AddItemToObject(json, "domain", json_string(info->domain));
    cJSON_AddNumberToObject(json, "opset", info->opset);
    cJSON_AddNumberToObject(json, "count", (double)info->count);
    if (info->unsupported)
        cJSON_AddItemToObject(json, "unsupported", json_string(info->unsupported));
    cJSON_AddItemToArray(list, json);
}

static void add_verdict(cJSON *json, const Verdict *verdict)
{
    static const char *const NAMES[] = {
        [SUPPORT_UNKNOWN] = "unknown", [SUPPORT_FULL] = "supported", [SUPPORT_REFUSED] = "refused"};
    cJSON_AddStringToObject(json, "verdict", NAMES[verdict->support]);
    if (verdict->support == SUPPORT_REFUSED)
        cJSON_AddItemToObject(json, "cause", json_string(verdict->cause));
    cJSON *unchecked = cJSON_AddArrayToObject(json, "unchecked");
    for (int i = 0; i < verdict->unchecked_count; i++)
        cJSON_AddItemToArray(unchecked, json_string(verdict->unchecked[i]));
}

void command_info(const Options *options)
{
    Job job = job_open_without_device(options);
    const fusecl_model *model = job.model;
    Verdict verdict = verdict_reach(&job);
    fusecl_error error;
    if (options->json) {
        cJSON *json = cJSON_CreateObject();
        add_values(model, cJSON_AddArrayToObject(json, "inputs"), fusecl_model_input);
        add_values(model, cJSON_AddArrayToObject(json, "outputs"), fusecl_model_output);
        check(fusecl_model_list_operators(model, add_operator, cJSON_AddArrayToObject(json, "operators"),
                                          &error),
              options->model, &error);
        add_verdict(json, &verdict);
        json_print(json);
    } else {
        print_values(model, "inputs", fusecl_model_input);
        print_values(model, "outputs", fusecl_model_output);
        puts("operators");
        check(fusecl_model_list_operators(model, print_operator, NULL, &error), options->model, &error);
        print_verdict(&verdict);
    }
    job_close(&job);
}
