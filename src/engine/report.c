#include "engine/report.h"

#include "base/arith.h"
#include "ir/memory.h"
#include "runtime/program.h"

#include <inttypes.h>

static const char *const ROLES[] = {
    [BUFFER_INPUT] = "input",
    [BUFFER_OUTPUT] = "output",
    [BUFFER_ACTIVATION] = "activation",
    [BUFFER_WEIGHT] = "weight",
};

typedef struct Reporter {
    Arena *arena;
    const Partition *partition;
    const Target *target;
    int input_count;
    const Segment *segment; /* NULL for the last */
    const Cycle *cycle;     /* the innermost that it lies in, or NULL */
    size_t first_buffer; /* the buffers of all the segments are numbered in one sequence, after the inputs */
    VEC(size_t) slots;   /* the number of the buffer in each */
    Table counted;       /* weights, which segments share */
    VEC(int64_t) pools;  /* which they also share */
    VEC(const fusecl_step *) steps;
    fusecl_plan *report;
} Reporter;

/* The slot that holds the buffer, or -1. */
static int slot_of(const Reporter *r, const Buffer *buffer)
{
    if (buffer->kind == BUFFER_INPUT)
        return r->segment ? r->segment->inputs.at[buffer->number] : buffer->number;
    return buffer->kind == BUFFER_OUTPUT && r->segment ? r->segment->outputs.at[buffer->number] : -1;
}

static const fusecl_step_value *report_value(Reporter *r, const Argument *argument)
{
    const Buffer *buffer = argument->buffer;
    int slot = slot_of(r, buffer);
    bool passed_on = slot >= r->input_count;
    size_t number = r->first_buffer + (size_t)buffer->id;
    while (r->slots.count <= slot)
        PUSH(r->arena, r->slots, (size_t)r->slots.count);
    if (passed_on && argument->written)
        r->slots.at[slot] = number;
    const char *reason = passed_on                           ? "the run stops to read a shape or a condition"
                         : buffer->kind == BUFFER_ACTIVATION ? buffer->reason
                                                             : NULL;
    fusecl_step_value *value = NEW(r->arena, fusecl_step_value);
    *value = (fusecl_step_value){
        .buffer = slot < 0 ? number : r->slots.at[slot],
        .role = ROLES[passed_on ? BUFFER_ACTIVATION : buffer->kind],
        .shape = shape_describe(r->arena, buffer->type, &buffer->shape),
        .reason = argument->written ? reason : NULL,
        .bytes = (uint64_t)argument_bytes(argument),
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

static const char *describe_loop(Arena *arena, const Repeat *repeat)
{
    return arena_printf(arena, "%s %s%" PRId64 " passes of a loop",
                        repeat->is_kernel ? "the kernel makes the" : "it runs in each of",
                        repeat->condition ? "up to " : "", repeat->passes->present);
}

/* What the application sees is the start of this. */
typedef struct Reported {
    fusecl_step report;
    const Step *step;
} Reported;

const Step *report_step_of(const fusecl_step *report)
{
    return ((const Reported *)report)->step;
}

static const fusecl_step *report_step(Reporter *r, const Step *step)
{
    Arena *arena = r->arena;
    const fusecl_step_value **values = NEW_ARRAY(arena, const fusecl_step_value *, step->arguments.count);
    fusecl_step *report = &COPY_ARRAY(arena, Reported, &(Reported){.step = step}, 1)->report;
    *report = (fusecl_step){
        .kind = step->call ? "library" : "kernel",
        .name = step->name,
        .source = step->source,
        .options = step->call ? NULL : program_options(arena, r->target, step->needs),
        .backend = step->call ? step->call->backend : NULL,
        .note = step->repeat ? describe_loop(arena, step->repeat)
                : r->cycle
                    ? arena_printf(arena, "it runs in the %" PRId64 " passes of a loop whose shapes change",
                                   r->cycle->pass)
                    : find_note(step, r->partition),
        .nodes = step->origins.at,
        .node_count = (size_t)step->origins.count,
        .values = values,
        .flops = (uint64_t)step_flops(step),
        .schedule = step->schedule,
    };
    /* A call's last argument is its scratch, which holds no value. */
    for (int i = 0; i < step->arguments.count - (step->call != NULL); i++) {
        values[report->value_count++] = report_value(r, &step->arguments.at[i]);
        report->bytes_moved += (uint64_t)argument_bytes(&step->arguments.at[i]);
    }
    return report;
}

static bool is_new(Reporter *r, uint64_t key)
{
    bool seen = table_find(&r->counted, key, NULL, NULL);
    if (!seen)
        table_add(r->arena, &r->counted, key, r);
    return !seen;
}

static void report_part(Reporter *r, const Part *part, const Segment *segment)
{
    Plan *plan = part->plan;
    plan_make_room(plan, r->arena);
    r->segment = segment;
    for (int s = 0; s < plan->steps.count; s++) {
        const Step *step = plan->steps.at[s];
        if (step->at_load || !step_runs(step))
            continue;
        PUSH(r->arena, r->steps, report_step(r, step));
        for (int i = 0; i < step->arguments.count; i++) {
            const Buffer *buffer = step->arguments.at[i].buffer;
            if (buffer->kind == BUFFER_WEIGHT && is_new(r, buffer->key))
                r->report->weight_bytes += (uint64_t)buffer_bytes(buffer);
        }
    }
    r->first_buffer += (size_t)plan->buffers.count;
    for (int i = 0; i < plan->pools.count; i++) {
        if (i == r->pools.count)
            PUSH(r->arena, r->pools, 0);
        r->report->activation_bytes += (uint64_t)max64(plan->pools.at[i] - r->pools.at[i], 0);
        r->pools.at[i] = max64(r->pools.at[i], plan->pools.at[i]);
    }
    for (int k = 0; segment && k < plan->outputs.count; k++)
        r->report->activation_bytes += (uint64_t)buffer_bytes(plan->outputs.at[k]);
}

static void report_segment(Reporter *r, const Variant *variant, const Segment *segment, const Stage *stage)
{
    const Cycle *outer = r->cycle, *cycle = segment->cycle;
    if (stage && stage->part.plan)
        report_part(r, &stage->part, segment);
    for (int i = 0; cycle && i < cycle->routes.count; i++)
        for (int k = 0; cycle->routes.at[i]->is_taken && k < cycle->routes.at[i]->segments.count; k++) {
            const Segment *inner = cycle->routes.at[i]->segments.at[k];
            r->cycle = cycle;
            report_segment(r, variant, inner, inner->cycle ? NULL : variant->repeating.at[inner->number]);
        }
    r->cycle = outer;
}

const fusecl_plan *report_plan(Variant *variant, const Target *target, int input_count)
{
    if (variant->report && variant->report_version == variant->signature.sizes->version)
        return variant->report;
    variant->report = NULL;
    variant->report_version = variant->signature.sizes->version;
    variant->reported = variant->reported ? variant->reported : arena_child(&variant->arena);
    arena_free(variant->reported);
    Reporter r = {.arena = variant->reported,
                  .partition = variant->partition,
                  .target = target,
                  .input_count = input_count,
                  .first_buffer = (size_t)input_count,
                  .report = NEW(variant->reported, fusecl_plan)};
    for (int i = 0; i < variant->stages.count; i++)
        report_segment(&r, variant, variant->stages.at[i]->segment, variant->stages.at[i]);
    report_part(&r, &variant->last, NULL);
    r.report->steps = r.steps.at;
    r.report->step_count = (size_t)r.steps.count;
    return variant->report = r.report;
}
