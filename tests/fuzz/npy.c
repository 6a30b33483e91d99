/* The command's .npy reader. */
#include "cli/cli.h"
#include "fuzz.h"

#include <setjmp.h>
#include <stdlib.h>

static jmp_buf refused;

void die(const char *format, ...)
{
    (void)format;
    longjmp(refused, 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (setjmp(refused))
        return 0;
    if (!npy_matches(bytes, size))
        return 0;
    Npy array = npy_parse("", bytes, size);
    uint8_t *elements = malloc(array.bytes + !array.bytes);
    npy_copy(&array, elements);
    free(elements);
    return 0;
}
