/* The value of a node at an index: a walk down through the group, until it meets a load or a literal. */
#include "base/arith.h"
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

const Place *loaded_place(const Emitter *e, const Prim *node)
{
    const Load *load = table_find(&e->loads, key_of(node), NULL, NULL);
    return load ? &load->place : NULL;
}

bool is_loaded(const Emitter *e, const Prim *node)
{
    return loaded_place(e, node);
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

/* Without clamps, the rows of a tile lie at constant distances. But the load must not rise out of the loop.
 */
static Index unclamped(Emitter *e, const Prim *view, const Index *index, Index clamped)
{
    Index source = index_substitute(e->x, &view->view->index, index);
    for (int axis = 0; axis < view->inputs[0]->shape.rank; axis++)
        if (emit_index(e, source.at[axis])->block == e->unpadded)
            return source;
    return clamped;
}

/* Loads that stay within the branch on a guard need no clamp for it. */
static void drop_clamps(Emitter *e, const Prim *view, const Index *index, Index *source)
{
    const Shape *shape = &view->inputs[0]->shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        Expr own = expr_substitute(e->x, view->view->index.at[axis], index->at, MAX_RANK);
        if (is_assumed(e, own) &&
            is_assumed(e, expr_sub(e->x, expr_offset(e->x, shape->dims[axis], -1), own)))
            source->at[axis] = own;
    }
}

static Inst *view_value(Emitter *e, const Prim *node, const Index *index)
{
    Inst *inside = NULL, *fill = emit_scalar(e->k, node->type, node->view->fill);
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
    if (!inside && e->unpadded && prim_is_view(node) && is_loaded(e, node->inputs[0]))
        source = unclamped(e, node, index, source);
    if (e->k->load_ceiling == e->k->block && node->input_count == 1 && is_loaded(e, node->inputs[0]))
        drop_clamps(e, node, index, &source);
    Inst *value = value_at(e, node->inputs[0], &source);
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
    return value ? value : emit_scalar(e->k, node->type, (Scalar){0});
}

static Inst *map_value(Emitter *e, const Prim *node, const Index *index)
{
    Inst *operands[4] = {0};
    for (int i = 0; i < node->input_count; i++)
        operands[i] = value_at(e, node->inputs[i], index);
    if (op_checks(node->op))
        return emit_check(e, node, operands[0], operands[1]);
    if (node->op == OP_BITCAST)
        return emit_bitcast(e->k, node->type, operands[0]);
    Inst *shorter = shorter_form(e->k, node, operands);
    if (shorter)
        return shorter;
    if (node->op == OP_CAST)
        return emit_cast(e->k, node->type, operands[0]);
    if (node->op == OP_RINT && e->traits->dialect.fused_multiply_add)
        operands[0] = quotient_to_round(e->k, operands[0]);
    if (e->group->exact[node->id])
        return emit_value(e->k,
                          (Inst){.opcode = INST_MAP, .type = FUSECL_FLOAT32, .op = node->op, .exact = true},
                          operands);
    return emit_op(e->k, node->op, node->inputs[node->input_count - 1]->type, operands);
}

/* ---- Reductions ---- */

/* Short rows, such as a pool's windows, become straight code whose guards and addresses simplify. */
static Inst *unrolled_row(Emitter *e, const Prim *node, Index index, int64_t length)
{
    Inst *total = NULL;
    for (int64_t i = 0; i < length; i++) {
        index.at[node->shape.rank] = expr_int(e->x, i);
        Inst *term = value_at(e, node->inputs[0], &index);
        total = total ? emit_op(e->k, node->op, node->type, ARGS(total, term)) : term;
    }
    return total;
}

/* With several `rows`, each lane reduces one of its own. Otherwise the lanes share one. */
static Inst *looped_row(Emitter *e, const Prim *node, Index index, Expr length, int rows)
{
    Kernel *k = e->k;
    Exprs *x = e->x;
    const Loop *loop = &e->nest->rows;
    int lanes = rows > 1 ? 1 : fitting_lanes(loop->lanes, length);
    if (!expr_reaches(length, lanes))
        e->estimate.condition = condition_and(x, e->estimate.condition, expr_offset(x, length, -lanes));
    Memory *total = emit_total(k, "total", node->op, node->type, rows * lanes);
    const Block *outside = k->block;
    Expr turns = expr_ceil_div(x, length, lanes),
         vector = (loop->rolled ? open_rolled_counter : open_counter)(e, turns, loop->team);
    e->estimate.longest_sum = max64(e->estimate.longest_sum, expr_typical(turns));
    e->estimate.sum_bytes += type_bytes(total->type, rows);
    Expr position = lanes > 1 ? lane_position(x, length, lanes, vector, lane_var(x, lanes)) : vector;
    index.at[node->shape.rank] = position;
    Inst *term = value_at(e, node->inputs[0], &index);

    /* The last vector overlaps the one before. */
    Expr fresh = expr_sub(x, position, expr_scale(x, vector, lanes));
    if (node->op != OP_MIN && node->op != OP_MAX && !expr_never_negative(x, fresh)) {
        Inst *identity = emit_scalar(k, node->type, scalar_identity(node->op, node->type));
        term = emit_map(k, OP_SELECT, ARGS(emit_guard(e, fresh), term, identity));
    }
    emit_combine(k, total, node->op, node->type, term);
    close_blocks(k, outside);
    Inst *value = emit_read(k, total);
    value = lanes > 1 ? emit_across_lanes(k, node->op, node->type, value) : value;
    if (loop->team > 1)
        combine_team(e, node->op, node->type, &value, 1);
    return value;
}

/* A loop in the outermost block where its index is known, and so once for each row. */
static Inst *reduction_value(Emitter *e, const Prim *node, const Index *index)
{
    enum { MAX_UNROLLED = 16, MAX_UNROLLED_SIZE = 128 };
    Block *present = e->k->block, *block = e->top;
    int rows = 1;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        const Inst *coordinate = emit_index(e, index->at[axis]);
        block = coordinate->block->depth > block->depth ? coordinate->block : block;
        rows = (int)max64(rows, coordinate->lanes);
    }
    Expr length = node->inputs[0]->shape.dims[node->shape.rank];
    if (!length->symbolic && length->hi <= (rows > 1 ? MAX_UNROLLED : 3) &&
        length->hi * e->group->size <= MAX_UNROLLED_SIZE)
        return unrolled_row(e, node, *index, length->constant);
    e->k->block = block;
    Inst *total = looped_row(e, node, *index, length, rows);
    e->k->block = present;
    return total;
}

/* ---- The walk ---- */

static Inst *compute(Emitter *e, const Prim *node, const Index *index)
{
    Scalar literal;
    if (prim_is_literal(node, &literal))
        return emit_scalar(e->k, node->type, literal);
    const Place *place = loaded_place(e, node);
    if (place)
        return load_at(e, memory_of(e, place->buffer), node->type,
                       expr_substitute(e->x, place->address, index->at, MAX_RANK));
    switch (node->kind) {
    case PRIM_IOTA:
        return emit_convert(
            e->k, node->type,
            emit_index(e, expr_substitute(e->x, node->view->index.at[0], index->at, MAX_RANK)));
    case PRIM_MAP: return map_value(e, node, index);
    case PRIM_VIEW: return view_value(e, node, index);
    case PRIM_CONCAT: return concat_value(e, node, index);
    case PRIM_REDUCE: return reduction_value(e, node, index);
    default:
        if (node == e->group->scores)
            return e->score;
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

/* A value has one rounding for all its readers: if later kernels find it as a half, so must this one. */
static bool is_read_as_half(const Group *group, const Prim *node)
{
    bool halved = false, read = false;
    for (int i = 0; node->type == FUSECL_FLOAT32 && i < group->stores.count; i++)
        halved |=
            group->stores.at[i].node == node && group->stores.at[i].place.buffer->type == FUSECL_FLOAT16;
    for (int i = 0; halved && i < group->members.count; i++)
        for (int k = 0; k < group->members.at[i]->input_count; k++)
            read |= group->members.at[i]->inputs[k] == node;
    return read;
}

Inst *value_at(Emitter *e, const Prim *node, const Index *index)
{
    uint64_t key = hash_bytes(key_of(node), index->at, sizeof(Expr) * (size_t)node->shape.rank);
    Inst *value = table_find(&e->values, key, NULL, NULL);
    if (!value) {
        check_type(e, node->type);
        value = compute(e, node, index);
        value = is_read_as_half(e->group, node) ? emit_cast(e->k, FUSECL_FLOAT16, value) : value;
        table_add(e->k->arena, &e->values, key, value);
    }
    return value;
}

void collect_writes(Emitter *e, const Index *position, Writes *writes)
{
    for (const Store *store = e->group->stores.at; store < e->group->stores.at + e->group->stores.count;
         store++) {
        Index index = index_substitute(e->x, &store->index, position);
        Inst *value = value_at(e, store->node, &index);
        Expr address = expr_substitute(e->x, store->place.address, index.at, MAX_RANK);
        PUSH(e->k->arena, *writes, (Write){memory_of(e, store->place.buffer), address, value});
    }
}
