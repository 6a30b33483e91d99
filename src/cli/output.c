/* What the command writes. A file is written beside its place under a hidden name, and renamed once all the
 * files of its set are whole. */
#include "cli.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct Draft {
    struct Draft *next;
    char *hidden, *target;
} Draft;

static Draft *_Atomic drafts;

static void remove_drafts(void)
{
    for (const Draft *draft = drafts; draft; draft = draft->next)
        file_discard(draft->hidden);
}

static void end_by_signal(int number)
{
    remove_drafts();
    signal(number, SIG_DFL);
    raise(number);
}

void output_start(void)
{
    system_start(end_by_signal);
    atexit(remove_drafts);
}

/* ---- Files ---- */

/* NULL if it cannot be created. `old` is the file that it will replace, if there is one. */
static FILE *open_draft(const char *path, const struct stat *old)
{
    static unsigned count;
    char *target = old ? path_resolve(path) : strdup(path);
    if (!target)
        return NULL;
    size_t folder = strlen(target);
    while (folder && !strchr(SEPARATORS, target[folder - 1]))
        folder--;
    Draft *draft = allocate(1, sizeof *draft);
    *draft = (Draft){drafts, allocate(strlen(target) + 64, 1), target};
    sprintf(draft->hidden, "%.*s.fusecl-%ld-%.0f-%u", (int)folder, target, (long)getpid(), now_ms(), count++);
    drafts = draft;
    return file_create(draft->hidden, old ? (int)(old->st_mode & 0777) : -1);
}

FILE *output_open(const char *path)
{
    struct stat old;
    FILE *file = stat(path, &old)        ? open_draft(path, NULL)
                 : !S_ISREG(old.st_mode) ? fopen(path, "wb") /* a pipe or a device cannot be replaced */
                 : access(path, W_OK)    ? NULL
                                         : open_draft(path, &old);
    if (!file)
        die("%s: cannot create the file: %s", path, strerror(errno));
    return file;
}

void output_close(FILE *file, const char *path)
{
    if (ferror(file) || fclose(file))
        die("%s: cannot write the file: %s", path, strerror(errno));
}

void output_publish(void)
{
    signals_hold(true);
    for (const Draft *draft = drafts; draft; draft = draft->next)
        if (!file_replace(draft->hidden, draft->target)) {
            int cause = errno;
            for (const Draft *placed = drafts; placed != draft; placed = placed->next)
                file_discard(placed->target);
            die("%s: cannot replace the file: %s", draft->target, strerror(cause));
        }
    for (Draft *draft; (draft = drafts);) {
        drafts = draft->next;
        free(draft->hidden);
        free(draft->target);
        free(draft);
    }
    signals_hold(false);
}

/* ---- Standard output ---- */

void output_flush(void)
{
    if (fflush(stdout) || ferror(stdout))
        die("cannot write to standard output: %s", strerror(errno));
}

int output_divert(void)
{
    output_flush();
    int output = dup(STDOUT_FILENO);
    if (output < 0)
        die("cannot keep standard output: %s", strerror(errno));
    dup2(STDERR_FILENO, STDOUT_FILENO);
    return output;
}

void output_restore(int output)
{
    fflush(stdout);
    clearerr(stdout);
    dup2(output, STDOUT_FILENO);
    close(output);
}
