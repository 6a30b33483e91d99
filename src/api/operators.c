#include "lower/lower.h"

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
