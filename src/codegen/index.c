/* Index expressions as instructions. */
#include "base/arith.h"
#include "codegen/emitter.h"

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

static Inst *compute(Emitter *e, Op op, Inst *a, Inst *b)
{
    return emit_value(e->k, (Inst){.opcode = INST_MAP, .type = e->index_type, .op = op, .stem = "at"},
                      ARGS(a, b));
}

static Inst *number(Emitter *e, int64_t value)
{
    if (e->generic && value)
        return kernel_add_size(e->k, e->index_type, value);
    return emit_literal(e->k, e->index_type, (Scalar){.i = value});
}

static Inst *add_term(Emitter *e, Inst *sum, int64_t scale, Inst *atom)
{
    bool subtract = sum && scale < 0 && scale > INT64_MIN;
    scale = subtract ? -scale : scale;
    Inst *term = !atom ? number(e, scale) : scale == 1 ? atom : compute(e, OP_MUL, number(e, scale), atom);
    return sum ? compute(e, subtract ? OP_SUB : OP_ADD, sum, term) : term;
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

static Inst *emit_lane(Emitter *e, int count)
{
    Lane lanes[MAX_LANES] = {0};
    for (int lane = 0; lane < count; lane++)
        lanes[lane].value = emit_literal(e->k, e->index_type, (Scalar){.i = lane});
    Inst *value = emit_shuffle(e->k, lanes, count);
    value->stem = "lane";
    return value;
}

static Inst *emit_binary(Emitter *e, Expr expr)
{
    static const Op OPS[] = {[EXPR_MUL] = OP_MUL,
                             [EXPR_DIV] = OP_DIV,
                             [EXPR_MOD] = OP_REM,
                             [EXPR_MIN] = OP_MIN,
                             [EXPR_MAX] = OP_MAX};
    Inst *a = emit_index(e, expr->a), *b = emit_index(e, expr->b);
    bool divides = expr->kind == EXPR_DIV || expr->kind == EXPR_MOD;
    if (divides && !expr_never_negative(e->x, expr->a)) { /* an instruction's division rounds towards zero */
        Inst *rest = compute(e, OP_REM, compute(e, OP_ADD, compute(e, OP_REM, a, b), b), b);
        if (expr->kind == EXPR_MOD)
            return rest;
        a = compute(e, OP_SUB, a, rest);
    }
    return compute(e, OPS[expr->kind], a, b);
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
        value = kernel_add_size(e->k, e->index_type, expr->value);
    else
        value = expr->kind == EXPR_SUM ? emit_sum(e, expr) : emit_binary(e, expr);
    table_add(e->k->arena, &e->indices, key, value);
    return value;
}

Inst *emit_guard(Emitter *e, Expr guard)
{
    Inst *variable = emit_index(e, expr_offset(e->x, guard, -guard->constant));
    e->overflowed |= magnitude(guard) > INT32_MAX / 2;
    return emit_map(e->k, OP_LE, ARGS(number(e, -guard->constant), variable));
}

Expr bind_var(Emitter *e, Inst *value, Expr extent)
{
    PUSH(e->k->arena, e->vars, value);
    return expr_var(e->x, LANE_VAR + e->vars.count, extent);
}
