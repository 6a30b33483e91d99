/* The operator graph for Graphviz, with a box round each step. An operator that several steps work on is
 * drawn in each of them. */
#include "cli.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_LABEL_BYTES = 200 };

size_t plan_count_buffers(const fusecl_plan *plan)
{
    size_t count = 0;
    for (size_t i = 0; i < plan->step_count; i++)
        for (size_t k = 0; k < plan->steps[i]->value_count; k++)
            if (plan->steps[i]->values[k]->buffer >= count)
                count = plan->steps[i]->values[k]->buffer + 1;
    return count;
}

/* Graphviz reads escapes after a backslash, and HTML entities after an ampersand. */
static void print_escaped(const char *text)
{
    char cut[MAX_LABEL_BYTES];
    snprintf(cut, sizeof cut, "%s", text);
    char *clean = text_clean(cut, false);
    for (const char *next = clean; *next; next++) {
        if (*next == '"' || *next == '\\')
            putchar('\\');
        if (*next == '&')
            fputs("&amp;", stdout);
        else
            putchar(*next);
    }
    free(clean);
}

/* Its entries are one more than a step's position, or 0. */
typedef struct Drawing {
    const fusecl_plan *plan;
    size_t node_limit;
    size_t *drawn_in; /* for each operator, the latest step so far that holds it */
    size_t *writers;  /* for each buffer, the latest that writes it */
    size_t *leads_to; /* for each step, the latest that it has an arrow to */
} Drawing;

static void print_box(const fusecl_step *step, size_t index)
{
    printf("    subgraph cluster_%zu {\n        label=\"%zu: ", index, index);
    print_escaped(step->backend ? step->backend : step->kind);
    printf("\";%s\n", step->backend ? " fillcolor=\"#fdf0d5\";" : "");
    if (!step->node_count)
        printf("        s%zu_n0 [label=\"a copy\", style=dashed];\n", index);
    for (size_t i = 0; i < step->node_count; i++) {
        printf("        s%zu_n%zu [label=\"", index, step->nodes[i]->index);
        if (!strstr(step->nodes[i]->name, step->nodes[i]->op)) {
            print_escaped(step->nodes[i]->op);
            fputs("\\n", stdout);
        }
        print_escaped(step->nodes[i]->name);
        puts("\"];");
    }
    puts("    }");
}

static void print_arrow(Drawing *drawing, size_t from_step, size_t from_node, size_t to_step, size_t to_node)
{
    printf("    s%zu_n%zu -> s%zu_n%zu;\n", from_step, from_node, to_step, to_node);
    drawing->leads_to[from_step] = to_step + 1;
}

static void join_operators(Drawing *drawing, size_t index)
{
    const fusecl_step *step = drawing->plan->steps[index];
    for (size_t i = 0; i < step->node_count; i++) {
        const fusecl_step_node *node = step->nodes[i];
        /* An operator that goes on from an earlier step has its operands there. */
        size_t earlier = drawing->drawn_in[node->index];
        for (size_t k = 0; k < node->operand_count; k++) {
            size_t source = node->operands[k];
            if (source < drawing->node_limit && drawing->drawn_in[source] > earlier)
                print_arrow(drawing, drawing->drawn_in[source] - 1, source, index, node->index);
        }
        drawing->drawn_in[node->index] = index + 1;
    }
}

/* Data also passes where no operators are neighbours: through a free reshape, or within one operator. */
static void join_steps(Drawing *drawing, size_t index)
{
    const fusecl_step *step = drawing->plan->steps[index];
    for (size_t i = 0; i < step->value_count; i++) {
        size_t *writer = &drawing->writers[step->values[i]->buffer];
        if (step->values[i]->written) {
            *writer = index + 1;
        } else if (*writer && *writer != index + 1 && drawing->leads_to[*writer - 1] != index + 1) {
            const fusecl_step *source = drawing->plan->steps[*writer - 1];
            print_arrow(drawing, *writer - 1,
                        source->node_count ? source->nodes[source->node_count - 1]->index : 0, index,
                        step->node_count ? step->nodes[0]->index : 0);
        }
    }
}

void plan_print_dot(const fusecl_plan *plan)
{
    size_t node_limit = 0;
    for (size_t i = 0; i < plan->step_count; i++)
        for (size_t k = 0; k < plan->steps[i]->node_count; k++)
            if (plan->steps[i]->nodes[k]->index >= node_limit)
                node_limit = plan->steps[i]->nodes[k]->index + 1;

    puts(
        "strict digraph plan {\n"
        "    graph [fontname=\"sans-serif\", labeljust=l, style=\"rounded,filled\", fillcolor=\"#e8f0fa\"];\n"
        "    node [fontname=\"sans-serif\", shape=box, style=filled, fillcolor=white];");
    Drawing drawing = {plan, node_limit, allocate(node_limit, sizeof(size_t)),
                       allocate(plan_count_buffers(plan), sizeof(size_t)),
                       allocate(plan->step_count, sizeof(size_t))};
    for (size_t i = 0; i < plan->step_count; i++) {
        print_box(plan->steps[i], i);
        join_operators(&drawing, i);
        join_steps(&drawing, i);
    }
    free(drawing.drawn_in);
    free(drawing.writers);
    free(drawing.leads_to);
    puts("}");
}
