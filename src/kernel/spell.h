/* One instruction in OpenCL C, for opencl.c to put in its place. */
#ifndef FUSECL_KERNEL_SPELL_H
#define FUSECL_KERNEL_SPELL_H

#include "kernel/opencl.h"

/* How loosely an expression holds together: the same order as C's operators. */
typedef enum Binding { WHOLE, PREFIX, PRODUCT, SUM, LOOSE } Binding;

typedef struct Code {
    const char *text;
    Binding binding;
} Code;

typedef struct Written {
    Code code;
    const Inst *user; /* the last */
    bool repeated;    /* a user's text has it more than once */
    bool conditional; /* a user is a select that may not choose it */
    bool loads;       /* its text does, or it asks another work-item */
} Written;

typedef struct Writer {
    Arena *arena;
    const Dialect *dialect;
    Written *insts;        /* by serial */
    const char **memories; /* their names, by serial */
    Text helpers, parameters, arrays, body;
    Text array_parameters, arguments; /* for outline() */
    Text convoy_arguments;
    int64_t local_bytes;
    int names;
    bool is_outlined;
    bool uses_float16, uses_float64, uses_sub_groups, reads_blocks, rounds_exactly;
} Writer;

#define FORMAT(w, ...) arena_printf((w)->arena, __VA_ARGS__)
#define CODE(w, binding, ...) ((Code){FORMAT(w, __VA_ARGS__), binding})

static inline Code operand(const Writer *w, const Inst *inst, int i)
{
    return w->insts[inst->operands[i]->serial].code;
}

static inline const char *fresh_name(Writer *w, const char *stem)
{
    return FORMAT(w, "%s%d", stem, w->names++);
}

const char *spell_type(Writer *w, Type type, int lanes);
/* The operands must have their code. */
Code spell_value(Writer *w, const Inst *inst);
/* Without its semicolon, or its block. */
const char *spell_statement(Writer *w, const Inst *inst);
/* Whether the instruction's text has operand i more than once. */
bool spell_repeats(const Writer *w, const Inst *inst, int i);

#endif
