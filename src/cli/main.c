#include "cli.h"

#include <errno.h>
#include <string.h>

static void *allocate_json(size_t bytes)
{
    return allocate(bytes, 1);
}

int main(int argc, char **argv)
{
    cJSON_InitHooks(&(cJSON_Hooks){.malloc_fn = allocate_json});
    Options options = options_parse(argc, argv);
    options.command(&options);
    options_free(&options);
    if (fflush(stdout) || ferror(stdout))
        die("cannot write to standard output: %s", strerror(errno));
    return 0;
}
