/* The constructors of every primitive but constants and plain views. */
#include "ir/intern.h"

Prim *ir_input(Ir *ir, int number, Type type, const Shape *shape)
{
    return ir_intern(ir, (Prim){.kind = PRIM_INPUT, .type = type, .shape = *shape, .number = number});
}

Prim *ir_iota(Ir *ir, const Shape *shape, Expr value)
{
    View *view = NEW(ir->arena, View);
    view->index.at[0] = value;
    return ir_intern(ir, (Prim){.kind = PRIM_IOTA, .type = FUSECL_INT64, .shape = *shape, .view = view});
}

static void check_same_type(Ir *ir, const Prim *a, const Prim *b)
{
    if (a->type != b->type)
        INVALID(ir, "%s and %s must have the same type", DESCRIBE(ir, a), DESCRIBE(ir, b));
}

static void check_accepts(Ir *ir, Op op, const Prim *a)
{
    if (!op_accepts(op, a->type))
        INVALID(ir, "%s is not defined for %s", op_info(op)->name, DESCRIBE(ir, a));
}

/* Computes only along the axes on which some operand varies, and broadcasts the result. */
static Prim *map(Ir *ir, Op op, Type type, Prim **operands, int count)
{
    Shape shape = operands[0]->shape;
    unsigned varies = 0;
    for (int i = 1; i < count; i++)
        shape = ir_broadcast_shapes(ir, &shape, &operands[i]->shape);
    if (shape_is_empty(&shape))
        return ir_constant(ir, type, &shape, NULL);
    for (int i = 0; i < count; i++) {
        operands[i] = ir_broadcast(ir, operands[i], &shape);
        varies |= operands[i]->facts.varies;
    }
    for (int i = 0; i < count; i++)
        operands[i] = ir_narrow(ir, operands[i], varies);
    Prim node = {.kind = PRIM_MAP,
                 .type = type,
                 .shape = operands[0]->shape,
                 .inputs = operands,
                 .input_count = count,
                 .op = op};
    return ir_broadcast(ir, ir_intern(ir, node), &shape);
}

Prim *ir_map(Ir *ir, Op op, Prim *a, Prim *b, Prim *c)
{
    Prim *operands[] = {a, b, c};
    int count = c ? 3 : b ? 2 : 1;
    const Prim *last = operands[count - 1];
    if (c && a->type != FUSECL_BOOL)
        INVALID(ir, "the condition is %s, not bool", DESCRIBE(ir, a));
    if (b)
        check_same_type(ir, c ? b : a, last);
    check_accepts(ir, op, last);
    return map(ir, op, op_compares(op) ? FUSECL_BOOL : last->type, operands, count);
}

Prim *ir_cast(Ir *ir, Prim *a, Type type)
{
    return a->type == type ? a : map(ir, OP_CAST, type, &a, 1);
}

Prim *ir_bitcast(Ir *ir, Prim *a, Type type)
{
    return map(ir, OP_BITCAST, type, &a, 1);
}

Expr ir_gathered(Ir *ir, int k, Expr extent)
{
    return expr_var(ir->exprs, GATHERED_VAR + k, extent);
}

Prim *ir_gather(Ir *ir, Prim *a, const Shape *shape, const Index *index, Prim *const *indices, int count)
{
    Prim *inputs[1 + MAX_RANK] = {a};
    if (shape_is_empty(shape))
        return ir_constant(ir, a->type, shape, NULL);
    if (!ir_can_take(ir, a, shape))
        ir_refuse_empty(ir, a);
    if (shape_is_empty(&a->shape))
        return ir_constant(ir, a->type, shape, NULL);
    bool known = true; /* else they may be checked, so they stay even where an axis has one element */
    for (int k = 0; k < count; k++) {
        known &= indices[k]->facts.known;
        if (!op_accepts(OP_SHL, indices[k]->type))
            INVALID(ir, "the indices are %s, not integers", DESCRIBE(ir, indices[k]));
        inputs[1 + k] = ir_broadcast(ir, ir_cast(ir, indices[k], FUSECL_INT64), shape);
    }
    if (known && !(index_vars(index) >> GATHERED_VAR))
        return ir_view(ir, a, shape, &(View){.index = *index});
    return ir_intern(ir, (Prim){.kind = PRIM_VIEW,
                                .type = a->type,
                                .shape = *shape,
                                .inputs = inputs,
                                .input_count = 1 + count,
                                .view = COPY_ARRAY(ir->arena, View, &(View){.index = *index}, 1)});
}

Prim *ir_concat(Ir *ir, Prim *const *pieces, int count, int axis)
{
    Prim node = {.kind = PRIM_CONCAT, .type = pieces[0]->type, .shape = pieces[0]->shape, .number = axis};
    node.inputs = NEW_ARRAY(ir->arena, Prim *, count);
    Expr total = expr_int(ir->exprs, 0);
    for (int i = 0; i < count; i++) {
        Shape wanted = node.shape;
        if (pieces[i]->shape.rank == wanted.rank)
            wanted.dims[axis] = pieces[i]->shape.dims[axis];
        check_same_type(ir, pieces[0], pieces[i]);
        if (!shape_matches(&wanted, &pieces[i]->shape))
            INVALID(ir, "cannot join %s and %s along axis %d", DESCRIBE(ir, pieces[0]),
                    DESCRIBE(ir, pieces[i]), axis);
        if (!expr_is(wanted.dims[axis], 0)) {
            node.inputs[node.input_count++] = ir_broadcast(ir, pieces[i], &wanted);
            total = expr_add(ir->exprs, total, wanted.dims[axis]);
        }
    }
    node.shape.dims[axis] = total;
    return node.input_count == 1 ? node.inputs[0] : ir_intern(ir, node);
}

Prim *ir_reduce(Ir *ir, Op op, Prim *a, unsigned axes)
{
    Shape kept = {0}, reduced = {0};
    int order[MAX_RANK] = {0};
    check_accepts(ir, op, a);
    for (int axis = 0; axis < a->shape.rank; axis++)
        if (!(axes >> axis & 1)) {
            order[kept.rank] = axis;
            kept.dims[kept.rank++] = a->shape.dims[axis];
        }
    for (int axis = 0; axis < a->shape.rank; axis++)
        if (axes >> axis & 1) {
            order[kept.rank + reduced.rank] = axis;
            reduced.dims[reduced.rank++] = a->shape.dims[axis];
        }
    if (shape_is_empty(&reduced))
        return ir_fill(ir, a->type, &kept, scalar_identity(op, a->type));
    if (expr_is(shape_volume(ir->exprs, &reduced), 1))
        return ir_reshape(ir, a, &kept);

    Shape rows = kept;
    rows.dims[rows.rank++] = shape_volume(ir->exprs, &reduced);
    a = ir_reshape(ir, ir_transpose(ir, a, order), &rows);
    return ir_intern(
        ir,
        (Prim){
            .kind = PRIM_REDUCE, .type = a->type, .shape = kept, .inputs = &a, .input_count = 1, .op = op});
}

static Prim *contract(Ir *ir, Prim node, Prim *const *factors, int summed)
{
    Shape space = ir_broadcast_shapes(ir, &factors[FIRST]->shape, &factors[SECOND]->shape);
    node.kind = PRIM_CONTRACT;
    node.shape.rank = space.rank - summed;
    for (int kept = 0; kept < node.shape.rank; kept++)
        node.shape.dims[kept] = space.dims[kept];
    if (shape_is_empty(&space))
        return ir_fill(ir, node.type, &node.shape, scalar_of(node.type, 0));
    node.inputs = NEW_ARRAY(ir->arena, Prim *, node.input_count);
    for (int i = 0; i < node.input_count; i++)
        node.inputs[i] = ir_broadcast(ir, factors[i], &space);
    return ir_intern(ir, node);
}

Prim *ir_contract(Ir *ir, Prim *a, Prim *b, int summed)
{
    check_same_type(ir, a, b);
    check_accepts(ir, OP_MUL, a);
    return contract(ir, (Prim){.type = a->type, .input_count = 2}, (Prim *[]){a, b}, summed);
}

Prim *ir_contract_where(Ir *ir, Prim *a, Prim *b, Prim *wanted)
{
    View view = {.index = ir_coordinates(ir->exprs, &wanted->shape)};
    Prim *factors[] = {a, b, ir_view(ir, wanted, &a->shape, &view)};
    return contract(ir, (Prim){.type = a->type, .input_count = WANTED + 1}, factors,
                    a->shape.rank - wanted->shape.rank);
}

Prim *ir_contract_bytes(Ir *ir, Prim *const *factors, int count, int summed, int greatest)
{
    Type type = count == MAX_FACTORS ? FUSECL_FLOAT32 : FUSECL_INT32;
    return contract(ir, (Prim){.type = type, .input_count = count, .number = greatest ? greatest : 1},
                    factors, summed);
}

Prim *ir_attend(Ir *ir, Prim *scores, Prim *values, Prim *gains, Blanks blanks)
{
    Prim *operands[] = {scores, values, gains};
    Shape result = scores->shape;
    result.dims[--result.rank] = NULL;
    return ir_intern(ir, (Prim){.kind = PRIM_ATTEND,
                                .type = scores->type,
                                .shape = result,
                                .inputs = operands,
                                .input_count = gains ? 3 : 2,
                                .number = (int)blanks});
}

Prim *ir_stored(Ir *ir, Prim *a)
{
    if (a->kind == PRIM_INPUT || a->kind == PRIM_CONSTANT || a->kind == PRIM_STORED || a->kind == PRIM_RESULT)
        return a;
    return ir_intern(
        ir, (Prim){.kind = PRIM_STORED, .type = a->type, .shape = a->shape, .inputs = &a, .input_count = 1});
}

/* A reshape moves no bytes, so a call can read what lies beneath it. */
static Prim *beneath_reshape(Ir *ir, Prim *a)
{
    if (!prim_is_view(a) || !a->view->inverse)
        return a;
    Prim *source = a->inputs[0];
    Index own = ir_coordinates(ir->exprs, &a->shape);
    return expr_flatten(ir->exprs, a->shape.rank, a->shape.dims, own.at) ==
                   expr_flatten(ir->exprs, source->shape.rank, source->shape.dims, a->view->index.at)
               ? source
               : a;
}

Prim *ir_call(Ir *ir, const struct Call *call, Prim *const *inputs, int count)
{
    Prim node = {.kind = PRIM_CALL, .call = call, .input_count = count};
    node.inputs = NEW_ARRAY(ir->arena, Prim *, count);
    for (int i = 0; i < count; i++)
        node.inputs[i] = ir_stored(ir, beneath_reshape(ir, inputs[i]));
    return ir_intern(ir, node);
}

Prim *ir_result(Ir *ir, Prim *call, int number, Type type, const Shape *shape)
{
    return ir_intern(ir, (Prim){.kind = PRIM_RESULT,
                                .type = type,
                                .shape = *shape,
                                .inputs = &call,
                                .input_count = 1,
                                .number = number});
}

Prim *ir_rebuild(Ir *ir, const Prim *node, Prim *const *inputs)
{
    Prim copy = *node;
    copy.inputs = (Prim **)inputs;
    ir->origin = node->provenance.origin;
    if (!prim_is_view(node) || !prim_is_view(inputs[0]))
        return ir_intern(ir, copy);
    return ir_view(ir, inputs[0], &node->shape, node->view);
}
