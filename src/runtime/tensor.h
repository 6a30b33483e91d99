/* The application's tensors. Their memory is allocated by the driver and mapped for the host, which is free
 * of copies wherever the two share memory. But a map and an unmap are two commands, and each costs more than
 * copying a small tensor. So that is "mapped" to a copy on the host, which one command fills or sends back.
 *
 * Between public calls, the only commands that may be pending on a tensor are those before its event, so any
 * queue that waits for that may use it next.
 *
 * A tensor may have spare room, and may share its memory (storage.h). The host then reads it through the
 * copy, whatever its size, and it gets memory of its own before anything overwrites it. */
#ifndef FUSECL_RUNTIME_TENSOR_H
#define FUSECL_RUNTIME_TENSOR_H

#include "base/type.h"
#include "runtime/alarm.h"
#include "runtime/storage.h"

typedef enum Access { ACCESS_NONE, ACCESS_READ, ACCESS_WRITE } Access;

typedef struct fusecl_tensor {
    Device *device;
    fusecl_tensor_info info;
    int64_t dims[MAX_TENSOR_RANK];
    cl_mem memory; /* NULL until it needs any */
    size_t capacity;
    Share share;                   /* a tensor that is lent has none */
    bool is_wrapped, is_read_only; /* the memory is the application's, and cannot be replaced */
    cl_mem parent;                 /* if that is a sub-buffer, what it is part of, */
    size_t offset;                 /* and from where */
    const char *host;              /* if that uses the application's own memory, where */
    cl_event pending;
    Outcome *outcome;    /* NULL, or that of the enqueued run whose output it holds */
    uint64_t allocation; /* tells memories apart, as a cl_mem cannot: its address is used again */
    Access access;       /* what the host has it mapped for */
    void *mapped;        /* NULL, or the elements as they are now */
    size_t mapped_bytes;
    void *copy; /* NULL until it is mapped while it is small */
    size_t copy_bytes;
    bool host_reads;   /* the host has read it since it was last a run's output */
    bool host_writes;  /* the host has written it since it was last a run's input */
    bool was_gathered; /* it has had spare room where it was wanted dense */
    bool is_lent;      /* the application has its buffer, and may use that whenever a run has ended */
} Tensor;

/* An empty tensor. */
Tensor *tensor_create(Device *device, Trap *trap);
void tensor_destroy(Tensor *tensor);

/* Gives it this much memory of its own. It loses its contents, and must not be mapped. */
void tensor_reserve(Tensor *tensor, Trap *trap, int64_t bytes);
/* Gives it a type and a shape, which its memory must suit. */
void tensor_label(Tensor *tensor, Trap *trap, Type type, int rank, const int64_t *dims);
/* Both of those, with a copy of `data` unless that is NULL. */
void tensor_reshape(Tensor *tensor, Trap *trap, Type type, int rank, const int64_t *dims, const void *data);
/* The same between runs, in any state. It loses its contents. */
void tensor_reuse(Tensor *tensor, Trap *trap, Type type, int rank, const int64_t *dims);

/* Makes it its own first `kept` bytes, and then `bytes` of the other's. Its memory doubles whenever it is
 * full. */
void tensor_append(Tensor *tensor, Trap *trap, cl_command_queue queue, int64_t kept, const Tensor *other,
                   int64_t bytes);

/* Where its elements lie. */
Lines tensor_lines(const Tensor *tensor);
bool tensor_is_dense(const Tensor *tensor);
/* As tensor_reserve, for these lines. */
void tensor_lay_out(Tensor *tensor, Trap *trap, Lines lines);
/* Cuts the other into as many parts as it has `lines`, and copies each to the start of one. */
void tensor_copy_lines(Tensor *tensor, Trap *trap, cl_command_queue queue, Tensor *other, Lines lines);
/* As share_join. Only a copy of either may be mapped. */
bool tensor_share(Tensor *tensor, Trap *trap, Tensor *other, int64_t width);
/* If it has a share, it gives that up and becomes empty. It must not be mapped. */
void tensor_stop_sharing(Tensor *tensor);
/* Moves the elements of a tensor that has a share to dense memory of its own. */
void tensor_gather(Tensor *tensor, Trap *trap, cl_command_queue queue);
/* Between runs, makes it fit for the application's own commands, for good. */
void tensor_lend(Tensor *tensor, Trap *trap);
/* Between runs, overwrites some of its bytes. */
void tensor_update(Tensor *tensor, Trap *trap, size_t offset, const void *data, size_t size);

/* Gives an empty tensor the application's memory. */
void tensor_wrap(Tensor *tensor, Trap *trap, cl_mem memory);

/* Whether they are one tensor, or the application's buffers have memory in common. OpenCL leaves it undefined
 * what a kernel does that writes one such buffer and uses the other. */
bool tensor_overlaps(const Tensor *a, const Tensor *b);

/* These make a queue wait for the pending commands, which the caller must see through; and the host. */
void tensor_await(Tensor *tensor, Trap *trap, cl_command_queue queue);
void tensor_wait(Tensor *tensor, Trap *trap);
/* `event` may be NULL. */
void tensor_set_pending(Tensor *tensor, cl_event event);
void tensor_set_outcome(Tensor *tensor, Outcome *outcome);

/* Unless `wait` is set, `mapped` may be used only once the queue has finished. */
void tensor_map(Tensor *tensor, Trap *trap, cl_command_queue queue, Access access, bool wait);
void tensor_unmap(Tensor *tensor, Trap *trap, cl_command_queue queue);
/* Either of those between runs, which leaves nothing pending. */
void tensor_set_access(Tensor *tensor, Trap *trap, Access access);

/* What the host did with a run's tensors last time it will probably do again. These map one for that, ahead
 * of the run's own wait, which saves the host another. They keep its contents. */
void tensor_expect_read(Tensor *output, Trap *trap, cl_command_queue queue);
void tensor_expect_write(Tensor *input, Trap *trap, cl_command_queue queue);

#endif
