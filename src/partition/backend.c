/* The border with a backend: checking what it declares and what it answers. */
#include "base/host.h"
#include "model/builder.h"
#include "partition/pattern.h"
#include "partition/view.h"

static const char NO_REASON[] = "it failed, and gave no reason";

static void require(Trap *trap, bool condition, const char *message)
{
    if (!condition)
        fail(trap, FUSECL_INVALID_ARGUMENT, "%s", message);
}

static void parse_patterns(Arena *arena, Backend *backend)
{
    const fusecl_backend *hooks = &backend->hooks;
    const char *subject = arena->trap->subject;
    backend->patterns = NEW_ARRAY(arena, const Pattern *, hooks->pattern_count);
    for (size_t i = 0; i < hooks->pattern_count; i++) {
        const fusecl_pattern *entry = &hooks->patterns[i];
        arena->trap->subject = subject;
        require(arena->trap, entry->name && entry->text, "a pattern has no name or no text");
        arena->trap->subject = arena_printf(arena, "%s, pattern '%s'", subject, entry->name);
        backend->patterns[i] = pattern_parse(arena, entry->text);
    }
}

Backend *backend_create(Arena *arena, const fusecl_backend *given, fusecl_backend_context context)
{
    Trap *trap = arena->trap;
    Backend *backend = NEW(arena, Backend);
    const fusecl_backend *hooks = &backend->hooks;
    fusecl_error error;
    if (options_read(&backend->hooks, sizeof backend->hooks, given, &error))
        fail(trap, error.status, "%s", error.message);
    require(trap, hooks->name, "a backend is NULL, or has no name");
    trap->subject = arena_printf(arena, "backend '%s'", hooks->name);
    require(trap, hooks->enqueue, "`enqueue` is NULL");
    require(trap, hooks->patterns || !hooks->pattern_count, "`patterns` is NULL");
    require(trap, hooks->operators || !hooks->operator_count, "`operators` is NULL");
    for (size_t i = 0; i < hooks->operator_count; i++)
        require(trap, hooks->operators[i].op, "an operator has no name");
    parse_patterns(arena, backend);
    trap->subject = NULL;

    backend->context = context;
    backend->context.user = hooks->user;
    return backend;
}

void backend_check(const Backend *backend, Trap *trap, fusecl_status status, fusecl_error *error)
{
    if (status)
        fail(trap, status, "backend '%s': %.1500s", backend->hooks.name,
             *error->message ? error->message : NO_REASON);
}

static const fusecl_operator *find_definition(const Backends *backends, const Node *node,
                                              const Backend **owner)
{
    for (int b = 0; b < backends->count; b++) {
        *owner = backends->at[b];
        const fusecl_backend *hooks = &backends->at[b]->hooks;
        for (size_t i = 0; i < hooks->operator_count; i++)
            if (hooks->operators[i].infer && node_is(node, hooks->operators[i].op))
                return &hooks->operators[i];
    }
    return NULL;
}

bool backends_define(const Backends *backends, const Node *node)
{
    const Backend *owner;
    return find_definition(backends, node, &owner);
}

const fusecl_shape *partition_infer(Partition *partition, const Node *node)
{
    Trap *trap = partition->arena->trap;
    const Backend *backend;
    const fusecl_operator *definition = find_definition(partition->backends, node, &backend);
    Operator *op = partition->by_node[node->id];
    if (!definition || !op || op->node != node)
        fail(trap, FUSECL_UNSUPPORTED, "the operator is not supported here");

    fusecl_shape *shapes = NEW_ARRAY(partition->arena, fusecl_shape, node->outputs.count);
    fusecl_error error = {0};
    backend_check(backend, trap, definition->infer(&backend->context, &op->shown, shapes, &error), &error);
    for (int k = 0; k < node->outputs.count; k++) {
        if (!node->outputs.at[k])
            continue;
        type_check(trap, shapes[k].type);
        op->is_custom |= dims_count(trap, FUSECL_INVALID_ARGUMENT, shapes[k].rank, shapes[k].dims) > 0;
    }
    return shapes;
}

void outline_check(const Outline *outline, Trap *trap, fusecl_status status, fusecl_error *error)
{
    Backend *backend = outline->backend;
    if (status != FUSECL_DEVICE_ERROR) {
        backend_check(backend, trap, status, error);
        return;
    }
    const char *cause = *error->message ? error->message : NO_REASON;
    if (backend->hooks.is_faster)
        error_set(&backend->failure, status, "%.1500s", cause);
    bool is_needed = false;
    for (int i = 0; i < outline->nodes.count; i++)
        is_needed |= backends_define(&(Backends){.at = &backend, .count = 1}, outline->nodes.at[i]);
    fail(trap, status, "node '%.200s' (%.64s): backend '%s': %.1500s%s", outline->nodes.at[0]->name,
         outline->nodes.at[0]->op, backend->hooks.name, cause,
         is_needed ? "" : "; without that backend, generated kernels run the node");
}

void outline_enqueue(const Outline *outline, void *const *buffers, Trap *trap)
{
    const Backend *backend = outline->backend;
    const cl_mem *inputs = (const cl_mem *)buffers, *outputs = inputs + outline->inputs.count;
    fusecl_error error;
    error.message[0] = '\0';
    fusecl_status status = backend->hooks.enqueue(&backend->context, outline->region, inputs, outputs,
                                                  outputs[outline->outputs.count], &error);
    outline_check(outline, trap, status, &error);
}
