/* Index expressions as instructions. */
#include "base/arith.h"
#include "codegen/emitter.h"

/* It is only ever evaluated, so it is left as it is, and cannot grow as a product of sums would. */
static Expr unsimplified(Exprs *x, ExprKind kind, Expr a, Expr b)
{
    return expr_intern(x, (ExprNode){.kind = kind, .a = a, .b = b});
}

static int64_t absolute(int64_t value)
{
    return max64(value, saturating_mul(value, -1));
}

/* An extent that is never less than the size of the expression, or of a partial sum of it. */
static Expr magnitude(Emitter *e, Expr expr)
{
    Exprs *x = e->x;
    if (!expr->symbolic && expr->kind != EXPR_SUM)
        return expr_int(x, max64(absolute(expr->lo), absolute(expr->hi)));
    if (!expr->vars && expr->lo >= 0)
        return expr;
    switch (expr->kind) {
    case EXPR_VAR: return magnitude(e, expr->a);
    case EXPR_MOD: return magnitude(e, expr->b);
    case EXPR_DIV: return unsimplified(x, EXPR_DIV, magnitude(e, expr->a), expr->b);
    case EXPR_SUM: break;
    default:
        return unsimplified(x, expr->kind == EXPR_MUL ? EXPR_MUL : EXPR_MAX, magnitude(e, expr->a),
                            magnitude(e, expr->b));
    }
    Term *terms = NEW_ARRAY(e->k->arena, Term, expr->term_count);
    ExprNode sum = {.kind = EXPR_SUM, .constant = absolute(expr->constant), .terms = terms};
    for (const Term *t = expr->terms; t < expr->terms + expr->term_count; t++) {
        Term term = {absolute(t->scale), magnitude(e, t->atom)};
        if (term.atom->symbolic)
            terms[sum.term_count++] = term;
        else
            sum.constant = saturating_add(sum.constant, saturating_mul(term.scale, term.atom->hi));
    }
    return expr_intern(x, sum);
}

void note_magnitude(Emitter *e, Expr expr)
{
    if (!e->is_estimate)
        PUSH(e->k->arena, e->magnitudes, magnitude(e, expr));
}

bool indices_are_narrow(const Emitter *e)
{
    for (int i = 0; i < e->magnitudes.count; i++)
        if (e->magnitudes.at[i]->present > INT32_MAX / 2)
            return false; /* wide ones serve every size, so this needs no guard */
    for (int i = 0; i < e->magnitudes.count; i++)
        size_at_most(e->magnitudes.at[i], INT32_MAX / 2);
    return true;
}

static Inst *compute(Emitter *e, Op op, Inst *a, Inst *b)
{
    return emit_value(e->k, (Inst){.opcode = INST_MAP, .type = e->index_type, .op = op, .stem = "at"},
                      ARGS(a, b));
}

static Inst *number(Emitter *e, int64_t value)
{
    if (e->generic && value)
        return kernel_add_size(e->k, e->index_type, expr_int(e->x, value));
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
    if (divides && expr->b->lo < 1) /* it may have risen out of a loop that has no turns */
        b = compute(e, OP_MAX, b, number(e, 1));
    if (divides && !expr_never_negative(e->x, expr->a)) { /* an instruction's division rounds towards zero */
        Inst *rest = compute(e, OP_REM, compute(e, OP_ADD, compute(e, OP_REM, a, b), b), b);
        if (expr->kind == EXPR_MOD)
            return rest;
        a = compute(e, OP_SUB, a, rest);
    }
    return compute(e, OPS[expr->kind], a, b);
}

/* The host divides and clamps extents, so layers that differ only in how theirs come about share a kernel. */
static bool is_argument(const Emitter *e, Expr expr)
{
    return expr->kind == EXPR_DIM || expr_is_counter(expr) ||
           (!expr->vars && !e->few_sizes && expr->kind != EXPR_SUM && expr->kind != EXPR_MUL);
}

Inst *emit_index(Emitter *e, Expr expr)
{
    uint64_t key = hash_mix(0, (uintptr_t)expr);
    Inst *value = table_find(&e->indices, key, NULL, NULL);
    if (value)
        return value;
    note_magnitude(e, expr);
    if (expr->kind == EXPR_VAR && !expr_is_counter(expr))
        value =
            expr->id == LANE_VAR ? emit_lane(e, (int)expr->a->constant) : e->vars.at[expr->id - LANE_VAR - 1];
    else if (is_argument(e, expr))
        value = kernel_add_size(e->k, e->index_type, expr);
    else
        value = expr->kind == EXPR_SUM ? emit_sum(e, expr) : emit_binary(e, expr);
    table_add(e->k->arena, &e->indices, key, value);
    return value;
}

Inst *emit_guard(Emitter *e, Expr guard)
{
    Inst *variable = emit_index(e, expr_offset(e->x, guard, -guard->constant));
    note_magnitude(e, guard);
    return emit_map(e->k, OP_LE, ARGS(number(e, -guard->constant), variable));
}

Expr bind_var(Emitter *e, Inst *value, Expr extent)
{
    PUSH(e->k->arena, e->vars, value);
    return expr_var(e->x, LANE_VAR + e->vars.count, extent);
}

void bind_counter(Emitter *e, Expr counter, Inst *value)
{
    table_add(e->k->arena, &e->indices, hash_mix(0, (uintptr_t)counter), value);
}
