/* Fusion, in one walk from the outputs back to the inputs.
 *
 * When the walk reaches a node, it knows everything that is wanted of it: its *reads*, each an index at which
 * some group needs its value, and its *destinations*, each a place in memory that its value must reach.
 *
 *         x           The store of `add` starts a group, which reads exp and neg at (i, j). They join it,
 *         |           and both read `mul` at (i, j): one read, so one copy of its code. All of mul's
 *        mul          readers are now in one group, which is to say that its post-dominator is there,
 *       /   \         with every node between. That is TVM's rule, and it needs no dominator tree.
 *     exp   neg
 *       \   /         Since reads carry their indices, the cost of a fusion is known exactly: how many
 *        add          copies of a node's code there will be, and how often each element is computed.
 *
 * At each node:
 *   1. A one-to-one view or a concat hands its destinations on to its inputs, as addresses.
 *   2. Any other node with destinations starts a group that stores it there.
 *   3. Groups over one space that read it merge, if they may (siblings).
 *   4. A view joins every group that reads it. Any other node joins the earliest, if the rules allow it, and
 *      is stored for the rest. If they do not, it starts a group of its own, and the reason is kept.
 *
 * A group runs at the turn of the node that started it, and merges only move groups earlier, never before
 * what they read. So no fusion can make a cycle. */
#include "passes/fuse.h"

#include <string.h>

enum { MAX_DESTINATIONS = 32 };

static NodeState *state_of(const Fusion *f, const Prim *node)
{
    return &f->nodes[node->id];
}

static bool is_generated(const Prim *node)
{
    return node->kind == PRIM_IOTA || prim_is_literal(node, NULL);
}

/* Whether it has a row-major buffer, whatever fusion decides. */
static bool is_leaf(const Prim *node)
{
    return node->kind == PRIM_INPUT || node->kind == PRIM_CONSTANT || node->kind == PRIM_STORED ||
           node->kind == PRIM_RESULT;
}

/* ---- Reads ---- */

static void add_read(Fusion *f, const Prim *node, Read read)
{
    read.cluster->open_reads += !is_generated(node);
    PUSH(f->arena, state_of(f, node)->reads, read);
}

static bool same_read(const void *item, const void *key)
{
    const Read *a = item, *b = key;
    return a->cluster == b->cluster && a->in_product == b->in_product && a->in_scores == b->in_scores &&
           !memcmp(&a->index, &b->index, sizeof a->index);
}

/* Brings a node's reads up to date with the merges so far, and drops repeats. */
static void tidy_reads(Fusion *f, const Prim *node)
{
    NodeState *state = state_of(f, node);
    Arena *scratch = arena_child(f->arena);
    Table seen = {0};
    int count = 0;
    for (int i = 0; i < state->reads.count; i++) {
        Read read = state->reads.at[i];
        while (read.cluster->merged)
            read.cluster = read.cluster->merged;
        uint64_t hash = hash_bytes((uintptr_t)read.cluster, &read.index, sizeof read.index);
        Read *same = table_find(&seen, hash, same_read, &read);
        if (same) {
            same->depth = same->depth > read.depth ? same->depth : read.depth;
            read.cluster->open_reads -= !is_generated(node);
            continue;
        }
        state->reads.at[count] = read;
        if (i + 1 < state->reads.count)
            table_add(scratch, &seen, hash, &state->reads.at[count]);
        count++;
    }
    state->reads.count = count;
    arena_free(scratch);
}

static Expr fresh_var(Fusion *f, Expr extent)
{
    return expr_var(f->x, f->next_var++, extent);
}

static void read_through_view(Fusion *f, const Prim *node, Read read)
{
    Expr gathered[MAX_RANK];
    for (int k = 1; k < node->input_count; k++) {
        add_read(f, node->inputs[k], read);
        gathered[k - 1] = fresh_var(f, gathered_extent(node, k - 1));
    }
    read.index = view_source(f->x, node, &read.index, gathered);
    if (read.inverse && node->view->inverse) {
        Index inverse = index_substitute(f->x, read.inverse, node->view->inverse);
        read.inverse =
            index_size(&inverse) <= MAX_INDEX_SIZE ? COPY_ARRAY(f->arena, Index, &inverse, 1) : NULL;
    } else {
        read.inverse = NULL;
    }
    add_read(f, node->inputs[0], read);
}

static void read_through_concat(Fusion *f, const Prim *node, const Read *read)
{
    Expr start = expr_int(f->x, 0);
    for (int i = 0; i < node->input_count; i++) {
        Read part = {.cluster = read->cluster, .depth = read->depth};
        part.times = read->times * shape_typical(&node->inputs[i]->shape) / shape_typical(&node->shape);
        if (concat_source(f->x, node, i, start, &read->index, &part.index))
            add_read(f, node->inputs[i], part);
        start = expr_add(f->x, start, node->inputs[i]->shape.dims[node->number]);
    }
}

static void read_through_sum(Fusion *f, const Prim *node, Read read)
{
    const Shape *space = &node->inputs[0]->shape;
    if (read.in_scores) {
        read.cluster->group.scores = node;
        read.cluster->group.scores_index = read.index;
        read.in_scores = false;
    } else if (node->kind == PRIM_CONTRACT) { /* the group will run over this node's own space */
        read.cluster->group.contraction = node;
        read.cluster->group.inverse = read.inverse;
        read.index = ir_coordinates(f->x, &node->shape);
        read.in_product = true;
        read.depth = 0;
    }
    for (int axis = node->shape.rank; axis < space->rank; axis++)
        read.index.at[axis] = fresh_var(f, space->dims[axis]);
    read.inverse = NULL;
    read.times = shape_typical(space);
    for (int i = 0; i < node->input_count; i++)
        add_read(f, node->inputs[i], read);
}

static void read_through_attention(Fusion *f, const Prim *node, const Read *read)
{
    const Shape *space = &node->inputs[0]->shape;
    double features = (double)expr_typical(space->dims[feature_axis(node->inputs[0], node->inputs[1])]);
    read->cluster->group.contraction = node;
    read->cluster->group.inverse = read->inverse;
    for (int i = 0; i < node->input_count; i++)
        add_read(f, node->inputs[i],
                 (Read){.cluster = read->cluster,
                        .index = ir_coordinates(f->x, space),
                        .times = shape_typical(space) / (i == 1 ? 1 : features),
                        .in_product = true,
                        .in_scores = i != 1});
}

/* The read's cluster computes the node, and so reads its inputs. */
static void compute_read(Fusion *f, const Prim *node, Read read)
{
    Cluster *cluster = read.cluster;
    Group *group = &cluster->group;
    if (!group->members.count || group->members.at[group->members.count - 1] != node)
        PUSH(f->arena, group->members, node);
    cluster->open_reads -= !is_generated(node);
    group->size += !prim_is_view(node) && !is_generated(node);
    bool may_be_tail = !prim_is_view(node) && !read.in_scores;
    if (may_be_tail && tail_of(f, node, PRIM_CONTRACT))
        cluster->anchor = tail_of(f, node, PRIM_CONTRACT);
    if (may_be_tail && tail_of(f, node, PRIM_REDUCE)) {
        group->has_rows = true;
        group->row_axes = index_vars(&read.index);
    }

    read.depth++;
    if (node->kind == PRIM_VIEW)
        read_through_view(f, node, read);
    else if (node->kind == PRIM_CONCAT)
        read_through_concat(f, node, &read);
    else if (node->kind == PRIM_REDUCE || node->kind == PRIM_CONTRACT)
        read_through_sum(f, node, read);
    else if (node->kind == PRIM_ATTEND)
        read_through_attention(f, node, &read);
    else
        for (int i = 0; i < node->input_count; i++)
            add_read(f, node->inputs[i], read);
}

/* Every read but those of `except` loads the node from its place, which is ready after `turn`. */
static void load_reads(Fusion *f, const Prim *node, const Cluster *except, int turn)
{
    NodeState *state = state_of(f, node);
    for (int i = 0; i < state->reads.count; i++) {
        Cluster *cluster = state->reads.at[i].cluster;
        if (cluster == except)
            continue;
        cluster->open_reads--;
        cluster->needs = cluster->needs > turn ? cluster->needs : turn;
        cluster_use(f, cluster, state->place.buffer);
        PUSH(f->arena, cluster->group.loads,
             (Load){node, state->reads.at[i].index, state->place, state->reads.at[i].in_product});
    }
}

/* ---- Stores ---- */

static const Layout ROW_MAJOR = {.axis = -1};

static Place dense_place(Fusion *f, Buffer *buffer, const Prim *node, Layout layout)
{
    Index own = ir_coordinates(f->x, &node->shape);
    return (Place){buffer, layout_address(f->x, &node->shape, &own, layout)};
}

/* Chooses where readers will find the node: a destination with the right layout if there is one, and else a
 * new buffer, in which case it returns true. */
static bool choose_place(Fusion *f, const Prim *node, const char *reason)
{
    NodeState *state = state_of(f, node);
    if (state->is_placed)
        return false;
    Layout layout = is_leaf(node) ? ROW_MAJOR : f->layouts[node->id];
    Type type = f->layouts[node->id].half ? FUSECL_FLOAT16 : node->type;
    for (int i = 0; i < state->destinations.count; i++) {
        state->place = state->destinations.at[i].place;
        bool wide_enough = state->place.buffer->type == type || state->place.buffer->type == node->type;
        if (wide_enough && (layout.axis < 0 || expr_stride(state->place.address, layout.axis) == 1))
            return false;
    }
    BufferKind kind = node->kind == PRIM_INPUT                           ? BUFFER_INPUT
                      : node->facts.fixed || node->kind == PRIM_CONSTANT ? BUFFER_WEIGHT
                                                                         : BUFFER_ACTIVATION;
    Buffer *buffer = add_buffer(f, kind, &(Prim){.type = type, .shape = node->shape});
    state->place = dense_place(f, buffer, node, layout);
    buffer->number = kind == BUFFER_INPUT ? node->number : 0;
    buffer->data = node->data;
    buffer->key = hash_mix(node->hash, state->place.address->hash);
    buffer->reason = reason;
    return true;
}

static void add_store(Fusion *f, const Read *read, const Prim *node, Destination destination)
{
    cluster_use(f, read->cluster, destination.place.buffer);
    PUSH(f->arena, read->cluster->group.stores, (Store){node, read->index, destination.place});
    for (const Trail *trail = destination.trail; trail; trail = trail->next)
        PUSH(f->arena, read->cluster->group.passed, trail->node);
}

static Cluster *add_cluster(Fusion *f, int turn)
{
    Cluster *cluster = NEW(f->arena, Cluster);
    cluster->turn = turn;
    cluster->needs = -1;
    PUSH(f->arena, f->clusters, cluster);
    return cluster;
}

/* A new group over the node's own space, which reads the node and stores it. */
static Read start_group(Fusion *f, const Prim *node, int turn, const Destination *destinations, int count)
{
    Read read = {.cluster = add_cluster(f, turn),
                 .index = ir_coordinates(f->x, &node->shape),
                 .times = shape_typical(&node->shape)};
    read.inverse = COPY_ARRAY(f->arena, Index, &read.index, 1);
    read.cluster->group.space = node->shape;
    read.cluster->origin =
        destinations[0].trail ? destinations[0].trail->node->provenance.origin : node->provenance.origin;
    read.cluster->at_load = destinations[0].place.buffer->kind == BUFFER_WEIGHT;
    for (int i = 0; i < count; i++)
        add_store(f, &read, node, destinations[i]);
    add_read(f, node, read);
    return read;
}

static void hand_on(Fusion *f, const Prim *node, const Prim *input, Destination destination,
                    const Index *index)
{
    Trail *trail = NEW(f->arena, Trail);
    *trail = (Trail){node, destination.trail};
    destination.place.address = expr_substitute(f->x, destination.place.address, index->at, MAX_RANK);
    PUSH(f->arena, state_of(f, input)->destinations, (Destination){destination.place, trail});
}

static void hand_to_pieces(Fusion *f, const Prim *node, Destination destination)
{
    const Growth *growth = destination.place.buffer->growth; /* its first piece is there already */
    Expr start = expr_int(f->x, 0);
    for (int i = 0; i < node->input_count; i++) {
        Index index = ir_coordinates(f->x, &node->inputs[i]->shape);
        index.at[node->number] = expr_add(f->x, index.at[node->number], start);
        if (i || !growth || growth->whole != node)
            hand_on(f, node, node->inputs[i], destination, &index);
        start = expr_add(f->x, start, node->inputs[i]->shape.dims[node->number]);
    }
}

/* Whether the node can be computed straight into a destination, and needs no copy from a place of its own. */
static bool can_reach(const Prim *node, const Destination *destination, int others)
{
    bool at_load = destination->place.buffer->kind == BUFFER_WEIGHT;
    if (is_leaf(node))
        return node->input_count && !node->facts.fixed && !destination->trail && !others;
    if (prim_is_view(node) || node->kind == PRIM_IOTA)
        return others < MAX_DESTINATIONS;
    return node->facts.fixed == at_load && others < MAX_DESTINATIONS;
}

/* Steps 1 and 2. Afterwards the node's destinations are those that its readers could load from. */
static void serve_destinations(Fusion *f, const Prim *node)
{
    NodeState *state = state_of(f, node);
    int kept = 0, turn = 2 * node->id + 1;
    for (int i = 0; i < state->destinations.count; i++) {
        Destination destination = state->destinations.at[i];
        bool passes = prim_is_view(node) && node->view->inverse && !is_leaf(node->inputs[0]) &&
                      destination.place.address->size <= MAX_INDEX_SIZE;
        bool fits = kept + node->input_count < f->max_buffers || node->kind == PRIM_CONCAT;
        if (passes)
            hand_on(f, node, node->inputs[0], destination, node->view->inverse);
        else if (fits && can_reach(node, &destination, kept) && !(prim_is_view(node) && node->facts.fixed))
            state->destinations.at[kept++] = destination;
        else
            start_group(f, node, turn, &destination, 1);
    }
    state->destinations.count = kept;
    for (int i = 0; node->kind == PRIM_CONCAT && i < kept; i++)
        hand_to_pieces(f, node, state->destinations.at[i]);
    if (kept && node->kind != PRIM_CONCAT && !is_leaf(node))
        start_group(f, node, turn, state->destinations.at, kept);
}

/* ---- The walk ---- */

/* Step 3. */
static void merge_siblings(Fusion *f, const Prim *node)
{
    enum { LOOK_BACK = 8 }; /* keeps a node with thousands of readers from costing their square */
    NodeState *state = state_of(f, node);
    tidy_reads(f, node);
    for (int i = 1; i < state->reads.count; i++)
        for (int j = i - 1; j >= 0 && j >= i - LOOK_BACK; j--) {
            Read *a = &state->reads.at[j], *b = &state->reads.at[i];
            while (a->cluster->merged)
                a->cluster = a->cluster->merged;
            while (b->cluster->merged)
                b->cluster = b->cluster->merged;
            const Read *first = a->cluster->turn <= b->cluster->turn ? a : b, *second = first == a ? b : a;
            if (a->cluster != b->cluster && may_share_pass(f, node, first, second))
                cluster_absorb(f, first->cluster, second->cluster);
        }
    tidy_reads(f, node);
}

/* Computes the node in a group of its own, from which every reader loads it. */
static void store_apart(Fusion *f, const Prim *node, const char *reason)
{
    NodeState *state = state_of(f, node);
    state->destinations.count = 0; /* the group that was to fill them is one of the readers */
    choose_place(f, node, reason);
    Read read = start_group(f, node, 2 * node->id, &(Destination){.place = state->place}, 1);
    load_reads(f, node, read.cluster, read.cluster->turn);
    compute_read(f, node, read);
}

static void place_leaf(Fusion *f, const Prim *node)
{
    NodeState *state = state_of(f, node);
    choose_place(f, node,
                 node->kind == PRIM_RESULT ? "a library writes it"
                 : f->ir->unfused          ? "fusion is turned off"
                                           : "its reader wants it in a layout of its own");
    load_reads(f, node, NULL, node->input_count ? 2 * node->id : -1);
    if (node->kind != PRIM_STORED)
        return;
    Trail *trail = NEW(f->arena, Trail);
    trail->node = node;
    PUSH(f->arena, state_of(f, node->inputs[0])->destinations, (Destination){state->place, trail});
}

static void place_concat(Fusion *f, const Prim *node, const char *reason)
{
    if (choose_place(f, node, reason))
        hand_to_pieces(f, node, (Destination){.place = state_of(f, node)->place});
    load_reads(f, node, NULL, 2 * node->id);
}

/* Step 4, for a node that only one group computes. */
static void place_computed(Fusion *f, const Prim *node)
{
    NodeState *state = state_of(f, node);
    const Read *first = state->reads.at, *whole = NULL;
    for (int i = 1; i < state->reads.count; i++)
        if (state->reads.at[i].cluster->turn < first->cluster->turn)
            first = &state->reads.at[i];
    Cluster *host = first->cluster;
    bool shared = false, tied = false;
    for (const Read *read = state->reads.at; read < state->reads.at + state->reads.count; read++) {
        shared |= read->cluster != host;
        tied |= read->cluster != host && read->cluster->turn == host->turn;
        whole = read->cluster == host && read->inverse ? read : whole;
    }
    const char *several = "several kernels read it", *refusal = refuse_join(f, node, host);
    if (refusal || (shared && (tied || !whole))) {
        store_apart(f, node, refusal ? refusal : several);
        return;
    }
    if (shared && choose_place(f, node, several))
        add_store(f, whole, node, (Destination){.place = state->place});
    load_reads(f, node, host, host->turn);
    for (int i = 0; i < state->reads.count; i++)
        if (state->reads.at[i].cluster == host)
            compute_read(f, node, state->reads.at[i]);
}

static void visit(Fusion *f, const Prim *node)
{
    NodeState *state = state_of(f, node);
    if (node->kind == PRIM_CALL) {
        add_cluster(f, 2 * node->id)->call = node;
        return;
    }
    serve_destinations(f, node);
    merge_siblings(f, node);
    bool is_free = prim_is_view(node) || is_generated(node);
    if (is_leaf(node) && !is_free) {
        place_leaf(f, node);
        return;
    }
    if (!state->reads.count)
        return;
    if (!is_free && node->kind != PRIM_CONCAT && !each_reader_decodes(f, node) &&
        !each_reader_masks(f, node)) {
        place_computed(f, node);
        return;
    }
    const char *refusal = node->kind == PRIM_CONCAT        ? refuse_pull(f, node)
                          : is_generated(node) || !is_free ? NULL
                                                           : refuse_view(f, node);
    if (refusal)
        (node->kind == PRIM_CONCAT ? place_concat : store_apart)(f, node, refusal);
    for (int i = 0; !refusal && i < state->reads.count; i++)
        compute_read(f, node, state->reads.at[i]);
}

/* Readers take it as it lies, since another layout would mean copying all of it in every run. */
static void hold_in(Fusion *f, const Prim *node, Buffer *buffer)
{
    Shape room = buffer_room(buffer);
    Index own = ir_coordinates(f->x, &node->shape);
    state_of(f, node)->place = (Place){buffer, layout_address(f->x, &room, &own, ROW_MAJOR)};
    state_of(f, node)->is_placed = true;
}

static void place_output(Fusion *f, const Prim *node, Buffer *buffer)
{
    NodeState *state = state_of(f, node);
    if (buffer->growth && buffer->growth->pitch) {
        hold_in(f, buffer->growth->past, buffer);
        hold_in(f, node, buffer);
        PUSH(f->arena, state->destinations, (Destination){.place = state->place});
    } else if (!buffer->growth && !shape_is_empty(&node->shape)) {
        PUSH(f->arena, state->destinations, (Destination){.place = dense_place(f, buffer, node, ROW_MAJOR)});
    }
}

/* Each free dimension may take one of a kernel's arguments, and its range of work-items takes two. */
static int count_size_arguments(const Ir *ir, const Traits *traits)
{
    return ir->exprs->dims.count || traits->watchdog.most_work ? ir->exprs->dims.count + 2 : 0;
}

/* The alarm, and the kernel's first code. */
static int count_check_arguments(const Ir *ir)
{
    for (int id = 0; id < ir->nodes.count; id++)
        if (op_checks(ir->nodes.at[id]->op))
            return 2;
    return 0;
}

Fusing fusing_for(const Ir *ir, const Schedule *tiles, const Layout *layouts, const Target *target,
                  const Traits *traits)
{
    int reserved =
            count_size_arguments(ir, traits) + count_check_arguments(ir) + (traits->images ? MAX_IMAGES : 0),
        most = target->max_arguments;
    return (Fusing){ir, tiles, layouts, most - (reserved < most / 2 ? reserved : most / 2)};
}

Launches fuse_graph(const Fusing *fusing, Plan *plan)
{
    const Ir *ir = fusing->ir;
    Fusion f = {.ir = ir,
                .arena = ir->arena,
                .x = ir->exprs,
                .plan = plan,
                .layouts = fusing->layouts,
                .tiles = fusing->tiles,
                .max_buffers = fusing->max_buffers,
                .next_var = VIEW_VARS};
    f.nodes = NEW_ARRAY(f.arena, NodeState, ir->nodes.count);
    find_tails(&f);
    for (int k = 0; k < ir->outputs.count; k++) {
        PUSH(f.arena, plan->outputs, add_buffer(&f, BUFFER_OUTPUT, ir->outputs.at[k]));
        plan->outputs.at[k]->number = k;
    }
    for (int i = 0; i < plan->growths.count; i++)
        plan->outputs.at[plan->growths.at[i].output]->growth = &plan->growths.at[i];
    for (int k = 0; k < ir->outputs.count; k++)
        place_output(&f, ir->outputs.at[k], plan->outputs.at[k]);
    const bool *live = ir_live_nodes(ir);
    for (int id = ir->nodes.count - 1; id >= 0; id--)
        if (live[id])
            visit(&f, ir->nodes.at[id]);
    return order_launches(&f);
}
