/* Enqueues a plan's steps in their order, and those of a loop once in each round. */
#ifndef FUSECL_RUNTIME_REPEAT_H
#define FUSECL_RUNTIME_REPEAT_H

#include "runtime/executable.h"

/* Runs command `first`, or the whole loop that starts with it. Returns the position of the next. */
int repeat_run(const Executable *executable, Trap *trap, int first);

#endif
