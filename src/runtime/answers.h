/* What tuning has found for a device and its driver: one entry of the cache. */
#ifndef FUSECL_RUNTIME_ANSWERS_H
#define FUSECL_RUNTIME_ANSWERS_H

#include "runtime/device.h"

/* Keys and codes are those of a Tuner (schedule.h). */
typedef struct Answer {
    uint64_t key, code;
} Answer;

typedef VEC(Answer) Answers;

/* The code for this key if it is one of the candidates, else the first of them. */
uint32_t answers_find(const Answers *answers, uint64_t key, const uint32_t *codes, int count);
/* `fresh`, then those of `old` that have other keys. */
Answers answers_merge(Arena *arena, Answers fresh, Answers old);

Answers answers_read(Device *device, Arena *arena);
/* Merges them with what the cache holds now, which other processes may have added to. */
void answers_write(Device *device, Arena *scratch, Answers answers);

#endif
