/* `run --top`: the likeliest classes of the first output, by name. */
#include "cli.h"

#include <math.h>
#include <stdlib.h>

typedef struct Class {
    size_t index;
    double score, probability;
} Class;

static int likeliest_first(const void *first, const void *second)
{
    const Class *a = first, *b = second;
    return a->score != b->score ? (a->score < b->score ? 1 : -1) : a->index < b->index ? -1 : 1;
}

/* The 8-bit codes of a quantised softmax or sigmoid span 0 to 1. */
static double decode(fusecl_type type, double score)
{
    return type == FUSECL_UINT8 ? score / 255 : type == FUSECL_INT8 ? (score + 128) / 255 : score;
}

/* Probabilities, their logarithms or logits. The values must bear the graph out, and decide where it does not
 * tell: then they are probabilities only if each row adds up to 1. */
static Scores settle(Scores scores, const fusecl_tensor_info *info, const void *data, size_t count)
{
    const double slack = 0.01; /* for rounding and quantisation */
    double least = INFINITY, most = -INFINITY, sum = 0;
    bool adds_up = true;
    for (size_t i = 0; i < info->count; i++) {
        double score = decode(info->type, (double)element_value(info->type, data, i));
        least = fmin(least, score);
        most = fmax(most, score);
        sum = (i % count ? sum : 0) + score;
        adds_up &= (i + 1) % count || fabs(sum - 1) <= slack;
    }
    if (scores == SCORES_LOGITS || (scores == SCORES_LOGARITHMS && most <= slack) ||
        (scores == SCORES_PROBABILITIES && least >= -slack && most <= 1 + slack))
        return scores;
    return least >= 0 && adds_up ? SCORES_PROBABILITIES : SCORES_LOGITS;
}

/* How far a logit is below the best, which may be infinite. */
static double lag(const Class *class, const Class *best)
{
    return class->score == best->score ? 0 : best->score - class->score;
}

static void rank_classes(Class *classes, size_t count, Scores scores, fusecl_type type)
{
    qsort(classes, count, sizeof *classes, likeliest_first);
    double exponentials = 0;
    for (size_t i = 0; i < count; i++)
        exponentials += exp(-lag(&classes[i], classes));
    for (Class *class = classes; class < classes + count; class ++)
        class->probability = scores == SCORES_PROBABILITIES ? decode(type, class->score)
                             : scores == SCORES_LOGARITHMS  ? exp(class->score)
                                                            : exp(-lag(class, classes)) / exponentials;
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

void classes_report(const Job *job, Labels *labels, cJSON *rows)
{
    const char *name = fusecl_model_output(job->model, 0)->name;
    const fusecl_tensor_info *info = fusecl_tensor_get_info(job->outputs[0]);
    size_t count = 1; /* along the last axis that is longer than 1 */
    for (int axis = 0; axis < info->rank; axis++)
        count = info->dims[axis] == 1 ? count : (size_t)info->dims[axis];
    if (!info->count || count < 2 || !element_is_readable(info->type))
        die("--top needs a score for each class, and the first output, '%s', is not a list of scores", name);
    labels_fit(labels, count, name);
    Scores by_graph = scores_identify(job);

    const void *data;
    fusecl_error error;
    check(fusecl_tensor_read(job->outputs[0], &data, &error), name, &error);
    for (size_t i = 0; i < info->count; i++)
        if (isnan(element_value(info->type, data, i)))
            die("the output '%s' has NaN among its scores", name);
    Scores scores = settle(by_graph, info, data, count);
    Class *classes = allocate(count, sizeof *classes);
    for (size_t start = 0; start < info->count; start += count) {
        for (size_t i = 0; i < count; i++)
            classes[i] = (Class){.index = i, .score = (double)element_value(info->type, data, start + i)};
        rank_classes(classes, count, scores, info->type);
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
