/* a * b + c, for the other helpers. A scalar may stand for any of them. */
static floatN madd_floatN(floatN a, floatN b, floatN c)
{
    return FUNCTION(a, b, c);
}
