/* An entry has the variant (codec.h), and then each weight that a run reads, in the order of first use and
 * aligned for the device. A CPU device reads them where they are mapped. The entry's key has all that a plan
 * follows from, the library's own sources among them, so no plan is ever out of date.
 */
#include "engine/shelf.h"

#include "base/arith.h"
#include "base/host.h"
#include "engine/codec.h"
#include "runtime/weights.h"

#include <inttypes.h>

extern const char sources_hash[]; /* see cmake/sources_hash.cmake */

/* A smaller model compiles in a moment, and thousands of entries would make the folder slow to trim. */
enum { MIN_MODEL_BYTES = 1 << 20, PIECE_BYTES = 1 << 19 };

static bool may_shelve(const Session *session)
{
    uint64_t bytes = 0;
    for (int i = 0; i < session->model->files.count; i++)
        bytes += session->model->files.at[i].size;
    bool may = session->device->plans.folder && bytes >= MIN_MODEL_BYTES;
    for (int i = 0; i < session->recipe.backends.count; i++) {
        const Backend *backend = session->recipe.backends.at[i];
        may &= backend->hooks.version && !backend->is_dropped;
    }
    return may;
}

/* ---- The key ---- */

static uint64_t hash_model(const Model *model, Arena *scratch)
{
    Digest *digest = digest_create(scratch);
    void *room = arena_alloc(scratch, PIECE_BYTES, 1);
    for (const MappedFile *file = model->files.at; file < model->files.at + model->files.count; file++) {
        digest_add(digest, &file->size, sizeof file->size);
        for (size_t done = 0, size; done < file->size; done += size) {
            size = (size_t)min64(PIECE_BYTES, (int64_t)(file->size - done));
            digest_add(digest, file_fetch(&model->arena, scratch->trap, file->bytes + done, size, room),
                       size);
        }
    }
    file_return_pages(&model->arena);
    return digest_value(digest);
}

static uint64_t hash_recipe(const Recipe *recipe)
{
    const Target *t = &recipe->target;
    const int64_t facts[] = {t->family,
                             t->core,
                             t->vector_width,
                             t->compute_units,
                             t->max_arguments,
                             t->max_group_size,
                             t->max_allocation,
                             t->alignment,
                             t->local_bytes,
                             t->max_texels,
                             t->has_float16,
                             t->has_float64,
                             t->has_int64,
                             t->has_fma,
                             t->is_arm64,
                             t->has_exact_division,
                             t->has_vector_library,
                             t->sub_group_language,
                             t->has_block_reads,
                             t->has_convoys,
                             t->dots,
                             t->half_precision,
                             recipe->no_fuse};
    uint64_t hash = hash_bytes(0, facts, sizeof facts);
    for (int i = 0; i < recipe->answers.count; i++)
        hash = hash_bytes(hash, &recipe->answers.at[i], sizeof(Answer));
    return hash;
}

static CacheKey key_of(Session *session, Arena *scratch)
{
    const Recipe *recipe = &session->recipe;
    if (!session->model_hash)
        session->model_hash = hash_model(session->model, scratch);
    CacheKey key = device_cache_key(session->device,
                                    arena_printf(scratch, "plans, version 1: %s %" PRIx64 " %" PRIx64,
                                                 sources_hash, session->model_hash, hash_recipe(recipe)));
    for (int i = 0; i < recipe->backends.count; i++)
        key = cache_key(cache_key(key, recipe->backends.at[i]->hooks.name),
                        recipe->backends.at[i]->hooks.version);
    return key;
}

/* ---- Entries ---- */

typedef struct Reader {
    const Device *device;
    const uint8_t *start, *next;
    Table places;  /* of the weights so far, by the keys that they had when they were stored */
    uint64_t salt; /* for their new keys */
} Reader;

static void place_weights(Reader *r, Arena *scratch, Plan *plan)
{
    Weights weights = plan_list_weights(scratch, plan);
    for (Buffer **weight = weights.at; weight < weights.at + weights.count; weight++) {
        if (!table_find(&r->places, (*weight)->key, NULL, NULL)) {
            r->next += cache_padding((uint64_t)(r->next - r->start), r->device->hardware.target.alignment);
            table_add(scratch, &r->places, (*weight)->key, (void *)r->next);
            r->next += buffer_bytes(*weight);
        }
        (*weight)->data = table_find(&r->places, (*weight)->key, NULL, NULL);
        (*weight)->key = hash_mix(r->salt, (*weight)->key);
    }
    plan->files = plan->arena;
    plan->runs_in_files = !r->device->hardware.info.is_gpu;
}

static void drain(void *resource)
{
    queue_drain(*(Queue **)resource);
}

/* Sessions share a GPU's copies of an entry's weights. A mapping is its variant's alone. */
void shelf_take(Session *session)
{
    if (!may_shelve(session))
        return;
    Arena *scratch = arena_child(&session->scratch);
    CacheKey key = key_of(session, scratch);
    Variant *variant = variants_add(&session->variants, &session->arena);
    Reader reader = {.device = session->device};
    reader.start = reader.next =
        cache_map(&session->device->plans, &variant->arena, scratch, key, &reader.salt).bytes;
    if (!reader.next) {
        variants_recover(&session->variants);
        arena_free(scratch);
        return;
    }
    *(Queue **)arena_resource(&variant->arena, sizeof(Queue *), drain) = &session->queue;
    reader.salt = session->device->hardware.info.is_gpu ? reader.salt : (uintptr_t)reader.next;
    Plan *plan =
        variant_decode(variant, scratch, &reader.next, &session->model->graph, &session->draws.are_needed);
    for (int p = 0; variant_part(variant, p); p++) {
        Part *part = variant_part(variant, p);
        part->loaded = arena_child(&variant->arena);
        if (part->plan || part == &variant->last)
            place_weights(&reader, scratch, part->plan ? part->plan : plan);
    }
    variant->last.plan = plan;
    variant->is_from_shelf = session->has_shelved = true;
    arena_free(scratch);
}

static bool is_self_contained(Variant *variant)
{
    bool is = true;
    for (int i = 0; i < variant->stages.count; i++)
        is &= !variant->stages.at[i]->segment->cycle;
    for (int p = 0; variant_part(variant, p); p++) {
        const Part *part = variant_part(variant, p);
        for (int s = 0; part->plan && s < part->plan->steps.count; s++)
            is &= part->executable && !part->plan->steps.at[s]->call;
    }
    return is;
}

typedef struct Packed {
    const Executable *executable;
    const Buffer *weight;
} Packed;

static void write_entry(Session *session, Variant *variant, Arena *scratch)
{
    Text text = variant_encode(scratch, variant, &session->model->graph, session->draws.are_needed);
    int64_t alignment = session->device->hardware.target.alignment;
    uint64_t size = text.length;
    VEC(Packed) all = {0};
    Table keys = {0};
    for (int p = 0; variant_part(variant, p); p++) {
        const Part *part = variant_part(variant, p);
        Weights weights = part->plan ? plan_list_weights(scratch, part->plan) : (Weights){0};
        for (int i = 0; i < weights.count; i++) {
            if (table_find(&keys, weights.at[i]->key, NULL, NULL))
                continue;
            table_add(scratch, &keys, weights.at[i]->key, weights.at[i]);
            PUSH(scratch, all, (Packed){part->executable, weights.at[i]});
            size += (uint64_t)(alignment + buffer_bytes(weights.at[i]));
        }
    }
    Draft *draft = cache_begin(&session->device->plans, scratch, key_of(session, scratch), size);
    if (!draft)
        return;
    draft_add(draft, text.chars, text.length);
    for (int i = 0; i < all.count; i++) {
        draft_align(draft, alignment);
        weight_write(all.at[i].executable, all.at[i].weight, scratch, draft);
    }
    draft_finish(draft);
}

static fusecl_status try_write(Session *session, Variant *variant, Arena *scratch, fusecl_error *error)
{
    ON_FAILURE (scratch->trap, error)
        return scratch->trap->status;
    write_entry(session, variant, scratch);
    return FUSECL_OK;
}

void shelf_put(Session *session, Variant *variant)
{
    if (!variant->is_to_shelve)
        return;
    variant->is_to_shelve = false;
    if (!may_shelve(session) || !is_self_contained(variant))
        return;
    Trap trap;
    fusecl_error error, warning;
    Arena scratch = {.host = session->arena.host, .trap = &trap};
    if (try_write(session, variant, &scratch, &error)) {
        error_set(&warning, FUSECL_OK, "the plan is not kept in the cache: %.1500s", error.message);
        host_log(&scratch.host, FUSECL_LOG_WARNING, warning.message);
    }
    arena_free(&scratch);
}
