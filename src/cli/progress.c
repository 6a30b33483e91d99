/* A line on the terminal, for as long as kernels compile. */
#include "cli.h"

#include <unistd.h>

static bool shown;

bool progress_show(void *user, double done)
{
    static const char BAR[] = "##############################";
    const int width = sizeof BAR - 1;
    if (done >= 1) {
        progress_clear();
    } else if (isatty(STDERR_FILENO)) {
        fprintf(stderr, "\r%s: %2d%% [%-*.*s]", (const char *)user, (int)(100 * done), width,
                (int)(done * width), BAR);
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
