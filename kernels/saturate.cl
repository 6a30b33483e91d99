/* For a conversion to a narrow integer, in half the instructions of PoCL's own. A NaN becomes 0. */
static floatN saturate_floatN(floatN x, floatN least, floatN most)
{
    x = x == x ? x : (floatN)(0.0f);
    x = x > least ? x : least;
    return x < most ? x : most;
}
