/* Splitting features into heads, sharing heads among groups, and scoring keys. */
#include "lower/attention.h"

Value split_heads(Lowering *l, Value x, int64_t heads)
{
    if (!size_is_multiple(dim_of(x, 2), heads))
        invalid(l, "the features of %s do not make %" PRId64 " heads", describe(l, x), heads);
    Expr count = number(l, heads);
    x = reshape(l, x, SHAPE(dim_of(x, 0), dim_of(x, 1), count, expr_div(l->x, dim_of(x, 2), count)));
    return swap_axes(l, x, 1, 2);
}

Value merge_heads(Lowering *l, Value x)
{
    return reshape(l, swap_axes(l, x, 1, 2),
                   SHAPE(dim_of(x, 0), dim_of(x, 2), volume(l, x, 1u << 1 | 1u << 3)));
}

Value heads_input(Lowering *l, const Node *node, int k, const char *count_name)
{
    Value x = ranked_input(l, node, k, 3, 4);
    return rank_of(x) == 4 ? x : split_heads(l, x, attr_count(l, node, count_name, 0));
}

Value like_first_input(Lowering *l, const Node *node, Value y)
{
    return rank_of(raw_input(l, node, 0)) == 4 ? y : merge_heads(l, y);
}

Value over_root(Lowering *l, Value x, Expr features)
{
    if (!features->symbolic)
        return times(l, x, 1 / sqrt((double)features->constant));
    return mul(l, x, reciprocal(l, square_root(l, extent_value(l, features, x->type))));
}

Value grouped_product(Lowering *l, Value x, Value shared)
{
    Expr groups = dim_of(shared, 1);
    if (!size_at_least(groups, 1) || !size_is(expr_mod(l->x, dim_of(x, 1), groups), 0) ||
        !size_equal(dim_of(x, 0), dim_of(shared, 0)))
        invalid(l, "the heads of %s cannot share those of %s", describe(l, x), describe(l, shared));
    Expr members = expr_div(l->x, dim_of(x, 1), groups);
    Value grouped = reshape(l, x, SHAPE(dim_of(x, 0), groups, members, dim_of(x, 2), dim_of(x, 3)));
    return reshape(l, matmul(l, grouped, insert_axes(l, shared, 1u << 2)),
                   SHAPE(dim_of(x, 0), dim_of(x, 1), dim_of(x, 2), dim_of(shared, 3)));
}

Value contrib_scores(Lowering *l, const Node *node, Value q, Value k)
{
    double scale = attr_float(l, node, "scale", 0);
    Value scores = grouped_product(l, q, swap_axes(l, k, 2, 3));
    return scale != 0 ? times(l, scores, scale) : over_root(l, scores, dim_of(q, 3));
}

Value capped(Lowering *l, const Node *node, Value scores)
{
    double cap = attr_float(l, node, "softcap", 0);
    return cap > 0 ? times(l, hyperbolic_tangent(l, times(l, scores, 1 / cap)), cap) : scores;
}

Value hidden_unless(Lowering *l, Value visible, Value scores)
{
    return where(l, broadcast_like(l, visible, scores), scores, scalar_like(l, scores, -INFINITY));
}
