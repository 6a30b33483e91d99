/* The nearest half, as a float. Every device can store and load halves, though few compute with them. */
static floatN round_to_halfN(floatN x)
{
    ushortN bits;
    vstore_halfN(x, 0, (private half *)&bits);
    return vload_halfN(0, (private const half *)&bits);
}
