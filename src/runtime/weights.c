#include "runtime/weights.h"

#include "base/arith.h"

Weights plan_list_weights(Arena *arena, const Plan *plan)
{
    Weights weights = {0};
    bool *is_listed = NEW_ARRAY(arena, bool, plan->buffers.count);
    for (int s = 0; s < plan->steps.count; s++)
        for (int i = 0; !plan->steps.at[s]->at_load && i < plan->steps.at[s]->arguments.count; i++) {
            Buffer *buffer = plan->steps.at[s]->arguments.at[i].buffer;
            if (buffer->kind == BUFFER_WEIGHT && !is_listed[buffer->id])
                PUSH(arena, weights, buffer);
            is_listed[buffer->id] = true;
        }
    return weights;
}

void weight_write(const Executable *executable, const Buffer *weight, Arena *scratch, Draft *draft)
{
    const Stream *stream = executable->stream;
    cl_mem memory = table_find(&executable->weights, weight->key, NULL, NULL);
    Arena *once = arena_child(scratch);
    int64_t most = min64(buffer_bytes(weight), 1 << 20);
    void *piece = arena_alloc(once, (size_t)most, 1);
    for (int64_t done = 0, bytes; done < buffer_bytes(weight); done += bytes) {
        bytes = min64(most, buffer_bytes(weight) - done);
        driver_check(scratch->trap,
                     stream->device->cl->EnqueueReadBuffer(stream->queue, memory, CL_TRUE, (size_t)done,
                                                           (size_t)bytes, piece, 0, NULL, NULL),
                     "read weights from the device");
        draft_add(draft, piece, (size_t)bytes);
    }
    arena_free(once);
}
