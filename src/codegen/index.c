/* Index expressions as instructions, and the loops that give their variables values. */
#include "base/arith.h"
#include "codegen/emitter.h"

#include <inttypes.h>
#include <math.h>

/* No part of the expression is ever larger than this, at the present sizes. */
static int64_t magnitude(Expr e)
{
    if (e->kind == EXPR_VAR || e->kind == EXPR_DIM)
        return e->kind == EXPR_VAR ? e->a->value : e->value;
    if (e->kind != EXPR_SUM)
        return e->kind == EXPR_MUL ? saturating_mul(magnitude(e->a), magnitude(e->b))
                                   : max64(magnitude(e->a), magnitude(e->b));
    int64_t sum = max64(e->constant, saturating_mul(e->constant, -1));
    for (const Term *t = e->terms; t < e->terms + e->term_count; t++) {
        int64_t range =
            t->atom->symbolic ? magnitude(t->atom) : max64(t->atom->hi, saturating_mul(t->atom->lo, -1));
        sum = saturating_add(sum, saturating_mul(max64(t->scale, saturating_mul(t->scale, -1)), range));
    }
    return sum;
}

static Inst *compute(Emitter *e, const char *text, Inst *a, Inst *b)
{
    Inst *value = emit(e->k, e->index_type, text, ARGS(a, b));
    value->stem = "at";
    return value;
}

static Inst *number(Emitter *e, int64_t value)
{
    if (e->generic && value)
        return kernel_parameter(e->k, (Parameter){.dim = expr_int(e->x, value), .site = ++e->sites},
                                e->index_type)
            ->name;
    return emit_literal(e->k, e->index_type, (Scalar){.i = value});
}

static Inst *add_term(Emitter *e, Inst *sum, int64_t scale, Inst *atom)
{
    bool subtract = sum && scale < 0 && scale > INT64_MIN;
    scale = subtract ? -scale : scale;
    Inst *term = !atom ? number(e, scale) : scale == 1 ? atom : compute(e, "$0 * $1", number(e, scale), atom);
    return sum ? compute(e, subtract ? "$0 - $1" : "$0 + $1", sum, term) : term;
}

/* Outer terms are added first, so that partial sums leave the inner loops, and vectors last. */
static Inst *emit_sum(Emitter *e, Expr expr)
{
    Inst **atoms = NEW_ARRAY(e->k->arena, Inst *, expr->term_count), *sum = NULL;
    int deepest = 0;
    for (int i = 0; i < expr->term_count; i++) {
        atoms[i] = emit_index(e, expr->terms[i].atom);
        deepest = (int)max64(deepest, atoms[i]->block->depth);
    }
    for (int vectors = 0; vectors < 2; vectors++)
        for (int depth = 0; depth <= deepest; depth++)
            for (int i = 0; i < expr->term_count; i++)
                if (atoms[i]->block->depth == depth && (atoms[i]->lanes > 1) == vectors)
                    sum = add_term(e, sum, expr->terms[i].scale, atoms[i]);
    return expr->constant || !sum ? add_term(e, sum, expr->constant, NULL) : sum;
}

static Inst *emit_lane(Emitter *e, int lanes)
{
    Text text = {.arena = e->k->arena};
    for (int lane = 0; lane < lanes; lane++)
        text_printf(&text, "%s%d", lane ? ", " : "($T)(", lane);
    text_printf(&text, ")");
    Inst *value = emit_lanes(e->k, e->index_type, lanes, text_string(&text), NULL);
    value->stem = "lane";
    return value;
}

static Inst *emit_binary(Emitter *e, Expr expr)
{
    Inst *a = emit_index(e, expr->a), *b = emit_index(e, expr->b);
    if (expr->kind == EXPR_MUL)
        return compute(e, "$0 * $1", a, b);
    if (expr->kind == EXPR_MIN || expr->kind == EXPR_MAX) {
        Inst *value = emit_op(e->k, expr->kind == EXPR_MIN ? OP_MIN : OP_MAX, e->index_type, ARGS(a, b));
        value->stem = "at";
        return value;
    }
    if (!expr_never_negative(e->x, expr->a)) { /* C's division rounds towards zero */
        Inst *rest = compute(e, "($0 % $1 + $1) % $1", a, b);
        rest->cost = 8;
        if (expr->kind == EXPR_MOD)
            return rest;
        a = compute(e, "$0 - $1", a, rest);
    }
    Inst *value = compute(e, expr->kind == EXPR_DIV ? "$0 / $1" : "$0 % $1", a, b);
    value->cost = b->constant ? 4 : 8 * value->lanes;
    return value;
}

Inst *emit_index(Emitter *e, Expr expr)
{
    uint64_t key = hash_mix(0, (uintptr_t)expr);
    Inst *value = table_find(&e->indices, key, NULL, NULL);
    if (value)
        return value;
    e->overflowed |= magnitude(expr) > INT32_MAX / 2;
    if (expr->kind == EXPR_VAR)
        value =
            expr->id == LANE_VAR ? emit_lane(e, (int)expr->a->value) : e->vars.at[expr->id - LANE_VAR - 1];
    else if (expr->kind == EXPR_DIM)
        value = kernel_parameter(e->k, (Parameter){.dim = expr}, e->index_type)->name;
    else
        value = expr->kind == EXPR_SUM ? emit_sum(e, expr) : emit_binary(e, expr);
    table_add(e->k->arena, &e->indices, key, value);
    return value;
}

Inst *emit_guard(Emitter *e, Expr guard)
{
    Inst *variable = emit_index(e, expr_offset(e->x, guard, -guard->constant));
    e->overflowed |= magnitude(guard) > INT32_MAX / 2;
    return emit_op(e->k, OP_LE, e->index_type, ARGS(number(e, -guard->constant), variable));
}

Expr lane_var(Emitter *e, int lanes)
{
    return expr_var(e->x, LANE_VAR, expr_int(e->x, lanes));
}

Expr bind_var(Emitter *e, Inst *value, Expr extent)
{
    PUSH(e->k->arena, e->vars, value);
    return expr_var(e->x, LANE_VAR + e->vars.count, extent);
}

Expr open_counter(Emitter *e, Expr extent)
{
    if (expr_is(extent, 1))
        return expr_int(e->x, 0);
    return bind_var(e, open_loop(e->k, number(e, 0), emit_index(e, extent), 1, (double)expr_typical(extent)),
                    extent);
}

Inst *emit_id(Emitter *e, const char *text)
{
    Inst *id = compute(e, text, NULL, NULL);
    id->constant = false;
    id->stem = "id";
    return id;
}

/* Takes the next `count` work-items, and returns the position among them. */
static Expr open_range(Emitter *e, Expr count)
{
    Kernel *k = e->k;
    Inst *id = emit_id(e, "($T)get_global_id(0)"), *item = id;
    Expr start = e->items;
    e->items = expr_add(e->x, start, count);
    if (e->shared) {
        Inst *first = emit_index(e, start), *end = emit_index(e, e->items);
        bool at_zero = expr_is(start, 0);
        open_branch(k,
                    emit(k, FUSECL_BOOL, at_zero ? "$0 < $2" : "$0 >= $1 && $0 < $2", ARGS(id, first, end)));
        item = emit_here(k, at_zero ? id : compute(e, "$0 - $1", id, first));
        item->stem = "item";
    }
    e->top = k->block;
    k->block->times = (double)expr_typical(count);
    return bind_var(e, item, count);
}

void open_blocks(Emitter *e, Expr blocks)
{
    e->blocks = blocks;
    open_range(e, blocks); /* the first variable to be bound, and so BLOCK_VAR */
}

/* How many turns of one loop a work-item should take, if the loops within it cost `work`. */
static int64_t chunk_size(const Schedule *schedule, double turns, double work, double items)
{
    double room = floor(fmin((double)schedule->item_work / work, items / (double)schedule->min_items));
    return (int64_t)ceil(turns / ceil(turns / fmax(room, 1)));
}

void open_nest(Emitter *e, int count, const Expr *extents, double work, Expr *counters)
{
    Exprs *x = e->x;
    for (int i = 0; e->blocks && i < count; i++)
        counters[i] = open_counter(e, extents[i]);
    if (e->blocks)
        return;
    double items = 1;
    for (int i = 0; i < count; i++)
        items *= (double)expr_typical(extents[i]);
    int outer = count;
    int64_t chunk = 1;
    for (; outer > 0; outer--) {
        int64_t turns = expr_typical(extents[outer - 1]);
        chunk = chunk_size(e->schedule, (double)turns, work, items);
        if (e->generic && e->schedule->item_work && count > 2) /* one form for all sizes */
            chunk = outer > count - 2 ? turns : 1;
        if (chunk < turns)
            break;
        work *= (double)turns;
        items /= (double)turns;
    }

    Expr *parts = COPY_ARRAY(e->k->arena, Expr, extents, outer), total = expr_int(x, 1);
    if (outer)
        parts[outer - 1] = expr_ceil_div(x, parts[outer - 1], chunk);
    for (int i = 0; i < outer; i++)
        total = expr_mul(x, total, parts[i]);
    expr_unflatten(x, outer, parts, open_range(e, total), counters);
    for (int i = 0; i < outer; i++) {
        Inst *counter = emit_index(e, counters[i]);
        if (i == outer - 1 && chunk > 1) {
            Expr begin = expr_scale(x, counters[i], chunk),
                 end = expr_min(x, expr_offset(x, begin, chunk), extents[i]);
            counter = open_loop(e->k, emit_index(e, begin), emit_index(e, end), 1, (double)chunk);
        }
        counters[i] = bind_var(e, counter, extents[i]);
    }
    for (int i = outer; i < count; i++)
        counters[i] = open_counter(e, extents[i]);
}
