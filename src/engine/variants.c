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

/* Those of its stages, and then the last. */
static Part *part_of(Variant *variant, int position)
{
    return position < variant->stages.count ? &variant->stages.at[position]->part : &variant->last;
}

void variants_recover(Variants *variants)
{
    int kept = 0;
    for (int v = 0; v < variants->count; v++) {
        Variant *variant = variants->at[v];
        for (int i = 0; i <= variant->stages.count; i++)
            if (part_of(variant, i)->loaded && !part_of(variant, i)->executable)
                arena_free(part_of(variant, i)->loaded);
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
        for (int i = 0; i <= variants->at[v]->stages.count; i++)
            if (part_of(variants->at[v], i)->plan)
                plan_forget_room(part_of(variants->at[v], i)->plan);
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

bool variant_takes_value(const Variant *variant, const Segment *segment, const void *value)
{
    for (int i = 0; i < segment->count; i++) {
        int64_t element = scalar_load(segment->type, value, i).i;
        if (segment->dims[i])
            expr_bind(segment->dims[i], element);
        else if (element != scalar_load(segment->type, segment->value, i).i)
            return false;
    }
    return exprs_settle(variant->signature.sizes, segment->dim_count);
}
