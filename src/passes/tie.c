/* A language model's table of embeddings is often its last product's weights too. That product reads a packed
 * copy, so the gather is made to read the same, and the table is held once. */
#include "passes/passes.h"

enum { MAX_LEAVES = 8, MAX_VISITS = 64 };

/* A constant that a gather reads, by its hash. */
typedef struct Tie {
    const Prim *copy; /* NULL, or its values as a view of a packed weight */
} Tie;

static void add_tables(Arena *arena, Table *ties, const Prim *node, int *visits)
{
    if (node->kind == PRIM_CONSTANT && !table_find(ties, node->hash, NULL, NULL))
        table_add(arena, ties, node->hash, NEW(arena, Tie));
    for (int i = 0; (node->kind == PRIM_MAP || prim_is_view(node)) && i < node->input_count; i++)
        if (!prim_is_literal(node->inputs[i], NULL) && ++*visits <= MAX_VISITS)
            add_tables(arena, ties, node->inputs[i], visits);
}

static bool is_gather(const Prim *node)
{
    return node->kind == PRIM_VIEW && node->input_count > 1;
}

Ties find_tables(const Ir *ir)
{
    Ties ties = {0};
    for (int id = 0; id < ir->nodes.count; id++)
        if (is_gather(ir->nodes.at[id]) && ir->nodes.at[id]->inputs[0]->facts.known)
            add_tables(ir->arena, &ties.tables, ir->nodes.at[id]->inputs[0], &(int){0});
    return ties;
}

/* ---- Packed copies ---- */

/* The tensors that a weight is decoded from, each as a view over the weight's own axes. */
typedef struct Leaves {
    Prim *at[MAX_LEAVES];
    int count, visits;
} Leaves;

static void find_leaves(Ir *ir, Prim *node, Leaves *leaves)
{
    bool viewed = prim_is_view(node);
    const Prim *map = viewed ? node->inputs[0] : node;
    if (++leaves->visits > MAX_VISITS || (viewed && node->view->guard_count))
        return;
    for (int i = 0; map->kind == PRIM_MAP && i < map->input_count; i++)
        find_leaves(ir, viewed ? ir_view(ir, map->inputs[i], &node->shape, node->view) : map->inputs[i],
                    leaves);
    if (map->kind != PRIM_MAP && viewed && node->facts.varies && leaves->count < MAX_LEAVES)
        leaves->at[leaves->count++] = ir_narrow(ir, node, node->facts.varies);
}

/* The constant that a leaf reads, perhaps from a packed copy; or NULL. */
static const Prim *constant_of(const Prim *leaf)
{
    while (prim_is_view(leaf) || leaf->kind == PRIM_STORED)
        leaf = leaf->inputs[0];
    return leaf->kind == PRIM_CONSTANT ? leaf : NULL;
}

/* NULL unless there is just one. */
static Prim *leaf_of(const Leaves *leaves, const Prim *constant)
{
    Prim *found = NULL;
    for (int i = 0; i < leaves->count; i++)
        if (constant_of(leaves->at[i]) == constant) {
            if (found)
                return NULL;
            found = leaves->at[i];
        }
    return leaves->visits <= MAX_VISITS && leaves->count < MAX_LEAVES ? found : NULL;
}

/* If a view only splits its input's axes and reorders the parts: its coordinates, over its input's. */
static bool invert(Exprs *x, const Prim *view, Index *inverse)
{
    const Shape *source = &view->inputs[0]->shape;
    Index own = ir_coordinates(x, source);
    Expr position = expr_flatten(x, source->rank, source->dims, own.at),
         address = expr_flatten(x, source->rank, source->dims, view->view->index.at);
    for (int axis = 0; axis < view->shape.rank; axis++) {
        int64_t stride = expr_stride(address, axis);
        if (view->shape.dims[axis]->symbolic || stride < 0)
            return false;
        inverse->at[axis] =
            stride ? expr_mod(x, expr_div(x, position, expr_int(x, stride)), view->shape.dims[axis])
                   : expr_int(x, 0);
    }
    return expr_substitute(x, address, inverse->at, view->shape.rank) == position;
}

void note_packing(Ir *ir, Ties *ties, Prim *weight, Prim *packed)
{
    Leaves before = {0}, after = {0};
    if (ties->tables.count)
        find_leaves(ir, weight, &before);
    for (int i = 0; i < before.count; i++) {
        const Prim *plain = before.at[i], *constant = constant_of(plain);
        Tie *tie = constant ? table_find(&ties->tables, constant->hash, NULL, NULL) : NULL;
        Index inverse = {0};
        if (!tie || tie->copy || !leaf_of(&before, constant) || !prim_is_view(plain) ||
            plain->inputs[0] != constant || !invert(ir->exprs, plain, &inverse))
            continue;
        if (!after.visits)
            find_leaves(ir, packed, &after);
        Prim *copy = leaf_of(&after, constant);
        if (copy && prim_is_view(copy) && copy->inputs[0]->kind == PRIM_STORED &&
            shape_identical(&plain->shape, &copy->shape)) {
            tie->copy = ir_view(ir, copy, &constant->shape, &(View){.index = inverse});
            ties->has_copies = true;
        }
    }
}

/* ---- The rewrite ---- */

/* A chain of views and stores on a constant, in the new graph. */
static Prim *carried_over(Ir *ir, const Prim *node, const Rewrite *rewrite)
{
    if (node->kind == PRIM_CONSTANT)
        return rewrite->images[node->id];
    Prim *input = carried_over(ir, node->inputs[0], rewrite);
    return ir_rebuild(ir, node, &input);
}

/* The constant or the view of it, from its packed copy; or NULL. */
static Prim *from_copy(Ir *ir, const Prim *node, const Rewrite *rewrite)
{
    const Prim *constant = prim_is_view(node) ? node->inputs[0] : node;
    const Tie *tie =
        constant->kind == PRIM_CONSTANT ? table_find(rewrite->context, constant->hash, NULL, NULL) : NULL;
    Prim *table = tie && tie->copy ? carried_over(ir, tie->copy, rewrite) : NULL;
    return table && node != constant ? ir_rebuild(ir, node, &table) : table;
}

/* A gather, or a step in decoding the table that one reads. */
static Prim *read_copies(Ir *ir, const Prim *node, Prim *const *inputs, const Rewrite *rewrite)
{
    bool gathers = is_gather(node);
    if (node->facts.fixed || !(gathers || (node->kind == PRIM_MAP && is_decoded_weight(node))))
        return NULL;
    Prim **tied = COPY_ARRAY(ir->arena, Prim *, inputs, node->input_count);
    for (int i = 0; i < (gathers ? 1 : node->input_count); i++) {
        Prim *copy = from_copy(ir, node->inputs[i], rewrite);
        tied[i] = copy ? copy : tied[i];
    }
    return ir_rebuild(ir, node, tied);
}

Ir *tie_tables(Ir *ir, const Ties *ties, Schedule **tiles)
{
    return ties->has_copies ? rewrite_graph(ir, read_copies, tiles, &ties->tables) : ir;
}
