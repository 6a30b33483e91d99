#include "runtime/slabs.h"

#include "base/arith.h"

/* The least holds a huge page wherever it starts. The most limits what one shared weight can keep alive. */
enum { MIN_SLAB_BYTES = 4 << 20, MAX_SLAB_BYTES = 64 << 20 };

/* A CPU's driver maps a buffer by giving its address. */
static cl_mem create_slab(Arena *scratch, const Stream *stream, int64_t bytes)
{
    const Driver *cl = stream->device->cl;
    Owned *slab = driver_own(scratch, cl);
    slab->memory = device_allocate(stream->device, scratch->trap, CL_MEM_READ_WRITE, bytes, NULL);
    cl_int code;
    void *address = cl->EnqueueMapBuffer(stream->queue, slab->memory, CL_TRUE, CL_MAP_WRITE_INVALIDATE_REGION,
                                         0, (size_t)bytes, 0, NULL, NULL, &code);
    driver_check(scratch->trap, code, "map memory for weights");
    system_prefer_huge_pages(address, (size_t)bytes);
    driver_check(scratch->trap,
                 cl->EnqueueUnmapMemObject(stream->queue, slab->memory, address, 0, NULL, NULL),
                 "unmap memory for weights");
    return slab->memory;
}

void slabs_lay_out(Arena *scratch, const Stream *stream, Weights weights, Site *sites)
{
    const Hardware *hardware = &stream->device->hardware;
    if (hardware->info.is_gpu)
        return;
    int64_t most = min64(MAX_SLAB_BYTES, hardware->target.max_allocation), unit = hardware->target.alignment;
    for (int first = 0, end = 0; first < weights.count; first = end) {
        int64_t bytes = 0;
        do {
            int64_t offset = ceil_div(bytes, unit) * unit;
            sites[weights.at[end]->id].offset = offset;
            bytes = saturating_add(offset, buffer_bytes(weights.at[end++]));
        } while (end < weights.count && buffer_bytes(weights.at[end]) <= most - bytes - unit);
        cl_mem slab = bytes < MIN_SLAB_BYTES ? NULL : create_slab(scratch, stream, bytes);
        for (int i = first; i < end; i++)
            sites[weights.at[i]->id].root = slab;
    }
}
