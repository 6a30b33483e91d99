#include "ir/intern.h"

#include "base/arith.h"
#include "ir/evaluate.h"
#include "ir/plan.h"

#include <inttypes.h>
#include <string.h>

/* Constants up to this many elements are folded on the host. Larger ones are left to kernels run at load. */
enum { SMALL = 4096 };
/* A product of constants is worth holding even at this many times their size, as a transformed filter is. */
enum { MAX_GROWTH = 3 };

Ir *ir_create(Arena *arena, Exprs *exprs)
{
    Ir *ir = NEW(arena, Ir);
    ir->arena = arena;
    ir->exprs = exprs;
    return ir;
}

static bool is_small(const Prim *node)
{
    return shape_is_empty(&node->shape) ||
           (!shape_is_free(&node->shape) && shape_count(&node->shape) <= SMALL);
}

static uint64_t hash_exprs(uint64_t hash, const Expr *exprs, int count)
{
    for (int i = 0; i < count && exprs[i]; i++)
        hash = hash_mix(hash, exprs[i]->hash);
    return hash;
}

static uint64_t hash_call(const Call *call)
{
    if (!call)
        return 0;
    return call->source ? hash_exprs(hash_string(call->name), call->sizes, call->size_count) : call->key;
}

static uint64_t hash_node(const Prim *node)
{
    const uint64_t fields[] = {node->kind, node->type, node->op, (uint64_t)node->number,
                               hash_call(node->call)};
    uint64_t hash = hash_exprs(hash_bytes(0, fields, sizeof fields), node->shape.dims, node->shape.rank);
    for (int i = 0; i < node->input_count; i++)
        hash = hash_mix(hash, node->inputs[i]->hash);
    if (node->view) {
        hash = hash_mix(hash_exprs(hash, node->view->index.at, MAX_RANK), (uint64_t)node->view->fill.i);
        hash = hash_exprs(hash, node->view->guards, node->view->guard_count);
    }
    if (node->kind == PRIM_CONSTANT)
        hash = is_small(node) ? hash_bytes(hash, node->data, (size_t)prim_bytes(node))
                              : hash_mix(hash, (uintptr_t)node->data);
    return hash;
}

static bool same_items(const void *a, const void *b, size_t bytes)
{
    return !bytes || !memcmp(a, b, bytes);
}

static bool same_view(const View *a, const View *b)
{
    return same_items(&a->index, &b->index, sizeof a->index) && a->fill.i == b->fill.i &&
           a->guard_count == b->guard_count &&
           same_items(a->guards, b->guards, sizeof(Expr) * (size_t)a->guard_count);
}

static bool same_node(const void *item, const void *key)
{
    const Prim *a = item, *b = key;
    return a->kind == b->kind && a->type == b->type && a->op == b->op && a->number == b->number &&
           hash_call(a->call) == hash_call(b->call) && shape_identical(&a->shape, &b->shape) &&
           a->input_count == b->input_count &&
           same_items(a->inputs, b->inputs, sizeof(Prim *) * (size_t)a->input_count) &&
           (!a->view || same_view(a->view, b->view)) &&
           (a->data == b->data || (is_small(a) && same_items(a->data, b->data, (size_t)prim_bytes(a))));
}

static unsigned varying_axes(const Prim *node)
{
    uint64_t axes = node->kind == PRIM_MAP || node->view ? 0 : ~(uint64_t)0;
    for (int i = node->kind == PRIM_VIEW; i < node->input_count; i++)
        axes |= node->inputs[i]->facts.varies;
    if (node->view) {
        axes |= index_vars(&node->view->index);
        for (int i = 0; i < node->view->guard_count; i++)
            axes |= node->view->guards[i]->vars;
    }
    unsigned varies = 0;
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (axes >> axis & 1 && !expr_is(node->shape.dims[axis], 1))
            varies |= 1u << axis;
    return varies;
}

static bool any_symbolic(const Expr *exprs, int count)
{
    for (int i = 0; i < count && exprs[i]; i++)
        if (exprs[i]->symbolic)
            return true;
    return false;
}

static void classify(Prim *node)
{
    const View *view = node->view;
    int64_t sources = 0;
    node->facts.varies = varying_axes(node);
    node->facts.known = node->kind != PRIM_INPUT && node->kind != PRIM_CALL && !op_checks(node->op);
    node->facts.sized =
        node->kind != PRIM_CONSTANT &&
        (shape_is_free(&node->shape) ||
         (view && (any_symbolic(view->index.at, MAX_RANK) || any_symbolic(view->guards, view->guard_count))));
    node->facts.fixed = node->facts.known && !node->facts.sized && !shape_is_free(&node->shape);
    for (int i = 0; i < node->input_count; i++) {
        node->facts.known &= node->inputs[i]->facts.known;
        node->facts.sized |= node->inputs[i]->facts.sized;
        node->facts.fixed &= node->inputs[i]->facts.fixed;
        sources = saturating_add(sources, node->inputs[i]->facts.held_bytes);
    }
    bool is_free = prim_is_view(node) || node->kind == PRIM_IOTA;
    node->facts.held_bytes = is_free ? sources : shape_is_free(&node->shape) ? 0 : prim_bytes(node);
    if (node->input_count && node->kind != PRIM_STORED && !is_small(node))
        node->facts.fixed &= node->facts.held_bytes / (node->op == OP_MUL ? MAX_GROWTH : 1) <= sources;
}

static bool is_cheap_constant(const Prim *node)
{
    while (prim_is_view(node) || node->kind == PRIM_STORED)
        node = node->inputs[0];
    return node->kind == PRIM_CONSTANT || node->kind == PRIM_IOTA;
}

/* Views are free, so folding one would only copy data, unless that makes it a literal. */
static bool should_fold(const Prim *node)
{
    if (!node->facts.fixed || node->kind == PRIM_CONSTANT || !is_small(node))
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (!is_cheap_constant(node->inputs[i]) || (node->kind != PRIM_VIEW && !is_small(node->inputs[i])))
            return false;
    return shape_count(&node->shape) == 1 || !(prim_is_view(node) || node->kind == PRIM_IOTA);
}

static void check_shape(Ir *ir, const Prim *node)
{
    if (node->kind != PRIM_CALL && !type_is_primitive(node->type))
        fail(ir->arena->trap, FUSECL_UNSUPPORTED, "tensors of %s are not supported",
             fusecl_type_name(node->type));
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (size_negative(node->shape.dims[axis]))
            INVALID(ir, "a result would be %s, with a negative dimension", DESCRIBE(ir, node));
    /* A view may span a contraction's whole iteration space, which is never stored. */
    int64_t limit = prim_is_view(node) ? MAX_TENSOR_ELEMENTS << 10 : MAX_TENSOR_ELEMENTS;
    if (shape_count(&node->shape) > limit) /* in later runs, the limits on memory see to this */
        fail(ir->arena->trap, FUSECL_UNSUPPORTED,
             "a result would be %s, past the limit of %" PRId64 " elements", DESCRIBE(ir, node),
             MAX_TENSOR_ELEMENTS);
}

Prim *ir_intern(Ir *ir, Prim node)
{
    check_shape(ir, &node);
    exprs_spend(ir->exprs,
                sizeof node / 4 + node.input_count + (node.data ? min64(prim_bytes(&node), SMALL) / 64 : 0));
    if (shape_is_empty(&node.shape))
        node = (Prim){.kind = PRIM_CONSTANT, .type = node.type, .shape = node.shape, .data = ""};
    node.hash = hash_node(&node);
    Prim *found = table_find(&ir->table, node.hash, same_node, &node);
    if (found)
        return found;

    classify(&node);
    node.id = ir->nodes.count;
    if (should_fold(&node))
        return ir_constant(ir, node.type, &node.shape, ir_fold(ir, &node));
    Prim *made = COPY_ARRAY(ir->arena, Prim, &node, 1);
    made->inputs = COPY_ARRAY(ir->arena, Prim *, node.inputs, node.input_count);
    made->provenance.origin = node.kind == PRIM_CONSTANT || node.kind == PRIM_INPUT ? NULL : ir->origin;
    PUSH(ir->arena, ir->nodes, made);
    table_add(ir->arena, &ir->table, made->hash, made);
    return made;
}

Prim *ir_constant(Ir *ir, Type type, const Shape *shape, const void *data)
{
    Shape fixed = *shape;
    for (int axis = 0; axis < shape->rank && !shape_is_empty(&fixed); axis++)
        if (data || size_is(shape->dims[axis], 0))
            fixed.dims[axis] = expr_int(ir->exprs, size_fix(shape->dims[axis]));
    return ir_intern(ir,
                     (Prim){.kind = PRIM_CONSTANT, .type = type, .shape = fixed, .data = data ? data : ""});
}

Prim *ir_scalar(Ir *ir, Type type, Scalar value)
{
    Scalar *data = NEW(ir->arena, Scalar);
    scalar_store(type, data, 0, value);
    return ir_constant(ir, type, &(Shape){0}, data);
}
