/* What operators are written with. Everything here checks what it reads from the model, and a failure names
 * the node that is being lowered. */
#ifndef FUSECL_LOWER_OPERATOR_H
#define FUSECL_LOWER_OPERATOR_H

#include "base/arith.h"
#include "ir/evaluate.h"
#include "lower/formula.h"
#include "lower/narrow.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define invalid(l, ...) fail((l)->arena->trap, FUSECL_INVALID_MODEL, __VA_ARGS__)
#define unsupported(l, ...) fail((l)->arena->trap, FUSECL_UNSUPPORTED, __VA_ARGS__)

/* Such as "float32[2,3]". */
const char *describe(Lowering *l, Value x);
/* Of `word` among `words`, which spaces separate; or -1. */
int word_position(const char *words, const char *word);

/* ---- Inputs and outputs ---- */

bool has_input(const Node *node, int k);
/* As the model sees it. An input of a narrow type arrives as its numbers. */
Type input_type(Lowering *l, const Node *node, int k);
/* Widened, if the operator's row says so; raw_input is always rounded to the input's own type. */
Value input(Lowering *l, const Node *node, int k);
Value raw_input(Lowering *l, const Node *node, int k);
/* NULL if it is left out. */
Value optional_input(Lowering *l, const Node *node, int k);
Value ranked_input(Lowering *l, const Node *node, int k, int min_rank, int max_rank);
/* An input of one element, at rank 0. */
Value scalar_input(Lowering *l, const Node *node, int k);
/* An input of integers, as int64. */
Value index_input(Lowering *l, const Node *node, int k);
/* Each of these (bounds.c) takes int64s, and makes it an error for one to be out of range. An index is from
 * -extent to extent - 1, and comes back counted from the front. A position is below the extent, and a count
 * may reach the limit. Neither is ever negative. */
Value checked_index(Lowering *l, Value indices, Expr extent);
Value checked_position(Lowering *l, Value positions, Expr extent);
Value checked_count(Lowering *l, Value counts, Expr most);
/* The rows of a matrix, at the checked positions in a matrix of int64s; and likewise for two inputs. */
Value rows_at(Lowering *l, Value table, Value ids);
Value looked_up_rows(Lowering *l, const Node *node, int table_input, int ids_input);
/* Fails unless `indices` has the rank of `x`, and is no longer than it on any axis but one. */
void check_element_indices(Lowering *l, Value x, int axis, Value indices);

bool wants_output(const Lowering *l, const Node *node, int k);
/* The output is narrow, or a half, if the first input that arrives with the value's type is. */
void set_output(Lowering *l, const Node *node, int k, Value value);
/* Casts the value to `type`, which may be narrow. */
void set_output_as(Lowering *l, const Node *node, int k, Value value, Type type);
void set_output_codes(Lowering *l, const Node *node, int k, Value codes, Type type);

/* ---- Attributes ---- */

/* NULL if it is absent. */
const Attribute *attr(Lowering *l, const Node *node, const char *name, AttributeKind kind);
int64_t attr_int(Lowering *l, const Node *node, const char *name, int64_t otherwise);
/* An integer from 1 to INT32_MAX. With `otherwise` zero, it must be present. */
int64_t attr_count(Lowering *l, const Node *node, const char *name, int64_t otherwise);
float attr_float(Lowering *l, const Node *node, const char *name, float otherwise);
const char *attr_string(Lowering *l, const Node *node, const char *name, const char *otherwise);
/* The position of a string among `choices`, which spaces separate. The first is the default. */
int attr_choice(Lowering *l, const Node *node, const char *name, const char *choices);
Type attr_type(Lowering *l, const Node *node, const char *name, Type otherwise);
/* It must be present, and have this many inputs and outputs. */
const Graph *attr_graph(Lowering *l, const Node *node, const char *name, int inputs, int outputs);
/* The attribute "axis" of a tensor of this rank, counted from the front. */
int attr_axis(Lowering *l, const Node *node, int64_t otherwise, int rank);

/* ---- Shapes, axes and bounds, which lowering must know ---- */

typedef struct Extents {
    bool given;
    int count;
    const Expr *at;
} Extents;

/* Each of these takes a small input, which is read in each run unless it follows from constants and shapes.
 * `name` is for messages. The first has one element. */
Expr known_extent(Lowering *l, const Node *node, int k, const char *name);
/* There must be `count` elements. */
const double *known_numbers(Lowering *l, const Node *node, int k, const char *name, int count);
/* The attribute `name`, or else input k, as which later opsets pass it. With k negative, only the former. */
Extents extents(Lowering *l, const Node *node, const char *name, int k);
Extents required_extents(Lowering *l, const Node *node, const char *name, int k);
Shape shape_from(Lowering *l, Extents dims);

int checked_axis(Lowering *l, int64_t axis, int rank);
/* A bit for each of the axes, which must differ. */
unsigned axis_set(Lowering *l, Extents axes, int rank);
/* The list of axes if it is given, else the first `count`; they must be that many, and differ. */
const int *axis_list(Lowering *l, Extents axes, int count, int rank);
/* Fails unless the extent of `x` along `axis` is `size`. */
void check_size(Lowering *l, Value x, int axis, int64_t size, const char *name);
void check_dim(Lowering *l, Value x, int axis, Expr dim, const char *name);
/* Fails unless `x` has this shape, and gives it these very extents. */
Value shaped(Lowering *l, Value x, const Shape *shape, const char *name);

#endif
