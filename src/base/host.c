#include "base/host.h"

#include <stdlib.h>
#include <string.h>

fusecl_status options_read(void *options, size_t size, const void *given, fusecl_error *error)
{
    memset(options, 0, size);
    if (!given)
        return FUSECL_OK;
    size_t given_size = *(const size_t *)given;
    if (given_size < sizeof given_size)
        return error_set(error, FUSECL_INVALID_ARGUMENT,
                         "an options struct has no struct_size: set it to the struct's size");
    for (size_t at = size; at < given_size; at++)
        if (((const char *)given)[at])
            return error_set(error, FUSECL_UNSUPPORTED, "an option is set that needs a newer fusecl");
    memcpy(options, given, given_size < size ? given_size : size);
    return FUSECL_OK;
}

static void *default_allocate(void *user, size_t bytes)
{
    (void)user;
    return malloc(bytes);
}

static void default_deallocate(void *user, void *memory)
{
    (void)user;
    free(memory);
}

fusecl_status host_read(fusecl_host *host, const fusecl_host *given, fusecl_error *error)
{
    fusecl_status status = options_read(host, sizeof *host, given, error);
    if (status)
        return status;
    if (!host->allocate != !host->deallocate)
        return error_set(error, FUSECL_INVALID_ARGUMENT, "give both allocate and deallocate, or neither");
    host->struct_size = sizeof *host;
    if (!host->allocate) {
        host->allocate = default_allocate;
        host->deallocate = default_deallocate;
    }
    return FUSECL_OK;
}

void host_log(const fusecl_host *host, fusecl_log_level level, const char *message)
{
    if (host->log)
        host->log(host->user, level, message);
}
