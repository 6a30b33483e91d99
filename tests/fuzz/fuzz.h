/* libFuzzer's interface. Without libFuzzer, replay.c drives it. */
#ifndef FUSECL_TESTS_FUZZ_FUZZ_H
#define FUSECL_TESTS_FUZZ_FUZZ_H

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t capacity);
__attribute__((weak)) size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity,
                                                     unsigned seed);

#endif
