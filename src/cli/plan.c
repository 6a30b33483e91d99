/* The plan command, and the plan as a table. */
#include "cli.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { INDENT = 16, LABEL_WIDTH = 10, LINE_WIDTH = 110, MAX_ITEM_BYTES = 1200 };

typedef struct Size {
    char text[24];
} Size;

static Size describe_bytes(uint64_t bytes)
{
    static const char *const UNITS[] = {"B", "kB", "MB", "GB"};
    double amount = (double)bytes;
    int unit = 0;
    for (; amount >= 1000 && unit < 3; unit++)
        amount /= 1000;
    Size size;
    snprintf(size.text, sizeof size.text, "%.*f %s", unit > 0, amount, UNITS[unit]);
    return size;
}

/* ---- Lists, which wrap between their items ---- */

typedef struct List {
    const char *label; /* NULL for one that goes on from a step's number and bytes */
    size_t column;     /* 0 until it has an item */
} List;

PRINTF_LIKE(2) static void list_add(List *list, const char *format, ...)
{
    char item[MAX_ITEM_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(item, sizeof item, format, arguments);
    va_end(arguments);

    int indent = INDENT + (list->label ? LABEL_WIDTH : 0);
    if (!list->column && list->label)
        printf("%*s  %-*s", INDENT, "", LABEL_WIDTH - 2, list->label);
    bool wraps = list->column && list->column + strlen(", ") + strlen(item) > LINE_WIDTH;
    if (wraps)
        printf(",\n%*s", indent, "");
    list->column = wraps || !list->column ? (size_t)indent : list->column + (size_t)printf(", ");
    list->column += strlen(item);
    text_print(stdout, item);
}

static void list_end(const List *list)
{
    if (list->column)
        putchar('\n');
}

static void print_line(const char *label, const char *text)
{
    List list = {.label = label};
    if (text)
        list_add(&list, "%s", text);
    list_end(&list);
}

/* ---- Steps ---- */

/* Each operator once, in the order of their first uses. */
static void print_operators(const fusecl_step *step)
{
    List list = {0};
    bool *counted = allocate(step->node_count, sizeof *counted);
    for (size_t i = 0; i < step->node_count; i++) {
        if (counted[i])
            continue;
        size_t uses = 0;
        for (size_t k = i; k < step->node_count; k++)
            if (!strcmp(step->nodes[k]->op, step->nodes[i]->op)) {
                counted[k] = true;
                uses++;
            }
        if (uses > 1)
            list_add(&list, "%s x%zu", step->nodes[i]->op, uses);
        else
            list_add(&list, "%s", step->nodes[i]->op);
    }
    free(counted);
    if (!step->node_count)
        list_add(&list, "(a copy)");
    if (step->backend)
        list_add(&list, "by the %s %s", step->kind, step->backend);
    list_end(&list);
}

static void print_nodes(const fusecl_step *step)
{
    List list = {.label = "nodes"};
    for (size_t i = 0; i < step->node_count; i++)
        list_add(&list, "%s", step->nodes[i]->name);
    list_end(&list);
}

/* `writers` has, for each buffer, one more than the latest step so far that writes it. */
static void print_reads(const fusecl_step *step, const size_t *writers)
{
    List list = {.label = "reads"};
    uint64_t weight_bytes = 0;
    for (size_t i = 0; i < step->value_count; i++) {
        const fusecl_step_value *value = step->values[i];
        if (value->written)
            continue;
        if (!strcmp(value->role, "weight"))
            weight_bytes += value->bytes;
        else if (writers[value->buffer])
            list_add(&list, "%s from step %zu", value->shape, writers[value->buffer] - 1);
        else
            list_add(&list, "%s %s", value->role, value->shape);
    }
    if (weight_bytes)
        list_add(&list, "%s of weights", describe_bytes(weight_bytes).text);
    list_end(&list);
}

static void print_writes(const fusecl_step *step, size_t index, size_t *writers)
{
    for (size_t i = 0; i < step->value_count; i++) {
        const fusecl_step_value *value = step->values[i];
        if (!value->written)
            continue;
        writers[value->buffer] = index + 1;
        List list = {.label = "writes"};
        list_add(&list, "%s%s", strcmp(value->role, "output") ? "" : "output ", value->shape);
        if (value->reason)
            list_add(&list, "not fused: %s", value->reason);
        list_end(&list);
    }
}

static void print_table(const Job *job, const fusecl_plan *plan)
{
    uint64_t moved = 0;
    size_t *writers = allocate(plan_count_buffers(plan), sizeof *writers);
    puts("step     moves  operators");
    for (size_t i = 0; i < plan->step_count; i++) {
        const fusecl_step *step = plan->steps[i];
        printf("%4zu %9s  ", i, describe_bytes(step->bytes_moved).text);
        print_operators(step);
        print_nodes(step);
        print_reads(step, writers);
        print_writes(step, i, writers);
        print_line("loops", step->schedule && *step->schedule ? step->schedule : NULL);
        print_line("note", step->note);
        if (job->options->source && step->source)
            printf("\n%s\n", step->source);
        moved += step->bytes_moved;
    }
    free(writers);
    printf("\n%zu step%s on %s\n", plan->step_count, plan->step_count == 1 ? "" : "s", job_device_name(job));
    printf("%s moved in a run, %s of weights, %s of activations\n", describe_bytes(moved).text,
           describe_bytes(plan->weight_bytes).text, describe_bytes(plan->activation_bytes).text);
}

static void print_plan(void *user, const fusecl_plan *plan)
{
    const Job *job = user;
    if (job->options->json)
        json_print(plan_json(job, plan));
    else if (job->options->dot)
        plan_print_dot(plan);
    else
        print_table(job, plan);
}

void command_plan(const Options *options)
{
    Job job = options->target ? job_open_without_device(options) : job_open(options);
    inputs_draw(&job);
    fusecl_error error;
    if (options->target) {
        fusecl_session_options session = options->session;
        session.seed = options->has_seed ? &options->seed : NULL;
        check(fusecl_model_plan(job.model, options->target, &session, job.inputs, job.input_count, print_plan,
                                &job, &error),
              options->model, &error);
    } else {
        print_plan(&job, job_plan(&job));
    }
    job_close(&job);
}
