/* Showing a region to its backend, which compiles it or gives it back. */
#include "base/table.h"
#include "partition/view.h"

static bool is_inside(const Region *region, const Operator *op)
{
    return op && op->match && op->match->region == region;
}

/* A custom operator's result counts even if nobody reads it, so that its kernel has somewhere to write. Those
 * of ONNX's operators have no type then. */
static bool leaves(const Region *region, const Value *value)
{
    bool is_read_outside = value->is_output || !value->readers.count;
    for (int i = 0; i < value->readers.count; i++)
        is_read_outside |= !is_inside(region, value->readers.at[i]);
    return is_read_outside && value->shown.type;
}

static Values find_border(Region *region)
{
    Arena *arena = region->partition->arena;
    Values outputs = {0};
    for (int m = 0; m < region->matches.count; m++) {
        const Operator *op = region->matches.at[m]->shown;
        for (int i = 0; i < op->operands.count; i++) {
            Value *value = op->operands.at[i];
            if (is_inside(region, value->producer) || value->listed_by == region)
                continue;
            value->listed_by = region;
            value->follows_call = false;
            PUSH(arena, region->inputs, value);
        }
        for (size_t k = 0; k < op->shown.output_count; k++) {
            Value *value = (Value *)op->shown.outputs[k];
            if (!value || !leaves(region, value))
                continue;
            value->listed_by = region;
            value->follows_call = true;
            PUSH(arena, outputs, value);
        }
    }
    return outputs;
}

static void show(Region *region)
{
    Arena *arena = region->partition->arena;
    Operators composites = {0};
    for (int m = 0; m < region->matches.count; m++)
        PUSH(arena, composites, region->matches.at[m]->shown);
    Operators nodes = region->backend->hooks.inline_composites ? region->operators : composites;
    Values outputs = find_border(region);
    region->shown = (fusecl_region){
        .nodes = SHOWN(arena, fusecl_node, nodes),
        .node_count = (size_t)nodes.count,
        .inputs = SHOWN(arena, fusecl_value, region->inputs),
        .input_count = (size_t)region->inputs.count,
        .outputs = SHOWN(arena, fusecl_value, outputs),
        .output_count = (size_t)outputs.count,
    };

    Outline *outline = &region->outline;
    *outline = (Outline){.backend = region->backend, .region = &region->shown};
    for (int i = 0; i < region->operators.count; i++)
        PUSH(arena, outline->nodes, region->operators.at[i]->node);
    for (int k = 0; k < outputs.count; k++) {
        PUSH(arena, outline->outputs, outputs.at[k]->edge);
        PUSH(arena, outline->results, outputs.at[k]->edge);
    }
}

static bool is_too_small(const Region *region)
{
    for (int i = 0; i < region->operators.count; i++)
        if (region->operators.at[i]->is_custom)
            return false;
    return (size_t)region->operators.count < region->backend->hooks.min_region_size;
}

static void decline(Region *region, const char *reason)
{
    const char *note =
        arena_printf(region->partition->arena, "%s declined: %.1000s", region->backend->hooks.name, reason);
    for (int i = 0; i < region->operators.count; i++)
        region->operators.at[i]->note = note;
}

static uint64_t hash_values(uint64_t key, const fusecl_value *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        key = hash_bytes(hash_mix(key, 2 * values[i]->type + !values[i]->data), values[i]->dims,
                         (size_t)values[i]->rank * sizeof(int64_t));
    return key;
}

static bool is_slower(Region *region)
{
    const Backend *backend = region->backend;
    if (!backend->hooks.is_faster)
        return false;
    uint64_t key = hash_mix(hash_string(backend->hooks.name), hash_string(backend->context.schedule));
    for (int i = 0; i < region->operators.count; i++) {
        if (region->operators.at[i]->is_custom)
            return false;
        key = hash_mix(key, hash_string(region->operators.at[i]->node->op));
    }
    key = hash_values(key, region->shown.inputs, region->shown.input_count);
    key = hash_values(key, region->shown.outputs, region->shown.output_count);
    if (backend->is_dropped) {
        decline(region, backend->failure.message);
        return true;
    }
    bool expected = backend->hooks.is_faster(&backend->context, &region->shown);
    bool found = backend->decide(backend->decider, key, expected);
    if (expected && !found)
        decline(region, "tuning found generated kernels faster");
    return !found;
}

static void release(void *resource)
{
    const Region *region = *(Region **)resource;
    if (region->compiled && region->backend->hooks.release)
        region->backend->hooks.release(&region->backend->context, &region->shown);
}

void region_compile(Region *region)
{
    Partition *partition = region->partition;
    Backend *backend = region->backend;
    Trap *trap = partition->arena->trap;
    if (is_too_small(region)) {
        decline(region, "the region is below its minimum size");
        return;
    }
    show(region);
    if (is_slower(region))
        return;
    *(Region **)arena_resource(partition->arena, sizeof region, release) = region;
    fusecl_error error = {0};
    fusecl_status status = backend->hooks.compile
                               ? backend->hooks.compile(&backend->context, &region->shown, &error)
                               : FUSECL_OK;
    region->compiled = !status;
    backend->has_compiled |= region->compiled;

    backend_check(backend, trap, partition->mistake.status, &partition->mistake);
    if (status == FUSECL_UNSUPPORTED) {
        decline(region, error.message);
        return;
    }
    outline_check(&region->outline, trap, status, &error);
    if (region->shown.scratch_bytes > (uint64_t)MAX_TENSOR_ELEMENTS)
        fail(trap, FUSECL_OUT_OF_MEMORY, "backend '%s' asks for %zu bytes of scratch", backend->hooks.name,
             region->shown.scratch_bytes);
    for (size_t i = 0; i < region->shown.input_count; i++)
        PUSH(partition->arena, region->outline.inputs, ((const Value *)region->shown.inputs[i])->edge);
}
