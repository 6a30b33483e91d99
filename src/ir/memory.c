/* Activations that are never alive together share memory. Each in turn goes to the lowest offset that is free
 * for its whole life. No one order of turns is best for every graph, so a few are tried. */
#include "ir/memory.h"

#include "base/arith.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct Life {
    Buffer *buffer;
    int first, last; /* steps */
    int last_write;
    bool image; /* it must start a pool, since some drivers make no image over a sub-buffer */
    int first_sample, last_sample; /* the steps that read it as that image */
    double priority;
    int pool;
    int64_t offset;
} Life;

typedef struct Packing {
    Life *lives;
    int count;
    bool has_images; /* then a pool that grew for two tensors side by side would be half wasted on images */
    int64_t *pools;
    int pool_count;
    int64_t bytes;
} Packing;

typedef enum Order { LARGEST, HEAVIEST, EARLIEST, LATEST, ORDER_COUNT } Order;

static double priority_of(const Life *life, Order order)
{
    double bytes = (double)life->buffer->room;
    return order == LARGEST    ? bytes
           : order == HEAVIEST ? bytes * (life->last - life->first + 1)
           : order == EARLIEST ? -life->first
                               : life->last;
}

static int by_priority(const void *a, const void *b)
{
    const Life *p = a, *q = b;
    return p->priority != q->priority ? (p->priority < q->priority ? 1 : -1) : p->buffer->id - q->buffer->id;
}

static int by_address(const void *a, const void *b)
{
    const Life *p = *(const Life *const *)a, *q = *(const Life *const *)b;
    return p->pool != q->pool ? p->pool - q->pool : (p->offset > q->offset) - (p->offset < q->offset);
}

static bool is_sampled_during_write(const Life *image, const Life *written)
{
    return image->image && image->first_sample <= written->last_write && written->first <= image->last_sample;
}

/* Moves it to the start of the first pool from `pool` on that it may share. An image is made over its whole
 * pool, and OpenCL leaves it undefined what a kernel does that reads one while it writes any part of that
 * pool.
 */
static void enter_pool(Life *life, int pool, const Life *const *others, int count)
{
    for (int i = 0; i < count; i++)
        pool += others[i]->pool == pool &&
                (is_sampled_during_write(life, others[i]) || is_sampled_during_write(others[i], life));
    life->pool = pool;
    life->offset = 0;
}

/* `others` are alive at the same time, in order of address. */
static void place(const Packing *packing, Life *life, const Life *const *others, int count,
                  const Target *target)
{
    int64_t alignment = max64(target->alignment, 128), bytes = life->buffer->room;
    enter_pool(life, 0, others, count);
    for (int i = 0; i < count; i++) {
        const Life *other = others[i];
        if (other->pool > life->pool || (other->pool == life->pool && other->offset >= life->offset + bytes))
            return;
        if (other->pool < life->pool)
            continue;
        life->offset = max64(life->offset, align_up(other->offset + other->buffer->room, alignment));
        if (life->image || life->offset + bytes >
                               (packing->has_images ? packing->pools[life->pool] : target->max_allocation))
            enter_pool(life, life->pool + 1, others, count);
    }
}

static Packing pack(Arena *arena, Packing packing, Order order, const Target *target)
{
    Life *lives = packing.lives = COPY_ARRAY(arena, Life, packing.lives, packing.count);
    for (int i = 0; i < packing.count; i++)
        lives[i].priority = priority_of(&lives[i], order);
    qsort(lives, (size_t)packing.count, sizeof *lives, by_priority);

    packing.pools = NEW_ARRAY(arena, int64_t, packing.count);
    const Life **others = NEW_ARRAY(arena, const Life *, packing.count);
    for (Life *life = lives; life < lives + packing.count; life++) {
        int count = 0;
        for (const Life *other = lives; other < life; other++)
            if (other->first <= life->last && life->first <= other->last)
                others[count++] = other;
        qsort(others, (size_t)count, sizeof(Life *), by_address);
        place(&packing, life, others, count, target);
        packing.pool_count += life->pool == packing.pool_count;
        int64_t growth = max64(life->offset + life->buffer->room - packing.pools[life->pool], 0);
        packing.pools[life->pool] += growth;
        packing.bytes += growth;
    }
    return packing;
}

static void extend(Life *life, const Argument *argument, int step)
{
    if (!life->buffer)
        *life = (Life){.buffer = argument->buffer, .first = step};
    life->last = step;
    if (argument->written)
        life->last_write = step;
    if (argument->image) {
        life->first_sample = life->image ? life->first_sample : step;
        life->last_sample = step;
        life->image = true;
    }
}

/* A life that enters or leaves a loop lasts through all of it. Returns where one end of it then lies. */
static int through_loops(const Plan *plan, int end, int other_end, int direction)
{
    const Repeat *crossed = NULL;
    for (const Repeat *repeat = plan->steps.at[end]->repeat; repeat; repeat = repeat->outer)
        crossed = repeat_is_within(plan->steps.at[other_end]->repeat, repeat) ? crossed : repeat;
    while (crossed && end + direction >= 0 && end + direction < plan->steps.count &&
           repeat_is_within(plan->steps.at[end + direction]->repeat, crossed))
        end += direction;
    return end;
}

static Packing find_lives(Arena *arena, const Plan *plan)
{
    Packing packing = {.lives = NEW_ARRAY(arena, Life, plan->buffers.count)};
    for (int s = 0; s < plan->steps.count; s++)
        for (int i = 0; i < plan->steps.at[s]->arguments.count; i++) {
            const Argument *argument = &plan->steps.at[s]->arguments.at[i];
            extend(&packing.lives[argument->buffer->id], argument, s);
        }
    for (Life *life = packing.lives; life < packing.lives + plan->buffers.count; life++)
        if (life->buffer && life->buffer->kind == BUFFER_ACTIVATION && life->buffer->room) {
            life->first = through_loops(plan, life->first, life->last, -1);
            life->last = through_loops(plan, life->last, life->first, 1);
            packing.has_images |= life->image;
            packing.lives[packing.count++] = *life;
        }
    return packing;
}

static void place_all(Plan *plan, Arena *scratch)
{
    const Target *target = &plan->target;
    Packing blank = find_lives(scratch, plan), best = pack(scratch, blank, LARGEST, target);
    for (Order order = LARGEST + 1; order < ORDER_COUNT; order++) {
        Packing packing = pack(scratch, blank, order, target);
        best = packing.bytes < best.bytes ? packing : best;
    }
    for (const Life *life = best.lives; life < best.lives + best.count; life++) {
        life->buffer->number = life->pool;
        life->buffer->offset = life->offset;
    }
    plan->pools.count = 0;
    for (int i = 0; i < best.pool_count; i++)
        PUSH(plan->arena, plan->pools, best.pools[i]);
}

/* A room that must grow again is given a quarter more, since sizes that have risen may go on rising. An image
 * needs a texel even in a step that does not run, so that its kernel can be launched for the driver's sake.
 */
static void grow_room(Arena *scratch, Plan *plan, const Step *step, const Argument *argument)
{
    enum { TEXEL = 16 };
    Buffer *buffer = argument->buffer;
    if (plan->is_placed && buffer->kind == BUFFER_WEIGHT)
        return;
    int64_t limit = plan->target.max_allocation, bytes = step_runs(step) ? buffer_bytes(buffer) : 0;
    if (bytes > limit)
        fail(scratch->trap, FUSECL_UNSUPPORTED,
             "%s needs more than the %" PRId64 " bytes that this device can allocate at once",
             shape_describe(scratch, buffer->type, &buffer->shape), limit);
    bytes = max64(bytes, argument->image ? TEXEL : 0);
    if (buffer->kind != BUFFER_ACTIVATION || bytes <= buffer->room)
        return;
    buffer->room = min64(max64(bytes, buffer->room + buffer->room / 4), limit);
    plan->is_placed = false;
}

void plan_make_room(Plan *plan, Arena *scratch)
{
    for (int s = 0; s < plan->steps.count; s++) {
        const Step *step = plan->steps.at[s];
        if (plan->is_placed && (step->at_load || !step_runs(step)))
            continue;
        for (int i = 0; i < step->arguments.count; i++)
            grow_room(scratch, plan, step, &step->arguments.at[i]);
    }
    if (plan->is_placed)
        return;
    place_all(plan, scratch);
    plan->is_placed = true;
    plan->placements++;
}

void plan_forget_room(Plan *plan)
{
    for (int i = 0; i < plan->buffers.count; i++)
        plan->buffers.at[i]->room = 0;
    plan->is_placed = false;
}
