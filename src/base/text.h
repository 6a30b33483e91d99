/* A growing string. Start with `Text text = {.arena = arena}`. */
#ifndef FUSECL_BASE_TEXT_H
#define FUSECL_BASE_TEXT_H

#include "base/arena.h"

typedef struct Text {
    Arena *arena;
    char *chars;
    size_t length, capacity;
} Text;

void text_append(Text *text, const char *chars, size_t length);
void text_add(Text *text, const char *string);
void text_printf(Text *text, const char *format, ...) PRINTF_LIKE(2);
const char *text_string(const Text *text);

/* Of ASCII, whatever the locale. */
bool strings_match_in_any_case(const char *a, const char *b);

#endif
