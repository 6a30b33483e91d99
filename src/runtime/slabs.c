#include "runtime/slabs.h"

#include "base/arith.h"

/* The least holds a huge page wherever it starts. The most limits what one shared weight can keep alive. */
enum { MIN_SLAB_BYTES = 4 << 20, MAX_SLAB_BYTES = 64 << 20 };

struct Slab {
    int64_t bytes;
    cl_mem memory;
    const char *mapped; /* NULL, or the host's memory that it is */
};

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

static cl_mem wrap_slab(Arena *scratch, const Device *device, const Slab *slab)
{
    Owned *owned = driver_own(scratch, device->cl);
    cl_int code;
    owned->memory = device->cl->CreateBuffer(device->context, CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR,
                                             (size_t)slab->bytes, (void *)slab->mapped, &code);
    driver_check(scratch->trap, code, "use stored weights where they lie");
    return owned->memory;
}

/* A large weight has a slab to itself, so that it is packed before the others take any memory. */
void slabs_lay_out(Arena *scratch, const Device *device, Weights weights, Berth *berths)
{
    const Target *target = &device->hardware.target;
    int64_t most = min64(MAX_SLAB_BYTES, target->max_allocation);
    Slab *shared = NEW(scratch, Slab);
    for (int i = 0; !device->hardware.info.is_gpu && i < weights.count; i++) {
        int64_t bytes = buffer_bytes(weights.at[i]);
        if (bytes < MIN_SLAB_BYTES && shared->bytes + target->alignment + bytes > most)
            shared = NEW(scratch, Slab);
        Slab *slab = bytes < MIN_SLAB_BYTES ? shared : NEW(scratch, Slab);
        int64_t offset = align_up(slab->bytes, target->alignment);
        berths[weights.at[i]->id] = (Berth){slab, .offset = offset};
        slab->bytes = offset + bytes;
    }
}

void slabs_map(Arena *scratch, const Device *device, Weights weights, Berth *berths)
{
    Slab *slab = NULL;
    for (int i = 0; i < weights.count; i++) {
        const char *data = weights.at[i]->data;
        int64_t bytes = buffer_bytes(weights.at[i]);
        if (!slab || data < slab->mapped + slab->bytes ||
            data - slab->mapped + bytes > device->hardware.target.max_allocation)
            slab = COPY_ARRAY(scratch, Slab, &(Slab){.mapped = data}, 1);
        berths[weights.at[i]->id] = (Berth){slab, data - slab->mapped, .is_filled = true};
        slab->bytes = data - slab->mapped + bytes;
    }
}

cl_mem berth_take(Berth berth, const Stream *stream, Arena *scratch, int64_t bytes)
{
    Slab *slab = berth.slab;
    if (!slab || (slab->bytes < MIN_SLAB_BYTES && !slab->mapped))
        return NULL;
    if (!slab->memory)
        slab->memory = slab->mapped ? wrap_slab(scratch, stream->device, slab)
                                    : create_slab(scratch, stream, slab->bytes);
    return site_cut(stream->device, scratch->trap, (Site){slab->memory, berth.offset}, bytes);
}
