#include "base/text.h"

#include <stdio.h>
#include <string.h>

/* Lengthens the text, and returns the zeroed room that it gained. */
static char *extend(Text *text, size_t length)
{
    if (text->length + length >= text->capacity) {
        size_t capacity = 2 * (text->length + length) + 64;
        char *chars = arena_alloc(text->arena, capacity, 1);
        text->chars = memcpy(chars, text_string(text), text->length);
        text->capacity = capacity;
    }
    text->length += length;
    return text->chars + text->length - length;
}

void text_append(Text *text, const char *chars, size_t length)
{
    memcpy(extend(text, length), chars, length);
}

void text_add(Text *text, const char *string)
{
    text_append(text, string, strlen(string));
}

void text_printf(Text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length <= 0)
        return;
    char *room = extend(text, (size_t)length);
    va_start(arguments, format);
    vsnprintf(room, (size_t)length + 1, format, arguments);
    va_end(arguments);
}

const char *text_string(const Text *text)
{
    return text->chars ? text->chars : "";
}

static int fold_case(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool strings_match_in_any_case(const char *a, const char *b)
{
    for (; *a && fold_case(*a) == fold_case(*b); b++)
        a++;
    return !*a && !*b;
}
