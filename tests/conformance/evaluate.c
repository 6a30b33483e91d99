/* `fusecl run`, with the evaluator in place of a device, so that thousands of models take seconds:
 *
 *     evaluate MODEL OUTPUT_FOLDER INPUT.pb... */
#include "base/file.h"
#include "base/host.h"
#include "support/host.h"
#include "support/proto.h"

#include <stdio.h>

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

static bool evaluate(Arena *arena, const Model *model, const char *folder, char **paths, int count,
                     fusecl_error *error)
{
    ON_FAILURE (arena->trap, error)
        return false;
    HostTensor *inputs = NEW_ARRAY(arena, HostTensor, count);
    for (int i = 0; i < count; i++) {
        MappedFile file = file_map(arena, paths[i]);
        inputs[i] = *onnx_read_tensor(arena, file.bytes, file.size);
    }
    const HostTensor *outputs = host_run(arena, model, inputs, count, error);
    for (int k = 0; outputs && k < model->graph.outputs.count; k++)
        if (!save(arena_printf(arena, "%s/output_%d.pb", folder, k), &outputs[k]))
            fail(arena->trap, FUSECL_IO_ERROR, "cannot write into %s", folder);
    return outputs;
}

int main(int count, char **arguments)
{
    if (count < 3)
        return 2;
    Trap trap;
    Arena arena = {.trap = &trap};
    host_read(&arena.host, NULL, NULL);
    fusecl_error error;
    fusecl_model *model = NULL;
    bool done = !fusecl_model_load(arguments[1], NULL, &model, &error) &&
                evaluate(&arena, model, arguments[2], arguments + 3, count - 3, &error);
    if (!done)
        fprintf(stderr, "fusecl: %s\n", error.message);
    fusecl_model_release(model);
    arena_free(&arena);
    proto_free(NULL);
    return !done;
}
