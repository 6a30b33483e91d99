/* Interpolation filters: the weight of a pixel at a distance. */
#ifndef FUSECL_LOWER_SAMPLE_H
#define FUSECL_LOWER_SAMPLE_H

#include "lower/operator.h"

Value linear_weight(Lowering *l, Value distance);
Value cubic_weight(Lowering *l, Value distance, double a);
/* A pixel of no weight adds nothing, even if it is infinite or NaN. */
Value weighted(Lowering *l, Value pixels, Value weights);

#endif
