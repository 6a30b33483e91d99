/* What a model declares, and which operators it has. No device is opened. */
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

static void print_operator(void *unsupported_count, const fusecl_operator_info *info)
{
    printf("  %6zu  ", info->count);
    text_print(stdout, info->domain);
    fputs(*info->domain ? "::" : "", stdout);
    text_print(stdout, info->op);
    printf(" (opset %d)%s", info->opset, info->unsupported ? ": " : "");
    text_print(stdout, info->unsupported ? info->unsupported : "");
    putchar('\n');
    *(size_t *)unsupported_count += info->unsupported ? info->count : 0;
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

void command_info(const Options *options)
{
    fusecl_model *model;
    fusecl_error error;
    check(fusecl_model_load(options->model, NULL, &model, &error), NULL, &error);
    if (options->json) {
        cJSON *json = cJSON_CreateObject();
        add_values(model, cJSON_AddArrayToObject(json, "inputs"), fusecl_model_input);
        add_values(model, cJSON_AddArrayToObject(json, "outputs"), fusecl_model_output);
        check(fusecl_model_list_operators(model, add_operator, cJSON_AddArrayToObject(json, "operators"),
                                          &error),
              options->model, &error);
        json_print(json);
    } else {
        size_t unsupported = 0;
        print_values(model, "inputs", fusecl_model_input);
        print_values(model, "outputs", fusecl_model_output);
        puts("operators");
        check(fusecl_model_list_operators(model, print_operator, &unsupported, &error), options->model,
              &error);
        if (unsupported)
            printf("The model cannot run: %zu of its nodes %s not supported.\n", unsupported,
                   unsupported == 1 ? "is" : "are");
        else
            puts("Every operator is supported.");
    }
    fusecl_model_release(model);
}
