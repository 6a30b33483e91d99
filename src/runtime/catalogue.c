/* The catalogue is one entry of the cache. Of two processes that add to it at the same moment, one may lose
 * its listings, and its programs are then found only as a whole. */
#include "runtime/catalogue.h"

enum { MAX_LISTINGS = 1 << 13 }; /* beyond which the oldest go */
static const char FORMAT[] = "catalogue, version 1";

Catalogue catalogue_read(const Device *device, Arena *scratch)
{
    size_t size;
    const void *entry = cache_read(&device->cache, scratch, device_cache_key(device, FORMAT), &size);
    int count = entry && size <= MAX_LISTINGS * sizeof(Listing) ? (int)(size / sizeof(Listing)) : 0;
    return (Catalogue){(Listing *)entry, count, count};
}

void catalogue_add(const Device *device, Arena *scratch, Catalogue fresh)
{
    Catalogue old = catalogue_read(device, scratch);
    Catalogue all = {COPY_ARRAY(scratch, Listing, fresh.at, fresh.count), fresh.count, fresh.count};
    for (int i = 0; i < old.count && all.count < MAX_LISTINGS; i++)
        if (!catalogue_find(fresh, old.at[i].kernel))
            PUSH(scratch, all, old.at[i]);
    cache_write(&device->cache, scratch, device_cache_key(device, FORMAT), all.at,
                (size_t)all.count * sizeof(Listing));
}

const Listing *catalogue_find(Catalogue catalogue, uint64_t kernel)
{
    for (int i = 0; i < catalogue.count; i++)
        if (catalogue.at[i].kernel == kernel)
            return &catalogue.at[i];
    return NULL;
}
