#include "runtime/storage.h"

#include "base/arith.h"
#include "base/system.h"

typedef struct Storage {
    const fusecl_host *host;
    Mutex mutex;
    Share *shares;
    int64_t pinned; /* a width */
} Storage;

static Storage *storage_create(Share *first, const fusecl_host *host, Trap *trap)
{
    Storage *storage = host->allocate(host->user, sizeof *storage);
    if (!storage)
        fail(trap, FUSECL_OUT_OF_MEMORY, "out of host memory, asking for %zu bytes", sizeof *storage);
    *storage = (Storage){.host = host, .mutex = MUTEX_INITIALIZER, .shares = first};
    return storage;
}

static int64_t taken_width(const Storage *storage)
{
    int64_t width = storage->pinned;
    for (const Share *share = storage->shares; share; share = share->next)
        width = max64(width, share->lines.width);
    return width;
}

bool share_join(Share *share, Share *other, int64_t width, const fusecl_host *host, Trap *trap)
{
    if (!other->storage)
        other->storage = storage_create(other, host, trap);
    share_leave(share);
    Storage *storage = other->storage;
    mutex_lock(&storage->mutex);
    bool is_free = width <= other->lines.width || taken_width(storage) == other->lines.width;
    if (is_free) {
        *share = (Share){{other->lines.count, width, other->lines.pitch}, storage, storage->shares};
        storage->shares = share;
    }
    mutex_unlock(&storage->mutex);
    return is_free;
}

static void withdraw(Storage *storage, const Share *share)
{
    mutex_lock(&storage->mutex);
    Share **link = &storage->shares;
    while (*link != share)
        link = &(*link)->next;
    *link = share->next;
    bool was_last = !storage->shares;
    mutex_unlock(&storage->mutex);
    if (!was_last)
        return;
    mutex_destroy(&storage->mutex);
    storage->host->deallocate(storage->host->user, storage);
}

void share_leave(Share *share)
{
    if (share->storage)
        withdraw(share->storage, share);
    *share = (Share){0};
}

/* Whoever joins a lone tensor has waited for its commands, so those need no pin. */
void share_pin(Share *share)
{
    Storage *storage = share->storage;
    if (!storage)
        return;
    mutex_lock(&storage->mutex);
    if (storage->shares->next)
        storage->pinned = max64(storage->pinned, share->lines.width);
    mutex_unlock(&storage->mutex);
}

bool share_is_alone(const Share *share)
{
    Storage *storage = share->storage;
    if (!storage)
        return true;
    mutex_lock(&storage->mutex);
    bool is_alone = !storage->shares->next;
    mutex_unlock(&storage->mutex);
    return is_alone;
}

/* No other thread can reach the storage of a lone tensor. */
bool share_has_all(const Share *share)
{
    return share_is_alone(share) && !(share->storage && share->storage->pinned);
}
