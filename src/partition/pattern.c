/*     choice = term {"|" term}
 *     term   = [word "="] ("*" | "const" | "(" choice ")" | word ["?"] ["(" inputs ")"])
 *     inputs = "..." | choice ["," inputs]
 */
#include "partition/pattern.h"

#include <string.h>

static const char WORD_CHARACTERS[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.:";

typedef struct Parser {
    Arena *arena;
    const char *text, *next;
    int terms;
} Parser;

_Noreturn static void expected(const Parser *parser, const char *what)
{
    fail(parser->arena->trap, FUSECL_INVALID_ARGUMENT, "expected %s at character %td of '%.500s'", what,
         parser->next - parser->text + 1, parser->text);
}

static bool accept(Parser *parser, const char *token)
{
    parser->next += strspn(parser->next, " \n");
    if (strncmp(parser->next, token, strlen(token)) != 0)
        return false;
    parser->next += strlen(token);
    return true;
}

/* NULL if none comes next. */
static const char *accept_word(Parser *parser)
{
    accept(parser, "");
    size_t length = *parser->next == '.' ? 0 : strspn(parser->next, WORD_CHARACTERS);
    const char *word = length ? arena_printf(parser->arena, "%.*s", (int)length, parser->next) : NULL;
    parser->next += length;
    return word;
}

static void expect_closing(Parser *parser)
{
    if (!accept(parser, ")"))
        expected(parser, "')'");
}

static Pattern *parse_choice(Parser *parser);

static void parse_operator(Parser *parser, Pattern *pattern, const char *op)
{
    pattern->kind = PATTERN_OPERATOR;
    pattern->op = op;
    pattern->optional = accept(parser, "?");
    pattern->open = !accept(parser, "(");
    if (!pattern->open) {
        do {
            pattern->open = accept(parser, "...");
            if (!pattern->open)
                PUSH(parser->arena, pattern->parts, parse_choice(parser));
        } while (!pattern->open && accept(parser, ","));
        expect_closing(parser);
    }
    if (pattern->optional && !pattern->parts.count)
        expected(parser, "an input for the optional operator");
}

static Pattern *parse_term(Parser *parser)
{
    if (++parser->terms > MAX_PATTERN_TERMS)
        fail(parser->arena->trap, FUSECL_INVALID_ARGUMENT, "it has more than the limit of %d terms",
             MAX_PATTERN_TERMS);
    Pattern *pattern = NEW(parser->arena, Pattern);
    const char *word = accept_word(parser);
    if (word && accept(parser, "=")) {
        pattern->capture = word;
        word = accept_word(parser);
    }
    if (word && !strcmp(word, "const")) {
        pattern->kind = PATTERN_CONSTANT;
    } else if (word) {
        parse_operator(parser, pattern, word);
    } else if (accept(parser, "(")) {
        pattern->kind = PATTERN_CHOICE;
        PUSH(parser->arena, pattern->parts, parse_choice(parser));
        expect_closing(parser);
    } else if (!accept(parser, "*")) {
        expected(parser, "an operator, '*' or 'const'");
    }
    return pattern;
}

static Pattern *parse_choice(Parser *parser)
{
    Pattern *choice = NEW(parser->arena, Pattern);
    choice->kind = PATTERN_CHOICE;
    do
        PUSH(parser->arena, choice->parts, parse_term(parser));
    while (accept(parser, "|"));
    return choice;
}

const Pattern *pattern_parse(Arena *arena, const char *text)
{
    Parser parser = {.arena = arena, .text = text, .next = text};
    const Pattern *pattern = parse_choice(&parser);
    if (*parser.next)
        expected(&parser, "the end");
    return pattern;
}
