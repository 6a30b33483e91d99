/* Short names for the primitives, and the compounds that several operators share. */
#ifndef FUSECL_LOWER_FORMULA_H
#define FUSECL_LOWER_FORMULA_H

#include "lower/lowering.h"

/* ---- Shapes ---- */

static inline int rank_of(Value x)
{
    return x->shape.rank;
}

static inline Expr dim_of(Value x, int axis)
{
    return x->shape.dims[axis];
}

/* This ties the plan to the present size, so where an axis may be free, ask less of it: see ir/guard.h. */
static inline int64_t size_of(Value x, int axis)
{
    return size_fix(x->shape.dims[axis]);
}

static inline Expr number(Lowering *l, int64_t value)
{
    return expr_int(l->x, value);
}

/* The number of a step, as an argument, so that all the steps share their kernels. No run binds it anew. */
static inline Expr step_number(Lowering *l, int64_t step)
{
    Expr dim = expr_dim(l->x, step, 1);
    *l->dim_count = l->x->dims.count; /* so that a run still evaluates and guards the extents over it */
    return dim;
}

/* A bit for each axis from `first` up to, but without, `end`. */
static inline unsigned axis_range(int first, int end)
{
    return (1u << end) - (1u << first);
}

#define SHAPE(...) (&(Shape){COUNT_OF(((Expr[]){__VA_ARGS__})), {__VA_ARGS__}})
#define ORDER(...) ((const int[MAX_RANK]){__VA_ARGS__})

void check_rank(Lowering *l, int rank);
void append_dim(Lowering *l, Shape *shape, Expr dim);
/* Appends the dimensions of `x` from `first` up to, but without, `end`. */
void append_dims(Lowering *l, Shape *shape, Value x, int first, int end);
/* The product of the dimensions whose bits are set. */
Expr volume(Lowering *l, Value x, unsigned axes);

/* ---- Constants ---- */

/* Of a narrow type, the codes. It is in edges.c, since it builds on narrow.h. */
Value constant(Lowering *l, const HostTensor *tensor);
Value scalar(Lowering *l, Type type, double value);
Value scalar_like(Lowering *l, Value x, double value);
/* An extent as a scalar of this type. */
Value extent_value(Lowering *l, Expr extent, Type type);
/* Likewise, as an int64. */
Value dim_value(Lowering *l, Value x, int axis);
/* The int64 value of an expression over the coordinates of `shape`, with extent 1 along the other axes. */
Value iota(Lowering *l, const Shape *shape, Expr value);
/* The coordinate along one axis, likewise. */
Value positions(Lowering *l, const Shape *shape, int axis);

/* ---- Maps ---- */

#define UNARY(name, op)                            \
    static inline Value name(Lowering *l, Value a) \
    {                                              \
        return ir_map(l->ir, op, a, NULL, NULL);   \
    }
#define BINARY(name, op)                                    \
    static inline Value name(Lowering *l, Value a, Value b) \
    {                                                       \
        return ir_map(l->ir, op, a, b, NULL);               \
    }

UNARY(negate, OP_NEG)
UNARY(magnitude, OP_ABS)
UNARY(round_down, OP_FLOOR)
UNARY(round_up, OP_CEIL)
UNARY(round_even, OP_RINT)
UNARY(square_root, OP_SQRT)
UNARY(exponential, OP_EXP)
UNARY(logarithm, OP_LOG)
UNARY(sigmoid, OP_SIGMOID)
UNARY(hyperbolic_tangent, OP_TANH)
UNARY(invert, OP_NOT)
BINARY(add, OP_ADD)
BINARY(sub, OP_SUB)
BINARY(mul, OP_MUL)
BINARY(divide, OP_DIV)
BINARY(minimum, OP_MIN)
BINARY(maximum, OP_MAX)
BINARY(both, OP_AND)
BINARY(either, OP_OR)
BINARY(equal, OP_EQ)
BINARY(less, OP_LT)
BINARY(at_most, OP_LE)

#undef UNARY
#undef BINARY

static inline Value where(Lowering *l, Value condition, Value a, Value b)
{
    return ir_map(l->ir, OP_SELECT, condition, a, b);
}

static inline Value cast(Lowering *l, Value x, Type type)
{
    return ir_cast(l->ir, x, type);
}

static inline Value bitcast(Lowering *l, Value x, Type type)
{
    return ir_bitcast(l->ir, x, type);
}

/* float16 becomes float32, and other types stay. */
Value widened(Lowering *l, Value x);
/* With a constant. Adding 0 and multiplying by 1 leave no node. */
Value plus(Lowering *l, Value x, double amount);
Value times(Lowering *l, Value x, double factor);
Value clamp(Lowering *l, Value x, double lowest, double highest);
Value reciprocal(Lowering *l, Value x);
Value is_negative(Lowering *l, Value x);
Value is_nan(Lowering *l, Value x);
/* Negative indices count from the end. */
Value from_front(Lowering *l, Value indices, Expr extent);
/* To a constant power, by multiplication where that is short. */
Value power(Lowering *l, Value x, double exponent);

/* ---- Views ---- */

static inline Value reshape(Lowering *l, Value x, const Shape *shape)
{
    return ir_reshape(l->ir, x, shape);
}

static inline Value transpose(Lowering *l, Value x, const int *order)
{
    return ir_transpose(l->ir, x, order);
}

static inline Value broadcast_like(Lowering *l, Value x, Value like)
{
    return ir_broadcast(l->ir, x, &like->shape);
}

/* The bits are axes of the result. */
Value insert_axes(Lowering *l, Value x, unsigned axes);
/* Each must have extent 1. */
Value remove_axes(Lowering *l, Value x, unsigned axes);
Value swap_axes(Lowering *l, Value x, int one, int other);
Value move_axis(Lowering *l, Value x, int from, int to);
Value flattened(Lowering *l, Value x);
Value slice(Lowering *l, Value x, int axis, int64_t start, int64_t count);
/* One position along an axis, which goes from the shape. */
Value pick(Lowering *l, Value x, int axis, int64_t position);
Value pick_at(Lowering *l, Value x, int axis, Expr position);
/* Along a new axis. */
Value stack(Lowering *l, const Value *pieces, int count, int axis);
/* A vector with an element for each position of `like` along `axis`, shaped to broadcast against it. */
Value along_axis(Lowering *l, Value vector, Value like, int axis);
/* `x` at `indices` along one axis, clamped into it. They have its rank, and broadcast along the others. */
Value take(Lowering *l, Value x, int axis, Value indices);

/* ---- Reductions, which keep their axes with extent 1, and products ---- */

Value reduce(Lowering *l, Op op, Value x, unsigned axes);
Value mean(Lowering *l, Value x, unsigned axes);
/* The first position of the maximum or minimum, or the last. */
Value position_of_extreme(Lowering *l, Op op, Value x, int axis, bool last);
Value softmax(Lowering *l, Value x, unsigned axes);
Value log_softmax(Lowering *l, Value x, unsigned axes);
/* As in NumPy. */
Value matmul(Lowering *l, Value a, Value b);

#endif
