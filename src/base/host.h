/* The border with the application: its allocator, its log and its options structs. */
#ifndef FUSECL_BASE_HOST_H
#define FUSECL_BASE_HOST_H

#include "base/trap.h"

/* Copies an options struct of any release into this release's, whose missing fields become zero. */
fusecl_status options_read(void *options, size_t size, const void *given, fusecl_error *error);

/* Copies `given`, which may be NULL, and fills in the default allocator. */
fusecl_status host_read(fusecl_host *host, const fusecl_host *given, fusecl_error *error);
void host_log(const fusecl_host *host, fusecl_log_level level, const char *message);

#endif
