/* A backend to copy from. It runs the end of a residual block by a kernel of its own, and it adds an
 * operator, example::SquaredLength, which sums the squares along the last axis. */
#ifndef EXAMPLE_BACKEND_H
#define EXAMPLE_BACKEND_H

#include <fusecl/backend.h>

extern const fusecl_backend example_backend;

#endif
