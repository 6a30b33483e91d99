/* Launches that the driver has recorded, by cl_khr_command_buffer, so that one call repeats them all. */
#ifndef FUSECL_RUNTIME_RECORDING_H
#define FUSECL_RUNTIME_RECORDING_H

#include "runtime/command.h"

typedef struct Recording Recording;

/* Of commands that are one launch each, with their present arguments, which must outlast `arena`. NULL if the
 * driver declines. */
Recording *recording_make(Arena *arena, cl_command_queue queue, Command *const *commands, int count);
/* False if the driver is still busy with the last time, and has enqueued nothing. */
bool recording_enqueue(const Recording *recording, Trap *trap);

#endif
