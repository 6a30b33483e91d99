/* The command's .npy and .npz readers. */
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

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count + !count, size);
    if (!memory)
        abort();
    return memory;
}

static void read_array(const uint8_t *bytes, size_t size)
{
    if (setjmp(refused))
        return;
    Npy array = npy_parse("", bytes, size);
    uint8_t *elements = allocate(array.bytes, 1);
    npy_copy(&array, elements);
    free(elements);
}

static void read_archive(const uint8_t *bytes, size_t size)
{
    if (setjmp(refused))
        return;
    Npz archive = npz_unpack("", bytes, size);
    for (size_t i = 0; i < archive.count; i++)
        read_array(archive.at[i].bytes, archive.at[i].size);
    npz_free(&archive);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (npy_matches(bytes, size))
        read_array(bytes, size);
    if (npz_matches(bytes, size))
        read_archive(bytes, size);
    return 0;
}
