/* The call that a session is serving, and its tensors. */
#ifndef FUSECL_ENGINE_REQUEST_H
#define FUSECL_ENGINE_REQUEST_H

#include "lower/lower.h"
#include "runtime/stream.h"
#include "runtime/tensor.h"

typedef struct Request {
    Arena *arena;
    const Graph *graph;
    const Stream *stream;
    InputType *inputs;
    VEC(Tensor *) slots; /* the inputs, and then the session's own tensors, which pass between segments */
} Request;

/* One request serves all of a session's calls. It fails as `arena` does. Without a stream, it can only take
 * inputs, which have no device. */
void request_init(Request *request, Arena *arena, const Graph *graph, const Stream *stream);
/* Releases the session's own tensors. It may be zero, or half made. */
void request_release(Request *request);

/* Only that they are few enough, and of the right device. */
void request_check_inputs(const Request *request, Tensor *const *inputs, size_t count);
/* These check the application's tensors, and have the stream wait for what is pending on them. The inputs
 * come first. A NULL output receives a new tensor. */
void request_take_inputs(Request *request, Tensor *const *inputs, size_t count);
void request_take_outputs(const Request *request, Tensor **outputs, size_t count);
/* Tensors for runs that the application does not see, which last as long as `arena`. */
Tensor *request_spare_tensor(const Request *request, Arena *arena);
Tensor **request_spare_outputs(const Request *request, Arena *arena);

/* The tensor in a slot. One of the session's own is created at its first use. */
Tensor *request_slot(Request *request, int slot);

#endif
