/* Planning without a device. */
#ifndef FUSECL_ENGINE_PREVIEW_H
#define FUSECL_ENGINE_PREVIEW_H

#include "engine/request.h"

/* As the arguments of fusecl_model_plan. */
typedef struct Preview {
    const Model *model;
    const char *chip;
    fusecl_session_options options;
    Tensor *const *inputs;
    size_t input_count;
} Preview;

/* The plan lives in `arena`. */
const fusecl_plan *preview_plan(Arena *arena, const Preview *preview);

#endif
