/* What the attention operators share. Their tensors are [batch, head, position, feature], and their scores
 * [batch, head, query, key]. */
#ifndef FUSECL_LOWER_ATTENTION_H
#define FUSECL_LOWER_ATTENTION_H

#include "lower/operator.h"

/* In heads.c. From [batch, position, the features of all heads], and back. */
Value split_heads(Lowering *l, Value x, int64_t heads);
Value merge_heads(Lowering *l, Value x);
/* Divided by the square root of a head's size, as scores are by default. */
Value over_root(Lowering *l, Value x, Expr features);
/* A matrix product in which each head of `shared` serves a group of consecutive heads of `x`. */
Value grouped_product(Lowering *l, Value x, Value shared);

/* In linear_attention.c. */
Value linear_attention(Lowering *l, const Node *node);
/* Operators of com.microsoft, in attention_contrib.c. */
Value projected_attention(Lowering *l, const Node *node);
Value quantised_attention(Lowering *l, const Node *node);
Value multi_head_attention(Lowering *l, const Node *node);

#endif
