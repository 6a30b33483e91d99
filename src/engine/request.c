#include "engine/request.h"

#include <string.h>

void request_init(Request *request, Arena *arena, const Graph *graph, const Stream *stream)
{
    *request = (Request){.arena = arena,
                         .graph = graph,
                         .stream = stream,
                         .inputs = NEW_ARRAY(arena, InputType, graph->inputs.count)};
    for (int i = 0; i < graph->inputs.count; i++)
        PUSH(arena, request->slots, NULL);
}

void request_release(Request *request)
{
    while (request->graph && request->slots.count > request->graph->inputs.count)
        tensor_destroy(request->slots.at[--request->slots.count]);
}

void request_check_inputs(const Request *request, Tensor *const *inputs, size_t count)
{
    Trap *trap = request->arena->trap;
    const Device *device = request->stream ? request->stream->device : NULL;
    const Edges *declared = &request->graph->inputs;
    if (count > (size_t)declared->count)
        fail(trap, FUSECL_INVALID_ARGUMENT, "%zu inputs were given, and the model has %d", count,
             declared->count);
    for (size_t i = 0; inputs && i < count; i++)
        if (inputs[i] && inputs[i]->device != device)
            fail(trap, FUSECL_INVALID_ARGUMENT, "input '%.1000s' is a tensor of %s",
                 declared->at[i]->info.name,
                 !device             ? "a device: make it without one"
                 : inputs[i]->device ? "another device"
                                     : "no device");
}

void request_take_inputs(Request *request, Tensor *const *inputs, size_t count)
{
    Trap *trap = request->arena->trap;
    request_check_inputs(request, inputs, count);
    for (int i = 0; i < request->graph->inputs.count; i++) {
        const fusecl_value_info *info = &request->graph->inputs.at[i]->info;
        Tensor *tensor = request->slots.at[i] = inputs && (size_t)i < count ? inputs[i] : NULL;
        InputType *type = &request->inputs[i];
        if (!tensor && !info->has_default)
            fail(trap, FUSECL_INVALID_ARGUMENT, "input '%.1000s' is missing", info->name);
        type->type = tensor ? tensor->info.type : FUSECL_UNDEFINED;
        type->rank = tensor ? tensor->info.rank : 0;
        if (tensor)
            memcpy(type->dims, tensor->dims, sizeof type->dims);
        if (tensor && request->stream)
            tensor_await(tensor, trap, request->stream->queue);
    }
}

static bool is_among(const Tensor *tensor, Tensor *const *tensors, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (tensors[i] && tensor_overlaps(tensors[i], tensor))
            return true;
    return false;
}

void request_take_outputs(const Request *request, Tensor **outputs, size_t count)
{
    Trap *trap = request->arena->trap;
    Device *device = request->stream->device;
    const Edges *declared = &request->graph->outputs;
    if (!outputs || count != (size_t)declared->count)
        fail(trap, FUSECL_INVALID_ARGUMENT, "there is room for %zu outputs, and the model has %d",
             outputs ? count : 0, declared->count);
    for (size_t k = 0; k < count; k++) {
        const char *name = declared->at[k]->info.name;
        if (!outputs[k])
            outputs[k] = tensor_create(device, trap);
        else if (outputs[k]->device != device)
            fail(trap, FUSECL_INVALID_ARGUMENT, "output '%.1000s' is a tensor of another device", name);
        else if (is_among(outputs[k], request->slots.at, (size_t)request->graph->inputs.count) ||
                 is_among(outputs[k], outputs, k))
            fail(trap, FUSECL_INVALID_ARGUMENT,
                 "the tensor for output '%.1000s' is also an input or another output, or overlaps one: give "
                 "it one of its own",
                 name);
        else if (outputs[k]->is_read_only)
            fail(trap, FUSECL_INVALID_ARGUMENT, "the buffer for output '%.1000s' is CL_MEM_READ_ONLY", name);
        tensor_await(outputs[k], trap, request->stream->queue);
    }
}

static void release_tensor(void *resource)
{
    Tensor *tensor = *(Tensor **)resource;
    if (tensor)
        tensor_destroy(tensor);
}

Tensor *request_spare_tensor(const Request *request, Arena *arena)
{
    Tensor **owned = arena_resource(arena, sizeof(Tensor *), release_tensor);
    return *owned = tensor_create(request->stream->device, arena->trap);
}

Tensor **request_spare_outputs(const Request *request, Arena *arena)
{
    Tensor **outputs = NEW_ARRAY(arena, Tensor *, request->graph->outputs.count);
    for (int k = 0; k < request->graph->outputs.count; k++)
        outputs[k] = request_spare_tensor(request, arena);
    return outputs;
}

Tensor *request_slot(Request *request, int slot)
{
    while (request->slots.count <= slot)
        PUSH(request->arena, request->slots, tensor_create(request->stream->device, request->arena->trap));
    return request->slots.at[slot];
}
