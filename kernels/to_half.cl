/* The bits of the nearest half. Every device can store and load halves, though few compute with them. */
static ushortN to_halfN(floatN x)
{
    ushortN bits;
    vstore_halfN(x, 0, (private half *)&bits);
    return bits;
}
