#include "ir/evaluate.h"

#include "base/arith.h"
#include "ir/plan.h"

#include <stdlib.h>
#include <string.h>

typedef struct Evaluator {
    Arena *arena;
    Table values; /* the elements of each node that is not a view, by the node's address */
} Evaluator;

typedef struct Position {
    int64_t at[VIEW_VARS];
} Position;

static uint64_t key(const Prim *node)
{
    return hash_mix(0, (uintptr_t)node);
}

static void advance(Position *position, const Shape *shape, int first_axis)
{
    for (int axis = shape->rank - 1; axis >= first_axis && ++position->at[axis] == shape->dims[axis]->value;
         axis--)
        position->at[axis] = 0;
}

static bool follow_view(const Prim *view, Position *position)
{
    Position source = {0};
    for (int i = 0; i < view->view->guard_count; i++)
        if (expr_evaluate(view->view->guards[i], position->at) < 0)
            return false;
    for (int axis = 0; axis < view->inputs[0]->shape.rank; axis++)
        source.at[axis] = expr_evaluate(view->view->index.at[axis], position->at);
    *position = source;
    return true;
}

/* Views are followed and never held, since a contraction's operands span its whole iteration space. */
static Scalar element(const Evaluator *e, const Prim *node, Position position)
{
    for (; prim_is_view(node) || node->kind == PRIM_STORED; node = node->inputs[0])
        if (node->view && !follow_view(node, &position))
            return node->view->fill;
    if (node->kind == PRIM_IOTA)
        return (Scalar){.i = expr_evaluate(node->view->index.at[0], position.at)};
    int64_t offset = 0;
    for (int axis = 0; axis < node->shape.rank; axis++)
        offset = offset * node->shape.dims[axis]->value + position.at[axis];
    return scalar_load(node->type, table_find(&e->values, key(node), NULL, NULL), offset);
}

/* Floats accumulate in double precision. */
static Scalar accumulate(const Evaluator *e, const Prim *node, Position position)
{
    const Shape *space = &node->inputs[0]->shape;
    Type type = type_is_float(node->type) ? FUSECL_FLOAT64 : node->type;
    Op op = node->kind == PRIM_REDUCE ? node->op : OP_ADD;
    Scalar total = scalar_identity(op, type);
    for (int64_t left = shape_count(space) / shape_count(&node->shape); left; left--) {
        Scalar term = element(e, node->inputs[0], position);
        if (node->kind == PRIM_CONTRACT)
            term = scalar_apply(OP_MUL, type, type, (Scalar[]){term, element(e, node->inputs[1], position)});
        total = scalar_apply(op, type, type, (Scalar[]){total, term});
        advance(&position, space, node->shape.rank);
    }
    return total;
}

static Scalar gather(const Evaluator *e, const Prim *node, Position position)
{
    for (int k = 1; k < node->input_count; k++) {
        int64_t last = gathered_extent(node, k - 1)->value - 1;
        position.at[GATHERED_VAR + k - 1] = min64(max64(element(e, node->inputs[k], position).i, 0), last);
    }
    follow_view(node, &position);
    return element(e, node->inputs[0], position);
}

static Scalar compute(const Evaluator *e, const Prim *node, Position position)
{
    if (node->kind == PRIM_MAP) {
        Scalar operands[3] = {0};
        for (int i = 0; i < node->input_count; i++)
            operands[i] = element(e, node->inputs[i], position);
        return scalar_apply(node->op, node->type, node->inputs[0]->type, operands);
    }
    if (node->kind == PRIM_CONCAT) {
        Prim *const *piece = node->inputs;
        for (; position.at[node->number] >= (*piece)->shape.dims[node->number]->value; piece++)
            position.at[node->number] -= (*piece)->shape.dims[node->number]->value;
        return element(e, *piece, position);
    }
    if (node->kind == PRIM_REDUCE || node->kind == PRIM_CONTRACT)
        return accumulate(e, node, position);
    return node->input_count > 1 ? gather(e, node, position) : element(e, node, position);
}

static void *compute_all(const Evaluator *e, Arena *arena, const Prim *node);

static void *compute_call(const Evaluator *e, Arena *arena, const Prim *call)
{
    const void **inputs = NEW_ARRAY(arena, const void *, call->input_count);
    for (int i = 0; i < call->input_count; i++)
        inputs[i] = compute_all(e, arena, call->inputs[i]);
    void *result = arena_alloc(arena, (size_t)*call->call->result_bytes, 1);
    call->call->evaluate(call, inputs, result);
    return result;
}

static void *compute_all(const Evaluator *e, Arena *arena, const Prim *node)
{
    void *data = arena_alloc(arena, (size_t)prim_bytes(node), 1);
    Position position = {0};
    for (int64_t offset = 0, count = shape_count(&node->shape); offset < count; offset++) {
        scalar_store(node->type, data, offset, compute(e, node, position));
        advance(&position, &node->shape, 0);
    }
    return data;
}

static int by_id(const void *a, const void *b)
{
    return (*(const Prim *const *)a)->id - (*(const Prim *const *)b)->id;
}

const void *ir_evaluate(Arena *arena, const Prim *node, const void *const *inputs)
{
    VEC(const Prim *) needed = {0};
    Table seen = {0};
    PUSH(arena, needed, node);
    for (int next = 0; next < needed.count; next++)
        for (int i = 0; i < needed.at[next]->input_count; i++) {
            Prim *input = needed.at[next]->inputs[i];
            if (!table_find(&seen, key(input), NULL, NULL)) {
                table_add(arena, &seen, key(input), input);
                PUSH(arena, needed, input);
            }
        }
    qsort(needed.at, (size_t)needed.count, sizeof(Prim *), by_id);

    Evaluator e = {.arena = arena};
    const void *data = NULL;
    for (int i = 0; i < needed.count; i++) {
        const Prim *next = needed.at[i];
        if ((next->call && !next->call->evaluate) || (next->kind == PRIM_INPUT && !inputs))
            fail(arena->trap, FUSECL_UNSUPPORTED,
                 "a value is needed on the host that only the device can compute");
        if (next->kind == PRIM_CALL)
            continue;
        if (next != node && (prim_is_view(next) || next->kind == PRIM_STORED || next->kind == PRIM_IOTA))
            continue;
        data = next->kind == PRIM_INPUT      ? inputs[next->number]
               : next->kind == PRIM_CONSTANT ? next->data
               : next->kind == PRIM_RESULT   ? compute_call(&e, arena, next->inputs[0])
                                             : compute_all(&e, arena, next);
        table_add(arena, &e.values, key(next), (void *)data);
    }
    return data;
}
