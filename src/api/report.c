#include "api/session.h"

static const char *const ROLES[] = {
    [BUFFER_INPUT] = "input",
    [BUFFER_OUTPUT] = "output",
    [BUFFER_ACTIVATION] = "activation",
    [BUFFER_WEIGHT] = "weight",
};

static const fusecl_step_value *report_value(Arena *arena, const Argument *argument)
{
    const Buffer *buffer = argument->buffer;
    fusecl_step_value *value = NEW(arena, fusecl_step_value);
    *value = (fusecl_step_value){
        .buffer = (size_t)buffer->id,
        .role = ROLES[buffer->kind],
        .shape = shape_describe(arena, buffer->type, &buffer->shape),
        .reason = argument->written && buffer->kind == BUFFER_ACTIVATION ? buffer->reason : NULL,
        .written = argument->written,
    };
    return value;
}

static const char *find_note(const Step *step, const Partition *partition)
{
    const char *note = NULL;
    for (int i = 0; partition && !note && i < step->origins.count; i++)
        note = partition_note(partition, step->origins.at[i]->index);
    return note;
}

static const fusecl_step *report_step(Arena *arena, const Step *step, const Partition *partition)
{
    const fusecl_step_value **values = NEW_ARRAY(arena, const fusecl_step_value *, step->arguments.count);
    fusecl_step *report = NEW(arena, fusecl_step);
    *report = (fusecl_step){
        .kind = step->call ? "library" : "kernel",
        .name = step->name,
        .source = step->source,
        .backend = step->call ? step->call->backend : NULL,
        .note = find_note(step, partition),
        .nodes = step->origins.at,
        .node_count = (size_t)step->origins.count,
        .values = values,
    };
    /* A call's last argument is its scratch, which holds no value. */
    for (int i = 0; i < step->arguments.count - (step->call != NULL); i++) {
        values[report->value_count++] = report_value(arena, &step->arguments.at[i]);
        report->bytes_moved += (uint64_t)step->arguments.at[i].bytes;
    }
    return report;
}

const fusecl_plan *report_plan(Arena *arena, const Plan *plan, const Partition *partition)
{
    const fusecl_step **steps = NEW_ARRAY(arena, const fusecl_step *, plan->steps.count);
    bool *resident = NEW_ARRAY(arena, bool, plan->buffers.count);
    fusecl_plan *report = NEW(arena, fusecl_plan);
    report->steps = steps;
    for (int s = 0; s < plan->steps.count; s++) {
        const Step *step = plan->steps.at[s];
        if (step->at_load)
            continue;
        steps[report->step_count++] = report_step(arena, step, partition);
        for (int i = 0; i < step->arguments.count; i++)
            resident[step->arguments.at[i].buffer->id] = true;
    }
    for (int i = 0; i < plan->buffers.count; i++)
        if (resident[i] && plan->buffers.at[i]->kind == BUFFER_WEIGHT)
            report->weight_bytes += (uint64_t)plan->buffers.at[i]->bytes;
    for (int i = 0; i < plan->pools.count; i++)
        report->activation_bytes += (uint64_t)plan->pools.at[i];
    return report;
}
