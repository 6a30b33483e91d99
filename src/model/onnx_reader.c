/* What all parts of the reader share: blame, opsets, and the limit on expansion. */
#include "model/onnx.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

enum { OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
enum { MAX_EXPANDED_BYTES = 16 << 20 };

void onnx_blame(Reader *reader, const char *kind, const char *name)
{
    if (kind)
        snprintf(reader->subject, sizeof reader->subject, "%.700s%s%s '%.200s'",
                 reader->path ? reader->path : "", reader->path ? ": " : "", kind, name);
    reader->model->trap.subject = kind ? reader->subject : reader->path;
}

const char *onnx_domain(Message message, int field)
{
    const char *domain = wire_string(message, field);
    return strcmp(domain, "ai.onnx") != 0 ? domain : "";
}

Names onnx_read_opsets(Reader *reader, Message message, int field)
{
    Names opsets = {0};
    FOR_EACH (opset, message, field) {
        const char *domain = onnx_domain(opset, OPSET_DOMAIN);
        int64_t version = wire_int(opset, OPSET_VERSION, 0);
        if (version < 0 || version > INT_MAX)
            fail(&reader->model->trap, FUSECL_INVALID_MODEL, "%" PRId64 " is not an opset", version);
        if (!names_find(&opsets, domain))
            names_add(reader->scratch, &opsets, domain, NEW(reader->scratch, int));
        /* ONNX binds a domain that is imported twice to the higher version. */
        int *highest = *names_find(&opsets, domain);
        *highest = version > *highest ? (int)version : *highest;
    }
    return opsets;
}

void onnx_count_expansion(Reader *reader, size_t bytes)
{
    reader->expanded_bytes += (int64_t)bytes;
    if (reader->expanded_bytes > MAX_EXPANDED_BYTES)
        fail(&reader->model->trap, FUSECL_UNSUPPORTED,
             "the model's functions expand past the limit of %d MiB", MAX_EXPANDED_BYTES >> 20);
}
