/* What may fuse. Each rule is a few lines, and a refusal is the text that `fusecl plan` shows. */
#include "passes/fuse.h"

enum {
    MAX_DEPTH = 256,    /* the code generator recurses this deep */
    MAX_EPILOGUE = 64,  /* its code is repeated for each accumulator of a tile */
    MAX_COPIES = 4,     /* of a node's code, on average */
    FREE_COPIES = 32,   /* and this many more in all */
    MAX_CANDIDATES = 8, /* pieces of a concat that a kernel computes only to select one */
    CHEAP = 4,          /* the cost of an operation that may be repeated under a broadcast */
    MAX_READS = 64,     /* of a node that each reader computes for itself */
};

/* A step from bytes to the floats that they stand for, with one scale and one zero point. */
static bool dequantises(const Prim *node)
{
    if (node->kind != PRIM_MAP || node->facts.known || node->type != FUSECL_FLOAT32)
        return false;
    if (node->op == OP_MUL && prim_is_literal(node->inputs[1], NULL))
        node = node->inputs[0];
    if (node->kind == PRIM_MAP && node->op == OP_SUB && prim_is_literal(node->inputs[1], NULL))
        node = node->inputs[0];
    return node->kind == PRIM_MAP && node->op == OP_CAST && type_is_byte(node->inputs[0]->type);
}

/* A tail ends at its bytes, if what they stand for is wanted only by other kernels that can widen them. */
static void end_tails_at_bytes(Fusion *f)
{
    const bool *live = ir_live_nodes(f->ir);
    bool *is_wanted_wide = NEW_ARRAY(f->arena, bool, f->ir->nodes.count);
    for (int k = 0; k < f->ir->outputs.count; k++)
        is_wanted_wide[f->ir->outputs.at[k]->id] = true;
    for (int id = f->ir->nodes.count - 1; id >= 0; id--) {
        const Prim *node = f->ir->nodes.at[id];
        NodeState *state = &f->nodes[id];
        bool hands_on = prim_is_view(node) || dequantises(node);
        state->is_widened = dequantises(node) && state->in_tail && !is_wanted_wide[id];
        for (int i = 0; live[id] && i < node->input_count; i++) {
            int input = node->inputs[i]->id;
            is_wanted_wide[input] |= hands_on                 ? is_wanted_wide[id]
                                     : node->kind == PRIM_MAP ? state->latest == f->nodes[input].latest
                                                              : node->kind != PRIM_REDUCE;
        }
        state->in_tail &= !state->is_widened;
    }
}

/* A contraction or a reduction has first claim on the nodes that follow from it element by element, since
 * they cost nothing there. Walking backwards, the pass must know that before it meets the anchor itself. */
void find_tails(Fusion *f)
{
    for (int id = 0; id < f->ir->nodes.count; id++) {
        const Prim *node = f->ir->nodes.at[id];
        NodeState *state = &f->nodes[id];
        if (prim_is_product(node) || node->kind == PRIM_REDUCE) {
            *state = (NodeState){.latest = node, .in_tail = true};
            continue;
        }
        for (int i = 0; i < node->input_count; i++) {
            const NodeState *input = &f->nodes[node->inputs[i]->id];
            if (!input->latest || input->latest->facts.fixed != node->facts.fixed)
                continue;
            if (!state->latest || input->latest->id > state->latest->id)
                *state = (NodeState){.latest = input->latest, .in_tail = true};
            state->in_tail &= input->latest != state->latest || input->in_tail;
        }
        state->in_tail &= node->kind == PRIM_MAP || (prim_is_view(node) && node->view->inverse);
    }
    end_tails_at_bytes(f);
}

const Prim *tail_of(const Fusion *f, const Prim *node, PrimKind kind)
{
    const NodeState *state = &f->nodes[node->id];
    return state->in_tail && prim_is_product(state->latest) == (kind == PRIM_CONTRACT) ? state->latest : NULL;
}

static const char *refuse_reach(const Read *read)
{
    if (read->depth >= MAX_DEPTH)
        return "the group is as deep as one may be";
    return index_size(&read->index) > MAX_INDEX_SIZE ? "its readers' indices grow too long" : NULL;
}

const char *refuse_view(const Fusion *f, const Prim *view)
{
    const NodeState *state = &f->nodes[view->id];
    if (shape_typical(&view->shape) >= 2 * shape_typical(&view->inputs[0]->shape))
        return NULL; /* storing a broadcast or a window would multiply the data: its input is stored instead
                      */
    for (int i = 0; i < state->reads.count; i++)
        if (refuse_reach(&state->reads.at[i]))
            return refuse_reach(&state->reads.at[i]);
    return NULL;
}

/* The limits on size and on arguments, if the cluster gains this many operations and reads. */
static const char *refuse_growth(const Fusion *f, const Cluster *cluster, bool epilogue, int size, int reads)
{
    const Group *group = &cluster->group;
    if (cluster->buffers.count + cluster->open_reads + reads >= f->max_buffers)
        return "the kernel would have too many arguments";
    if (group->size + size > (epilogue || cluster->anchor ? MAX_EPILOGUE : MAX_GROUP_SIZE))
        return "the group is as large as one may be";
    if (group->size + size > MAX_COPIES * group->members.count + FREE_COPIES)
        return "its code would be repeated too often";
    return NULL;
}

static const char *refuse_epilogue(const Prim *contraction, const Read *read, int copies)
{
    const Cluster *cluster = read->cluster;
    if (cluster->anchor && cluster->anchor != contraction)
        return "its reader has a product of its own";
    if (cluster->group.has_rows || index_vars(&read->index) >> MAX_RANK)
        return "a product and a reduction run in different orders";
    return read->inverse && copies == 1 ? NULL : "a product's results are not read one for one";
}

/* Row groups: all the reductions of a group must yield one value for each position on the same axes. */
static const char *refuse_row(const Prim *node, const Read *read, uint64_t axes)
{
    const Group *group = &read->cluster->group;
    if (read->cluster->anchor)
        return "a product and a reduction run in different orders";
    if (index_vars(&read->index) != axes || axes >> MAX_RANK || (group->has_rows && axes != group->row_axes))
        return "its reader reduces over other axes";
    double rows = 1;
    for (int axis = 0; axis < group->space.rank; axis++)
        rows *= axes >> axis & 1 ? (double)expr_typical(group->space.dims[axis]) : 1;
    if (rows > shape_typical(&node->shape))
        return "the reduction would be repeated";
    return shape_typical(&group->space) > MAX_ROW * rows ? "one work-item would have too long a row" : NULL;
}

/* Attention makes its scores from any maps, and from one product, which it reads at one index. */
static const char *refuse_score(const Prim *node, const Read *read, int copies)
{
    if (node->kind == PRIM_MAP)
        return NULL;
    bool is_own = node == product_beneath(read->cluster->group.contraction->inputs[0]);
    return is_own && copies == 1 && !(index_vars(&read->index) >> MAX_RANK)
               ? NULL
               : "its reader has a product of its own";
}

static bool is_costly_to_repeat(const Prim *node, const Read *read)
{
    return node->kind == PRIM_MAP && op_info(node->op)->cost > CHEAP && node->facts.varies &&
           read->times >= 2 * shape_typical(&node->shape);
}

const char *refuse_join(const Fusion *f, const Prim *node, const Cluster *cluster)
{
    const NodeState *state = &f->nodes[node->id];
    const Prim *contraction = tail_of(f, node, PRIM_CONTRACT);
    const Read *last = NULL;
    int copies = 0;
    for (const Read *read = state->reads.at; read < state->reads.at + state->reads.count; read++) {
        if (read->cluster->at_load != node->facts.fixed)
            return "it is computed once, at load";
        if (read->cluster == cluster && read->in_product && !read->in_scores && !is_decoded_weight(node))
            return "a product reads each of its elements many times";
        copies += read->cluster == cluster;
        last = read->cluster == cluster ? read : last;
    }
    for (const Read *read = state->reads.at; last && read <= last; read++) {
        if (read->cluster != cluster)
            continue;
        const char *refusal = refuse_reach(read);
        if (!refusal && read->in_scores)
            refusal = refuse_score(node, read, copies);
        else if (!refusal && contraction)
            refusal = refuse_epilogue(contraction, read, copies);
        else if (!refusal && tail_of(f, node, PRIM_REDUCE))
            refusal = refuse_row(node, read, index_vars(&last->index));
        if (!refusal && (read->in_scores || !f->nodes[node->id].in_tail) && is_costly_to_repeat(node, read))
            refusal = "it is too costly to repeat under a broadcast or a window";
        if (refusal)
            return refusal;
    }
    return refuse_growth(f, cluster, contraction, prim_is_product(node) ? 0 : copies,
                         copies * (node->input_count - 1));
}

bool each_reader_decodes(const Fusion *f, const Prim *node)
{
    const NodeState *state = &f->nodes[node->id];
    bool allowed = (state->is_widened || is_decoded_weight(node)) && state->reads.count <= MAX_READS;
    for (int i = 0; allowed && i < state->reads.count; i++)
        allowed = !refuse_join(f, node, state->reads.at[i].cluster);
    return allowed;
}

/* Whether it differs from key to key, and from query to query. */
static bool is_square(const Read *read)
{
    const Prim *attention = read->cluster->group.contraction;
    uint64_t axes = index_vars(&read->index);
    return axes >> attention->shape.rank & 1 && axes & ~(uint64_t)attention->inputs[1]->facts.varies;
}

bool each_reader_masks(const Fusion *f, const Prim *node)
{
    const NodeState *state = &f->nodes[node->id];
    bool allowed = node->kind == PRIM_MAP && !state->in_tail && state->reads.count <= MAX_READS;
    for (const Read *read = state->reads.at; allowed && read < state->reads.at + state->reads.count; read++)
        allowed = read->in_scores && is_square(read) && !refuse_join(f, node, read->cluster);
    return allowed;
}

static int count_candidates(const Fusion *f, const Prim *concat, const Read *read)
{
    int count = 0;
    Index index;
    Expr start = expr_int(f->x, 0);
    for (int i = 0; i < concat->input_count && count <= MAX_CANDIDATES; i++) {
        count += concat_source(f->x, concat, i, start, &read->index, &index);
        start = expr_add(f->x, start, concat->inputs[i]->shape.dims[concat->number]);
    }
    return count;
}

/* A reader loads from each candidate before it selects one. */
static bool has_piece_that_may_vanish(const Prim *concat)
{
    for (int i = 0; i < concat->input_count; i++)
        if (concat->inputs[i]->shape.dims[concat->number]->lo < 1)
            return true;
    return false;
}

const char *refuse_pull(const Fusion *f, const Prim *concat)
{
    const NodeState *state = &f->nodes[concat->id];
    int selected = 0;
    for (const Read *read = state->reads.at; read < state->reads.at + state->reads.count; read++) {
        int candidates = count_candidates(f, concat, read);
        selected += candidates > 1 ? candidates : 0;
        if (state->destinations.count || read->cluster->at_load != concat->facts.fixed)
            return "it is written in any case";
        if (read->in_product)
            return "a product reads each of its elements many times";
        if (candidates > 1 && has_piece_that_may_vanish(concat))
            return "one of its pieces may be empty";
        if (selected > MAX_CANDIDATES)
            return "its readers would choose among too many pieces";
        const char *refusal = refuse_reach(read);
        refusal = refusal ? refusal : refuse_growth(f, read->cluster, false, state->reads.count, selected);
        if (refusal)
            return refusal;
    }
    for (int i = 0; selected && i < concat->input_count; i++)
        if (tail_of(f, concat->inputs[i], PRIM_CONTRACT))
            return "products store straight into its slices";
    return NULL;
}

bool may_share_pass(const Fusion *f, const Prim *node, const Read *first, const Read *second)
{
    const Cluster *a = first->cluster, *b = second->cluster;
    const Prim *anchor = a->anchor ? a->anchor : b->anchor;
    if (!shape_identical(&a->group.space, &b->group.space) || a->at_load != b->at_load || b->needs >= a->turn)
        return false;
    if (a->origin != b->origin && f->ir->unfused)
        return false;
    if (2 * shape_typical(&node->shape) <= shape_typical(&a->group.space) || prim_is_literal(node, NULL))
        return false; /* they share too little */
    if (first->in_product || second->in_product || (a->anchor && b->anchor && a->anchor != b->anchor))
        return false;
    if (anchor && (anchor != tail_of(f, node, PRIM_CONTRACT) || a->group.has_rows || b->group.has_rows))
        return false;
    if (a->group.has_rows && b->group.has_rows && a->group.row_axes != b->group.row_axes)
        return false;
    int reads = b->buffers.count + b->open_reads;
    return a->buffers.count + a->open_reads + reads < f->max_buffers &&
           a->group.size + b->group.size + a->group.stores.count + b->group.stores.count <=
               (anchor ? MAX_EPILOGUE : MAX_GROUP_SIZE);
}
