/* The file of --labels: the name of a class on each line. */
#include "cli.h"

#include <stdlib.h>
#include <string.h>

/* Frees the bytes. They start with a byte-order mark. */
static char *from_utf16(const char *path, char *bytes, size_t *size)
{
    char *text = allocate(2 * *size + 1, 1);
    if (!utf16_convert(bytes, size, text, 2 * *size))
        die("%s: the labels cannot be read as UTF-16: save them as UTF-8", path);
    free(bytes);
    return text;
}

/* The bytes of a space, a tab, a no-break space or a byte-order mark at the start of the text; else 0. */
static size_t blank_length(const char *text)
{
    return *text == ' ' || *text == '\t'       ? 1
           : !strncmp(text, "\xc2\xa0", 2)     ? 2
           : !strncmp(text, "\xef\xbb\xbf", 3) ? 3
                                               : 0;
}

static char *trim(char *line)
{
    while (blank_length(line))
        line += blank_length(line);
    char *end = line;
    for (char *at = line; *at;)
        if (blank_length(at))
            at += blank_length(at);
        else
            end = ++at;
    *end = 0;
    return line;
}

Labels labels_read(const char *path)
{
    size_t size;
    char *text = (char *)read_file(path, &size);
    if (!strncmp(text, "\xff\xfe", 2) || !strncmp(text, "\xfe\xff", 2))
        text = from_utf16(path, text, &size);
    if (memchr(text, 0, size))
        die("%s: the labels are not text, or are UTF-16 without a byte-order mark: save them as UTF-8", path);
    Labels labels = {.path = path, .text = text, .at = allocate(size + 1, sizeof *labels.at)};
    while (*text) {
        char *line = text, *end = line + strcspn(line, "\r\n");
        text = end + (strncmp(end, "\r\n", 2) ? *end != 0 : 2);
        *end = 0;
        labels.at[labels.count++] = trim(line);
    }
    while (labels.count && !*labels.at[labels.count - 1])
        labels.count--;
    return labels;
}

void labels_fit(Labels *labels, size_t classes, const char *output)
{
    if (!labels->path || labels->count == classes)
        return;
    size_t named = 0;
    for (size_t i = 0; i < labels->count; i++)
        if (*labels->at[i])
            labels->at[named++] = labels->at[i];
    labels->count = named;
    if (named != classes)
        die("%s has %zu labels, but the output '%s' has %zu classes", labels->path, named, output, classes);
}

void labels_free(Labels *labels)
{
    free(labels->text);
    free(labels->at);
}
