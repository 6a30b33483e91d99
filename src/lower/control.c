/* If, Loop and Scan. The branch that is taken, and each pass of a body, is lowered in line. A condition that
 * only the run can tell is read from the device, which cuts the graph there. */
#include "lower/operator.h"

/* An edge's value, on its way into or out of a subgraph. */
typedef struct Carried {
    Value codes;
    Type type;
} Carried;

typedef struct Passes {
    const Graph *body;
    int first_input, first_output; /* of the state, among the body's */
    int state_count, list_count;
    Carried *state;
    VEC(Carried) lists; /* what each pass has added to each of the scan outputs */
    int count;
    bool rehearsed; /* there are no passes, but the body's outputs have values */
    int held;       /* where its values begin among those that cuts must keep */
} Passes;

static Carried carried(Lowering *l, const Edge *edge)
{
    if (!edge)
        invalid(l, "an input is missing");
    return (Carried){lower_edge(l, edge), edge_type(l, edge)};
}

static bool holds(Lowering *l, Value condition)
{
    if (condition->type != FUSECL_BOOL || !shape_is_single(&condition->shape))
        invalid(l, "the condition is %s, but must be one bool", describe(l, condition));
    return size_fix(extent_at(l, condition, 0));
}

static Value branch(Lowering *l, const Node *node)
{
    const char *name = holds(l, input(l, node, 0)) ? "then_branch" : "else_branch";
    const Graph *graph = attr_graph(l, node, name, 0, node->outputs.count);
    l->lower_graph(l, graph);
    for (int k = 0; k < node->outputs.count; k++) {
        Carried result = carried(l, graph->outputs.at[k]);
        set_output_codes(l, node, k, result.codes, result.type);
    }
    return NULL;
}

/* ---- Passes of a body ---- */

static void begin_passes(Lowering *l, Passes *p, Edge *const *initial)
{
    p->held = l->held.count;
    p->state = NEW_ARRAY(l->arena, Carried, p->state_count);
    for (int i = 0; i < p->state_count; i++) {
        p->state[i] = carried(l, initial[i]);
        PUSH(l->arena, l->held, scalar(l, FUSECL_BOOL, 0));
    }
}

/* So that all passes are the same kernels, what one leaves is stored, and a counter becomes an argument. */
static Carried kept(Lowering *l, const Edge *edge)
{
    Carried value = carried(l, edge);
    Value x = value.codes;
    if (!x->facts.known || shape_fix_count(&x->shape) > MAX_LIST)
        return (Carried){ir_stored(l->ir, x), value.type};
    const void *data = ir_fold(l->ir, x);
    bool is_counter = shape_is_single(&x->shape) && (x->type == FUSECL_INT32 || x->type == FUSECL_INT64);
    int64_t count = is_counter ? scalar_load(x->type, data, 0).i : -1;
    value.codes = count >= 0 && count < INT32_MAX
                      ? broadcast_like(l, extent_value(l, step_number(l, count), x->type), x)
                      : ir_constant(l->ir, x->type, &x->shape, data);
    return value;
}

static void lower_body(Lowering *l, const Passes *p)
{
    lower_count_work(l, 1);
    for (int i = 0; i < p->state_count; i++)
        edge_assign(l, p->body->inputs.at[p->first_input + i], p->state[i].codes, p->state[i].type);
    l->lower_graph(l, p->body);
}

static void run_pass(Lowering *l, Passes *p)
{
    Edge *const *outputs = p->body->outputs.at + p->first_output;
    lower_body(l, p);
    for (int i = 0; i < p->state_count; i++) {
        p->state[i] = kept(l, outputs[i]);
        l->held.at[p->held + i] = p->state[i].codes;
    }
    for (int k = 0; k < p->list_count; k++) {
        Carried entry = kept(l, outputs[p->state_count + k]);
        PUSH(l->arena, p->lists, entry);
        PUSH(l->arena, l->held, entry.codes);
    }
    p->count++;
}

/* With no passes, the body is lowered for the types and shapes of its outputs alone. Returns whether that
 * worked: it may fail on the very data that it was not meant to see, such as an empty tensor. */
static bool rehearse_pass(Lowering *l, const Passes *p)
{
    Lowering *before = COPY_ARRAY(l->arena, Lowering, l, 1);
    LowerOptions *options = COPY_ARRAY(l->arena, LowerOptions, l->options, 1);
    Trap *outer = l->arena->trap, *trap = NEW(l->arena, Trap);
    const Origin *origin = l->ir->origin;
    options->read = NULL;
    l->options = options;
    l->rehearses = true;
    l->arena->trap = trap;
    trap_arm(trap, NULL);
    if (!setjmp(trap->jump))
        lower_body(l, p);
    l->arena->trap = outer;
    l->ir->origin = origin;
    before->work = l->work;
    *l = *before;
    if (trap->status == FUSECL_OUT_OF_MEMORY)
        fail(outer, trap->status, "out of memory");
    return trap->status == FUSECL_OK;
}

/* An entry that has the declared type and shape. A free dimension is zero. */
static Carried declared_entry(Lowering *l, const Edge *edge)
{
    const fusecl_value_info *info = &edge->info;
    if (!info->type)
        unsupported(l, "it makes no passes, and the body does not declare the type of '%s'", info->name);
    Shape shape = {0};
    for (int i = 0; i < info->rank; i++)
        append_dim(l, &shape, number(l, max64(info->dims[i], 0)));
    Value none = constant(l, &(HostTensor){info->type, 1, (int64_t[]){0}, 0, NULL});
    return (Carried){ir_fill(l->ir, none->type, &shape, (Scalar){0}), info->type};
}

static Carried empty_list(Lowering *l, const Passes *p, int k, int64_t axis)
{
    const Edge *edge = p->body->outputs.at[p->first_output + p->state_count + k];
    Carried list = p->rehearsed ? carried(l, edge) : declared_entry(l, edge);
    int at = checked_axis(l, axis, rank_of(list.codes) + 1);
    list.codes = slice(l, insert_axes(l, list.codes, 1u << at), at, 0, 0);
    return list;
}

static Carried stacked_list(Lowering *l, const Passes *p, int k, int64_t axis, bool backwards)
{
    if (!p->count)
        return empty_list(l, p, k, axis);
    Value *entries = NEW_ARRAY(l->arena, Value, p->count);
    for (int i = 0; i < p->count; i++)
        entries[backwards ? p->count - 1 - i : i] = shaped(l, p->lists.at[i * p->list_count + k].codes,
                                                           &p->lists.at[k].codes->shape, "a scan output");
    return (Carried){stack(l, entries, p->count, checked_axis(l, axis, rank_of(entries[0]) + 1)),
                     p->lists.at[k].type};
}

/* Entry i of a list attribute that has `count` of them, and that is all zeros by default. */
static int64_t entry(Lowering *l, const Node *node, const char *name, int i, int count)
{
    Extents list = extents(l, node, name, -1);
    if (list.count && list.count != count)
        invalid(l, "'%s' has %d entries, but needs %d", name, list.count, count);
    return list.count ? size_fix(list.at[i]) : 0;
}

/* The state, and then the scan outputs. */
static Carried *end_passes(Lowering *l, const Node *node, Passes *p)
{
    p->rehearsed = !p->count && p->list_count && rehearse_pass(l, p);
    Carried *results = NEW_ARRAY(l->arena, Carried, p->state_count + p->list_count);
    for (int i = 0; i < p->state_count; i++)
        results[i] = p->state[i];
    for (int k = 0; k < p->list_count; k++)
        results[p->state_count + k] =
            stacked_list(l, p, k, entry(l, node, "scan_output_axes", k, p->list_count),
                         entry(l, node, "scan_output_directions", k, p->list_count));
    l->held.count = p->held;
    return results;
}

static Value set_outputs(Lowering *l, const Node *node, const Carried *results)
{
    for (int k = 0; k < node->outputs.count; k++)
        set_output_codes(l, node, k, results[k].codes, results[k].type);
    return NULL;
}

/* ---- Loop ---- */

static void begin_trip(Lowering *l, const Passes *p, Value condition)
{
    Value counter = extent_value(l, step_number(l, p->count), FUSECL_INT64);
    edge_assign(l, p->body->inputs.at[0], counter, FUSECL_INT64);
    edge_assign(l, p->body->inputs.at[1], condition, FUSECL_BOOL);
}

static Value loop(Lowering *l, const Node *node)
{
    Passes p = {.first_input = 2, .first_output = 1, .state_count = node->inputs.count - 2};
    p.list_count = node->outputs.count - p.state_count;
    if (p.list_count < 0)
        invalid(l, "it has fewer outputs than loop-carried inputs");
    if (!has_input(node, 0) && !has_input(node, 1))
        invalid(l, "it has neither a trip count nor a condition, so it never ends");
    p.body = attr_graph(l, node, "body", node->inputs.count, 1 + node->outputs.count);
    int64_t trips = has_input(node, 0) ? size_fix(known_extent(l, node, 0, "M")) : INT64_MAX;
    Value condition = has_input(node, 1) ? input(l, node, 1) : scalar(l, FUSECL_BOOL, 1);
    begin_passes(l, &p, node->inputs.at + 2);
    while (p.count < trips && (!has_input(node, 1) || holds(l, condition))) {
        if (has_input(node, 1))
            condition = broadcast_like(l, scalar(l, FUSECL_BOOL, 1), condition);
        begin_trip(l, &p, condition);
        run_pass(l, &p);
        condition = lower_edge(l, p.body->outputs.at[0]);
    }
    if (!p.count)
        begin_trip(l, &p, broadcast_like(l, scalar(l, FUSECL_BOOL, 1), condition));
    return set_outputs(l, node, end_passes(l, node, &p));
}

/* ---- Scan ---- */

static Passes scan_passes(Lowering *l, const Node *node, int input_count)
{
    int64_t scanned = attr_count(l, node, "num_scan_inputs", 0);
    if (scanned > input_count || input_count - scanned > node->outputs.count)
        invalid(l, "'num_scan_inputs' does not suit its inputs and outputs");
    int state_count = input_count - (int)scanned;
    return (Passes){.body = attr_graph(l, node, "body", input_count, node->outputs.count),
                    .state_count = state_count,
                    .list_count = node->outputs.count - state_count};
}

static Carried *scan_over(Lowering *l, const Node *node, Passes *p, const Carried *sequences)
{
    int count = p->body->inputs.count - p->state_count, *axes = NEW_ARRAY(l->arena, int, count);
    const char *directions = node->opset < 9 ? "directions" : "scan_input_directions";
    for (int i = 0; i < count; i++) {
        axes[i] = checked_axis(l, entry(l, node, "scan_input_axes", i, count), rank_of(sequences[i].codes));
        check_dim(l, sequences[i].codes, axes[i], dim_of(sequences[0].codes, axes[0]), "a scan input");
    }
    for (int64_t length = size_of(sequences[0].codes, axes[0]); p->count < length; run_pass(l, p))
        for (int i = 0; i < count; i++) {
            Expr at = step_number(l, entry(l, node, directions, i, count) ? length - 1 - p->count : p->count);
            edge_assign(l, p->body->inputs.at[p->state_count + i],
                        pick_at(l, sequences[i].codes, axes[i], at), sequences[i].type);
        }
    for (int i = 0; !p->count && i < count; i++) {
        Value blank = ir_reduce(l->ir, OP_MAX, sequences[i].codes, 1u << axes[i]);
        edge_assign(l, p->body->inputs.at[p->state_count + i], blank, sequences[i].type);
    }
    return end_passes(l, node, p);
}

static Value scan(Lowering *l, const Node *node)
{
    Passes p = scan_passes(l, node, node->inputs.count);
    Carried *sequences = NEW_ARRAY(l->arena, Carried, node->inputs.count);
    for (int i = p.state_count; i < node->inputs.count; i++)
        sequences[i - p.state_count] = carried(l, node->inputs.at[i]);
    begin_passes(l, &p, node->inputs.at);
    return set_outputs(l, node, scan_over(l, node, &p, sequences));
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
        Passes p = scan_passes(l, node, count);
        Carried *inputs = NEW_ARRAY(l->arena, Carried, count);
        for (int i = 0; i < count; i++) {
            inputs[i] = carried(l, node->inputs.at[1 + i]);
            check_size(l, inputs[i].codes, 0, batch, "an input");
            inputs[i].codes = pick_at(l, inputs[i].codes, 0, step_number(l, b));
        }
        begin_passes(l, &p, node->inputs.at + 1);
        p.state = inputs;
        samples[b] = scan_over(l, node, &p, inputs + p.state_count);
    }
    Value *pieces = NEW_ARRAY(l->arena, Value, batch);
    for (int k = 0; k < node->outputs.count; k++) {
        for (int b = 0; b < batch; b++)
            pieces[b] = samples[b][k].codes;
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
