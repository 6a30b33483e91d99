/* A quotient that is exact whenever a float can hold it, for a device that cannot be asked for that. OpenCL C
 * lets `/` be 2.5 units of the last place out, and the remainder shows by how many it is. */
static floatN div_floatN(floatN a, floatN b)
{
    floatN quotient = a / b, error = fma(-quotient, b, a) / b;
    return fabs(error) < fabs(quotient) ? quotient + error : quotient;
}
