/* A rational function, x P(x^2) / Q(x^2), fitted up to 3.9, where erf rounds to 1.
 * The relative error is under 6e-7. */
static floatN erf_floatN(floatN x)
{
    floatN s = x * x;
    floatN p = madd_floatN(s, madd_floatN(s, 2.066469872e-6f, 2.850630006e-4f), 3.738375776e-3f);
    floatN q = madd_floatN(s, madd_floatN(s, 3.827002755e-5f, 1.157383619e-3f), 1.491433643e-2f);
    p = madd_floatN(s, madd_floatN(s, madd_floatN(s, p, 5.266817483e-2f), 1.896674988e-1f), 1.128379148f);
    q = madd_floatN(s, madd_floatN(s, madd_floatN(s, q, 1.138192395e-1f), 5.014212259e-1f), 1.0f);
    floatN y = s > 15.21f ? x : x * p / q;
    y = y > 1.0f ? (floatN)(1.0f) : y;
    return y < -1.0f ? (floatN)(-1.0f) : y;
}
