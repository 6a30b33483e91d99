/* Activations that are never alive together share memory. The largest are placed first, each at the lowest
 * offset that is free for its whole life. */
#include "base/arith.h"
#include "passes/passes.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct Life {
    Buffer *buffer;
    int first, last; /* steps */
    bool image;      /* it must start a pool, since some drivers make no image over a sub-buffer */
} Life;

typedef VEC(const Buffer *) Buffers;

static int by_size(const void *a, const void *b)
{
    const Buffer *p = ((const Life *)a)->buffer, *q = ((const Life *)b)->buffer;
    return p->bytes != q->bytes ? (p->bytes < q->bytes ? 1 : -1) : p->id - q->id;
}

static int by_address(const void *a, const void *b)
{
    const Buffer *p = *(const Buffer *const *)a, *q = *(const Buffer *const *)b;
    return p->number != q->number ? p->number - q->number : (p->offset > q->offset) - (p->offset < q->offset);
}

/* `others` are alive at the same time, in order of address. */
static void place(const Life *life, const Buffers *others, const Target *target)
{
    Buffer *buffer = life->buffer;
    int64_t alignment = max64(target->alignment, 128);
    for (int i = 0; i < others->count; i++) {
        const Buffer *other = others->at[i];
        if (other->number > buffer->number ||
            (other->number == buffer->number && other->offset >= buffer->offset + buffer->bytes))
            return;
        if (other->number == buffer->number)
            buffer->offset =
                max64(buffer->offset, ceil_div(other->offset + other->bytes, alignment) * alignment);
        if (buffer->offset + buffer->bytes > target->max_allocation || (life->image && buffer->offset)) {
            buffer->number++;
            buffer->offset = 0;
        }
    }
}

void plan_memory(Arena *arena, Plan *plan, const Target *target)
{
    Life *lives = NEW_ARRAY(arena, Life, plan->buffers.count);
    for (int s = 0; s < plan->steps.count; s++)
        for (int i = 0; i < plan->steps.at[s]->arguments.count; i++) {
            Buffer *buffer = plan->steps.at[s]->arguments.at[i].buffer;
            if (buffer->bytes > target->max_allocation)
                fail(arena->trap, FUSECL_UNSUPPORTED,
                     "%s needs more than the %" PRId64 " bytes that this device can allocate at once",
                     shape_describe(arena, buffer->type, &buffer->shape), target->max_allocation);
            Life *life = &lives[buffer->id];
            *life = (Life){buffer, life->buffer ? life->first : s, s,
                           life->image || plan->steps.at[s]->arguments.at[i].image};
        }
    int count = 0;
    for (int id = 0; id < plan->buffers.count; id++)
        if (lives[id].buffer && lives[id].buffer->kind == BUFFER_ACTIVATION && lives[id].buffer->bytes)
            lives[count++] = lives[id];
    qsort(lives, (size_t)count, sizeof *lives, by_size);

    Buffers others = {0};
    for (int i = 0; i < count; i++) {
        Buffer *buffer = lives[i].buffer;
        others.count = 0;
        for (int j = 0; j < i; j++)
            if (lives[j].first <= lives[i].last && lives[i].first <= lives[j].last)
                PUSH(arena, others, lives[j].buffer);
        if (others.count)
            qsort(others.at, (size_t)others.count, sizeof(Buffer *), by_address);
        place(&lives[i], &others, target);
        if (buffer->number == plan->pools.count)
            PUSH(arena, plan->pools, 0);
        plan->pools.at[buffer->number] =
            max64(plan->pools.at[buffer->number], buffer->offset + buffer->bytes);
    }
}
