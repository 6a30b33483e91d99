/* What the attention operators share. Their tensors are [batch, head, position, feature], and their scores
 * [batch, head, query, key]. */
#ifndef FUSECL_LOWER_ATTENTION_H
#define FUSECL_LOWER_ATTENTION_H

#include "lower/operator.h"

/* In heads.c. From [batch, position, the features of all heads], and back. */
Value split_heads(Lowering *l, Value x, int64_t heads);
Value merge_heads(Lowering *l, Value x);
/* Input k, which at rank 3 has as many heads side by side as the attribute says; and back. */
Value heads_input(Lowering *l, const Node *node, int k, const char *count_name);
Value like_first_input(Lowering *l, const Node *node, Value y);
/* Divided by the square root of a head's size, as scores are by default. */
Value over_root(Lowering *l, Value x, Expr features);
/* A matrix product in which each head of `shared` serves a group of consecutive heads of `x`. */
Value grouped_product(Lowering *l, Value x, Value shared);
/* Scaled as com.microsoft's operators have it, for which a "scale" of 0 is the default. */
Value contrib_scores(Lowering *l, const Node *node, Value q, Value k);
/* Within the attribute "softcap", if there is one. */
Value capped(Lowering *l, const Node *node, Value scores);
Value hidden_unless(Lowering *l, Value visible, Value scores);

/* In rotary.c. An angle for each pair of features, as [batch or 1, position, pair]. */
typedef struct Angles {
    Value cosine, sine;
} Angles;

/* The rows of two tables, which are input `cosines` and the next, at int64s of [batch or 1, position]. */
Angles angles_at(Lowering *l, const Node *node, int cosines, Value ids);
/* Likewise, for `count` positions in a row. */
Angles angles_from(Lowering *l, const Node *node, int cosines, Expr first, Expr count);
/* Turns as many of each head's first features as there are angles for. A pair is two neighbours if they are
 * interleaved, and else one feature from each half. */
Value rotated(Lowering *l, Value x, Angles angles, bool interleaved);
/* How many pairs of `x` the attribute "rotary_embedding_dim" asks to turn. */
Expr rotated_pairs(Lowering *l, const Node *node, Value x);
Value rotary_embedding(Lowering *l, const Node *node);
Value contrib_rotary_embedding(Lowering *l, const Node *node);

/* In group_query.c. */
Value group_query_attention(Lowering *l, const Node *node);
/* In linear_attention.c. */
Value linear_attention(Lowering *l, const Node *node);
/* Operators of com.microsoft, in attention_contrib.c. */
Value projected_attention(Lowering *l, const Node *node);
Value quantised_attention(Lowering *l, const Node *node);
Value multi_head_attention(Lowering *l, const Node *node);

#endif
