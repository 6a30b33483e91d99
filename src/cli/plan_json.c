#include "cli.h"

/* A key with no text is left out. */
static void add_text(cJSON *object, const char *key, const char *text)
{
    if (text)
        cJSON_AddItemToObject(object, key, json_string(text));
}

static cJSON *value_json(const fusecl_step_value *value)
{
    cJSON *json = cJSON_CreateObject();
    cJSON_AddNumberToObject(json, "buffer", (double)value->buffer);
    add_text(json, "role", value->role);
    add_text(json, "shape", value->shape);
    cJSON_AddNumberToObject(json, "bytes", (double)value->bytes);
    add_text(json, "reason", value->reason);
    return json;
}

cJSON *step_json(const fusecl_step *step)
{
    cJSON *json = cJSON_CreateObject();
    add_text(json, "kind", step->kind);
    add_text(json, "name", step->name);
    add_text(json, "backend", step->backend);
    add_text(json, "note", step->note);

    cJSON *nodes = cJSON_AddArrayToObject(json, "nodes"), *ops = cJSON_AddArrayToObject(json, "ops");
    for (size_t i = 0; i < step->node_count; i++) {
        cJSON_AddItemToArray(nodes, json_string(step->nodes[i]->name));
        cJSON_AddItemToArray(ops, json_string(step->nodes[i]->op));
    }
    cJSON *reads = cJSON_AddArrayToObject(json, "reads"), *writes = cJSON_AddArrayToObject(json, "writes");
    for (size_t i = 0; i < step->value_count; i++)
        cJSON_AddItemToArray(step->values[i]->written ? writes : reads, value_json(step->values[i]));

    cJSON_AddNumberToObject(json, "bytes_moved", (double)step->bytes_moved);
    cJSON_AddNumberToObject(json, "flops", (double)step->flops);
    add_text(json, "schedule", step->schedule);
    add_text(json, "options", step->options);
    add_text(json, "source", step->source);
    return json;
}

cJSON *plan_json(const Job *job, const fusecl_plan *plan)
{
    cJSON *json = cJSON_CreateObject();
    add_text(json, "device", job_device_name(job));
    cJSON_AddNumberToObject(json, "weight_bytes", (double)plan->weight_bytes);
    cJSON_AddNumberToObject(json, "activation_bytes", (double)plan->activation_bytes);
    cJSON *steps = cJSON_AddArrayToObject(json, "steps");
    for (size_t i = 0; i < plan->step_count; i++)
        cJSON_AddItemToArray(steps, step_json(plan->steps[i]));
    return json;
}
