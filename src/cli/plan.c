/* The plan command, and the plan as a table. */
#include "cli.h"

#include <string.h>

enum { INDENT = 18, LINE_WIDTH = 110 };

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

static void print_label(const char *label)
{
    printf("%*s%-7s", INDENT, "", label);
}

/* Starts an item of a list, on a new line if it would not fit on this one. */
static void start_item(size_t *column, size_t length)
{
    if (*column && INDENT + 7 + *column + 2 + length > LINE_WIDTH) {
        puts(",");
        print_label("");
        *column = 0;
    }
    *column += length + (*column ? (size_t)printf(", ") : 0);
}

static void print_nodes(const fusecl_step *step)
{
    if (!step->node_count)
        return;
    print_label("nodes");
    size_t column = 0;
    for (size_t i = 0; i < step->node_count; i++) {
        const fusecl_step_node *node = step->nodes[i];
        bool names_op = strstr(node->name, node->op);
        start_item(&column, strlen(node->name) + (names_op ? 0 : strlen(node->op) + 3));
        text_print(stdout, node->name);
        if (!names_op) {
            fputs(" (", stdout);
            text_print(stdout, node->op);
            putchar(')');
        }
    }
    putchar('\n');
}

static void print_values(const fusecl_step *step)
{
    size_t column = 0;
    for (size_t i = 0; i < step->value_count; i++) {
        const fusecl_step_value *value = step->values[i];
        if (value->written)
            continue;
        if (!column)
            print_label("reads");
        start_item(&column, strlen(value->role) + 1 + strlen(value->shape));
        printf("%s %s", value->role, value->shape);
    }
    fputs(column ? "\n" : "", stdout);

    for (size_t i = 0; i < step->value_count; i++) {
        const fusecl_step_value *value = step->values[i];
        if (!value->written)
            continue;
        print_label("writes");
        printf("%s %s%s", value->role, value->shape, value->reason ? ", not fused: " : "");
        text_print(stdout, value->reason ? value->reason : "");
        putchar('\n');
    }
}

static void print_step(const fusecl_step *step, size_t index, bool with_source)
{
    printf("%4zu %11s  %s ", index, describe_bytes(step->bytes_moved).text, step->kind);
    text_print(stdout, step->backend ? step->backend : step->name ? step->name : "");
    putchar('\n');
    print_nodes(step);
    print_values(step);
    if (step->note) {
        print_label("note");
        text_print(stdout, step->note);
        putchar('\n');
    }
    if (with_source && step->source)
        printf("\n%s\n", step->source);
}

static void print_table(const Job *job, const fusecl_plan *plan)
{
    uint64_t moved = 0;
    printf("%4s %11s  %s\n", "step", "moves", "work");
    for (size_t i = 0; i < plan->step_count; i++) {
        print_step(plan->steps[i], i, job->options->source);
        moved += plan->steps[i]->bytes_moved;
    }
    printf("\n%zu step%s on %s\n", plan->step_count, plan->step_count == 1 ? "" : "s",
           fusecl_device_get_info(job->device)->name);
    printf("%s moved in a run, %s of weights, %s of activations\n", describe_bytes(moved).text,
           describe_bytes(plan->weight_bytes).text, describe_bytes(plan->activation_bytes).text);
}

void command_plan(const Options *options)
{
    Job job = job_open(options);
    inputs_draw(&job);
    const fusecl_plan *plan = job_plan(&job);
    if (options->json)
        json_print(plan_json(&job, plan));
    else if (options->dot)
        plan_print_dot(plan);
    else
        print_table(&job, plan);
    job_close(&job);
}
