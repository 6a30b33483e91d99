/* Continues a list of tokens greedily, with a language model from either of the exporters in docs/models.md.
 *
 *     generate MODEL HEAD_SIZE COUNT TOKEN...
 */
#include <fusecl/fusecl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TENSORS = 512 };

static fusecl_error error;

static void check(fusecl_status status)
{
    if (status) {
        fprintf(stderr, "%s\n", error.message);
        exit(1);
    }
}

static int64_t *write_row(fusecl_tensor *tensor, int64_t length)
{
    void *row;
    check(fusecl_tensor_resize(tensor, FUSECL_INT64, 2, (int64_t[]){1, length}, &error));
    check(fusecl_tensor_write(tensor, &row, &error));
    return row;
}

/* Every input but the cache: `count` new tokens follow `seen` old ones. */
static void feed(const char *name, fusecl_tensor *input, const int64_t *tokens, int64_t seen, int64_t count)
{
    bool is_mask = !strcmp(name, "attention_mask"), is_position = !strcmp(name, "position_ids");
    int64_t length = is_mask ? seen + count : count, *row = write_row(input, length);
    for (int64_t i = 0; i < length; i++)
        row[i] = is_mask ? 1 : is_position ? seen + i : tokens[i];
}

static int64_t likeliest(fusecl_tensor *logits)
{
    const fusecl_tensor_info *info = fusecl_tensor_get_info(logits);
    if (info->type != FUSECL_FLOAT32 || info->rank != 3) {
        fprintf(stderr, "the first output must be float32 logits\n");
        exit(1);
    }
    const void *data;
    check(fusecl_tensor_read(logits, &data, &error));
    int64_t words = info->dims[2], best = 0;
    const float *last = (const float *)data + info->count - words;
    for (int64_t word = 1; word < words; word++)
        best = last[word] > last[best] ? word : best;
    return best;
}

int main(int argc, char **argv)
{
    if (argc < 5)
        return fprintf(stderr, "usage: generate MODEL HEAD_SIZE COUNT TOKEN...\n"), 2;
    fusecl_device *device;
    fusecl_model *model;
    fusecl_session *session;
    check(fusecl_device_open(NULL, &device, &error));
    check(fusecl_model_load(argv[1], NULL, &model, &error));
    check(fusecl_session_create(device, model, NULL, &session, &error));

    size_t input_count = fusecl_model_input_count(model), output_count = fusecl_model_output_count(model);
    if (input_count >= MAX_TENSORS || output_count > MAX_TENSORS)
        return fprintf(stderr, "the model has too many inputs or outputs\n"), 1;
    static fusecl_tensor *inputs[MAX_TENSORS], *outputs[MAX_TENSORS];
    size_t present[MAX_TENSORS] = {
        0}; /* for each past, the output that continues it; they follow the logits */
    for (size_t i = 0, next = 1; i < input_count; i++) {
        const fusecl_value_info *info = fusecl_model_input(model, i);
        present[i] = info->rank == 4 ? next++ : 0;
        int64_t empty[] = {1, present[i] ? info->dims[1] : 1, 0, strtoll(argv[2], NULL, 10)};
        check(fusecl_tensor_create(device, info->type, 4, empty, NULL, &inputs[i], &error));
    }

    int64_t seen = 0, count = argc - 4, *tokens = calloc((size_t)count, sizeof *tokens);
    if (!tokens)
        return fprintf(stderr, "out of memory\n"), 1;
    for (int64_t i = 0; i < count; i++)
        tokens[i] = strtoll(argv[4 + i], NULL, 10);
    for (long left = strtol(argv[3], NULL, 10); left > 0; left--) {
        for (size_t i = 0; i < input_count; i++)
            if (!present[i])
                feed(fusecl_model_input(model, i)->name, inputs[i], tokens, seen, count);
        check(fusecl_session_run(session, inputs, input_count, outputs, output_count, &error));
        seen += count;
        count = 1;
        tokens[0] = likeliest(outputs[0]);
        printf("%lld\n", (long long)tokens[0]);
        /* Each present becomes a past, and the old past serves as the next present. No rows are copied. */
        for (size_t i = 0; i < input_count; i++)
            if (present[i]) {
                fusecl_tensor *past = inputs[i];
                inputs[i] = outputs[present[i]];
                outputs[present[i]] = past;
            }
    }
    free(tokens);
}
