/* `fusecl run`, with the evaluator in place of a device, so that thousands of models take seconds:
 *
 *     evaluate MODEL OUTPUT_FOLDER INPUT.pb... [-- OUTPUT_FOLDER INPUT.pb...]...
 *
 * The runs share a session, and go on after one that fails. It prints how often the model was lowered. */
#include "base/file.h"
#include "base/host.h"
#include "support/host.h"
#include "support/proto.h"

#include <stdio.h>
#include <string.h>

static bool save(const char *path, const HostTensor *tensor)
{
    enum { DIMS = 1, TYPE = 2, RAW_DATA = 9 };
    Bytes data = {tensor->data, (size_t)type_bytes(tensor->type, tensor->count)}, message = NOTHING;
    for (int axis = 0; axis < tensor->rank; axis++)
        message = CAT(message, proto_int(DIMS, tensor->dims[axis]));
    message = CAT(message, proto_int(TYPE, tensor->type), proto_bytes(RAW_DATA, data));
    FILE *file = fopen(path, "wb");
    return file && (fwrite(message.at, 1, message.size, file) == message.size) & !fclose(file);
}

static bool evaluate(Arena *arena, const Model *model, HostSession *session, const char *folder, char **paths,
                     int count)
{
    HostTensor *inputs = NEW_ARRAY(arena, HostTensor, count);
    for (int i = 0; i < count; i++) {
        MappedFile file = file_map(arena, paths[i]);
        inputs[i] = *onnx_read_tensor(arena, file.bytes, file.size);
    }
    fusecl_error error;
    const HostTensor *outputs = host_session_run(session, inputs, count, &error);
    if (!outputs)
        fprintf(stderr, "fusecl: %s\n", error.message);
    for (int k = 0; outputs && k < model->graph.outputs.count; k++)
        if (!save(arena_printf(arena, "%s/output_%d.pb", folder, k), &outputs[k]))
            fail(arena->trap, FUSECL_IO_ERROR, "cannot write into %s", folder);
    return outputs;
}

static bool evaluate_all(Arena *arena, const Model *model, char **words, int count)
{
    HostSession *session = host_session(arena, model);
    bool done = true;
    for (int first = 0, end = 1; first < count; first = end + 1, end = first + 1) {
        while (end < count && strcmp(words[end], "--") != 0)
            end++;
        done &= evaluate(arena, model, session, words[first], words + first + 1, end - first - 1);
    }
    printf("%d\n", host_lowerings(session));
    return done;
}

static bool evaluate_or_fail(Arena *arena, const Model *model, char **words, int count, fusecl_error *error)
{
    ON_FAILURE (arena->trap, error)
        return false;
    return evaluate_all(arena, model, words, count);
}

int main(int count, char **arguments)
{
    if (count < 3)
        return 2;
    Trap trap;
    Arena arena = {.trap = &trap};
    host_read(&arena.host, NULL, NULL);
    fusecl_error error = {0};
    fusecl_model *model = NULL;
    bool done = !fusecl_model_load(arguments[1], NULL, &model, &error) &&
                evaluate_or_fail(&arena, model, arguments + 2, count - 2, &error);
    if (*error.message)
        fprintf(stderr, "fusecl: %s\n", error.message);
    fusecl_model_release(model);
    arena_free(&arena);
    proto_free(NULL);
    return !done;
}
