/* Values that lowering needs and only a run can tell: a shape that is an input, a condition, a count.
 *
 * The graph stays whole and lazy. To read a value, the nodes that it depends on are cut out as a segment and
 * run, and those of them that anything may still want are kept in slots:
 *
 *     x -> conv -> relu -+-> greater -> count        first segment: x to the count, keeping `relu`
 *                        +-> gather(count) -> y      last segment: `relu` to y
 *
 * Later segments stop at the nodes that are kept. Any other that they meet they compute again, so the choice
 * of what to keep can cost time, but never a wrong result. A value that takes only a few operations on small
 * inputs and on sizes needs no cut, since the host works it out. */
#include "lower/cycle.h"
#include "lower/operator.h"

#include <stdlib.h>

enum { MAX_READS = 10000 };

typedef VEC(Value) Values;

typedef struct Mark {
    int slot;          /* that holds the node's value, or -1 */
    int walk, segment; /* the last walk that met it, and the last segment that computed it */
    Value image;       /* in that segment */
    Segment *reading;  /* NULL until it has been read */
} Mark;

typedef struct Cuts {
    VEC(Mark) marks;  /* by node */
    Values occupants; /* of each slot past the run's number; NULL for a free one */
    int reserved;     /* that many of them stay as they are */
    int *last_read;   /* by edge: the turn of the last node that reads it */
    int *turns;       /* by node: a node's turn comes after those of its subgraphs */
    int turn_count, walks, reads, repeating_reads;
} Cuts;

/* ---- Which edges are still to be read ---- */

static void note_reads(Cuts *cuts, const Edges *edges)
{
    for (int k = 0; k < edges->count; k++)
        if (edges->at[k])
            cuts->last_read[edges->at[k]->id] = cuts->turn_count;
}

static void number_turns(Lowering *l, const Graph *graph)
{
    Cuts *cuts = l->cuts;
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.at[i];
        if (!lower_is_needed(l->needed, node))
            continue;
        for (int k = 0; k < node->attributes.count; k++)
            if (node->attributes.at[k].kind == ATTRIBUTE_GRAPH)
                number_turns(l, node->attributes.at[k].graph);
        note_reads(cuts, &node->inputs);
        note_reads(cuts, &node->captures);
        cuts->turns[node->id] = cuts->turn_count++;
    }
    note_reads(cuts, &graph->outputs);
}

static Cuts *cuts_of(Lowering *l)
{
    if (!l->cuts) {
        l->cuts = NEW(l->arena, Cuts);
        l->cuts->last_read = NEW_ARRAY(l->arena, int, l->model->edge_count);
        l->cuts->turns = NEW_ARRAY(l->arena, int, l->model->node_count);
        l->cuts->turn_count = 1;
        number_turns(l, &l->model->graph);
    }
    while (l->cuts->marks.count < l->ir->nodes.count) {
        Value node = l->ir->nodes.at[l->cuts->marks.count];
        PUSH(l->arena, l->cuts->marks, (Mark){.slot = node->kind == PRIM_INPUT ? node->number : -1});
    }
    return l->cuts;
}

static Mark *mark_of(const Lowering *l, const Prim *node)
{
    return &l->cuts->marks.at[node->id];
}

/* ---- Cutting ---- */

static void visit(Lowering *l, Arena *scratch, Values *met, Value node)
{
    if (mark_of(l, node)->walk != l->cuts->walks)
        PUSH(scratch, *met, node);
    mark_of(l, node)->walk = l->cuts->walks;
}

static int by_id(const void *a, const void *b)
{
    return (*(const Value *)a)->id - (*(const Value *)b)->id;
}

/* What it takes to compute `outputs` from the slots, in topological order. */
static Values ancestors(Lowering *l, Arena *scratch, const Value *outputs, int count)
{
    Values met = {0};
    l->cuts->walks++;
    for (int k = 0; k < count; k++)
        visit(l, scratch, &met, outputs[k]);
    for (int next = 0; next < met.count; next++)
        for (int i = 0; mark_of(l, met.at[next])->slot < 0 && i < met.at[next]->input_count; i++)
            visit(l, scratch, &met, met.at[next]->inputs[i]);
    if (met.count)
        qsort(met.at, (size_t)met.count, sizeof(Value), by_id);
    return met;
}

/* A call yields all its results at once. A view is free, so its input is kept in its place. */
static bool is_worth_keeping(const Lowering *l, const Prim *node)
{
    const Prim *maker = node->kind == PRIM_RESULT ? node->inputs[0] : node;
    return mark_of(l, maker)->segment == l->cuts->reads && !prim_is_view(node);
}

/* Walks back from the edges that are still to be read, and adds to `outputs` the nodes of the segment at
 * which it arrives. A slot that it does not reach is wanted no more. */
static void add_live_nodes(Lowering *l, Arena *scratch, Values *outputs)
{
    Cuts *cuts = l->cuts;
    Values met = {0};
    cuts->walks++;
    for (int k = 0; k < outputs->count; k++)
        mark_of(l, outputs->at[k])->walk = cuts->walks;
    for (int k = 0; k < l->held.count; k++)
        mark_of(l, l->held.at[k])->walk = cuts->walks;
    size_t reader = l->ir->origin->index; /* a backend may have added it */
    int now = reader < (size_t)l->model->node_count ? cuts->turns[reader] : 0;
    for (int id = 0; id < l->model->edge_count; id++)
        if (l->values[id] && cuts->last_read[id] >= now)
            visit(l, scratch, &met, l->values[id]);
    for (int next = 0; next < met.count; next++) {
        Value node = met.at[next];
        if (node->facts.known || mark_of(l, node)->slot >= 0)
            continue;
        if (is_worth_keeping(l, node))
            PUSH(scratch, *outputs, node);
        else
            for (int i = 0; i < node->input_count; i++)
                visit(l, scratch, &met, node->inputs[i]);
    }
}

static int take_slot(Lowering *l, Value node)
{
    Values *occupants = &l->cuts->occupants;
    int place = l->cuts->reserved;
    while (place < occupants->count && occupants->at[place])
        place++;
    if (place == occupants->count)
        PUSH(l->arena, *occupants, NULL);
    occupants->at[place] = node;
    return mark_of(l, node)->slot = lower_run_slot(l->model) + 1 + place;
}

static void free_dead_slots(Lowering *l)
{
    for (int place = l->cuts->reserved; place < l->cuts->occupants.count; place++) {
        Value *occupant = &l->cuts->occupants.at[place];
        if (*occupant && mark_of(l, *occupant)->walk != l->cuts->walks) {
            mark_of(l, *occupant)->slot = -1;
            *occupant = NULL;
        }
    }
}

/* Copies `nodes` into a graph of their own. Its inputs are numbered by slot, or, if there is a `segment` to
 * list their slots, from 0. */
static Ir *copy_graph(Lowering *l, Values nodes, const Value *outputs, int count, Segment *segment)
{
    Ir *ir = ir_create(l->arena, l->x);
    ir->unfused = l->ir->unfused;
    for (int next = 0; next < nodes.count; next++) {
        Value node = nodes.at[next];
        Mark *mark = mark_of(l, node);
        if (mark->slot >= 0) {
            mark->image =
                ir_input(ir, segment ? segment->inputs.count : mark->slot, node->type, &node->shape);
            if (segment)
                PUSH(l->arena, segment->inputs, mark->slot);
            continue;
        }
        Value *inputs = NEW_ARRAY(l->arena, Value, node->input_count);
        for (int i = 0; i < node->input_count; i++)
            inputs[i] = mark_of(l, node->inputs[i])->image;
        mark->image = ir_rebuild(ir, node, inputs);
    }
    for (int k = 0; k < count; k++)
        PUSH(l->arena, ir->outputs, mark_of(l, outputs[k])->image);
    return ir;
}

static uint64_t segment_key(const Lowering *l, const Segment *segment)
{
    uint64_t key = hash_mix(segment->on_host, (uint64_t)segment->slot);
    for (int i = 0; i < l->model->graph.inputs.count; i++)
        for (int axis = 0; axis < l->signature->inputs[i].shape.rank; axis++)
            key = hash_mix(key, l->signature->inputs[i].shape.dims[axis]->hash);
    for (int i = 0; i < segment->inputs.count; i++)
        key = hash_mix(key, (uint64_t)segment->inputs.at[i]);
    for (int k = 0; k < segment->outputs.count; k++)
        key = hash_mix(key, (uint64_t)segment->outputs.at[k]);
    for (int k = 0; segment->ir && k < segment->ir->outputs.count; k++)
        key = hash_mix(key, segment->ir->outputs.at[k]->hash);
    return hash_mix(key, (uint64_t)l->x->dims.count);
}

static void cut(Lowering *l, Value wanted, Segment *segment)
{
    Arena *scratch = arena_child(l->arena);
    Values outputs = {0};
    l->cuts->walks++;
    visit(l, scratch, &outputs, wanted);
    for (int k = 0; k < l->held.count; k++)
        if (!l->held.at[k]->facts.known && mark_of(l, l->held.at[k])->slot < 0)
            visit(l, scratch, &outputs, l->held.at[k]);
    Values nodes = ancestors(l, scratch, outputs.at, outputs.count);
    for (int next = 0; next < nodes.count; next++)
        mark_of(l, nodes.at[next])->segment = l->cuts->reads;
    add_live_nodes(l, scratch, &outputs);
    for (int k = 0; k < outputs.count; k++)
        if (outputs.at[k]->kind == PRIM_RESULT && mark_of(l, outputs.at[k])->segment != l->cuts->reads)
            PUSH(scratch, nodes, outputs.at[k]);

    segment->ir = copy_graph(l, nodes, outputs.at, outputs.count, segment);
    for (int k = 0; k < outputs.count; k++)
        PUSH(l->arena, segment->outputs, take_slot(l, outputs.at[k]));
    free_dead_slots(l);
    exprs_spend(l->x, l->model->edge_count / 8 + l->held.count + l->cuts->occupants.count);
    arena_free(scratch);
}

/* ---- Reading ---- */

static bool is_for_host(const Lowering *l, const Values *nodes)
{
    enum { MAX_WORK = 512 };
    int64_t work = 0;
    for (int i = 0; i < nodes->count && work <= MAX_WORK; i++) {
        const Prim *node = nodes->at[i];
        if (mark_of(l, node)->slot >= lower_run_slot(l->model) || node->kind == PRIM_CALL ||
            op_checks(node->op) || shape_is_free(&node->shape))
            return false;
        work += node->kind == PRIM_CONSTANT ? 0 : shape_fix_count(&node->shape);
    }
    return work <= MAX_WORK;
}

static void make_segment(Lowering *l, Value x, Segment *segment)
{
    Arena *scratch = arena_child(l->arena);
    Values nodes = ancestors(l, scratch, &x, 1);
    segment->on_host = is_for_host(l, &nodes);
    if (segment->on_host)
        segment->ir = copy_graph(l, nodes, &x, 1, segment);
    arena_free(scratch);
    if (!segment->on_host) {
        lower_before_cut(l);
        cut(l, x, segment);
    }
}

/* Dimensions that lowering makes later, for numbers of steps, count as this segment's. */
static void end_segment(Lowering *l, Segment *segment)
{
    segment->dim_count = l->x->dims.count;
    l->dim_count = &segment->dim_count;
    if (l->route)
        PUSH(l->arena, l->route->segments, segment);
}

static void add_dims(Lowering *l, Segment *segment)
{
    bool has_lengths = op_accepts(OP_SHL, segment->type) && segment->count <= MAX_NEW_DIMS;
    segment->first_dim = l->x->dims.count;
    segment->dims = NEW_ARRAY(l->arena, Expr, segment->count);
    for (int i = 0; has_lengths && i < segment->count; i++) {
        int64_t value = scalar_load(segment->type, segment->value, i).i;
        segment->dims[i] = value >= 0 && value < INT32_MAX ? expr_dim(l->x, value, TYPICAL_LENGTH) : NULL;
    }
}

static Segment *begin_segment(Lowering *l, Type type, int count)
{
    if (++cuts_of(l)->reads > MAX_READS)
        unsupported(l, "the run reads shapes and conditions more often than the limit of %d", MAX_READS);
    Segment segment = {.type = type, .count = count, .reader = l->arena->trap->subject, .repeats = l->route};
    segment.number = l->route ? l->cuts->repeating_reads++ : 0;
    return COPY_ARRAY(l->arena, Segment, &segment, 1);
}

/* A runner that only plans may not have the values of the inputs, and then `usual` stands in. */
static const void *value_or_usual(Lowering *l, const Segment *segment, const void *volatile usual)
{
    Trap *outer = l->arena->trap, *trap = NEW(l->arena, Trap);
    fusecl_error *error = NEW(l->arena, fusecl_error);
    l->arena->trap = trap;
    ON_FAILURE (trap, error) {
        l->arena->trap = outer;
        if (trap->status != FUSECL_NO_DEVICE)
            fail(outer, trap->status, "%s", error->message);
        return usual;
    }
    const void *value = l->options->runner.read(l->options->runner.user, segment);
    l->arena->trap = outer;
    return value;
}

/* `usual` may be NULL. */
static void run_segment(Lowering *l, Segment *segment, const void *usual)
{
    const Runner *runner = &l->options->runner;
    int64_t max_steps = l->x->max_steps;
    segment->key = segment_key(l, segment);
    l->arena->trap->subject = NULL;
    l->x->max_steps = 0; /* compiling is not lowering */
    const void *value = usual ? value_or_usual(l, segment, usual) : runner->read(runner->user, segment);
    segment->value = arena_copy(l->arena, value, (size_t)type_bytes(segment->type, segment->count), 1);
    l->x->max_steps = max_steps;
    l->arena->trap->subject = segment->reader;
    add_dims(l, segment);
    end_segment(l, segment);
}

static const Segment *read_in_run(Lowering *l, Value x)
{
    cuts_of(l);
    if (mark_of(l, x)->reading)
        return mark_of(l, x)->reading;
    l->unread = x;
    if (!l->options->runner.read || l->loop)
        unsupported(l, "it needs a value that is known only at run time");
    Segment *segment = begin_segment(l, x->type, (int)shape_fix_count(&x->shape));
    if (mark_of(l, x)->slot < 0)
        make_segment(l, x, segment);
    segment->slot = mark_of(l, x)->slot;
    run_segment(l, segment, NULL);
    return mark_of(l, x)->reading = segment;
}

void lower_read_ahead(Lowering *l, Value x)
{
    read_in_run(l, x);
}

/* Without a run to read in, a value that follows from sizes is folded, which fixes them. */
static bool is_constant(const Lowering *l, const Prim *x)
{
    return x->facts.known && (!x->facts.sized || !l->options->runner.read);
}

Value lower_read(Lowering *l, Value x)
{
    if (is_constant(l, x))
        return x;
    const Segment *segment = read_in_run(l, x);
    for (int i = 0; i < segment->count; i++)
        if (segment->dims[i])
            size_fix(segment->dims[i]);
    return ir_constant(l->ir, x->type, &x->shape, segment->value);
}

Expr lower_read_extent(Lowering *l, Value x, int64_t position)
{
    if (is_constant(l, x))
        return number(l, scalar_load(x->type, ir_fold(l->ir, x), position).i);
    const Segment *segment = read_in_run(l, x);
    return segment->dims[position] ? segment->dims[position]
                                   : number(l, scalar_load(x->type, segment->value, position).i);
}

/* Unlike is_for_host, it goes by the typical sizes, so that no size changes the answer. */
static bool is_light(const Lowering *l, const Values *nodes)
{
    enum { MAX_WORK = 1 << 16 };
    double work = 0;
    for (int i = 0; i < nodes->count; i++) {
        const Prim *node = nodes->at[i];
        if (mark_of(l, node)->slot >= lower_run_slot(l->model) || node->kind == PRIM_CALL ||
            prim_is_product(node) || op_checks(node->op))
            return false;
        work += node->kind == PRIM_CONSTANT || prim_is_view(node) ? 0 : shape_typical(&node->shape);
    }
    return work <= MAX_WORK;
}

bool lower_host_confirms(Lowering *l, Value condition)
{
    Scalar literal;
    if (prim_is_literal(condition, &literal))
        return literal.i;
    if (!l->options->runner.read || l->loop || l->route)
        return false;
    cuts_of(l);
    Segment *segment = mark_of(l, condition)->reading;
    if (!segment) {
        Arena *scratch = arena_child(l->arena);
        Values nodes = ancestors(l, scratch, &condition, 1);
        if (is_light(l, &nodes)) {
            segment = begin_segment(l, FUSECL_BOOL, 1);
            segment->on_host = true;
            segment->slot = -1;
            segment->ir = copy_graph(l, nodes, &condition, 1, segment);
        }
        arena_free(scratch);
        if (!segment)
            return false;
        run_segment(l, segment, &(uint8_t){true});
        mark_of(l, condition)->reading = segment;
    }
    return scalar_load(FUSECL_BOOL, segment->value, 0).i;
}

/* ---- Cycles ---- */

int lower_reserve_slots(Lowering *l, int count)
{
    Cuts *cuts = cuts_of(l);
    for (int i = 0; i < count; i++)
        PUSH(l->arena, cuts->occupants, NULL);
    cuts->reserved = cuts->occupants.count;
    return lower_run_slot(l->model) + 1 + cuts->reserved - count;
}

const Segment *lower_store(Lowering *l, const Storing *storing)
{
    lower_before_cut(l);
    Segment *segment = begin_segment(l, FUSECL_BOOL, storing->condition != NULL);
    int most = storing->count + storing->kept_count + 1;
    Values outputs = {NEW_ARRAY(l->arena, Value, most), 0, most};
    for (int k = 0; k < storing->count; k++) {
        PUSH(l->arena, outputs, storing->values[k]);
        PUSH(l->arena, segment->outputs, storing->slot + k);
    }
    for (int k = 0; k < storing->kept_count; k++)
        if (mark_of(l, storing->kept[k])->slot < 0)
            PUSH(l->arena, outputs, storing->kept[k]);
    if (storing->condition)
        PUSH(l->arena, outputs, storing->condition);
    segment->ir =
        copy_graph(l, ancestors(l, l->arena, outputs.at, outputs.count), outputs.at, outputs.count, segment);
    for (int k = storing->count; k < outputs.count; k++) {
        segment->slot = lower_reserve_slots(l, 1);
        PUSH(l->arena, segment->outputs, segment->slot);
        if (outputs.at[k] != storing->condition)
            mark_of(l, outputs.at[k])->slot = segment->slot;
    }
    run_segment(l, segment, NULL);
    return segment;
}

void lower_forget_route(Lowering *l, int first_slot)
{
    Cuts *cuts = cuts_of(l);
    exprs_spend(l->x, cuts->marks.count / 4);
    for (int place = first_slot - lower_run_slot(l->model) - 1; place < cuts->occupants.count; place++)
        cuts->occupants.at[place] = NULL;
    for (int id = 0; id < cuts->marks.count; id++) {
        Mark *mark = &cuts->marks.at[id];
        mark->slot = mark->slot >= first_slot && l->ir->nodes.at[id]->kind != PRIM_INPUT ? -1 : mark->slot;
        mark->reading =
            mark->reading && mark->reading->first_dim > l->route->first_dim ? NULL : mark->reading;
    }
}

void lower_add_cycle(Lowering *l, Segment *segment)
{
    const Runner *runner = &l->options->runner;
    end_segment(l, segment);
    if (!l->route && runner->note_cycle)
        runner->note_cycle(runner->user, segment);
}

Ir *lower_last_segment(Lowering *l)
{
    if (!l->cuts || !l->cuts->occupants.count)
        return l->ir;
    cuts_of(l);
    const Value *outputs = l->ir->outputs.at;
    int count = l->ir->outputs.count;
    return copy_graph(l, ancestors(l, l->arena, outputs, count), outputs, count, NULL);
}
