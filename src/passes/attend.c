/* Finds attention among the primitives, and makes one node of its softmax and its second product:
 *
 *     s = any maps of a product            scale, cap, biases, masks
 *     e = exp(s - max(s))                  along the keys
 *     p = e / sum(e)                       perhaps with a rule for rows that have no softmax
 *     y = contract(p * gain, v)            becomes attend(s, v, gain)
 *
 * The node needs each score only once, so a kernel can make them as it goes, and never store them.
 *
 * Exporters put reshapes and transposes anywhere in this, so the pattern is matched on elements: a node at an
 * index over the second product's space. Two elements are the same if their nodes and indices are. */
#include "passes/passes.h"

#include <math.h>
#include <string.h>

typedef struct Element {
    const Prim *node; /* NULL stands for a failed match, and fails every later one */
    Index index;
} Element;

typedef struct Match {
    Exprs *x;
    int key_axis;
    Expr keys;
    Element scores, gain;
    Blanks blanks;
} Match;

/* ---- Elements ---- */

static Element element_of(const Match *m, const Prim *node, Index index)
{
    for (; prim_is_view(node) && !node->view->guard_count && index_size(&index) <= MAX_INDEX_SIZE;
         node = node->inputs[0])
        index = view_source(m->x, node, &index, NULL);
    return (Element){node, index};
}

static bool is_same(Element a, Element b)
{
    return a.node && a.node == b.node && !memcmp(&a.index, &b.index, sizeof a.index);
}

static bool is_number(Element a, double number)
{
    Scalar value;
    return a.node && type_is_float(a.node->type) && prim_is_literal(a.node, &value) && value.f == number;
}

static Element operand(const Match *m, Element a, Op op, int i)
{
    bool matches = a.node && a.node->kind == PRIM_MAP && a.node->op == op;
    return matches ? element_of(m, a.node->inputs[i], a.index) : (Element){0};
}

/* A weight that is never stored has no need to be rounded to a half. */
static Element unrounded(const Match *m, Element a)
{
    for (Element wide; (wide = operand(m, a, OP_CAST, 0)).node; a = wide)
        if (!type_is_float(a.node->type) || !type_is_float(wide.node->type))
            break;
    return a;
}

/* What a reduction over all the keys, and nothing else, takes from the present one. */
static Element term_of(const Match *m, Element a, Op op)
{
    if (!a.node || a.node->kind != PRIM_REDUCE || a.node->op != op ||
        index_vars(&a.index) & var_bit(m->key_axis) ||
        a.node->inputs[0]->shape.dims[a.node->shape.rank] != m->keys)
        return (Element){0};
    a.index.at[a.node->shape.rank] = expr_var(m->x, m->key_axis, m->keys);
    return element_of(m, a.node->inputs[0], a.index);
}

/* ---- The pattern ---- */

/* Looks through `a == from ? 0 : ...`, in which the zero may be spelled as `a`. Returns that `a`. */
static Element past_guard(const Match *m, Element *guarded, double from)
{
    Element test = operand(m, *guarded, OP_SELECT, 0), tested = operand(m, test, OP_EQ, 0),
            instead = operand(m, *guarded, OP_SELECT, 1);
    if (!is_number(operand(m, test, OP_EQ, 1), from) ||
        !(is_number(instead, 0) || (from == 0 && is_same(instead, tested))))
        return (Element){0};
    *guarded = operand(m, *guarded, OP_SELECT, 2);
    return tested;
}

static bool match_quotient(Match *m, Element power, Element sum, bool guards_sum)
{
    power = unrounded(m, power);
    Element shifted = operand(m, power, OP_EXP, 0), peak = operand(m, shifted, OP_SUB, 1);
    Element tested = past_guard(m, &peak, -INFINITY);
    m->scores = operand(m, shifted, OP_SUB, 0);
    m->blanks = tested.node && guards_sum ? BLANK_HIDDEN : BLANK_NONE;
    return (!tested.node || is_same(tested, peak)) && is_same(m->scores, term_of(m, peak, OP_MAX)) &&
           is_same(power, unrounded(m, term_of(m, sum, OP_ADD)));
}

static bool match_softmax(Match *m, Element weight)
{
    for (int i = 0; i < 2; i++) {
        Element factor = operand(m, weight, OP_MUL, i), tested = past_guard(m, &factor, 0),
                sum = operand(m, factor, OP_DIV, 1);
        if (is_number(operand(m, factor, OP_DIV, 0), 1) && (!tested.node || is_same(tested, sum)) &&
            match_quotient(m, operand(m, weight, OP_MUL, !i), sum, tested.node))
            return true;
    }
    return match_quotient(m, operand(m, weight, OP_DIV, 0), operand(m, weight, OP_DIV, 1), false);
}

/* PyTorch follows its softmax with `isnan(p) ? 0 : p`. */
static bool match_weight(Match *m, Element weight)
{
    weight = unrounded(m, weight);
    Element kept = unrounded(m, operand(m, weight, OP_SELECT, 2)),
            test = operand(m, operand(m, weight, OP_SELECT, 0), OP_NOT, 0);
    if (!is_number(operand(m, weight, OP_SELECT, 1), 0) ||
        !is_same(kept, unrounded(m, operand(m, test, OP_EQ, 0))) ||
        !is_same(kept, unrounded(m, operand(m, test, OP_EQ, 1))))
        return match_softmax(m, weight);
    bool matches = match_softmax(m, kept);
    m->blanks = BLANK_UNDEFINED;
    return matches;
}

static bool match_operand(Match *m, const Prim *weights)
{
    Element whole = unrounded(m, element_of(m, weights, ir_coordinates(m->x, &weights->shape)));
    bool matches = match_weight(m, whole);
    for (int i = 0; i < 2 && !matches; i++) {
        m->gain = operand(m, whole, OP_MUL, i);
        matches = match_weight(m, operand(m, whole, OP_MUL, !i));
    }
    return matches && m->scores.node->type == FUSECL_FLOAT32 &&
           (!m->gain.node || (m->gain.node->type == FUSECL_FLOAT32 &&
                              !(index_vars(&m->gain.index) & ~index_vars(&m->scores.index))));
}

/* ---- Whether it pays ---- */

/* Whether all that follows from `first` serves only `last`. Else the scores are stored in any case. */
static bool serves_only(const Rewrite *rewrite, const Prim *first, const Prim *last)
{
    Arena *scratch = arena_child(rewrite->old->arena);
    Prim *const *nodes = rewrite->old->nodes.at + first->id;
    int count = last->id - first->id + 1, *uses = NEW_ARRAY(scratch, int, count);
    bool *follows = NEW_ARRAY(scratch, bool, count), is_private = follows[0] = true;
    exprs_spend(rewrite->old->exprs, count);
    for (int i = 1; i < count; i++)
        for (int k = 0; k < nodes[i]->input_count; k++)
            follows[i] |=
                nodes[i]->inputs[k]->id >= first->id && follows[nodes[i]->inputs[k]->id - first->id];
    for (int i = count - 1; i >= 0; i--) {
        if (!follows[i] || (!uses[i] && nodes[i] != last))
            continue;
        is_private &= nodes[i] == last || uses[i] == rewrite->readers[nodes[i]->id];
        for (int k = 0; k < nodes[i]->input_count; k++)
            if (nodes[i]->inputs[k]->id >= first->id)
                uses[nodes[i]->inputs[k]->id - first->id]++;
    }
    arena_free(scratch);
    return is_private;
}

static Prim *spanning(Ir *ir, const Rewrite *rewrite, Element a, const Shape *space)
{
    return a.node ? ir_view(ir, rewrite->images[a.node->id], space, &(View){.index = a.index}) : NULL;
}

static Prim *attend(Ir *ir, const Prim *node, Prim *const *inputs, const Rewrite *rewrite)
{
    int rank = node->shape.rank;
    if (node->kind != PRIM_CONTRACT || node->inputs[0]->type != FUSECL_FLOAT32 ||
        node->inputs[0]->shape.rank != rank + 1)
        return NULL;
    const Shape *space = &node->inputs[0]->shape;
    for (int i = 0; i < 2; i++) {
        Match m = {.x = ir->exprs, .key_axis = rank, .keys = space->dims[rank]};
        if (feature_axis(node->inputs[i], node->inputs[!i]) < 0 || !match_operand(&m, node->inputs[i]))
            continue;
        const Prim *product = product_beneath(m.scores.node);
        if (product && serves_only(rewrite, product, node))
            return ir_attend(ir, spanning(ir, rewrite, m.scores, space), inputs[!i],
                             spanning(ir, rewrite, m.gain, space), m.blanks);
    }
    return NULL;
}

Ir *find_attention(const Ir *ir)
{
    return rewrite_graph(ir, attend, NULL, NULL);
}
