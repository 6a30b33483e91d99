/* Which of an executable's steps are recorded, and when. */
#ifndef FUSECL_RUNTIME_REPLAY_H
#define FUSECL_RUNTIME_REPLAY_H

#include "runtime/executable.h"

/* Comes before each run but the first, once its activations are bound. */
void replay_prepare(Executable *executable);
/* Enqueues the recording that starts at command `first`, if any does. Returns the next command to run. */
int replay_run(const Executable *executable, Trap *trap, int first);

#endif
