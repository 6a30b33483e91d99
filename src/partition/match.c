/* Matching, by backtracking. The goals that remain are a list on the C stack, and a match is judged only once
 * it is whole, so a refusal for any reason falls back to the next choice: a shorter match, say. */
#include "partition/pattern.h"
#include "partition/view.h"

#include <string.h>

/* The inputs of `op` from `next` on are still to be matched with the parts of `pattern`, and then `rest`. */
typedef struct Goal {
    const Pattern *pattern;
    const Operator *op;
    int next;
    bool swapped;
    const struct Goal *rest;
} Goal;

typedef struct Matcher {
    Partition *partition;
    Backend *backend;
    const fusecl_pattern *entry;
    Operators parts; /* the root first; these three are stacks */
    Values leaves;   /* what the match reads from outside */
    Captures captures;
} Matcher;

static bool contains(const Operators *operators, const Operator *op)
{
    for (int i = 0; i < operators->count; i++)
        if (operators->at[i] == op)
            return true;
    return false;
}

static bool is_free(const Operator *op)
{
    for (int i = 0; i < op->node->attributes.count; i++)
        if (op->node->attributes.at[i].kind == ATTRIBUTE_GRAPH)
            return false;
    for (int i = 0; i < op->operands.count; i++)
        if (op->operands.at[i]->varies)
            return false;
    for (size_t k = 0; k < op->shown.output_count; k++)
        if (op->shown.outputs[k] && ((const Value *)op->shown.outputs[k])->varies)
            return false;
    return !op->match;
}

static bool may_be_root(const Operator *op)
{
    for (size_t k = 0; k < op->shown.output_count; k++) {
        const Value *value = (const Value *)op->shown.outputs[k];
        if (value && value->shown.type && !value->known)
            return is_free(op);
    }
    return false;
}

static bool is_read_outside(const Matcher *matcher, const Value *value)
{
    for (int i = 0; i < value->readers.count; i++)
        if (!contains(&matcher->parts, value->readers.at[i]))
            return true;
    return value->is_output;
}

/* Whether an intermediate is needed as a tensor: outside the match, or as one of its own inputs. */
static bool leaks(const Matcher *matcher)
{
    for (int i = 0; i < matcher->leaves.count; i++)
        if (contains(&matcher->parts, matcher->leaves.at[i]->producer))
            return true;
    for (int i = 1; i < matcher->parts.count; i++) {
        const fusecl_node *part = &matcher->parts.at[i]->shown;
        for (size_t k = 0; k < part->output_count; k++)
            if (part->outputs[k] && is_read_outside(matcher, (const Value *)part->outputs[k]))
                return true;
    }
    return false;
}

static Operators in_topological_order(Arena *arena, const Operators *parts)
{
    Operators sorted = {0};
    for (int i = 0; i < parts->count; i++) {
        PUSH(arena, sorted, NULL);
        int at = i;
        for (; at && sorted.at[at - 1]->position > parts->at[i]->position; at--)
            sorted.at[at] = sorted.at[at - 1];
        sorted.at[at] = parts->at[i];
    }
    return sorted;
}

static Values without_repeats(Arena *arena, const Values *values)
{
    Values distinct = {0};
    for (int i = 0; i < values->count; i++) {
        int first = 0;
        while (values->at[first] != values->at[i])
            first++;
        if (first == i)
            PUSH(arena, distinct, values->at[i]);
    }
    return distinct;
}

static Operator *make_composite(const Matcher *matcher, Operators parts)
{
    Arena *arena = matcher->partition->arena;
    Operator *composite = NEW(arena, Operator);
    composite->operands = without_repeats(arena, &matcher->leaves);
    composite->captures.at = COPY_ARRAY(arena, Capture, matcher->captures.at, matcher->captures.count);
    composite->captures.count = matcher->captures.count;

    const fusecl_node *root = &matcher->parts.at[0]->shown;
    composite->shown = (fusecl_node){
        .name = root->name,
        .op = matcher->entry->name,
        .domain = matcher->backend->hooks.name,
        .inputs = SHOWN(arena, fusecl_value, composite->operands),
        .input_count = (size_t)composite->operands.count,
        .outputs = root->outputs,
        .output_count = root->output_count,
        .parts = SHOWN(arena, fusecl_node, parts),
        .part_count = (size_t)parts.count,
    };
    return composite;
}

static void claim(Arena *arena, Backend *backend, Operator *shown, Operators parts)
{
    Match *match = NEW(arena, Match);
    *match = (Match){.backend = backend, .shown = shown, .parts = parts};
    for (int i = 0; i < parts.count; i++)
        parts.at[i]->match = match;
}

static bool judge(const Matcher *matcher)
{
    if (!matcher->parts.count || leaks(matcher))
        return false;
    Arena *arena = matcher->partition->arena;
    Operators parts = in_topological_order(arena, &matcher->parts);
    Operator *composite = make_composite(matcher, parts);
    if (matcher->entry->check && !matcher->entry->check(&matcher->backend->context, &composite->shown))
        return false;
    claim(arena, matcher->backend, composite, parts);
    return true;
}

static bool match_value(Matcher *matcher, const Pattern *pattern, Value *value, const Goal *rest);

static bool solve(Matcher *matcher, const Goal *goal)
{
    if (!goal)
        return judge(matcher);
    const fusecl_node *node = &goal->op->shown;
    if (goal->next < goal->pattern->parts.count) {
        Goal rest = *goal;
        rest.next++;
        Value *input = (Value *)node->inputs[goal->next ^ goal->swapped];
        return input && match_value(matcher, goal->pattern->parts.at[goal->next], input, &rest);
    }
    for (size_t i = (size_t)goal->next; i < node->input_count; i++) {
        if (node->inputs[i] && !goal->pattern->open)
            return false;
        if (node->inputs[i])
            PUSH(matcher->partition->arena, matcher->leaves, (Value *)node->inputs[i]);
    }
    return solve(matcher, goal->rest);
}

static bool capture(Matcher *matcher, const char *name, Value *value)
{
    if (!name)
        return true;
    for (int i = 0; i < matcher->captures.count; i++)
        if (!strcmp(matcher->captures.at[i].name, name))
            return matcher->captures.at[i].value == value;
    PUSH(matcher->partition->arena, matcher->captures, (Capture){name, value});
    return true;
}

static bool match_operator(Matcher *matcher, const Pattern *pattern, Value *value, bool swapped,
                           const Goal *rest)
{
    Operator *op = value->producer;
    if (!is_in_play(matcher->partition, op) || op->shown.outputs[0] != &value->shown ||
        !node_is(op->node, pattern->op) || !is_free(op) || op->node->inputs.count < pattern->parts.count)
        return false;
    if (swapped && !(pattern->parts.count == 2 && (node_is(op->node, "Add") || node_is(op->node, "Mul"))))
        return false;
    if (!contains(&matcher->parts, op))
        PUSH(matcher->partition->arena, matcher->parts, op);
    return solve(matcher, &(Goal){.pattern = pattern, .op = op, .swapped = swapped, .rest = rest});
}

static int count_ways(const Pattern *pattern)
{
    return pattern->kind == PATTERN_CHOICE     ? pattern->parts.count
           : pattern->kind == PATTERN_OPERATOR ? 2 + pattern->optional
                                               : 1;
}

/* An operator's ways are: as written, with its inputs swapped, and left out. */
static bool try_way(Matcher *matcher, const Pattern *pattern, int way, Value *value, const Goal *rest)
{
    if (pattern->kind == PATTERN_OPERATOR && way == 2)
        return match_value(matcher, pattern->parts.at[0], value, rest);
    if (!capture(matcher, pattern->capture, value))
        return false;
    if (pattern->kind == PATTERN_CHOICE)
        return match_value(matcher, pattern->parts.at[way], value, rest);
    if (pattern->kind == PATTERN_OPERATOR)
        return match_operator(matcher, pattern, value, way == 1, rest);
    PUSH(matcher->partition->arena, matcher->leaves, value);
    return (pattern->kind == PATTERN_ANY || value->shown.data) && solve(matcher, rest);
}

static bool match_value(Matcher *matcher, const Pattern *pattern, Value *value, const Goal *rest)
{
    int parts = matcher->parts.count, leaves = matcher->leaves.count, captures = matcher->captures.count;
    bool matched = false;
    for (int way = 0; !matched && way < count_ways(pattern); way++) {
        matched = try_way(matcher, pattern, way, value, rest);
        matcher->parts.count = parts;
        matcher->leaves.count = leaves;
        matcher->captures.count = captures;
    }
    return matched;
}

static bool is_supported(const Backend *backend, const Operator *op)
{
    for (size_t i = 0; i < backend->hooks.operator_count; i++) {
        const fusecl_operator *entry = &backend->hooks.operators[i];
        if (node_is(op->node, entry->op) &&
            (!entry->supports || entry->supports(&backend->context, &op->shown)))
            return true;
    }
    return false;
}

void claim_operators(Partition *partition, Backend *backend)
{
    const Operators *operators = &partition->operators;
    Matcher matcher = {.partition = partition, .backend = backend};
    for (size_t p = 0; p < backend->hooks.pattern_count; p++) {
        matcher.entry = &backend->hooks.patterns[p];
        /* From the outputs back, so that a pattern with an optional end takes it. */
        for (int i = operators->count - 1; i >= 0; i--)
            if (may_be_root(operators->at[i]) && operators->at[i]->shown.outputs[0])
                match_value(&matcher, backend->patterns[p], (Value *)operators->at[i]->shown.outputs[0],
                            NULL);
    }
    for (int i = 0; i < operators->count; i++)
        if (may_be_root(operators->at[i]) && is_supported(backend, operators->at[i]))
            claim(partition->arena, backend, operators->at[i],
                  (Operators){.at = &operators->at[i], .count = 1});
}
