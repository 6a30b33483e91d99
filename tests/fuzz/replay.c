/* Runs a fuzzer without libFuzzer, on some files and on the same few mutants of each:
 *
 *     fuzz_NAME MUTANTS FILE... */
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static unsigned state;

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t capacity)
{
    (void)capacity;
    if (!size || rand_r(&state) % 8 == 0)
        return size ? (size_t)rand_r(&state) % size : 0;
    bytes[(size_t)rand_r(&state) % size] ^= 1 << rand_r(&state) % 8;
    return size;
}

int main(int count, char **arguments)
{
    static uint8_t seed[1 << 20], mutant[sizeof seed];
    for (int i = 2; i < count; i++) {
        FILE *file = fopen(arguments[i], "rb");
        size_t whole = file ? fread(seed, 1, sizeof seed, file) : 0;
        if (!file || fclose(file))
            return 1;
        for (unsigned k = 0; k <= strtoul(arguments[1], NULL, 10); k++) {
            fprintf(stderr, "%s, mutant %u\n", arguments[i], k);
            state = k + (unsigned)whole;
            memcpy(mutant, seed, whole);
            size_t size = !k ? whole
                          : LLVMFuzzerCustomMutator
                              ? LLVMFuzzerCustomMutator(mutant, whole, sizeof mutant, state)
                              : LLVMFuzzerMutate(mutant, whole, sizeof mutant);
            /* At the very end of the array, so that a sanitizer sees a read beyond it. */
            LLVMFuzzerTestOneInput(memmove(mutant + sizeof mutant - size, mutant, size), size);
        }
    }
    return 0;
}
