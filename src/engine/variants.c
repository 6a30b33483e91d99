#include "engine/variants.h"

#include <string.h>

static unsigned bit_of(const Variants *variants, const Variant *variant)
{
    return 1u << (variant - variants->at);
}

/* Also vacates those that use its parts. */
static void vacate(Variants *variants, Variant *variant)
{
    for (Variant *other = variants->at; other < variants->at + MAX_VARIANTS; other++)
        if (other->lenders & bit_of(variants, variant))
            vacate(variants, other);
    arena_free(&variant->arena);
    *variant = (Variant){0};
}

static bool suits(const Variant *variant, const InputType *inputs, int input_count, const Text *values)
{
    if (!variant->last || variant->values.length < values->length ||
        (values->length && memcmp(variant->values.chars, values->chars, values->length) != 0))
        return false;
    for (int i = 0; i < input_count; i++) {
        const InputType *a = &variant->inputs[i], *b = &inputs[i];
        if (a->type != b->type || a->rank != b->rank ||
            memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) != 0)
            return false;
    }
    return true;
}

Variant *variants_find(Variants *variants, const InputType *inputs, int input_count, const Text *values)
{
    for (Variant *variant = variants->at; variant < variants->at + MAX_VARIANTS; variant++)
        if (suits(variant, inputs, input_count, values))
            return variant;
    return NULL;
}

Variant *variants_make_room(Variants *variants)
{
    Variant *oldest = variants->at;
    for (Variant *variant = variants->at; variant < variants->at + MAX_VARIANTS; variant++)
        oldest = variant->last_use < oldest->last_use ? variant : oldest;
    vacate(variants, oldest);
    return oldest;
}

void variants_touch(Variants *variants, Variant *variant)
{
    variant->last_use = ++variants->clock;
    for (Variant *lender = variants->at; lender < variants->at + MAX_VARIANTS; lender++)
        if (variant->lenders & bit_of(variants, lender))
            lender->last_use = ++variants->clock;
}

Part *variants_borrow(Variants *variants, Variant *borrower, uint64_t key)
{
    for (Variant *owner = variants->at; owner < variants->at + MAX_VARIANTS; owner++)
        for (int i = 0; i < owner->parts.count; i++)
            if (owner->parts.at[i]->key == key) {
                borrower->lenders |= owner == borrower ? 0 : bit_of(variants, owner);
                return owner->parts.at[i];
            }
    return NULL;
}

void variants_recover(Variants *variants)
{
    for (Variant *variant = variants->at; variant < variants->at + MAX_VARIANTS; variant++) {
        for (int i = 0; i < variant->parts.count; i++)
            if (!variant->parts.at[i]->executable)
                arena_free(variant->parts.at[i]->loaded);
        if (!variant->last)
            vacate(variants, variant);
    }
}

void variants_clear(Variants *variants)
{
    for (int i = 0; i < MAX_VARIANTS; i++)
        vacate(variants, &variants->at[i]);
}
