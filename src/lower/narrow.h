/* The types that primitives lack: bfloat16, the floats of 8 and 4 bits, and the integers of 4 and 2.
 *
 *     bytes  --unpack-->  codes  --decode-->  numbers
 *
 * Files and tensors hold bytes. An edge holds codes: an element's bits in a uint16 or a uint8, or a narrow
 * integer in an int8 or a uint8. Operators see numbers: float32, or those same integers. Every step is made
 * of maps and views, so it fuses into its neighbours, and weights stay narrow on the device. */
#ifndef FUSECL_LOWER_NARROW_H
#define FUSECL_LOWER_NARROW_H

#include "lower/lowering.h"

typedef enum PowerRounding { ROUND_UP, ROUND_DOWN, ROUND_NEAREST } PowerRounding;

typedef struct Rounding {
    bool saturate;       /* an 8-bit float overflows to its largest number, not to infinity or NaN */
    PowerRounding power; /* for float8e8m0 */
} Rounding;

/* Each of these passes a primitive type through. */
Type number_type(Type type);
/* The primitive tensor that has the bytes of one of this type and shape, which is changed to suit. */
Type stored_type(Lowering *l, Type type, Shape *shape);
Value unpack(Lowering *l, Value bytes, Type type, const Shape *shape);
Value pack(Lowering *l, Value codes, Type type);
Value decode(Lowering *l, Value codes, Type type);
/* A cast of any primitive type to the codes of `type`. */
Value encode(Lowering *l, Value x, Type type, Rounding rounding);
/* The codes of `to` that have the same bits as these of `from`. */
Value reinterpret(Lowering *l, Value codes, Type from, Type to);

#endif
