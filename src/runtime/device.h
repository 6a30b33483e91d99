/* An open device: its context, and the programs that have been built for it. Threads share it. */
#ifndef FUSECL_RUNTIME_DEVICE_H
#define FUSECL_RUNTIME_DEVICE_H

#include "base/system.h"
#include "base/table.h"
#include "runtime/cache.h"
#include "runtime/probe.h"

#include <stdatomic.h>

typedef struct fusecl_device {
    Arena arena; /* once the device is open, only device_lock's holder allocates from it */
    atomic_int references;
    const Driver *cl;
    Hardware hardware;
    cl_context context;
    cl_command_queue queue; /* maps tensors; each session has a queue of its own */
    bool has_one_queue;     /* unless that is the application's */
    bool low_priority;
    atomic_ullong allocations; /* numbers the memory of tensors */
    Cache cache, plans;        /* the second has a folder, or is not there */
    Mutex *mutex;
    struct Unsaved *unsaved;        /* programs that the cache is still to get */
    struct Executable *executables; /* all that are loaded, which share their weights */
    Table programs;                 /* by the hash of a kernel's name */
    Table loaded;                   /* the programs that came from the cache, by their keys */
    Table farewells;                /* by their callbacks */
} Device;

/* The device lives in `arena`, which it takes over, leaving it empty. */
Device *device_open(Arena *arena, const fusecl_device_options *options);
Device *device_retain(Device *device);
void device_release(Device *device);

/* Holds the mutex until `scratch` is freed. Meanwhile the device's arena fails as `scratch` does. */
void device_lock(Device *device, Arena *scratch);

/* Call it once new kernels have been launched, and with the device unlocked: see SAVE_AFTER_LAUNCH. Closing
 * the device saves nothing. */
void device_save_programs(Device *device);

/* Has `callback` called once, however often it is given, just before the context is released. */
void device_on_closing(Device *device, Arena *scratch, void (*callback)(cl_context context));

/* A key for the cache, which depends on `text`, and on all that could tell two devices or drivers apart. */
CacheKey device_cache_key(const Device *device, const char *text);

/* An in-order queue that lasts as long as the arena. */
cl_command_queue device_queue(const Device *device, Arena *arena, cl_command_queue_properties properties);
/* Memory for the caller to release, with a copy of `data` unless that is NULL. For no bytes, NULL. */
cl_mem device_allocate(const Device *device, Trap *trap, cl_mem_flags flags, int64_t bytes, const void *data);

/* A place in a buffer that is no sub-buffer. */
typedef struct Site {
    cl_mem root;
    int64_t offset;
} Site;

/* A sub-buffer for the caller to release. */
cl_mem site_cut(const Device *device, Trap *trap, Site site, int64_t bytes);
Site site_of(const Device *device, Trap *trap, cl_mem memory);

#endif
