/* Scalars, and the operations of a map. This is the one statement of what each operation means: folding and
 * the evaluator use it, and generated code must agree with it. */
#ifndef FUSECL_IR_SCALAR_H
#define FUSECL_IR_SCALAR_H

#include "base/type.h"

/* `f` for a float type, else `i`, where a uint64 keeps its bits. A bool is 0 or 1. */
typedef union Scalar {
    double f;
    int64_t i;
} Scalar;

typedef enum Op {
    /* To the map's own type. Floats become integers by truncation, saturating, and NaN becomes 0. */
    OP_CAST,
    /* Likewise, keeping the bits: between a float of 32 or 64 bits and an integer as wide. */
    OP_BITCAST,
    /* Any number */
    OP_NEG,
    OP_ABS,
    OP_ADD,
    OP_SUB,
    OP_MUL,
    OP_DIV,
    OP_REM, /* as in C; integers give 0 for a zero divisor, and wrap */
    OP_MIN,
    OP_MAX, /* a NaN wins */
    /* Floats */
    OP_FLOOR,
    OP_CEIL,
    OP_RINT,
    OP_SQRT,
    OP_EXP,
    OP_EXPM1,
    OP_LOG,
    OP_LOG1P,
    OP_SIGMOID,
    OP_ERF,
    OP_SIN,
    OP_COS,
    OP_TAN,
    OP_ASIN,
    OP_ACOS,
    OP_ATAN,
    OP_SINH,
    OP_COSH,
    OP_TANH,
    OP_ASINH,
    OP_ACOSH,
    OP_ATANH,
    OP_POW,
    /* Integers; the first four also bools. A shift by the type's width or more gives 0. */
    OP_NOT,
    OP_AND,
    OP_OR,
    OP_XOR,
    OP_SHL,
    OP_SHR,
    /* To bool */
    OP_EQ,
    OP_LT,
    OP_LE,
    /* condition ? second : third */
    OP_SELECT,
    /* Of an int64 index and an extent: the index if it is from 0 to extent - 1. Any other gives 0, and in a
     * kernel it also makes the run fail: see Check. */
    OP_BOUND,
    OP_WRAP, /* likewise, but a negative index counts from the end */
    OP_COUNT
} Op;

typedef struct OpInfo {
    const char *name; /* for a float function, its name in OpenCL C */
    int arity;
    enum { ON_ANY, ON_NUMBERS, ON_FLOATS, ON_INTEGERS, ON_BITS } domain;
    int cost; /* roughly, in additions */
} OpInfo;

static inline bool op_compares(Op op)
{
    return op == OP_EQ || op == OP_LT || op == OP_LE;
}

static inline bool op_checks(Op op)
{
    return op == OP_BOUND || op == OP_WRAP;
}

const OpInfo *op_info(Op op);
bool op_accepts(Op op, Type type);
/* Whether primitives can have this type: bool, 8- to 64-bit integers, and float16, 32 and 64. */
bool type_is_primitive(Type type);

/* `value` as a scalar of `type`, rounded or saturated as by OP_CAST. */
Scalar scalar_of(Type type, double value);
Scalar scalar_load(Type type, const void *data, int64_t index);
void scalar_store(Type type, void *data, int64_t index, Scalar value);
/* The operands have type `from`, but for the condition of OP_SELECT. */
Scalar scalar_apply(Op op, Type to, Type from, const Scalar *operands);
/* The result of reducing nothing. */
Scalar scalar_identity(Op op, Type type);

#endif
