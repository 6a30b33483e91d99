#include "model/onnx.h"

static fusecl_status try_read(Model *model, Arena *scratch, const char *path, fusecl_error *error)
{
    ON_FAILURE (&model->trap, error)
        return model->trap.status;
    onnx_read_model(model, scratch, path);
    return FUSECL_OK;
}

fusecl_status fusecl_model_load(const char *path, const fusecl_model_options *options, fusecl_model **result,
                                fusecl_error *error)
{
    if (result)
        *result = NULL;
    if (!path || !result)
        return error_set(error, FUSECL_INVALID_ARGUMENT, "fusecl_model_load needs a path and a result");
    Model *model;
    fusecl_status status = model_create(options, &model, error);
    if (status)
        return status;

    Arena scratch = arena_like(&model->arena);
    status = try_read(model, &scratch, path, error);
    arena_free(&scratch);
    if (status)
        fusecl_model_release(model);
    else
        *result = model;
    return status;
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

void fusecl_model_release(fusecl_model *model)
{
    if (model && atomic_fetch_sub(&model->references, 1) == 1)
        arena_free(&model->arena);
}
