#include "engine/variants.h"

#include "ir/memory.h"

#include <string.h>

/* ---- The list ---- */

static void put_first(Variants *variants, int position, Variant *variant)
{
    memmove(variants->at + 1, variants->at, (size_t)position * sizeof(Variant *));
    variants->at[0] = variant;
}

Variant *variants_add(Variants *variants, const Arena *like)
{
    Arena arena = arena_like(like);
    Variant *variant = NEW(&arena, Variant);
    variant->arena = arena;
    put_first(variants, variants->count++, variant);
    return variant;
}

void variants_touch(Variants *variants, int position)
{
    put_first(variants, position, variants->at[position]);
    if (variants->count > MAX_VARIANTS)
        arena_free(&variants->at[--variants->count]->arena);
}

Part *variant_part(Variant *variant, int position)
{
    int later = position - variant->stages.count;
    return later < 0                           ? &variant->stages.at[position]->part
           : later < variant->repeating.count  ? &variant->repeating.at[later]->part
           : later == variant->repeating.count ? &variant->last
                                               : NULL;
}

void variants_recover(Variants *variants)
{
    int kept = 0;
    for (int v = 0; v < variants->count; v++) {
        Variant *variant = variants->at[v];
        for (int i = 0; variant_part(variant, i); i++)
            if (variant_part(variant, i)->loaded && !variant_part(variant, i)->executable)
                arena_free(variant_part(variant, i)->loaded);
        if (variant->last.plan)
            variants->at[kept++] = variant;
        else
            arena_free(&variant->arena);
    }
    variants->count = kept;
}

void variants_forget_room(Variants *variants)
{
    for (int v = 0; v < variants->count; v++)
        for (int i = 0; variant_part(variants->at[v], i); i++)
            if (variant_part(variants->at[v], i)->plan)
                plan_forget_room(variant_part(variants->at[v], i)->plan);
}

void variants_clear(Variants *variants)
{
    while (variants->count)
        arena_free(&variants->at[--variants->count]->arena);
}

/* ---- Guards ---- */

bool variant_takes_inputs(const Variant *variant, const InputType *inputs, int count)
{
    const Signature *signature = &variant->signature;
    int bound = 0; /* dimensions are numbered as they first appear */
    for (int i = 0; i < count; i++) {
        const Declared *declared = &signature->inputs[i];
        if (declared->type != inputs[i].type || declared->shape.rank != inputs[i].rank)
            return false;
        for (int axis = 0; axis < inputs[i].rank; axis++) {
            Expr dim = declared->shape.dims[axis];
            if (dim->symbolic && dim->id == bound) {
                expr_bind(dim, inputs[i].dims[axis]);
                bound++;
            } else if (dim->present != inputs[i].dims[axis]) {
                return false;
            }
        }
    }
    return exprs_settle(signature->sizes, signature->input_dims);
}

/* ---- Stages ---- */

Stage *variant_stage(Variant *variant, const Segment *segment, bool *is_new)
{
    *is_new = !segment->repeats || segment->number == variant->repeating.count;
    if (!*is_new)
        return variant->repeating.at[segment->number];
    Stage *stage = NEW(&variant->arena, Stage);
    stage->segment = segment;
    stage->tensors = NEW_ARRAY(&variant->arena, Tensor *, segment->inputs.count + segment->outputs.count);
    if (segment->repeats)
        PUSH(&variant->arena, variant->repeating, stage);
    else
        PUSH(&variant->arena, variant->stages, stage);
    return stage;
}
