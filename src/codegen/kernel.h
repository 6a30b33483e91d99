/* The kernel IR: instructions in nested blocks.
 *
 * An instruction is a line of OpenCL C with holes: $0, $1... for its operands, $T for its own type and $N for
 * its number of lanes. Values are pure and kept once each. A value goes into the outermost block where its
 * operands exist, and is printed only if a statement needs it. So the code that builds a kernel asks for what
 * it wants where it wants it, and common subexpressions, loop invariants and dead code take care of
 * themselves. */
#ifndef FUSECL_CODEGEN_KERNEL_H
#define FUSECL_CODEGEN_KERNEL_H

#include "ir/plan.h"

enum { MAX_LANES = 16 };

typedef enum InstKind {
    INST_VALUE,
    INST_VARIABLE,  /* a value that statements may assign to */
    INST_NAME,      /* a parameter or a loop's counter: something else declares it */
    INST_STATEMENT, /* with an `inner` block, the head of a loop or a branch */
} InstKind;

typedef struct Inst {
    InstKind kind;
    const char *text;
    Type type; /* a bool is an int: 0 or 1 alone, and 0 or -1 in a vector, as OpenCL's comparisons give */
    int lanes;
    struct Inst **operands;
    int operand_count;
    struct Block *block, *inner;
    const char *stem;    /* what its name starts with */
    const char *helper;  /* the text from kernels/ that it calls */
    int cost;            /* roughly, in instructions */
    bool named;          /* it is never written where it is used */
    bool constant;       /* it is made of literals */
    struct Inst *narrow; /* of a load that widens halves: the same, left as halves */

    int serial, uses;
    const struct Block *user; /* the block of the last use */
    const char *printed;
} Inst;

typedef struct Block {
    struct Block *parent;
    int depth;
    double times; /* how often it runs, in the whole launch */
    Inst *head;
    bool rolled; /* it is a loop that the compiler must not unroll */
    VEC(Inst *) body;
} Block;

typedef struct Parameter {
    Inst *name;
    Buffer *buffer; /* or else */
    Expr dim;
    int site; /* tells apart two that happen to be equal */
    bool written, image;
} Parameter;

typedef struct Kernel {
    Arena *arena;
    Block *root, *block; /* statements go into `block` */
    VEC(Parameter *) parameters;
    Table values;
    int serial;
    double cost; /* of what is live so far */
} Kernel;

#define ARGS(...) ((Inst *[]){__VA_ARGS__, NULL})

Kernel *kernel_create(Arena *arena);
/* A pure value, as wide as its widest operand. `operands` ends with NULL, or is NULL. */
Inst *emit(Kernel *k, Type type, const char *text, Inst *const *operands);
Inst *emit_lanes(Kernel *k, Type type, int lanes, const char *text, Inst *const *operands);
/* A copy of `value` that is made in the present block, at this moment. */
Inst *emit_here(Kernel *k, Inst *value);
Inst *emit_variable(Kernel *k, const char *stem, Inst *initial);
/* Its $T and $N are those of its last operand, if it has any. */
Inst *emit_statement(Kernel *k, const char *text, Inst *const *operands);

/* Each of these opens a block. `times` is how often it runs for one run of the present one. */
Inst *open_loop(Kernel *k, Inst *begin, Inst *end, int step, double times);
void open_branch(Kernel *k, Inst *condition);
/* Closes blocks until `block` is the present one. */
void close_blocks(Kernel *k, const Block *block);

/* The parameter like `wanted`: a buffer or an image of `type`, or a free dimension as such an integer. */
Parameter *kernel_parameter(Kernel *k, Parameter wanted, Type type);

/* ---- print.c ---- */

/* Sets the step's name, source and arguments. `title` starts the name, and `attributes` go before it. */
void kernel_print(Kernel *k, const char *title, const char *attributes, Arena *arena, Step *step);

/* ---- arithmetic.c: the operations of ir/scalar.h, on values of a primitive's type ---- */

/* What holds such a value: halves are computed as floats, and narrow integers as ints. */
Type register_type(Type type);
Inst *emit_literal(Kernel *k, Type type, Scalar value);
Inst *emit_splat(Kernel *k, Inst *value, int lanes);
Inst *emit_half(Kernel *k, Inst *vector, bool upper);
/* OpenCL's own conversion. */
Inst *emit_convert(Kernel *k, Type type, Inst *value);
/* Between floats, and the bits of halves in 16-bit integers. */
Inst *emit_to_half_bits(Kernel *k, Inst *value);
Inst *emit_from_half_bits(Kernel *k, Inst *bits);
Inst *emit_cast(Kernel *k, Type to, Type from, Inst *value);
/* Any operation but a cast. `type` is that of the last operand. */
Inst *emit_op(Kernel *k, Op op, Type type, Inst *const *operands);

#endif
