#include "cli.h"

static void *allocate_json(size_t bytes)
{
    return allocate(bytes, 1);
}

int main(int argc, char **argv)
{
    cJSON_InitHooks(&(cJSON_Hooks){.malloc_fn = allocate_json});
    output_start();
    Options options = options_parse(argc, argv);
    options.command(&options);
    options_free(&options);
    output_flush();
    return 0;
}
