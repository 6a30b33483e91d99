/* The half that has these bits, as a float. */
static floatN from_halfN(ushortN bits)
{
    return vload_halfN(0, (private const half *)&bits);
}
