/* c - a * b, where the two nearly cancel. Not every GPU has a fused multiply-add, so each factor is cut into
 * two halves of twelve bits, whose products are exact. */
static floatN shortfall_floatN(floatN a, floatN b, floatN c)
{
    floatN a_high = as_floatN(as_uintN(a) & 0xfffff000u), a_low = a - a_high;
    floatN b_high = as_floatN(as_uintN(b) & 0xfffff000u), b_low = b - b_high;
    return c - a_high * b_high - a_high * b_low - a_low * b_high - a_low * b_low;
}
