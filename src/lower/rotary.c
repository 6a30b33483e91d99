/* Rotary embeddings, which turn pairs of each head's features by angles that depend on the position. */
#include "lower/attention.h"

/* ---- Angles ---- */

static Angles tables_of(Lowering *l, const Node *node, int cosines, int rank)
{
    Value cosine = ranked_input(l, node, cosines, rank, rank);
    return (Angles){cosine, shaped(l, input(l, node, cosines + 1), &cosine->shape, "the cache of sines")};
}

Angles angles_at(Lowering *l, const Node *node, int cosines, Value ids)
{
    Angles tables = tables_of(l, node, cosines, 2);
    Value cosine = rows_at(l, tables.cosine, ids);
    return (Angles){cosine, rows_at(l, tables.sine, ids)};
}

Angles angles_from(Lowering *l, const Node *node, int cosines, Expr first, Expr count)
{
    Angles tables = tables_of(l, node, cosines, 2);
    Expr end = expr_add(l->x, first, count), rows = dim_of(tables.cosine, 0);
    if (size_below(rows, end))
        fail(l->arena->trap, FUSECL_INVALID_ARGUMENT,
             "the sequence has %" PRId64 " tokens, but there are rotations for only %" PRId64 " positions",
             end->present, rows->present);
    Value cosine = insert_axes(l, ir_slice(l->ir, tables.cosine, 0, first, 1, count), 1);
    return (Angles){cosine, insert_axes(l, ir_slice(l->ir, tables.sine, 0, first, 1, count), 1)};
}

Value rotated(Lowering *l, Value x, Angles angles, bool interleaved)
{
    Expr pairs = dim_of(angles.cosine, 2), turned = expr_scale(l->x, pairs, 2);
    if (size_below(dim_of(x, 3), turned))
        invalid(l, "there are angles for %" PRId64 " features, but a head has %" PRId64, turned->present,
                dim_of(x, 3)->present);
    Value a = ir_slice(l->ir, x, 3, number(l, 0), 1 + interleaved, pairs);
    Value b = ir_slice(l->ir, x, 3, interleaved ? number(l, 1) : pairs, 1 + interleaved, pairs);
    Value cosine = broadcast_like(l, insert_axes(l, angles.cosine, 1u << 1), a);
    Value sine = broadcast_like(l, insert_axes(l, angles.sine, 1u << 1), a);
    Value halves[] = {sub(l, mul(l, a, cosine), mul(l, b, sine)), add(l, mul(l, a, sine), mul(l, b, cosine))};
    Value rest = ir_slice(l->ir, x, 3, turned, 1, expr_sub(l->x, dim_of(x, 3), turned));
    if (!interleaved)
        return ir_concat(l->ir, (Value[]){halves[0], halves[1], rest}, 3, 3);
    Value y = reshape(l, stack(l, halves, 2, 4), SHAPE(dim_of(x, 0), dim_of(x, 1), dim_of(x, 2), turned));
    return ir_concat(l->ir, (Value[]){y, rest}, 2, 3);
}

/* ---- Operators ---- */

Expr rotated_pairs(Lowering *l, const Node *node, Value x)
{
    int64_t given = attr_int(l, node, "rotary_embedding_dim", 0);
    Expr turned = given ? number(l, given) : dim_of(x, 3);
    if (given < 0 || size_below(dim_of(x, 3), turned) || !size_is_multiple(turned, 2))
        invalid(l, "%" PRId64 " features of %s cannot be rotated in pairs", turned->present, describe(l, x));
    return expr_div(l->x, turned, number(l, 2));
}

static Value embedded(Lowering *l, const Node *node, Value x, Angles angles)
{
    Shape shape = *SHAPE(dim_of(angles.cosine, 0), dim_of(angles.cosine, 1), rotated_pairs(l, node, x));
    check_dim(l, angles.cosine, 2, shape.dims[2], "the cache");
    angles.cosine = reshape(l, angles.cosine, &shape);
    angles.sine = reshape(l, angles.sine, &shape);
    return like_first_input(l, node, rotated(l, x, angles, attr_int(l, node, "interleaved", 0)));
}

Value rotary_embedding(Lowering *l, const Node *node)
{
    enum { COSINES = 1, IDS = 3 };
    Value x = heads_input(l, node, 0, "num_heads");
    if (!has_input(node, IDS))
        return embedded(l, node, x, tables_of(l, node, COSINES, 3));
    ranked_input(l, node, IDS, 2, 2);
    return embedded(l, node, x, angles_at(l, node, COSINES, index_input(l, node, IDS)));
}

/* ONNX Runtime's form. One position stands for a run that starts there, and the tables may be all that tells
 * the size of a head. */
Value contrib_rotary_embedding(Lowering *l, const Node *node)
{
    enum { IDS = 1, COSINES };
    if (attr_float(l, node, "scale", 1) != 1)
        unsupported(l, "a 'scale' other than 1 is not supported");
    Value x = ranked_input(l, node, 0, 3, 4);
    if (attr_int(l, node, "num_heads", 0) || attr_int(l, node, "rotary_embedding_dim", 0))
        x = heads_input(l, node, 0, "num_heads");
    else if (rank_of(x) == 3)
        x = split_heads(
            l, x, max64(size_of(x, 2) / 2 / max64(size_of(ranked_input(l, node, COSINES, 2, 2), 1), 1), 1));
    Value ids = index_input(l, node, IDS);
    const Shape *tokens = SHAPE(dim_of(x, 0), dim_of(x, 2));
    ids = rank_of(ids) < 2
              ? add(l, cast(l, scalar_input(l, node, IDS), FUSECL_INT64), positions(l, tokens, 1))
              : shaped(l, ids, tokens, "'position_ids'");
    return embedded(l, node, x, angles_at(l, node, COSINES, ids));
}
