/* The activations that are also named by the attributes of recurrent and fused operators. */
#ifndef FUSECL_LOWER_ACTIVATION_H
#define FUSECL_LOWER_ACTIVATION_H

#include "lower/operator.h"

typedef struct Activation {
    int kind;
    int parameter_count; /* how many of these two it uses */
    double alpha, beta;
} Activation;

/* With its default parameters. */
Activation activation_named(Lowering *l, const char *name);
Value activate(Lowering *l, Activation f, Value x);
/* Exact, or by the approximation with tanh. */
Value gelu(Lowering *l, Value x, bool approximate);

#endif
