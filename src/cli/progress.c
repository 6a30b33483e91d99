/* A line on the terminal, for as long as kernels compile. */
#include "cli.h"

#include <unistd.h>

static bool shown;

bool progress_show(void *user, double done)
{
    (void)user;
    if (done >= 1) {
        progress_clear();
    } else if (isatty(STDERR_FILENO)) {
        fprintf(stderr, "\rcompiling kernels: %2d%%", (int)(100 * done));
        shown = true;
    }
    return true;
}

void progress_clear(void)
{
    if (shown)
        fputs("\r\033[K", stderr);
    shown = false;
}
