/* A model lasts until the application and each of its sessions have released it. */
#ifndef FUSECL_MODEL_REFERENCES_H
#define FUSECL_MODEL_REFERENCES_H

#include "model/model.h"

static inline Model *model_retain(Model *model)
{
    atomic_fetch_add(&model->references, 1);
    return model;
}

static inline void model_release(Model *model)
{
    if (atomic_fetch_sub(&model->references, 1) == 1)
        arena_free(&model->arena);
}

#endif
