/* A part that the provider has taken: a session of fusecl's, which concurrent runs take turns to use. */
#include "provider.h"

#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#include <windows.h>
typedef SRWLOCK Mutex;
#define MUTEX_INITIALIZER SRWLOCK_INIT
#define lock AcquireSRWLockExclusive
#define unlock ReleaseSRWLockExclusive
#else
#include <pthread.h>
typedef pthread_mutex_t Mutex;
#define MUTEX_INITIALIZER PTHREAD_MUTEX_INITIALIZER
#define lock pthread_mutex_lock
#define unlock pthread_mutex_unlock
#endif

typedef struct Part {
    OrtNodeComputeInfo info;
    Mutex mutex;
    uint8_t *bytes; /* the model's */
    fusecl_model *model;
    fusecl_session *session;
    size_t input_count, output_count;
    fusecl_tensor *tensors[]; /* the inputs, and then the outputs */
} Part;

/* ---- Running ---- */

typedef struct Run {
    Part *part;
    OrtKernelContext *context;
} Run;

static void write_input(Call *c, const OrtValue *value, fusecl_tensor *tensor)
{
    ONNXTensorElementDataType type;
    const int64_t *dims;
    size_t rank;
    const void *from;
    void *to;
    fusecl_error error;
    must(c, ort->GetTensorElementTypeAndShapeDataReference(value, &type, &dims, &rank));
    must(c, ort->GetTensorData(value, &from));
    const fusecl_tensor_info *info = fusecl_tensor_get_info(tensor);
    if (info->type != (fusecl_type)type || (size_t)info->rank != rank ||
        (rank && memcmp(info->dims, dims, rank * sizeof *dims) != 0))
        must(c, status_of(fusecl_tensor_resize(tensor, (fusecl_type)type, (int)rank, dims, &error), &error));
    must(c, status_of(fusecl_tensor_write(tensor, &to, &error), &error));
    if (info->bytes)
        memcpy(to, from, info->bytes);
}

static void read_output(Call *c, OrtKernelContext *context, size_t k, fusecl_tensor *tensor)
{
    const fusecl_tensor_info *info = fusecl_tensor_get_info(tensor);
    OrtValue *value;
    ONNXTensorElementDataType type;
    const void *from;
    void *to;
    fusecl_error error;
    must(c, ort->KernelContext_GetOutput(context, k, info->dims, (size_t)info->rank, &value));
    must(c,
         ort->GetTensorElementTypeAndShapeDataReference(value, &type, &(const int64_t *){0}, &(size_t){0}));
    if ((fusecl_type)type != info->type)
        call_fail(c, ORT_EP_FAIL, "fusecl gives a result another type than ONNX Runtime expects");
    must(c, ort->GetTensorMutableData(value, &to));
    must(c, status_of(fusecl_tensor_read(tensor, &from, &error), &error));
    if (info->bytes)
        memcpy(to, from, info->bytes);
}

static void run(Call *c, void *user)
{
    Part *part = ((const Run *)user)->part;
    OrtKernelContext *context = ((const Run *)user)->context;
    fusecl_tensor **outputs = part->tensors + part->input_count;
    fusecl_error error;
    for (size_t i = 0; i < part->input_count; i++) {
        const OrtValue *value;
        must(c, ort->KernelContext_GetInput(context, i, &value));
        write_input(c, value, part->tensors[i]);
    }
    must(c, status_of(fusecl_session_run(part->session, part->tensors, part->input_count, outputs,
                                         part->output_count, &error),
                      &error));
    for (size_t k = 0; k < part->output_count; k++)
        read_output(c, context, k, outputs[k]);
}

static OrtStatus *ORT_API_CALL compute(OrtNodeComputeInfo *info, void *state, OrtKernelContext *context)
{
    (void)state;
    Part *part = (Part *)info;
    lock(&part->mutex);
    OrtStatus *status = call_run(run, &(Run){part, context});
    unlock(&part->mutex);
    return status;
}

static OrtStatus *ORT_API_CALL create_state(OrtNodeComputeInfo *info, OrtNodeComputeContext *context,
                                            void **state)
{
    (void)context;
    *state = info;
    return NULL;
}

static void ORT_API_CALL release_state(OrtNodeComputeInfo *info, void *state)
{
    (void)info, (void)state;
}

/* ---- Compiling ---- */

typedef struct Order {
    const Provider *provider;
    const OrtGraph *graph;
    const OrtNode *fused;
    OrtNodeComputeInfo **result;
} Order;

static void create_part(Call *c, void *user)
{
    const Order *order = user;
    LIST(c, OrtNode, nodes, Graph, Nodes, order->graph);
    LIST(c, OrtValueInfo, inputs, Node, Inputs, order->fused);
    LIST(c, OrtValueInfo, outputs, Node, Outputs, order->fused);
    piece_write(c,
                &(Piece){order->graph, nodes, nodes_count, {inputs, inputs_count}, {outputs, outputs_count}});
    Part *part = calloc(1, sizeof *part + (inputs_count + outputs_count) * sizeof(void *));
    if (!part)
        call_fail(c, ORT_EP_FAIL, "out of memory");
    *part = (Part){{ORT_API_VERSION, create_state, compute, release_state},
                   MUTEX_INITIALIZER,
                   c->model.at,
                   .input_count = inputs_count,
                   .output_count = outputs_count};
    c->model.at = NULL;
    *order->result = &part->info;

    fusecl_error error;
    fusecl_device *device = order->provider->device;
    must(c,
         status_of(fusecl_model_load_memory(part->bytes, c->model.size, NULL, &part->model, &error), &error));
    must(c, status_of(
                fusecl_session_create(device, part->model, &order->provider->session, &part->session, &error),
                &error));
    for (size_t i = 0; i < inputs_count; i++)
        must(c, status_of(fusecl_tensor_create(device, FUSECL_FLOAT32, 1, (int64_t[]){0}, NULL,
                                               &part->tensors[i], &error),
                          &error));
}

OrtStatus *ORT_API_CALL provider_compile(OrtEp *ep, const OrtGraph **graphs, const OrtNode **fused,
                                         size_t count, OrtNodeComputeInfo **parts, OrtNode **contexts)
{
    (void)contexts;
    OrtStatus *status = NULL;
    memset(parts, 0, count * sizeof(void *));
    for (size_t i = 0; i < count && !status; i++)
        status = call_run(create_part, &(Order){(const Provider *)ep, graphs[i], fused[i], &parts[i]});
    if (status)
        provider_release_parts(ep, parts, count);
    return status;
}

void ORT_API_CALL provider_release_parts(OrtEp *ep, OrtNodeComputeInfo **parts, size_t count)
{
    (void)ep;
    for (size_t p = 0; p < count; p++) {
        Part *part = (Part *)parts[p];
        if (!part)
            continue;
        for (size_t i = 0; i < part->input_count + part->output_count; i++)
            fusecl_tensor_release(part->tensors[i]);
        fusecl_session_release(part->session);
        fusecl_model_release(part->model);
        free(part->bytes);
        free(part);
        parts[p] = NULL;
    }
}
