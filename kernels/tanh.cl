/* A rational function, x P(x^2) / Q(x^2), fitted up to 9, where tanh rounds to 1.
 * The relative error is under 6e-7. */
static floatN tanh_floatN(floatN x)
{
    floatN s = x * x;
    floatN p = madd_floatN(s, madd_floatN(s, 1.335469453e-8f, 2.060910853e-5f), 3.495589818e-3f);
    floatN q = madd_floatN(s, madd_floatN(s, 7.776572529e-7f, 3.285637516e-4f), 2.587698873e-2f);
    p = madd_floatN(s, madd_floatN(s, p, 1.338102709e-1f), 1.0f);
    q = madd_floatN(s, madd_floatN(s, q, 4.671434269e-1f), 1.0f);
    floatN y = s > 81.0f ? x : x * p / q;
    y = y > 1.0f ? (floatN)(1.0f) : y;
    return y < -1.0f ? (floatN)(-1.0f) : y;
}
