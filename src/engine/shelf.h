/* Plans in the cache, with their weights as the kernels read them, so that a later process neither compiles
 * nor packs. Only a model's first plan goes there, and only if it is all that a run needs. */
#ifndef FUSECL_ENGINE_SHELF_H
#define FUSECL_ENGINE_SHELF_H

#include "engine/session.h"

/* Adds the stored variant to a session that has none, if there is one. It can only be run. */
void shelf_take(Session *session);
/* Call it after a variant's run. It stores one that `is_to_shelve`, and a failure is only a warning. */
void shelf_put(Session *session, Variant *variant);

#endif
