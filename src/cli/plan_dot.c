/* The operator graph for Graphviz, with a box round each step. An operator that several steps work on is
 * drawn in each of them. */
#include "cli.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_LABEL_BYTES = 200 };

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

static void print_box(const fusecl_step *step, size_t index)
{
    printf("    subgraph cluster_%zu {\n        label=\"%zu: %s ", index, index, step->kind);
    print_escaped(step->backend ? step->backend : "");
    puts("\";");
    if (!step->node_count)
        printf("        s%zu [label=\"no operator\", style=dashed];\n", index);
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

/* `drawn_in` has, for each operator, one more than the latest step so far that holds it. */
static void print_arrows(const fusecl_step *step, size_t index, size_t *drawn_in, size_t node_limit)
{
    for (size_t i = 0; i < step->node_count; i++)
        drawn_in[step->nodes[i]->index] = index + 1;
    for (size_t i = 0; i < step->node_count; i++) {
        const fusecl_step_node *node = step->nodes[i];
        for (size_t k = 0; k < node->operand_count; k++) {
            size_t source = node->operands[k];
            if (source < node_limit && drawn_in[source])
                printf("    s%zu_n%zu -> s%zu_n%zu;\n", drawn_in[source] - 1, source, index, node->index);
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
    size_t *drawn_in = allocate(node_limit, sizeof *drawn_in);
    for (size_t i = 0; i < plan->step_count; i++) {
        print_box(plan->steps[i], i);
        print_arrows(plan->steps[i], i, drawn_in, node_limit);
    }
    free(drawn_in);
    puts("}");
}
