/* Failure. Each public call arms a trap, and anything beneath it may call fail(), which jumps back there.
 * Nothing leaks on the way, because every resource belongs to an arena from the moment that it exists. So the
 * code between reads as if nothing could go wrong:
 *
 *     ON_FAILURE (&session->trap, error)
 *         return session->trap.status;
 */
#ifndef FUSECL_BASE_TRAP_H
#define FUSECL_BASE_TRAP_H

#include <fusecl/fusecl.h>
#include <setjmp.h>
#include <stdarg.h>

#if defined(__MINGW32__) && !defined(__clang__)
#define PRINTF_LIKE(position) __attribute__((format(gnu_printf, position, (position) + 1)))
#else
#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))
#endif

typedef struct Trap {
    jmp_buf jump;
    fusecl_status status;
    fusecl_error *error; /* may be NULL */
    const char *subject; /* what is being worked on, such as a file or a node: it starts the message */
} Trap;

#define ON_FAILURE(trap, error) \
    trap_arm(trap, error);      \
    if (setjmp((trap)->jump))

void trap_arm(Trap *trap, fusecl_error *error);
_Noreturn void fail(Trap *trap, fusecl_status status, const char *format, ...) PRINTF_LIKE(3);
_Noreturn void fail_with(Trap *trap, fusecl_status status, const char *format, va_list arguments);

/* Fills in `error` and returns `status`, for checks made before a trap is armed. */
fusecl_status error_set(fusecl_error *error, fusecl_status status, const char *format, ...) PRINTF_LIKE(3);

#endif
