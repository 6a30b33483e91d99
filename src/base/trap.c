#include "base/trap.h"

#include <stdio.h>

static void describe(fusecl_error *error, fusecl_status status, const char *subject, const char *format,
                     va_list arguments)
{
    if (!error)
        return;
    /* A subject comes from the user's file, and must leave room for the cause. */
    size_t used = subject ? (size_t)snprintf(error->message, sizeof error->message, "%.1000s: ", subject) : 0;
    vsnprintf(error->message + used, sizeof error->message - used, format, arguments);
    error->status = status;
}

void trap_arm(Trap *trap, fusecl_error *error)
{
    trap->status = FUSECL_OK;
    trap->error = error;
    trap->subject = NULL;
}

void fail_with(Trap *trap, fusecl_status status, const char *format, va_list arguments)
{
    describe(trap->error, status, trap->subject, format, arguments);
    trap->status = status;
    longjmp(trap->jump, 1);
}

void fail(Trap *trap, fusecl_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    describe(trap->error, status, trap->subject, format, arguments);
    va_end(arguments);
    trap->status = status;
    longjmp(trap->jump, 1);
}

fusecl_status error_set(fusecl_error *error, fusecl_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    describe(error, status, NULL, format, arguments);
    va_end(arguments);
    return status;
}
