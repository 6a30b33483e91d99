#include "runtime/pools.h"

Pools *pools_create(Arena *arena, const Device *device)
{
    Pools *pools = NEW(arena, Pools);
    *pools = (Pools){.arena = arena_child(arena), .device = device, .epoch = 1};
    pools->views = arena_child(arena); /* and so they go first */
    return pools;
}

void pools_drop_views(Pools *pools)
{
    arena_free(pools->views);
    pools->epoch++;
}

/* A pool is released before a larger one is allocated, since it holds nothing between runs. */
void pools_reserve(Pools *pools, const Plan *plan)
{
    for (int i = 0; i < plan->pools.count; i++) {
        if (i == pools->all.count)
            PUSH(pools->arena, pools->all, (Pool){.owned = driver_own(pools->arena, pools->device->cl)});
        Pool *pool = &pools->all.at[i];
        if (pool->bytes >= plan->pools.at[i])
            continue;
        pools_drop_views(pools);
        driver_release(pool->owned);
        pool->bytes = 0;
        pool->owned->memory =
            device_allocate(pools->device, pools->arena->trap, CL_MEM_READ_WRITE, plan->pools.at[i], NULL);
        pool->bytes = plan->pools.at[i];
    }
}

cl_mem pools_view(Pools *pools, const Buffer *buffer)
{
    if (!buffer->room)
        return NULL;
    Owned *view = driver_own(pools->views, pools->device->cl);
    Site site = {pools->all.at[buffer->number].owned->memory, buffer->offset};
    view->memory = site_cut(pools->device, pools->arena->trap, site, buffer->room);
    return view->memory;
}

void pools_empty(Pools *pools)
{
    pools_drop_views(pools);
    arena_free(pools->arena);
    pools->all.at = NULL;
    pools->all.count = pools->all.capacity = 0;
}
