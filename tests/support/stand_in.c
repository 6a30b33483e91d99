#include "support/stand_in.h"

#include "base/host.h"
#include "base/system.h"
#include "support/test.h"

static void *find(const char *path, const char *name)
{
    Arena arena = {0};
    host_read(&arena.host, NULL, NULL);
    const char *cause = name;
    void *library = system_load(&arena, path, &cause),
         *address = library ? system_symbol(library, name) : NULL;
    if (!address)
        fail_msg("not found: %s", cause);
    system_unload(library);
    return address;
}

const char *stand_in_library(void *(*replace)(const char *name, void *real))
{
    *(__typeof__(replace) *)find(STAND_IN, "stand_in_replace") = replace;
    return STAND_IN;
}

void *stand_in_real(const char *name)
{
    return find(LOADER, name);
}
