/* 1 / (1 + e^-x), by exp.cl's method. An epilogue waits on one of these after another, so the polynomial is
 * split for a short chain. The relative error is under 4e-7. */
static floatN sigmoid_floatN(floatN x)
{
    x = x < -89.0f ? (floatN)(-89.0f) : x;
    x = x > 87.0f ? (floatN)(87.0f) : x;
    floatN shifted = 12583038.0f - x * 1.44269504f;
    floatN n = shifted - 12583038.0f;
    floatN r = x + n * 0.693359375f - n * 2.12194440e-4f, s = r * r;
    floatN high = 9.999846139e-1f - r * 3.333423028e-1f + s * (8.378054881e-2f - r * 1.662501645e-2f);
    floatN twice = 2.0f - 2.0f * r + s * high;
    return 1.0f / (1.0f + twice * as_floatN(as_uintN(shifted) << 23));
}
