/* e^x = 2^n e^r, with n the integer nearest to x / ln 2, and a polynomial for e^r.
 * The relative error is under 3e-7. Results below 2e-38 may become 0. */
static floatN exp_floatN(floatN x)
{
    x = x > 89.0f ? (floatN)(89.0f) : x; /* a NaN passes both tests */
    x = x < -87.5f ? (floatN)(-87.5f) : x;
    floatN shifted = x * 1.44269504f + 12583038.0f; /* leaves n + 126 in the low bits */
    floatN n = shifted - 12583038.0f;
    floatN r = x - n * 0.693359375f + n * 2.12194440e-4f;
    floatN twice =
        2.0f + r * (2.0f + r * (9.999846139e-1f +
                                r * (3.333423028e-1f + r * (8.378054881e-2f + r * 1.662501645e-2f))));
    return twice * as_floatN(as_uintN(shifted) << 23); /* 2^(n - 1), since 2^128 is no float */
}
