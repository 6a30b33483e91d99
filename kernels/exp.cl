/* e^x = 2^n e^r, with n the integer nearest to x / ln 2, and a polynomial for e^r. The relative error is
 * under 3e-7. A result below the least normal float is 0, since some CPUs take a hundred cycles to underflow.
 */
static floatN exp_floatN(floatN x)
{
    floatN shifted = madd_floatN(x, 1.44269504f, 12582912.0f); /* leaves n in the low bits */
    floatN n = shifted - 12582912.0f;
    floatN r = madd_floatN(n, 2.12194440e-4f, madd_floatN(n, -0.693359375f, x));
    floatN y = madd_floatN(r, madd_floatN(r, 8.312508225e-3f, 4.189027441e-2f), 1.666711514e-1f);
    y = madd_floatN(r, madd_floatN(r, madd_floatN(r, y, 4.999923070e-1f), 1.0f), 1.0f);
    y = as_floatN(as_uintN(y) + (as_uintN(shifted) << 23));
    y = x < -87.3365479f ? (floatN)(0.0f) : y;
    return x <= 88.7228317f ? y : x + INFINITY; /* a NaN fails both tests */
}
