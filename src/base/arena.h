/* Arenas own all memory and every other resource. One is freed whole, and running out of memory fails its
 * trap, so an allocation never returns NULL. */
#ifndef FUSECL_BASE_ARENA_H
#define FUSECL_BASE_ARENA_H

#include "base/trap.h"

typedef struct Arena {
    fusecl_host host; /* as completed by host_read */
    Trap *trap;
    struct Chunk *chunks;
    struct Cleanup *cleanups;
    char *next, *end;
} Arena;

/* An empty arena that allocates and fails as `other` does. */
Arena arena_like(const Arena *other);
/* Likewise, and it is freed with `parent`, if not before. */
Arena *arena_child(Arena *parent);
/* Runs the cleanups, newest first, and frees the memory. The arena may live inside it, or be used again. */
void arena_free(Arena *arena);

/* Zeroed memory, aligned for any type. */
void *arena_alloc(Arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
void *arena_copy(Arena *arena, const void *items, size_t count, size_t size) __attribute__((returns_nonnull));
char *arena_printf(Arena *arena, const char *format, ...) PRINTF_LIKE(2);

/* Zeroed memory that `cleanup` is given when the arena is freed. Get it first, then acquire the resource into
 * it, so that no failure can come between the two. */
void *arena_resource(Arena *arena, size_t size, void (*cleanup)(void *resource));

/* Of the resources that have this cleanup, the newest that `matches` accepts, or NULL. */
const void *arena_find(const Arena *arena, void (*cleanup)(void *resource),
                       bool (*matches)(const void *resource, const void *key), const void *key);

#define NEW(arena, type) ((type *)arena_alloc(arena, 1, sizeof(type)))
#define NEW_ARRAY(arena, type, count) ((type *)arena_alloc(arena, (size_t)(count), sizeof(type)))
#define COPY_ARRAY(arena, type, items, count) \
    ((type *)arena_copy(arena, items, (size_t)(count), sizeof(type)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

/* A growing array. Zero is empty. The item that is pushed must not itself push to the same array. */
#define VEC(type)            \
    struct {                 \
        type *at;            \
        int count, capacity; \
    }
#define PUSH(arena, vec, ...)                                                                   \
    do {                                                                                        \
        (vec).at = arena_grow(arena, (vec).at, (vec).count, &(vec).capacity, sizeof *(vec).at); \
        (vec).at[(vec).count] = (__VA_ARGS__);                                                  \
        (vec).count++;                                                                          \
    } while (0)

void *arena_grow(Arena *arena, void *items, int count, int *capacity, size_t size)
    __attribute__((returns_nonnull));

#endif
