/* The kernel IR: typed instructions in nested blocks.
 *
 * An instruction is an opcode, a type and operands. Most are values, which are kept once each, go into the
 * outermost block where their operands exist, and are alive only if a statement needs them. So the code that
 * builds a kernel asks for what it wants where it wants it, and common subexpressions, loop invariants and
 * dead code take care of themselves.
 *
 * A load has one more dependency: the store or barrier that came before it. It never rises above that.
 *
 * A value has `lanes` elements. In an operation on elements, an operand of one lane stands for all. */
#ifndef FUSECL_KERNEL_KERNEL_H
#define FUSECL_KERNEL_KERNEL_H

#include "ir/plan.h"
#include "ir/schedule.h"

enum { MAX_LANES = 16 };

typedef enum Opcode {
    /* Values */
    INST_LITERAL, /* `literal` */
    INST_SIZE,    /* an argument, which the host sets to `size` */
    INST_ID,      /* `id` */
    INST_COUNTER, /* of the loop whose block it is in */
    /* `op`, as ir/scalar.h has it, but not a cast. The builder sees to it that a signed integer does not
     * overflow, a divisor is not 0, and a shift is shorter than its type. Each rounds once, by itself. */
    INST_MAP,
    INST_MULTIPLY_ADD, /* a * b + c, rounded once if the device can do that quickly */
    /* c + the products of the four bytes in a and in b, which are signed if their word is. It wraps. */
    INST_DOT,
    /* The same, but c and the result are sums in progress, which start as 0. The products of each half of the
     * words must add up to an int16. */
    INST_DOT_PAIRS,
    INST_ADD_PAIRS,     /* b + such a sum */
    INST_CONVERT,       /* to its own type. A float that does not fit an integer saturates, and NaN is 0. */
    INST_BITCAST,       /* to as many bits, in any number of lanes */
    INST_ROUND_TO_HALF, /* a float32, to the nearest that a half can hold */
    INST_SHUFFLE,       /* `picks` */
    INST_PIN,           /* its operand, here: what is computed from it stays within this block */
    /* A pointer into `memory` that a loop steps. Its operands are the loop's counter, then the address in the
     * first turn and what each turn adds to it, both from outside the loop. */
    INST_CURSOR,
    /* Neighbouring elements of `memory`, from an address unless that is a variable. A cursor may come before
     * the address, which then counts from there. Bytes may be loaded as an aligned vector of uint32. */
    INST_LOAD,
    INST_SUB_GROUP_SUM, /* of a scalar, over the work-items of a sub-group */
    INST_BROADCAST,     /* a scalar, as the work-item of the sub-group that the second operand names has it */

    /* Statements */
    INST_DECLARE,    /* the variable `memory`, with its first value */
    INST_STORE,      /* a value, then an address unless `memory` is a variable */
    INST_ATOMIC_MAX, /* likewise, if the value is greater than the element */
    INST_PREFETCH,   /* a hint, so the address may lie past the memory */
    INST_BARRIER,    /* all the work-group arrives, and sees what it has stored in local memory */
    INST_LOOP,       /* `inner`, for its operands: a counter, its first value, its bound and its step */
    INST_BRANCH,     /* `inner`, if the operand holds */
    OPCODE_COUNT
} Opcode;

typedef enum Id { ID_GLOBAL, ID_GROUP, ID_LOCAL, ID_SUB_GROUP, ID_SUB_GROUP_COUNT } Id;

typedef enum Space {
    SPACE_GLOBAL,
    SPACE_IMAGE,   /* read only; an address counts texels of four elements */
    SPACE_LOCAL,   /* an array of the work-group's */
    SPACE_PRIVATE, /* a variable */
} Space;

/* Something that is loaded from and stored to. Halves are widened to float32 by a load of that type, and a
 * store narrows them again. */
typedef struct Memory {
    Space space;
    Type type;
    Buffer *buffer;   /* what it holds, if that is a tensor of the plan's */
    int64_t count;    /* of a local array's elements */
    const char *stem; /* what its name starts with, unless it is an argument */
    /* An element may be stored more than once, so a load stays just where it was asked for. A tensor's are
     * stored once, before they are loaded. */
    bool rewritten;

    int serial, uses;
    struct Inst *last_store;
} Memory;

/* Lane `lane` of operand `operand`. */
typedef struct Pick {
    uint8_t operand, lane;
} Pick;

typedef struct Inst {
    Opcode opcode;
    Type type; /* of a statement that stores: that of its value */
    int lanes;
    struct Inst **operands;
    int operand_count;

    Op op;
    Id id;
    Scalar literal;
    Expr size;         /* NULL for the ends of a range: see Step */
    const Pick *picks; /* one for each lane */
    Memory *memory;
    const struct Inst *after; /* of a load: the last store to its memory, or barrier, before it */
    struct Block *inner;
    bool aligned;  /* the address is a multiple of the lanes */
    bool by_block; /* a sub-group of BLOCK_LANES loads neighbouring elements from one address, one each */
    bool global;   /* a barrier also orders what has been stored in global memory */
    bool exact;    /* a quotient or a root must be correctly rounded; what is converted is known to fit */

    struct Block *block;
    const char *stem; /* what its name starts with */
    bool constant;    /* it is made of literals */
    int serial, uses;
} Inst;

typedef struct Block {
    struct Block *parent;
    int depth;
    double times; /* how often it runs, in the whole launch */
    Inst *head;
    bool rolled; /* it is a loop that the driver's compiler must not unroll */
    VEC(Inst *) body;
} Block;

typedef struct Kernel {
    Arena *arena;
    Block *root, *block; /* statements go into `block` */
    Block *ceiling;      /* no value rises above this one, */
    Block *load_ceiling; /* and no load above this, if there is one */
    VEC(Memory *) memories;
    VEC(Inst *) sizes;
    int group_size; /* the only size of work-group that it may run in, or 0 for any */
    Table values;
    const Inst *last_barrier;
    int serial; /* that of the next instruction */
} Kernel;

static inline bool inst_is_statement(const Inst *inst)
{
    return inst->opcode >= INST_DECLARE;
}

static inline bool inst_is_alive(const Inst *inst)
{
    return inst->uses || inst_is_statement(inst);
}

/* The kernel's arguments are these memories, in order, and then those of its sizes that are alive. */
static inline bool memory_is_argument(const Memory *memory)
{
    return memory->uses && (memory->space == SPACE_GLOBAL || memory->space == SPACE_IMAGE);
}

/* ---- build.c ---- */

#define ARGS(...) ((Inst *[]){__VA_ARGS__, NULL})

Kernel *kernel_create(Arena *arena);
Memory *kernel_add_memory(Kernel *k, Memory memory);
Inst *kernel_add_size(Kernel *k, Type type, Expr size);

/* The value like `wanted`, as wide as its widest operand unless it says. `operands` is NULL or ends with it.
 */
Inst *emit_value(Kernel *k, Inst wanted, Inst *const *operands);
Inst *emit_literal(Kernel *k, Type type, Scalar value);
Inst *emit_id(Kernel *k, Type type, Id id);
Inst *emit_map(Kernel *k, Op op, Inst *const *operands);
Inst *emit_multiply_add(Kernel *k, Inst *a, Inst *b, Inst *c);
Inst *emit_convert(Kernel *k, Type type, Inst *value);
Inst *emit_bitcast(Kernel *k, Type type, Inst *value);

/* One lane of a value. */
typedef struct Lane {
    Inst *value;
    int lane;
} Lane;

Inst *emit_shuffle(Kernel *k, const Lane *lanes, int count);
/* `count` neighbouring lanes, from `first`. A scalar has as many as are wanted. */
Inst *emit_lanes(Kernel *k, Inst *value, int first, int count);

Inst *emit_load(Kernel *k, Memory *memory, Type type, int lanes, Inst *address, bool aligned);
/* Like that, at a distance from a cursor. */
Inst *emit_load_near(Kernel *k, Inst *cursor, Type type, int lanes, Inst *distance, bool aligned);
/* BLOCK_LANES elements of 32 bits, which all of a sub-group wants. It loads each of them once. */
Inst *emit_block_load(Kernel *k, Memory *memory, Inst *address);
/* The elements that a load gives, as another type. */
Inst *emit_reload(Kernel *k, const Inst *earlier, Type type);
void emit_store(Kernel *k, Memory *memory, Inst *value, Inst *address, bool aligned);
Memory *emit_variable(Kernel *k, const char *stem, Inst *initial);
Inst *emit_read(Kernel *k, Memory *variable);
void emit_assign(Kernel *k, Memory *variable, Inst *value);
/* Any statement without a block. */
Inst *emit_statement(Kernel *k, Inst wanted, Inst *const *operands);
void emit_barrier(Kernel *k);
void emit_global_barrier(Kernel *k);

/* Each of these opens a block. `times` is how often it runs for one run of the present one. */
Inst *open_loop(Kernel *k, Inst *begin, Inst *end, int step, double times);
void open_branch(Kernel *k, Inst *condition);
/* Closes blocks until `block` is the present one. */
void close_blocks(Kernel *k, const Block *block);

/* ---- order.c ---- */

/* Reorders the present block from this position on, so that values which do not depend on each other take
 * turns. Nothing moves if there is a statement among them. */
void kernel_interleave(Kernel *k, int first);

/* ---- count.c ---- */

/* Roughly, the instructions that the whole launch runs. */
double kernel_cost(const Kernel *k);
Counts kernel_count(const Kernel *k);

/* ---- print.c, verify.c ---- */

void kernel_print(Text *text, const Kernel *k);
/* NULL, or the first rule that the kernel breaks. */
const char *kernel_verify(const Kernel *k);

#endif
