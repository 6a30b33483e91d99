/* Which tensors share one allocation, and how much of it each has.
 *
 * The memory is cut into equal lines, such as one for each head of a key/value cache, and a tensor is the
 * start of every line:
 *
 *     line 0   |aaaaaaaabb......|      the tensor `a` has a width of 8, and `b` one of 10
 *     line 1   |aaaaaaaabb......|      the pitch is 16
 *
 * Only the widest tensor may be continued, so a byte that any tensor has is never written again. This file
 * keeps the books, and never touches the memory. The tensors may be in use on different threads. */
#ifndef FUSECL_RUNTIME_STORAGE_H
#define FUSECL_RUNTIME_STORAGE_H

#include "base/trap.h"

/* In bytes. All zero for a tensor that is dense, and has its memory to itself. */
typedef struct Lines {
    int64_t count, width, pitch;
} Lines;

/* One tensor's part. */
typedef struct Share {
    Lines lines;
    struct Storage *storage; /* NULL until a second tensor joins it */
    struct Share *next;
} Share;

/* `share` leaves its storage, and becomes this much of the other's lines. That is refused if it would go
 * beyond `other` into bytes that are taken. */
bool share_join(Share *share, Share *other, int64_t width, const fusecl_host *host, Trap *trap);
void share_leave(Share *share);
/* For commands that may outlast the share: nobody else may ever write its bytes. */
void share_pin(Share *share);
bool share_is_alone(const Share *share);
/* Whether its tensor may do as it likes with the whole memory. */
bool share_has_all(const Share *share);

#endif
