/* sin, cos or tan of a vector. In PoCL 3.1, one large lane sends them all down a path that is wrong for small
 * ones: sin(0.001) is 0.008 beside 9e6. So large lanes go one at a time. */
static floatN FUNCTION_floatN(floatN x)
{
    intN small = fabs(x) < 100.0f;
    union {
        floatN whole;
        float lanes[sizeof(floatN) / sizeof(float)];
    } in = {x}, out = {FUNCTION(small ? x : (floatN)(0.0f))};
    if (!all(small))
        for (uint i = 0; i < sizeof(floatN) / sizeof(float); i++)
            if (!(fabs(in.lanes[i]) < 100.0f))
                out.lanes[i] = FUNCTION(in.lanes[i]);
    return out.whole;
}
