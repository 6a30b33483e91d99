/* A rational function, x P(x^2) / Q(x^2), fitted up to 3.9, where erf rounds to 1.
 * The relative error is under 6e-7. */
static floatN erf_floatN(floatN x)
{
    floatN s = x * x;
    floatN p = 3.738375776e-3f + s * (2.850630006e-4f + s * 2.066469872e-6f);
    floatN q = 1.491433643e-2f + s * (1.157383619e-3f + s * 3.827002755e-5f);
    p = 1.128379148f + s * (1.896674988e-1f + s * (5.266817483e-2f + s * p));
    q = 1.0f + s * (5.014212259e-1f + s * (1.138192395e-1f + s * q));
    floatN y = s > 15.21f ? x : x * p / q;
    y = y > 1.0f ? (floatN)(1.0f) : y;
    return y < -1.0f ? (floatN)(-1.0f) : y;
}
