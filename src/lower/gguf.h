/* Weights in the blocks of GGUF files. */
#ifndef FUSECL_LOWER_GGUF_H
#define FUSECL_LOWER_GGUF_H

#include "lower/operator.h"

/* DequantizePacked. */
Value dequantise_gguf(Lowering *l, const Node *node);

#endif
