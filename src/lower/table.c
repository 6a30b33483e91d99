/* The table of operators, by name and opset. Each family's rows are at the end of its own file. */
#include "lower/operator.h"

extern const OperatorFamily ELEMENTWISE_OPERATORS, ACTIVATION_OPERATORS, GENERATOR_OPERATORS, SHAPE_OPERATORS,
    SLICE_OPERATORS, GATHER_OPERATORS, SCATTER_OPERATORS, REDUCTION_OPERATORS, ORDER_OPERATORS,
    NORM_OPERATORS, LOSS_OPERATORS, PRODUCT_OPERATORS, EINSUM_OPERATORS, CONVOLUTION_OPERATORS,
    POOL_OPERATORS, RESIZE_OPERATORS, SAMPLING_OPERATORS, RECURRENT_OPERATORS, ATTENTION_OPERATORS,
    SIGNAL_OPERATORS, QUANTISED_OPERATORS, QLINEAR_OPERATORS, BLOCK_OPERATORS, FUSED_OPERATORS,
    PACKED_OPERATORS, RANDOM_OPERATORS, CONTROL_OPERATORS;

static const OperatorFamily *const FAMILIES[] = {
    &ELEMENTWISE_OPERATORS, &ACTIVATION_OPERATORS,  &GENERATOR_OPERATORS, &SHAPE_OPERATORS,
    &SLICE_OPERATORS,       &GATHER_OPERATORS,      &SCATTER_OPERATORS,   &REDUCTION_OPERATORS,
    &ORDER_OPERATORS,       &NORM_OPERATORS,        &LOSS_OPERATORS,      &PRODUCT_OPERATORS,
    &EINSUM_OPERATORS,      &CONVOLUTION_OPERATORS, &POOL_OPERATORS,      &FUSED_OPERATORS,
    &RESIZE_OPERATORS,      &SAMPLING_OPERATORS,    &RECURRENT_OPERATORS, &ATTENTION_OPERATORS,
    &SIGNAL_OPERATORS,      &QUANTISED_OPERATORS,   &QLINEAR_OPERATORS,   &BLOCK_OPERATORS,
    &PACKED_OPERATORS,      &RANDOM_OPERATORS,      &CONTROL_OPERATORS,
};

const OperatorFamily *operator_family(int index)
{
    return index < COUNT_OF(FAMILIES) ? FAMILIES[index] : NULL;
}

/* What follows `domain` in the row's name, or NULL if the name does not begin with it. */
static const char *name_in(const Operator *row, const char *domain)
{
    size_t length = strlen(domain);
    if (!length)
        return row->name;
    bool begins = !strncmp(row->name, domain, length) && !strncmp(row->name + length, "::", 2);
    return begins ? row->name + length + 2 : NULL;
}

/* What the table has for a node. */
typedef struct Match {
    bool knows_domain;
    int oldest, newest;  /* the opsets of its operator; zero if there is no such operator */
    const Operator *row; /* NULL unless its opset is among them */
} Match;

static Match match(const Node *node)
{
    Match found = {0};
    for (int i = 0; !found.oldest && i < COUNT_OF(FAMILIES); i++)
        for (const Operator *row = FAMILIES[i]->rows; row->name; row++) {
            const char *name = name_in(row, node->domain);
            found.knows_domain |= name != NULL;
            if (!name || strcmp(name, node->op) != 0 || strchr(name, ':'))
                continue;
            found.oldest = found.oldest ? found.oldest : row->since;
            found.newest = *node->domain ? row->since : LATEST_OPSET;
            found.row = row->since <= node->opset ? row : found.row;
        }
    found.row = node->opset <= found.newest ? found.row : NULL;
    return found;
}

const Operator *operator_find(const Node *node)
{
    return match(node).row;
}

/* Why the node has no row. */
static const char *refusal(Arena *arena, const Node *node)
{
    Match found = match(node);
    if (!found.knows_domain)
        return arena_printf(arena, "the domain '%.64s' is not supported", node->domain);
    if (!found.oldest)
        return "the operator is not supported";
    if (node->opset < found.oldest)
        return arena_printf(arena, "the operator is not supported before opset %d", found.oldest);
    return arena_printf(arena, "the operator is not supported after opset %d", found.newest);
}

static const char *unknown_attribute(const Operator *row, const Node *node)
{
    for (int k = 0; k < node->attributes.count; k++) {
        const char *name = node->attributes.at[k].name;
        bool is_hint = node->opset < 6 && !strcmp(name, "consumed_inputs"); /* about memory, with no effect */
        if (!is_hint && word_position(row->attributes, name) < 0)
            return name;
    }
    return NULL;
}

void operator_check_node(Lowering *l, const Operator *row, const Node *node)
{
    if (node->inputs.count < row->min_inputs)
        invalid(l, "it needs at least %d inputs, and has %d", row->min_inputs, node->inputs.count);
    if (node->inputs.count > row->max_inputs)
        invalid(l, "it takes at most %d inputs, and has %d", row->max_inputs, node->inputs.count);
    if (unknown_attribute(row, node))
        unsupported(l, "the attribute '%s' is not supported", unknown_attribute(row, node));
    if (row->types == FLOATS && !type_is_float(raw_input(l, node, 0)->type))
        invalid(l, "input 0 is %s, but must be a float", describe(l, raw_input(l, node, 0)));
}

/* ---- What a model uses, and what it lacks ---- */

typedef struct Census {
    Arena *arena;
    const bool *needed;
    Table seen;
    OperatorUses uses;
} Census;

static void count_node(Census *census, const Node *node)
{
    const Operator *row = operator_find(node);
    const char *attribute = row ? unknown_attribute(row, node) : NULL;
    uint64_t key =
        hash_mix(hash_mix(hash_string(node->domain), hash_string(node->op)), (uint64_t)node->opset);
    key = attribute ? hash_mix(key, hash_string(attribute)) : key;
    OperatorUse *use = table_find(&census->seen, key, NULL, NULL);
    if (!use) {
        use = NEW(census->arena, OperatorUse);
        *use = (OperatorUse){{.op = node->op, .domain = node->domain, .opset = node->opset}, node};
        if (attribute)
            use->info.unsupported =
                arena_printf(census->arena, "the attribute '%s' is not supported", attribute);
        else if (!row)
            use->info.unsupported = refusal(census->arena, node);
        table_add(census->arena, &census->seen, key, use);
        PUSH(census->arena, census->uses, use);
    }
    use->info.count++;
}

static void count_graph(Census *census, const Graph *graph)
{
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.at[i];
        if (!lower_is_needed(census->needed, node))
            continue;
        count_node(census, node);
        for (int k = 0; k < node->attributes.count; k++)
            if (node->attributes.at[k].kind == ATTRIBUTE_GRAPH)
                count_graph(census, node->attributes.at[k].graph);
    }
}

OperatorUses lower_list_operators(Arena *arena, const Model *model)
{
    Census census = {.arena = arena, .needed = lower_needed_edges(arena, model)};
    count_graph(&census, &model->graph);
    return census.uses;
}

void lower_check_operators(Arena *arena, const Model *model, const Backends *backends)
{
    OperatorUses uses = lower_list_operators(arena, model);
    Text missing = {.arena = arena};
    for (int i = 0; i < uses.count; i++) {
        const Node *node = uses.at[i]->first;
        if (!*node->domain && node->opset > LATEST_OPSET)
            fail(arena->trap, FUSECL_UNSUPPORTED, "the model has opset %d; export it with opset %d or lower",
                 node->opset, LATEST_OPSET);
        if (!operator_find(node) && !(backends && backends_define(backends, node)))
            text_printf(&missing, "%s%.64s%s%.64s (opset %d, node '%.64s'): %s", missing.length ? "; " : "",
                        node->domain, *node->domain ? "::" : "", node->op, node->opset, node->name,
                        uses.at[i]->info.unsupported);
    }
    if (missing.length)
        fail(arena->trap, FUSECL_UNSUPPORTED, "unsupported operators: %s", text_string(&missing));
}
