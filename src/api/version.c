#include <fusecl/fusecl.h>

/* The build defines VERSION. */
const char *fusecl_version(void)
{
    return VERSION;
}
