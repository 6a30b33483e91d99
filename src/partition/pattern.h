/* Patterns, parsed from the text that backend.h describes. */
#ifndef FUSECL_PARTITION_PATTERN_H
#define FUSECL_PARTITION_PATTERN_H

#include "base/arena.h"

enum { MAX_PATTERN_TERMS = 200 };

typedef enum PatternKind { PATTERN_ANY, PATTERN_CONSTANT, PATTERN_OPERATOR, PATTERN_CHOICE } PatternKind;

typedef struct Pattern {
    PatternKind kind;
    const char *capture; /* may be NULL */
    const char *op;
    bool optional;
    bool open;                         /* the operator may have further inputs */
    VEC(const struct Pattern *) parts; /* its inputs, or the choices */
} Pattern;

const Pattern *pattern_parse(Arena *arena, const char *text);

#endif
