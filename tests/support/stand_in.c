#include "support/stand_in.h"

#include "support/test.h"

#include <dlfcn.h>

static void *find(const char *path, const char *name)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_NODELETE), *address = library ? dlsym(library, name) : NULL;
    if (!address)
        fail_msg("%s", dlerror());
    dlclose(library);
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
