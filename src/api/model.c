#include "model/onnx.h"
#include "model/references.h"

#include <string.h>

/* A path, else bytes, else part of an open file. */
typedef struct Source {
    const char *path;
    const void *bytes;
    int descriptor;
    uint64_t offset, size;
} Source;

static fusecl_status try_read(Model *model, Arena *scratch, const Source *source, fusecl_error *error)
{
    ON_FAILURE (&model->trap, error)
        return model->trap.status;
    model->trap.subject = source->path;
    MappedFile file = source->path ? file_map(&model->arena, source->path)
                      : source->bytes
                          ? (MappedFile){source->bytes, (size_t)source->size}
                          : file_map_part(&model->arena, source->descriptor, source->offset, source->size);
    onnx_read_model(model, scratch, source->path, file);
    file_return_pages(&model->arena);
    return FUSECL_OK;
}

static fusecl_status load(Source source, const fusecl_model_options *options, Model **result,
                          fusecl_error *error)
{
    Model *model;
    fusecl_status status = model_create(options, &model, error);
    if (status)
        return status;

    Arena scratch = arena_like(&model->arena);
    status = try_read(model, &scratch, &source, error);
    arena_free(&scratch);
    if (status)
        fusecl_model_release(model);
    else
        *result = model;
    return status;
}

fusecl_status fusecl_model_load(const char *path, const fusecl_model_options *options, fusecl_model **model,
                                fusecl_error *error)
{
    if (model)
        *model = NULL;
    if (!path || !model)
        return error_set(error, FUSECL_INVALID_ARGUMENT, "fusecl_model_load needs a path and a result");
    return load((Source){.path = path}, options, model, error);
}

fusecl_status fusecl_model_load_descriptor(int descriptor, uint64_t offset, uint64_t length,
                                           const fusecl_model_options *options, fusecl_model **model,
                                           fusecl_error *error)
{
    if (!model)
        return error_set(error, FUSECL_INVALID_ARGUMENT, "fusecl_model_load_descriptor needs a result");
    *model = NULL;
    return load((Source){.descriptor = descriptor, .offset = offset, .size = length}, options, model, error);
}

fusecl_status fusecl_model_load_memory(const void *bytes, size_t size, const fusecl_model_options *options,
                                       fusecl_model **model, fusecl_error *error)
{
    if (model)
        *model = NULL;
    if (!bytes || !model)
        return error_set(error, FUSECL_INVALID_ARGUMENT, "fusecl_model_load_memory needs bytes and a result");
    return load((Source){.bytes = bytes, .size = size}, options, model, error);
}

size_t fusecl_model_input_count(const fusecl_model *model)
{
    return model ? (size_t)model->graph.inputs.count : 0;
}

size_t fusecl_model_output_count(const fusecl_model *model)
{
    return model ? (size_t)model->graph.outputs.count : 0;
}

const fusecl_value_info *fusecl_model_input(const fusecl_model *model, size_t index)
{
    return index < fusecl_model_input_count(model) ? &model->graph.inputs.at[index]->info : NULL;
}

const fusecl_value_info *fusecl_model_output(const fusecl_model *model, size_t index)
{
    return index < fusecl_model_output_count(model) ? &model->graph.outputs.at[index]->info : NULL;
}

static size_t find_edge(const Edges *edges, const char *name)
{
    for (int i = 0; i < edges->count; i++)
        if (!strcmp(edges->at[i]->info.name, name))
            return (size_t)i;
    return SIZE_MAX;
}

size_t fusecl_model_find_input(const fusecl_model *model, const char *name)
{
    return model && name ? find_edge(&model->graph.inputs, name) : SIZE_MAX;
}

size_t fusecl_model_find_output(const fusecl_model *model, const char *name)
{
    return model && name ? find_edge(&model->graph.outputs, name) : SIZE_MAX;
}

const fusecl_model_info *fusecl_model_get_info(const fusecl_model *model)
{
    return model ? &model->info : NULL;
}

void fusecl_model_release(fusecl_model *model)
{
    if (model)
        model_release(model);
}
