/* If, Loop and Scan. */
#include "lower/loop.h"

static Value set_outputs(Lowering *l, const Node *node, const Carried *results)
{
    for (int k = 0; k < node->outputs.count; k++)
        set_output_codes(l, node, k, results[k].codes, results[k].type);
    return NULL;
}

/* ---- If ---- */

static Carried *lower_branch(Lowering *l, const Node *node, bool then)
{
    const Graph *graph = attr_graph(l, node, then ? "then_branch" : "else_branch", 0, node->outputs.count);
    l->lower_graph(l, graph);
    Carried *results = NEW_ARRAY(l->arena, Carried, node->outputs.count);
    for (int k = 0; k < node->outputs.count; k++)
        results[k] = carried(l, graph->outputs.at[k]);
    return results;
}

static Carried *select_branch(Lowering *l, const Node *node, Value condition)
{
    Value active = l->active;
    l->active = both(l, active, condition);
    Carried *results = lower_branch(l, node, true);
    l->active = both(l, active, invert(l, condition));
    const Carried *others = lower_branch(l, node, false);
    l->active = active;
    for (int k = 0; k < node->outputs.count; k++) {
        if (results[k].type != others[k].type)
            invalid(l, "its branches give different types");
        Value other = shaped(l, others[k].codes, &results[k].codes->shape, "a branch's output");
        results[k].codes = where(l, condition, results[k].codes, other);
    }
    return results;
}

/* The branch that is taken is lowered in line. If that changes within a loop, both are computed. */
static Value branch(Lowering *l, const Node *node)
{
    Value condition = input(l, node, 0);
    return set_outputs(l, node,
                       varies_by_pass(l, condition) ? select_branch(l, node, truth(l, condition))
                                                    : lower_branch(l, node, holds(l, condition)));
}

/* ---- Loop ---- */

static Carried *carried_inputs(Lowering *l, const Node *node, int first)
{
    Carried *inputs = NEW_ARRAY(l->arena, Carried, node->inputs.count - first);
    for (int i = first; i < node->inputs.count; i++)
        inputs[i - first] = carried(l, node->inputs.at[i]);
    return inputs;
}

static Carried *run_passes(Lowering *l, const Passes *p)
{
    enum { FEW = 8 };
    Carried *results = p->trips->hi > 1 ? roll_passes(l, p) : NULL;
    if (results)
        return results;
    bool are_few = p->trips->symbolic ? size_is(p->trips, 0) : p->trips->constant <= FEW;
    return (are_few ? in_line_passes : cycle_passes)(l, p);
}

static Value loop(Lowering *l, const Node *node)
{
    Passes p = {.node = node, .is_loop = true, .state_count = node->inputs.count - 2};
    p.list_count = node->outputs.count - p.state_count;
    if (p.list_count < 0)
        invalid(l, "it has fewer outputs than loop-carried inputs");
    if (!has_input(node, 0) && !has_input(node, 1))
        invalid(l, "it has neither a trip count nor a condition, so it never ends");
    p.body = attr_graph(l, node, "body", node->inputs.count, 1 + node->outputs.count);
    p.trips = has_input(node, 0) ? expr_max(l->x, known_extent(l, node, 0, "M"), number(l, 0))
                                 : number(l, INT64_MAX);
    p.condition = optional_input(l, node, 1);
    if (p.condition && !varies_by_pass(l, p.condition)) {
        p.trips = holds(l, p.condition) ? p.trips : number(l, 0);
        p.condition = broadcast_like(l, scalar(l, FUSECL_BOOL, 1), p.condition);
    }
    p.inputs = carried_inputs(l, node, 2);
    return set_outputs(l, node, run_passes(l, &p));
}

/* ---- Scan ---- */

/* Entry i of a list attribute that has `count` of them, and that is all zeros by default. */
static int64_t entry(Lowering *l, const Node *node, const char *name, int i, int count)
{
    Extents list = extents(l, node, name, -1);
    if (list.count && list.count != count)
        invalid(l, "'%s' has %d entries, but needs %d", name, list.count, count);
    return list.count ? size_fix(list.at[i]) : 0;
}

static Value in_direction(Lowering *l, Value x, bool backwards)
{
    return backwards ? ir_slice(l->ir, x, 0, expr_offset(l->x, dim_of(x, 0), -1), -1, dim_of(x, 0)) : x;
}

static Carried *scan_over(Lowering *l, const Node *node, Carried *inputs, int input_count)
{
    int64_t scanned = attr_count(l, node, "num_scan_inputs", 0);
    if (scanned > input_count || input_count - scanned > node->outputs.count)
        invalid(l, "'num_scan_inputs' does not suit its inputs and outputs");
    Passes p = {.node = node,
                .body = attr_graph(l, node, "body", input_count, node->outputs.count),
                .state_count = input_count - (int)scanned,
                .sequence_count = (int)scanned,
                .trips = number(l, 0),
                .inputs = inputs};
    p.list_count = node->outputs.count - p.state_count;

    const char *directions = node->opset < 9 ? "directions" : "scan_input_directions";
    for (int i = 0; i < p.sequence_count; i++) {
        Value x = inputs[p.state_count + i].codes;
        int axis = checked_axis(l, entry(l, node, "scan_input_axes", i, p.sequence_count), rank_of(x));
        Shape shape = x->shape;
        shape.dims[axis] = p.trips = i ? p.trips : dim_of(x, axis);
        x = move_axis(l, shaped(l, x, &shape, "a scan input"), axis, 0);
        inputs[p.state_count + i].codes = in_direction(l, x, entry(l, node, directions, i, p.sequence_count));
    }
    Carried *results = run_passes(l, &p);
    for (int k = 0; k < p.list_count; k++) {
        Value *list = &results[p.state_count + k].codes;
        if (!*list)
            continue;
        *list = in_direction(l, *list, entry(l, node, "scan_output_directions", k, p.list_count));
        *list =
            move_axis(l, *list, 0,
                      checked_axis(l, entry(l, node, "scan_output_axes", k, p.list_count), rank_of(*list)));
    }
    return results;
}

static Value scan(Lowering *l, const Node *node)
{
    return set_outputs(l, node, scan_over(l, node, carried_inputs(l, node, 0), node->inputs.count));
}

/* In opset 8, every input and output has a batch axis first. */
static Value batched_scan(Lowering *l, const Node *node)
{
    if (has_input(node, 0))
        unsupported(l, "'sequence_lens' is not supported");
    int count = node->inputs.count - 1;
    int64_t batch = size_of(ranked_input(l, node, 1, 1, MAX_RANK), 0);
    if (!batch)
        unsupported(l, "an empty batch is not supported");
    lower_count_work(l, batch);
    Carried **samples = NEW_ARRAY(l->arena, Carried *, batch);
    for (int64_t b = 0; b < batch; b++) {
        Carried *inputs = carried_inputs(l, node, 1);
        for (int i = 0; i < count; i++) {
            check_size(l, inputs[i].codes, 0, batch, "an input");
            inputs[i].codes = pick_at(l, inputs[i].codes, 0, step_number(l, b));
        }
        samples[b] = scan_over(l, node, inputs, count);
    }
    Value *pieces = NEW_ARRAY(l->arena, Value, batch);
    for (int k = 0; k < node->outputs.count; k++) {
        for (int b = 0; b < batch; b++)
            pieces[b] = samples[b][k].codes;
        if (wants_output(l, node, k))
            set_output_codes(l, node, k, stack(l, pieces, (int)batch, 0), samples[0][k].type);
    }
    return NULL;
}

static const Operator ROWS[] = {
    {"If", 1, 1, 1, "then_branch else_branch", branch, .types = AS_GIVEN},
    {"Loop", 1, 2, MANY, "body", loop, .types = AS_GIVEN},
    {"Scan", 8, 2, MANY, "body directions num_scan_inputs", batched_scan, .limits = "no sequence_lens"},
    {"Scan", 9, 1, MANY,
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
     scan, .types = AS_GIVEN},
    {0},
};

const OperatorFamily CONTROL_OPERATORS = {"Control flow", ROWS};
