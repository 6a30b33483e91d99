/* Integer arithmetic that rounds down, or saturates where C's would overflow. */
#ifndef FUSECL_BASE_ARITH_H
#define FUSECL_BASE_ARITH_H

#include <stdint.h>

static inline int64_t min64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t saturating_add(int64_t a, int64_t b)
{
    int64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? (a < 0 ? INT64_MIN : INT64_MAX) : sum;
}

static inline int64_t saturating_mul(int64_t a, int64_t b)
{
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? ((a < 0) != (b < 0) ? INT64_MIN : INT64_MAX) : product;
}

/* In these four, the divisor is positive. */
static inline int64_t floor_div(int64_t a, int64_t divisor)
{
    return a / divisor - (a % divisor < 0);
}

static inline int64_t floor_mod(int64_t a, int64_t divisor)
{
    return a % divisor + (a % divisor < 0 ? divisor : 0);
}

static inline int64_t ceil_div(int64_t a, int64_t divisor)
{
    return a / divisor + (a % divisor > 0);
}

static inline int64_t align_up(int64_t a, int64_t divisor)
{
    return ceil_div(a, divisor) * divisor;
}

static inline int64_t gcd(int64_t a, int64_t b)
{
    while (b) {
        int64_t rest = b == -1 ? 0 : a % b;
        a = b;
        b = rest;
    }
    return a < 0 ? saturating_mul(a, -1) : a;
}

#endif
