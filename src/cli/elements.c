/* The elements of a tensor, as numbers. */
#include "cli.h"

#include <math.h>
#include <string.h>

static double float16_value(uint16_t bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double magnitude = exponent == 31 ? (fraction ? NAN : INFINITY)
                       : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                      : ldexp(fraction, -24);
    return bits >> 15 ? -magnitude : magnitude;
}

bool element_is_readable(fusecl_type type)
{
    return npy_has_type(type) || type == FUSECL_BFLOAT16;
}

long double element_value(fusecl_type type, const void *data, size_t index)
{
    float widened;
    switch (type) {
    case FUSECL_FLOAT64: return ((const double *)data)[index];
    case FUSECL_FLOAT32: return ((const float *)data)[index];
    case FUSECL_FLOAT16: return float16_value(((const uint16_t *)data)[index]);
    case FUSECL_BFLOAT16:
        memcpy(&widened, &(uint32_t){(uint32_t)((const uint16_t *)data)[index] << 16}, sizeof widened);
        return widened;
    case FUSECL_INT64: return ((const int64_t *)data)[index];
    case FUSECL_INT32: return ((const int32_t *)data)[index];
    case FUSECL_INT16: return ((const int16_t *)data)[index];
    case FUSECL_INT8: return ((const int8_t *)data)[index];
    case FUSECL_UINT64: return ((const uint64_t *)data)[index];
    case FUSECL_UINT32: return ((const uint32_t *)data)[index];
    case FUSECL_UINT16: return ((const uint16_t *)data)[index];
    default: return ((const uint8_t *)data)[index];
    }
}
