/* The primitive graph: an array in topological order, with one result for each node.
 *
 * Constructors check and infer shapes, merge duplicates, compose views, fold small constants and drop empty
 * tensors, so what they return need not be a new node, nor one of the kind that was asked for. A mistake
 * fails the arena's trap with FUSECL_INVALID_MODEL. A tensor with a free dimension may be empty in some runs,
 * and nothing then reads an element of it.
 *
 * In a node's expressions, variable i is the node's own coordinate on axis i: see ir_coordinates. */
#ifndef FUSECL_IR_PRIM_H
#define FUSECL_IR_PRIM_H

#include "ir/guard.h"
#include "ir/scalar.h"

enum {
    MAX_RANK = 12,           /* a little above a tensor's, since windows and groups add axes */
    GATHERED_VAR = MAX_RANK, /* variable GATHERED_VAR + k is the value of a gather's k-th index tensor */
    VIEW_VARS = 2 * MAX_RANK,
    MAX_INDEX_SIZE = 160, /* views compose, and groups grow, only while their expressions stay this small */
};

typedef struct Shape {
    int rank;
    Expr dims[MAX_RANK];
} Shape;

/* A position in a tensor. Entries past its rank are NULL. */
typedef struct Index {
    Expr at[MAX_RANK];
} Index;

/* The operator that a node came from. */
typedef fusecl_step_node Origin;

typedef enum PrimKind {
    PRIM_INPUT,    /* input `number` of the model */
    PRIM_CONSTANT, /* `data` */
    PRIM_IOTA,     /* the int64 value of `view.index.at[0]`; at rank 0, that is how an extent becomes data */
    PRIM_MAP,      /* `op` on operands of this same shape */
    PRIM_VIEW,     /* input 0 at `view.index`; with index tensors as further inputs, a gather */
    PRIM_CONCAT,   /* along axis `number` */
    PRIM_REDUCE,   /* `op` along the input's last axis */
    PRIM_CONTRACT, /* the sum of a * b over their trailing axes: see Factor */
    PRIM_STORED,   /* its input, in a dense, row-major buffer: nothing fuses across it */
    PRIM_CALL,     /* `call`: opaque work on dense, row-major inputs; it has no value of its own */
    PRIM_RESULT,   /* result `number` of a call */
    /* Like a contraction over one axis, the keys, but input 0 is scores, and stands for their softmax along
     * it. A third input, if any, is a gain on each weight. `number` is a Blanks. */
    PRIM_ATTEND,
} PrimKind;

/* A contraction's inputs, which all span the result's axes and the summed ones. Most have the first two
 * alone. If those are bytes, the node's `number` bounds the magnitude of the second's. Bytes with the other
 * four stand for floats, in a block for each position on the first summed axis:
 *
 *     sum over blocks of  first scale * second scale * (sum of first * second  -  first sum * second zero) */
typedef enum Factor { FIRST, SECOND, FIRST_SCALE, SECOND_SCALE, FIRST_SUM, SECOND_ZERO, MAX_FACTORS } Factor;
/* Floats may have this third input instead: a bool, which is the same along the summed axes and those of the
 * second operand, and is seldom true. Where it is false, the result is 0 and takes no time. */
enum { WANTED = 2 };

/* The rows of scores whose weights are all 0, where a softmax would give NaN. */
typedef enum Blanks {
    BLANK_NONE,
    BLANK_HIDDEN,    /* every score is minus infinity */
    BLANK_UNDEFINED, /* those, and any with a NaN or with plus infinity */
} Blanks;

typedef struct View {
    Index index;
    const Expr *guards; /* where any is negative, the value is `fill`, and `index` may be out of range */
    int guard_count;
    Scalar fill;
    const Index *inverse; /* of a one-to-one view: its coordinates, in terms of its input's */
} View;

/* What follows from a node's meaning. It is worked out once, when the node is made. */
typedef struct Facts {
    unsigned varies;    /* bit i is clear if the value is certainly the same all along axis i */
    bool known;         /* it follows from constants and shapes, so the host can evaluate it */
    bool sized;         /* its value, or that of a node beneath it, depends on a free dimension */
    bool fixed;         /* it is worth computing once at load: constant, and no wider than its sources */
    int64_t held_bytes; /* of a fixed node: the memory behind it */
} Facts;

/* For messages and plans alone. Equal nodes are one, which has the provenance of the first. */
typedef struct Provenance {
    const Origin *origin;        /* may be NULL */
    const struct Prim *absorbed; /* the view that this one was composed with */
} Provenance;

typedef struct Prim {
    /* What it computes. Of the last five, each kind uses those that PrimKind names. */
    PrimKind kind;
    Type type;
    Shape shape;
    struct Prim **inputs;
    int input_count;
    Op op;
    int number;
    const View *view;
    const void *data;        /* dense and row-major, at any address */
    const struct Call *call; /* see plan.h */

    int id;        /* its position in the graph, and so in any table beside that */
    uint64_t hash; /* of what it computes; equal for a model's weights in all its graphs */
    Facts facts;
    Provenance provenance;
} Prim;

typedef struct Ir {
    Arena *arena;
    Exprs *exprs;
    VEC(Prim *) nodes;
    VEC(Prim *) outputs;
    Table table;
    bool unfused;         /* every operator's results are stored, and no two operators may share a kernel */
    int shared_inputs;    /* an output may share the memory of this many of the first inputs: see Growth */
    const Origin *origin; /* given to the nodes that are made next */
} Ir;

Ir *ir_create(Arena *arena, Exprs *exprs);

/* ---- Shapes ---- */

Shape shape_of(Exprs *x, int rank, const int64_t *dims);
Expr shape_volume(Exprs *x, const Shape *shape);
int64_t shape_count(const Shape *shape);  /* in the present run, with no guard: see guard.h */
double shape_typical(const Shape *shape); /* at the typical sizes */
bool shape_is_free(const Shape *shape);   /* it has a free dimension */
bool shape_is_empty(const Shape *shape);  /* at every size */
/* These four make guards. */
bool shape_has_elements(const Shape *shape);
bool shape_is_single(const Shape *shape);
bool shape_matches(const Shape *a, const Shape *b);
int64_t shape_fix_count(const Shape *shape);
bool shape_identical(const Shape *a, const Shape *b); /* at every size */
const char *shape_describe(Arena *arena, Type type, const Shape *shape);
/* Variable i on axis i. */
Index ir_coordinates(Exprs *x, const Shape *shape);
/* `index`, with variable i replaced by position.at[i]. */
Index index_substitute(Exprs *x, const Index *index, const Index *position);
int index_size(const Index *index);
uint64_t index_vars(const Index *index);

/* ---- Primitives ---- */

Prim *ir_input(Ir *ir, int number, Type type, const Shape *shape);
/* `data` must outlive the plan. Large data is known by its address, so it must be the model's own. */
Prim *ir_constant(Ir *ir, Type type, const Shape *shape, const void *data);
Prim *ir_scalar(Ir *ir, Type type, Scalar value);
Prim *ir_iota(Ir *ir, const Shape *shape, Expr value);
/* Operands past the operation's arity are NULL. They broadcast as in NumPy, and must have one type. */
Prim *ir_map(Ir *ir, Op op, Prim *a, Prim *b, Prim *c);
Prim *ir_cast(Ir *ir, Prim *a, Type type);
Prim *ir_bitcast(Ir *ir, Prim *a, Type type);
/* The caller sees to it that the index is in range wherever the guards hold. */
Prim *ir_view(Ir *ir, Prim *a, const Shape *shape, const View *view);
/* A view whose index also uses ir_gathered(k, extent): the value of indices[k], an integer tensor that
 * broadcasts to `shape`, clamped into that extent. */
Prim *ir_gather(Ir *ir, Prim *a, const Shape *shape, const Index *index, Prim *const *indices, int count);
Expr ir_gathered(Ir *ir, int k, Expr extent);
Prim *ir_concat(Ir *ir, Prim *const *pieces, int count, int axis);
/* OP_ADD, OP_MUL, OP_MIN or OP_MAX over the axes whose bits are set, which go from the shape. */
Prim *ir_reduce(Ir *ir, Op op, Prim *a, unsigned axes);
/* The operands broadcast to one shape, and their products are summed over its last `summed` axes. For a
 * convolution, `a` is a view of the image and `b` one of the weights; vectors run along an axis of `b`. */
Prim *ir_contract(Ir *ir, Prim *a, Prim *b, int summed);
/* The same where `wanted` holds. That has the result's rank, and `a` and `b` have one shape. */
Prim *ir_contract_where(Ir *ir, Prim *a, Prim *b, Prim *wanted);
/* The same, but for bytes, whose products and sums are int32. `count` is 2 or MAX_FACTORS. */
Prim *ir_contract_bytes(Ir *ir, Prim *const *factors, int count, int summed, int greatest);
/* The operands are float32 of one shape, and have a feature_axis. `gains` may be NULL. */
Prim *ir_attend(Ir *ir, Prim *scores, Prim *values, Prim *gains, Blanks blanks);
Prim *ir_stored(Ir *ir, Prim *a);
Prim *ir_call(Ir *ir, const struct Call *call, Prim *const *inputs, int count);
Prim *ir_result(Ir *ir, Prim *call, int number, Type type, const Shape *shape);
/* A node like `node`, which may be of another graph, on other inputs. */
Prim *ir_rebuild(Ir *ir, const Prim *node, Prim *const *inputs);

/* ---- Common views ---- */

Prim *ir_fill(Ir *ir, Type type, const Shape *shape, Scalar value);
Prim *ir_broadcast(Ir *ir, Prim *a, const Shape *shape);
Shape ir_broadcast_shapes(Ir *ir, const Shape *a, const Shape *b);
Prim *ir_reshape(Ir *ir, Prim *a, const Shape *shape);
/* Axis i of the result is axis order[i] of `a`. */
Prim *ir_transpose(Ir *ir, Prim *a, const int *order);
/* `count` elements along one axis, all of which must exist. */
Prim *ir_slice(Ir *ir, Prim *a, int axis, Expr start, int64_t step, Expr count);
/* `a` at `index`, or `fill` wherever that is out of range: padding and windows. */
Prim *ir_padded_view(Ir *ir, Prim *a, const Shape *shape, const Index *index, Scalar fill);
/* `a` with extent 1 on each axis whose bit is clear in `axes`. */
Prim *ir_narrow(Ir *ir, Prim *a, unsigned axes);

/* ---- Questions ---- */

static inline bool prim_is_view(const Prim *node)
{
    return node->kind == PRIM_VIEW && node->input_count == 1;
}

static inline bool prim_is_product(const Prim *node)
{
    return node->kind == PRIM_CONTRACT || node->kind == PRIM_ATTEND;
}

static inline bool prim_multiplies_bytes(const Prim *node)
{
    return node->kind == PRIM_CONTRACT && node->number;
}

static inline bool prim_has_blocks(const Prim *node)
{
    return node->kind == PRIM_CONTRACT && node->input_count == MAX_FACTORS;
}

static inline bool prim_is_seldom_wanted(const Prim *node)
{
    return node->kind == PRIM_CONTRACT && node->input_count == WANTED + 1;
}

/* How many pairs of a contraction's products of bytes surely add up to an int16. */
static inline int prim_words_in_pairs(const Prim *node)
{
    return INT16_MAX /
           (2 * node->number * (type_is_signed(node->inputs[FIRST]->type) ? -INT8_MIN : UINT8_MAX));
}

/* Whether its value comes from outside the graph's own kernels. */
static inline bool prim_is_given(const Prim *node)
{
    return node->kind == PRIM_INPUT || node->kind == PRIM_RESULT;
}

/* Whether it is an input, or continues one, as a key/value cache does. */
static inline bool prim_is_cache(const Prim *node)
{
    return (node->kind == PRIM_CONCAT ? node->inputs[0] : node)->kind == PRIM_INPUT;
}

/* Whether every element is one constant, which is then put in `value` if that is not NULL. */
bool prim_is_literal(const Prim *node, Scalar *value);
int64_t prim_bytes(const Prim *node); /* as shape_count */
/* The index in the input of a view at `position`. `gathered` has the values of a gather's index tensors. */
Index view_source(Exprs *x, const Prim *view, const Index *position, const Expr *gathered);
/* The extent into which a gather clamps its k-th index tensor. */
Expr gathered_extent(const Prim *gather, int k);
/* Whether a concat at `position` may fall in the piece that begins at `start`; if so, its index there. */
bool concat_source(Exprs *x, const Prim *concat, int piece, Expr start, const Index *position, Index *index);
/* For attention: an axis of fixed length along which the values vary and the scores do not; or -1. */
int feature_axis(const Prim *scores, const Prim *values);
/* Likewise: a product of float32, over one axis of fixed length, from which the scores follow by maps and
 * views alone; or NULL. */
const Prim *product_beneath(const Prim *scores);

/* For each node, whether an output depends on it. */
bool *ir_live_nodes(const Ir *ir);
void ir_print(Text *text, const Ir *ir);
/* NULL, or the first rule that the graph breaks. */
const char *ir_verify(const Ir *ir);

#endif
