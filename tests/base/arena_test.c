#include "support/test.h"

#include "base/arena.h"
#include "base/host.h"

#include <stdalign.h>

typedef struct Ledger {
    int live, allowed;
} Ledger;

static void *allocate(void *user, size_t bytes)
{
    Ledger *ledger = user;
    if (ledger->allowed-- <= 0)
        return NULL;
    ledger->live++;
    return memset(malloc(bytes), 0xAB, bytes);
}

static void deallocate(void *user, void *memory)
{
    ((Ledger *)user)->live--;
    free(memory);
}

static Arena counted_arena(Ledger *ledger, Trap *trap)
{
    return (Arena){.host = {.user = ledger, .allocate = allocate, .deallocate = deallocate}, .trap = trap};
}

static fusecl_status try_alloc(Arena *arena, size_t count, size_t size, fusecl_error *error)
{
    ON_FAILURE (arena->trap, error)
        return arena->trap->status;
    arena_alloc(arena, count, size);
    return FUSECL_OK;
}

TEST(memory_is_zeroed_aligned_and_returned)
{
    Ledger ledger = {.allowed = 1000};
    Arena arena = counted_arena(&ledger, NULL);
    for (size_t size = 1; size < 100000; size = 3 * size + 1) {
        char *memory = arena_alloc(&arena, size, 1);
        assert_int_equal((uintptr_t)memory % alignof(max_align_t), 0);
        for (size_t i = 0; i < size; i++)
            assert_int_equal(memory[i], 0);
        memset(memory, 1, size);
    }
    arena_free(&arena);
    assert_int_equal(ledger.live, 0);
}

TEST(running_out_fails_the_trap)
{
    Ledger ledger = {.allowed = 0};
    Trap trap;
    Arena arena = counted_arena(&ledger, &trap);
    fusecl_error error = {0};
    assert_int_equal(try_alloc(&arena, 1, 1, &error), FUSECL_OUT_OF_MEMORY);
    assert_contains(error.message, "out of host memory");

    ledger.allowed = 1;
    assert_int_equal(try_alloc(&arena, SIZE_MAX / 2 + 2, 2, NULL), FUSECL_OUT_OF_MEMORY);
    assert_int_equal(try_alloc(&arena, 1, 1, NULL), FUSECL_OK);
    arena_free(&arena);
    assert_int_equal(ledger.live, 0);
}

typedef struct Digit {
    int *number, value;
} Digit;

static void append_digit(void *resource)
{
    Digit *digit = resource;
    *digit->number = 10 * *digit->number + digit->value;
}

TEST(cleanups_run_once_and_newest_first)
{
    Ledger ledger = {.allowed = 1000};
    Arena arena = counted_arena(&ledger, NULL);
    int number = 0;
    for (int value = 1; value <= 3; value++)
        *(Digit *)arena_resource(&arena, sizeof(Digit), append_digit) = (Digit){&number, value};
    arena_free(&arena);
    arena_free(&arena);
    assert_int_equal(number, 321);
}

TEST(a_vector_keeps_its_items_as_it_grows)
{
    Ledger ledger = {.allowed = 1000};
    Arena arena = counted_arena(&ledger, NULL);
    VEC(int) squares = {0};
    for (int i = 0; i < 5000; i++)
        PUSH(&arena, squares, i * i);
    assert_int_equal(squares.count, 5000);
    for (int i = 0; i < squares.count; i++)
        assert_int_equal(squares.at[i], i * i);
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_is_zeroed_aligned_and_returned),
        cmocka_unit_test(running_out_fails_the_trap),
        cmocka_unit_test(cleanups_run_once_and_newest_first),
        cmocka_unit_test(a_vector_keeps_its_items_as_it_grows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
