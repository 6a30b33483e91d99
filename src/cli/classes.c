/* `run --top`: the likeliest classes of the first output, by name. */
#include "cli.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct Class {
    size_t index;
    double score, probability;
} Class;

Labels labels_read(const char *path)
{
    size_t size;
    uint8_t *bytes = read_file(path, &size);
    if (memchr(bytes, 0, size))
        die("%s: the labels are in UTF-16, or are not text: save them as UTF-8", path);
    Labels labels = {.path = path, .text = (char *)bytes, .at = allocate(size + 1, sizeof *labels.at)};
    char *line = labels.text + (strncmp(labels.text, "\xef\xbb\xbf", 3) ? 0 : 3);
    while (line[strspn(line, "\r\n")]) {
        labels.at[labels.count++] = line;
        char *end = line + strcspn(line, "\r\n");
        line = end + (strncmp(end, "\r\n", 2) ? *end != 0 : 2);
        *end = 0;
    }
    return labels;
}

void labels_free(Labels *labels)
{
    free(labels->text);
    free(labels->at);
}

static int likeliest_first(const void *first, const void *second)
{
    const Class *a = first, *b = second;
    return a->score != b->score ? (a->score < b->score ? 1 : -1) : a->index < b->index ? -1 : 1;
}

/* Scores that are not probabilities already are taken for logits. */
static void rank_classes(Class *classes, size_t count)
{
    qsort(classes, count, sizeof *classes, likeliest_first);
    double sum = 0, exponentials = 0;
    for (size_t i = 0; i < count; i++) {
        sum += classes[i].score;
        exponentials += exp(classes[i].score - classes[0].score);
    }
    bool are_logits = classes[count - 1].score < 0 || fabs(sum - 1) > 0.01;
    for (size_t i = 0; i < count; i++)
        classes[i].probability =
            are_logits ? exp(classes[i].score - classes[0].score) / exponentials : classes[i].score;
}

static void report_class(const Class *class, const Labels *labels, cJSON *row)
{
    if (!row) {
        printf("%6.2f%%  %5zu%s", 100 * class->probability, class->index, labels->path ? "  " : "");
        text_print(stdout, labels->path ? labels->at[class->index] : "");
        putchar('\n');
        return;
    }
    cJSON *json = cJSON_CreateObject();
    cJSON_AddNumberToObject(json, "index", (double)class->index);
    cJSON_AddNumberToObject(json, "score", class->score);
    cJSON_AddNumberToObject(json, "probability", class->probability);
    if (labels->path)
        cJSON_AddItemToObject(json, "label", json_string(labels->at[class->index]));
    cJSON_AddItemToArray(row, json);
}

void classes_report(const Job *job, const Labels *labels, cJSON *rows)
{
    const char *name = fusecl_model_output(job->model, 0)->name;
    const fusecl_tensor_info *info = fusecl_tensor_get_info(job->outputs[0]);
    size_t count = 1; /* along the last axis that is longer than 1 */
    for (int axis = 0; axis < info->rank; axis++)
        count = info->dims[axis] == 1 ? count : (size_t)info->dims[axis];
    if (!info->count || count < 2 || !element_is_readable(info->type))
        die("--top needs a score for each class, and the first output, '%s', is not a list of scores", name);
    if (labels->path && labels->count != count)
        die("%s has %zu labels, but the output '%s' has %zu classes", labels->path, labels->count, name,
            count);

    const void *data;
    fusecl_error error;
    check(fusecl_tensor_read(job->outputs[0], &data, &error), name, &error);
    for (size_t i = 0; i < info->count; i++)
        if (isnan(element_value(info->type, data, i)))
            die("the output '%s' has NaN among its scores", name);
    Class *classes = allocate(count, sizeof *classes);
    for (size_t start = 0; start < info->count; start += count) {
        for (size_t i = 0; i < count; i++)
            classes[i] = (Class){.index = i, .score = (double)element_value(info->type, data, start + i)};
        rank_classes(classes, count);
        cJSON *row = rows ? cJSON_CreateArray() : NULL;
        if (rows)
            cJSON_AddItemToArray(rows, row);
        else if (start)
            putchar('\n');
        for (size_t i = 0; i < count && i < (size_t)job->options->top; i++)
            report_class(&classes[i], labels, row);
    }
    free(classes);
}
