#include "cli.h"

static void print_device(void *user, const fusecl_device_info *info)
{
    int *position = user;
    printf("%d: %s\n", (*position)++, info->name);
    printf("   %s by %s, %d compute units, %.1f GB, schedule %s\n", info->is_gpu ? "GPU" : "CPU",
           info->vendor, info->compute_units, 1e-9 * (double)info->memory_bytes, info->schedule);
    printf("   %s, driver %s\n", info->platform, info->driver);
}

void command_devices(const Options *options)
{
    (void)options;
    fusecl_error error;
    check(fusecl_device_list(NULL, print_device, &(int){0}, &error), NULL, &error);
}
