/* Every test includes this, in place of cmocka.h. */
#ifndef FUSECL_TESTS_SUPPORT_TEST_H
#define FUSECL_TESTS_SUPPORT_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* cmocka's fail() would hide the library's, and its fail_msg() is built on it. */
#undef fail
#undef fail_msg
#define fail_msg(...) (print_error(__VA_ARGS__), print_error("\n"), _fail(__FILE__, __LINE__), abort())

#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_contains(text, part)                                 \
    do {                                                            \
        if (!strstr(text, part))                                    \
            fail_msg("\"%s\" does not contain \"%s\"", text, part); \
    } while (0)

/* Whether long suites run whole, as under `./dev test --full`, or are sampled. */
static inline bool test_is_full(void)
{
    return getenv("FUSECL_TEST_FULL") != NULL;
}

/* Whether the runtime takes too long to compile many calls to its costly functions. */
static inline bool test_spares_library(void)
{
    return getenv("FUSECL_SPARE_LIBRARY") != NULL;
}

#endif
