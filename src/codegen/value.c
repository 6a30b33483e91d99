/* The value of a node at an index: a walk down through the group, until it meets a load or a literal. */
#include "codegen/emitter.h"

static uint64_t key_of(const Prim *node)
{
    return hash_mix(0, (uint64_t)node->id);
}

void begin_group(Emitter *e, const Group *group)
{
    e->group = group;
    e->loads = e->members = e->values = (Table){0};
    e->assumed.count = 0;
    for (Load *load = group->loads.at; load < group->loads.at + group->loads.count; load++)
        if (!is_loaded(e, load->node))
            table_add(e->k->arena, &e->loads, key_of(load->node), load);
    for (int i = 0; i < group->members.count; i++)
        table_add(e->k->arena, &e->members, key_of(group->members.at[i]), (void *)group->members.at[i]);
}

bool is_loaded(const Emitter *e, const Prim *node)
{
    return table_find(&e->loads, key_of(node), NULL, NULL);
}

static bool is_assumed(const Emitter *e, Expr guard)
{
    for (int i = 0; i < e->assumed.count; i++)
        if (e->assumed.at[i] == guard)
            return true;
    return expr_never_negative(e->x, guard);
}

static Expr gathered_value(Emitter *e, const Prim *gather, int k, const Index *index)
{
    Expr extent = gathered_extent(gather, k);
    Inst *last = emit_convert(e->k, FUSECL_INT64, emit_index(e, expr_offset(e->x, extent, -1)));
    Inst *value = value_at(e, gather->inputs[1 + k], index),
         *zero = emit_literal(e->k, FUSECL_INT64, (Scalar){0});
    value = emit_op(e->k, OP_MIN, FUSECL_INT64,
                    ARGS(emit_op(e->k, OP_MAX, FUSECL_INT64, ARGS(value, zero)), last));
    return bind_var(e, emit_convert(e->k, e->index_type, value), extent);
}

static Inst *view_value(Emitter *e, const Prim *node, const Index *index)
{
    Inst *inside = NULL, *fill = emit_literal(e->k, node->type, node->view->fill);
    for (int i = 0; i < node->view->guard_count; i++) {
        Expr guard = expr_substitute(e->x, node->view->guards[i], index->at, MAX_RANK);
        if (expr_always_negative(e->x, guard))
            return fill;
        if (!is_assumed(e, guard))
            inside = inside ? emit_op(e->k, OP_AND, FUSECL_BOOL, ARGS(inside, emit_guard(e, guard)))
                            : emit_guard(e, guard);
    }
    Expr gathered[MAX_RANK];
    for (int k = 0; k < node->input_count - 1; k++)
        gathered[k] = gathered_value(e, node, k, index);
    Index source = view_source(e->x, node, index, gathered);
    Inst *value = value_at(e, node->inputs[0], &source);
    value->named |= inside != NULL; /* a load within ?: would be a branch */
    return inside ? emit_op(e->k, OP_SELECT, node->type, ARGS(inside, value, fill)) : value;
}

/* Fusion may have ruled out more pieces than this index can: those are not in the group at all. */
static Inst *concat_value(Emitter *e, const Prim *node, const Index *index)
{
    Inst *value = NULL;
    Expr start = expr_int(e->x, 0);
    for (int i = 0; i < node->input_count; i++) {
        const Prim *piece = node->inputs[i];
        Index source;
        if ((is_loaded(e, piece) || table_find(&e->members, key_of(piece), NULL, NULL)) &&
            concat_source(e->x, node, i, start, index, &source)) {
            Inst *own = value_at(e, piece, &source),
                 *reached = emit_guard(e, expr_sub(e->x, index->at[node->number], start));
            value = value ? emit_op(e->k, OP_SELECT, node->type, ARGS(reached, own, value)) : own;
        }
        start = expr_add(e->x, start, piece->shape.dims[node->number]);
    }
    return value ? value : emit_literal(e->k, node->type, (Scalar){0});
}

static Inst *map_value(Emitter *e, const Prim *node, const Index *index)
{
    Inst *operands[4] = {0};
    for (int i = 0; i < node->input_count; i++)
        operands[i] = value_at(e, node->inputs[i], index);
    Type from = node->inputs[node->input_count - 1]->type;
    if (node->op == OP_BITCAST)
        return emit(e->k, node->type, "as_$T($0)", ARGS(operands[0]));
    return node->op == OP_CAST ? emit_cast(e->k, node->type, from, operands[0])
                               : emit_op(e->k, node->op, from, operands);
}

static Inst *compute(Emitter *e, const Prim *node, const Index *index)
{
    Scalar literal;
    if (prim_is_literal(node, &literal))
        return emit_literal(e->k, node->type, literal);
    const Load *load = table_find(&e->loads, key_of(node), NULL, NULL);
    if (load)
        return emit_load(e, load->place.buffer,
                         expr_substitute(e->x, load->place.address, index->at, MAX_RANK));
    switch (node->kind) {
    case PRIM_IOTA:
        return emit_convert(
            e->k, node->type,
            emit_index(e, expr_substitute(e->x, node->view->index.at[0], index->at, MAX_RANK)));
    case PRIM_MAP: return map_value(e, node, index);
    case PRIM_VIEW: return view_value(e, node, index);
    case PRIM_CONCAT: return concat_value(e, node, index);
    case PRIM_REDUCE: return emit_reduction(e, node, index);
    default:
        if (node != e->group->contraction)
            fail(e->k->arena->trap, FUSECL_UNSUPPORTED,
                 "internal error: a kernel reads %s, which is not in its group",
                 shape_describe(e->k->arena, node->type, &node->shape));
        return e->product;
    }
}

static void check_type(const Emitter *e, Type type)
{
    bool is_int64 = type == FUSECL_INT64 || type == FUSECL_UINT64;
    if ((type == FUSECL_FLOAT64 && !e->target->has_float64) || (is_int64 && !e->target->has_int64))
        fail(e->k->arena->trap, FUSECL_UNSUPPORTED, "the model computes with %s, which this device lacks",
             fusecl_type_name(type));
}

Inst *value_at(Emitter *e, const Prim *node, const Index *index)
{
    uint64_t key = hash_bytes(key_of(node), index->at, sizeof(Expr) * (size_t)node->shape.rank);
    Inst *value = table_find(&e->values, key, NULL, NULL);
    if (!value) {
        check_type(e, node->type);
        value = compute(e, node, index);
        table_add(e->k->arena, &e->values, key, value);
    }
    return value;
}

void collect_writes(Emitter *e, const Index *position, Writes *writes)
{
    for (const Store *store = e->group->stores.at; store < e->group->stores.at + e->group->stores.count;
         store++) {
        Index index = index_substitute(e->x, &store->index, position);
        Write write = {store->place.buffer, expr_substitute(e->x, store->place.address, index.at, MAX_RANK),
                       value_at(e, store->node, &index)};
        PUSH(e->k->arena, *writes, write);
    }
}
