/* What the command writes. A file is written beside its place under a hidden name, and renamed once all the
 * files of its set are whole. */
#define _XOPEN_SOURCE 700 /* NOLINT: for realpath */
#include "cli.h"

#include <errno.h>
#include <fcntl.h>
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
        unlink(draft->hidden);
}

static void end_by_signal(int number)
{
    remove_drafts();
    signal(number, SIG_DFL);
    raise(number);
}

void output_start(void)
{
    /* Else the next file to be opened would take its place. */
    if (fcntl(STDOUT_FILENO, F_GETFD) < 0)
        die("standard output is closed");
    atexit(remove_drafts);
    static const int ENDINGS[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGXFSZ};
    for (size_t i = 0; i < sizeof ENDINGS / sizeof *ENDINGS; i++)
        if (signal(ENDINGS[i], end_by_signal) == SIG_IGN)
            signal(ENDINGS[i], SIG_IGN);
}

/* ---- Files ---- */

/* NULL if it cannot be created. `old` is the file that it will replace, if there is one. */
static FILE *open_draft(const char *path, const struct stat *old)
{
    static unsigned count;
    char *target = old ? realpath(path, NULL) : strdup(path);
    if (!target)
        return NULL;
    const char *slash = strrchr(target, '/');
    Draft *draft = allocate(1, sizeof *draft);
    *draft = (Draft){drafts, allocate(strlen(target) + 64, 1), target};
    sprintf(draft->hidden, "%.*s.fusecl-%ld-%.0f-%u", slash ? (int)(slash + 1 - target) : 0, target,
            (long)getpid(), now_ms(), count++);
    drafts = draft;
    FILE *file = fopen(draft->hidden, "wbx");
    if (file && old)
        fchmod(fileno(file), old->st_mode & 0777);
    return file;
}

FILE *output_open(const char *path)
{
    /* A write past the limit on a file's size then fails, as one on a full disk does. */
    signal(SIGXFSZ, SIG_IGN);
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
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    for (const Draft *draft = drafts; draft; draft = draft->next)
        if (rename(draft->hidden, draft->target)) {
            int cause = errno;
            for (const Draft *placed = drafts; placed != draft; placed = placed->next)
                unlink(placed->target);
            die("%s: cannot replace the file: %s", draft->target, strerror(cause));
        }
    for (Draft *draft; (draft = drafts);) {
        drafts = draft->next;
        free(draft->hidden);
        free(draft->target);
        free(draft);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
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
