#include "provider.h"

#include <stdlib.h>

const OrtApi *ort;

typedef union Block {
    union Block *next;
    max_align_t alignment;
} Block;

static void try_work(Call *c, void (*work)(Call *c, void *user), void *user)
{
    if (!setjmp(c->jump))
        work(c, user);
}

OrtStatus *call_run(void (*work)(Call *c, void *user), void *user)
{
    Call c = {0};
    try_work(&c, work, user);
    for (Block *block; (block = c.blocks); free(block))
        c.blocks = block->next;
    free(c.model.at);
    if (c.tensor)
        ort->ReleaseValue(c.tensor);
    return c.status;
}

void call_fail(Call *c, OrtErrorCode code, const char *message)
{
    c->status = ort->CreateStatus(code, message);
    longjmp(c->jump, 1);
}

void must(Call *c, OrtStatus *status)
{
    c->status = status;
    if (status)
        longjmp(c->jump, 1);
}

OrtStatus *status_of(fusecl_status status, const fusecl_error *error)
{
    OrtErrorCode code = status == FUSECL_INVALID_ARGUMENT ? ORT_INVALID_ARGUMENT
                        : status == FUSECL_INVALID_MODEL  ? ORT_INVALID_GRAPH
                                                          : ORT_EP_FAIL;
    return status ? ort->CreateStatus(code, error->message) : NULL;
}

void *take(Call *c, size_t count, size_t size)
{
    Block *block = count < SIZE_MAX / 2 / size ? calloc(1, sizeof *block + count * size) : NULL;
    if (!block)
        call_fail(c, ORT_EP_FAIL, "out of memory");
    block->next = c->blocks;
    c->blocks = block;
    return block + 1;
}

Values node_reads(Call *c, const OrtNode *node)
{
    size_t inputs, captures;
    must(c, ort->Node_GetNumInputs(node, &inputs));
    must(c, ort->Node_GetNumImplicitInputs(node, &captures));
    Values values = {take(c, inputs + captures, sizeof(void *)), inputs + captures};
    must(c, ort->Node_GetInputs(node, values.at, inputs));
    must(c, ort->Node_GetImplicitInputs(node, values.at + inputs, captures));
    return values;
}

const OrtTensorTypeAndShapeInfo *tensor_info(Call *c, const OrtValueInfo *value)
{
    const OrtTypeInfo *type = NULL;
    const OrtTensorTypeAndShapeInfo *info = NULL;
    ONNXType kind = ONNX_TYPE_UNKNOWN;
    must(c, ort->GetValueInfoTypeInfo(value, &type));
    if (type)
        must(c, ort->GetOnnxTypeFromTypeInfo(type, &kind));
    if (kind == ONNX_TYPE_TENSOR)
        must(c, ort->CastTypeInfoToTensorInfo(type, &info));
    return info;
}
