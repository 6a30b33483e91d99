/* What tuning has found for a device and its driver: one entry of the cache. */
#ifndef FUSECL_RUNTIME_CHOICES_H
#define FUSECL_RUNTIME_CHOICES_H

#include "runtime/device.h"

/* Keys and codes are those of a Tuner (schedule.h). */
typedef struct Choice {
    uint64_t key, code;
} Choice;

typedef VEC(Choice) Choices;

/* The code for this key if it is one of the candidates, else the first of them. */
uint32_t choices_find(const Choices *choices, uint64_t key, const uint32_t *codes, int count);
/* `fresh`, then those of `old` that have other keys. */
Choices choices_merge(Arena *arena, Choices fresh, Choices old);

Choices choices_read(Device *device, Arena *arena);
/* Merges them with what the cache holds now, which other processes may have added to. */
void choices_write(Device *device, Arena *scratch, Choices choices);

#endif
