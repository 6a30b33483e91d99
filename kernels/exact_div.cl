/* A quotient that is exact whenever a float can hold it, for a device that cannot be asked for that. OpenCL C
 * lets `/` be 2.5 units of the last place out, and the remainder shows by how many it is. A larger error
 * comes of an overflow or an underflow. */
static floatN div_floatN(floatN a, floatN b)
{
    floatN quotient = a / b, error = shortfall_floatN(quotient, b, a) / b;
    return fabs(error) < fabs(quotient) * 0x1p-21f ? quotient + error : quotient;
}
