/* 1 / (1 + e^-x), by exp.cl's method. An epilogue waits on one of these after another, so the polynomial is
 * split for a short chain. The relative error is under 4e-7. */
static floatN sigmoid_floatN(floatN x)
{
    x = x < -89.0f ? (floatN)(-89.0f) : x;
    x = x > 87.0f ? (floatN)(87.0f) : x;
    floatN shifted = madd_floatN(x, -1.44269504f, 12583038.0f); /* leaves n + 126 in the low bits */
    floatN n = shifted - 12583038.0f;
    floatN r = madd_floatN(n, -2.12194440e-4f, madd_floatN(n, 0.693359375f, x)), s = r * r;
    floatN high = madd_floatN(s, madd_floatN(r, -1.662501645e-2f, 8.378054881e-2f),
                              madd_floatN(r, -3.333423028e-1f, 9.999846139e-1f));
    floatN twice = madd_floatN(s, high, madd_floatN(r, -2.0f, 2.0f));
    return 1.0f / madd_floatN(twice, as_floatN(as_uintN(shifted) << 23), 1.0f); /* 2^128 is no float */
}
