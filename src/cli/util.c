#include "cli.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

void die(const char *format, ...)
{
    char message[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    progress_clear();
    fputs("fusecl: ", stderr);
    for (const char *line = strtok(message, "\n"); line; line = strtok(NULL, "\n")) {
        text_print(stderr, line);
        fputc('\n', stderr);
    }
    exit(EXIT_FAILURE);
}

void check(fusecl_status status, const char *subject, const fusecl_error *error)
{
    if (status)
        die("%s%s%s", subject ? subject : "", subject ? ": " : "", error->message);
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size ? size : 1);
    if (!memory) {
        fputs("fusecl: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return memory;
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double sort_for_median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_doubles);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/* Returns the length of the UTF-8 character at `text`, or 0 if there is none. */
static int decode_character(const unsigned char *text, uint32_t *character)
{
    static const uint32_t SMALLEST[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    *character = *text;
    if (*text < 0x80)
        return 1;
    if (*text < 0xC0 || *text >= 0xF8)
        return 0;
    int length = *text < 0xE0 ? 2 : *text < 0xF0 ? 3 : 4;
    *character &= 0x7FU >> length;
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xC0) != 0x80)
            return 0;
        *character = *character << 6 | (text[i] & 0x3F);
    }
    bool surrogate = *character >= 0xD800 && *character < 0xE000;
    return *character >= SMALLEST[length] && *character <= 0x10FFFF && !surrogate ? length : 0;
}

char *text_clean(const char *text, bool for_json)
{
    char *clean = allocate(strlen(text) + 1, 1), *end = clean;
    while (*text) {
        uint32_t character;
        int length = decode_character((const unsigned char *)text, &character);
        bool control = character < 0x20 || (character >= 0x7F && character < 0xA0);
        if (length && (for_json || !control))
            end = (char *)memcpy(end, text, (size_t)length) + length;
        else
            *end++ = '?';
        text += length ? length : 1;
    }
    return clean;
}

void text_print(FILE *file, const char *text)
{
    char *clean = text_clean(text, false);
    fputs(clean, file);
    free(clean);
}

cJSON *json_string(const char *text)
{
    char *clean = text_clean(text, true);
    cJSON *string = cJSON_CreateString(clean);
    free(clean);
    return string;
}

void json_write(FILE *file, cJSON *json)
{
    char *text = cJSON_PrintUnformatted(json);
    if (!text)
        die("the report is too large for JSON");
    fprintf(file, "%s\n", text);
    free(text);
    cJSON_Delete(json);
}

void json_print(cJSON *json)
{
    json_write(stdout, json);
}
