/* fusecl as a plug-in execution provider of ONNX Runtime. It uses the library as any application would: each
 * part of a graph that it takes is written out as an ONNX model, and loaded from memory. */
#ifndef FUSECL_PROVIDER_PROVIDER_H
#define FUSECL_PROVIDER_PROVIDER_H

#include <fusecl/fusecl.h>
#include <onnxruntime_c_api.h>
#include <setjmp.h>

/* ---- call.c: a failure jumps to the start of the call from ONNX Runtime, whose memory is then freed ---- */

extern const OrtApi *ort;

typedef struct Bytes {
    uint8_t *at;
    size_t size, capacity;
} Bytes;

typedef struct Call {
    jmp_buf jump;
    OrtStatus *status;
    union Block *blocks;
    Bytes model;      /* that is being written, */
    OrtValue *tensor; /* and NULL, or an attribute of it */
} Call;

/* Runs `work`, and gives NULL or its failure. */
OrtStatus *call_run(void (*work)(Call *c, void *user), void *user);
_Noreturn void call_fail(Call *c, OrtErrorCode code, const char *message);
void must(Call *c, OrtStatus *status);
OrtStatus *status_of(fusecl_status status, const fusecl_error *error);
/* Zeroed memory that lasts for the call. */
void *take(Call *c, size_t count, size_t size);

/* Declares the array `name` and its `name_count`, from a pair such as Node_GetNumInputs and Node_GetInputs.
 */
#define LIST(c, type, name, Owner, What, owner)                      \
    size_t name##_count;                                             \
    must(c, ort->Owner##_GetNum##What(owner, &name##_count));        \
    const type **const name = take(c, name##_count, sizeof(void *)); \
    must(c, ort->Owner##_Get##What(owner, name, name##_count))

typedef struct Values {
    const OrtValueInfo **at; /* NULL for one that is left out */
    size_t count;
} Values;

/* Its inputs, and then the values that its subgraphs capture. */
Values node_reads(Call *c, const OrtNode *node);
/* What ONNX Runtime knows of a value's type; NULL unless it is a tensor. */
const OrtTensorTypeAndShapeInfo *tensor_info(Call *c, const OrtValueInfo *value);

/* ---- write.c ---- */

typedef struct Piece {
    const OrtGraph *graph;
    const OrtNode *const *nodes;
    size_t node_count;
    Values inputs, outputs; /* whatever else the nodes read is a constant */
} Piece;

/* Into the call's `model`. Returns a hash of all but its names and its large constants. */
uint64_t piece_write(Call *c, const Piece *piece);
/* NULL unless it is a constant. */
const OrtValue *constant_of(Call *c, const OrtValueInfo *value);

/* ---- options.c ---- */

/* The provider of one session of ONNX Runtime's. */
typedef struct Provider {
    OrtEp ep;
    const OrtLogger *logger;
    fusecl_device *device;
    fusecl_session_options session;
    uint64_t seed;
    OrtKeyValuePairs *entries; /* the session's, which the options point into */
} Provider;

/* Reads the options in `entries`, and opens the device. `device` is the one that the application chose. */
void provider_open(Call *c, Provider *provider, const char *device);
void provider_log(const Provider *provider, OrtLoggingLevel level, const char *message);

/* ---- claim.c and part.c ---- */

OrtStatus *ORT_API_CALL provider_claim(OrtEp *ep, const OrtGraph *graph, OrtEpGraphSupportInfo *claims);
OrtStatus *ORT_API_CALL provider_compile(OrtEp *ep, const OrtGraph **graphs, const OrtNode **fused,
                                         size_t count, OrtNodeComputeInfo **parts, OrtNode **contexts);
void ORT_API_CALL provider_release_parts(OrtEp *ep, OrtNodeComputeInfo **parts, size_t count);

#endif
