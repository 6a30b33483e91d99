/* What can be asked of a model without a device. */
#include "base/host.h"
#include "engine/preview.h"

static fusecl_status try_list(const Model *model, Arena *scratch,
                              void (*visit)(void *, const fusecl_operator_info *), void *user,
                              fusecl_error *error)
{
    ON_FAILURE (scratch->trap, error)
        return scratch->trap->status;
    OperatorUses uses = lower_list_operators(scratch, model);
    for (int i = 0; i < uses.count; i++)
        visit(user, &uses.at[i]->info);
    return FUSECL_OK;
}

fusecl_status fusecl_model_list_operators(const fusecl_model *model,
                                          void (*visit)(void *user, const fusecl_operator_info *info),
                                          void *user, fusecl_error *error)
{
    if (!model || !visit)
        return error_set(error, FUSECL_INVALID_ARGUMENT,
                         "fusecl_model_list_operators needs a model and a function");
    Trap trap;
    Arena scratch = {.host = model->arena.host, .trap = &trap};
    fusecl_status status = try_list(model, &scratch, visit, user, error);
    arena_free(&scratch);
    return status;
}

static fusecl_status try_plan(Arena *scratch, const Preview *preview,
                              void (*visit)(void *, const fusecl_plan *), void *user, fusecl_error *error)
{
    ON_FAILURE (scratch->trap, error)
        return scratch->trap->status;
    visit(user, preview_plan(scratch, preview));
    return FUSECL_OK;
}

fusecl_status fusecl_model_plan(const fusecl_model *model, const char *target,
                                const fusecl_session_options *given, fusecl_tensor *const *inputs,
                                size_t input_count, void (*visit)(void *user, const fusecl_plan *plan),
                                void *user, fusecl_error *error)
{
    if (!model || !visit)
        return error_set(error, FUSECL_INVALID_ARGUMENT, "fusecl_model_plan needs a model and a function");
    Preview preview = {.model = model, .chip = target, .inputs = inputs, .input_count = input_count};
    fusecl_status status = options_read(&preview.options, sizeof preview.options, given, error);
    if (status)
        return status;
    if (preview.options.backend_count)
        return error_set(error, FUSECL_INVALID_ARGUMENT,
                         "fusecl_model_plan takes no backends, since they need a device");
    Trap trap;
    Arena scratch = {.host = model->arena.host, .trap = &trap};
    status = try_plan(&scratch, &preview, visit, user, error);
    arena_free(&scratch);
    return status;
}
