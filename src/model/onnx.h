/* The ONNX reader. onnx_model.c opens the file, onnx_graph.c reads graphs and expands functions, and
 * onnx_attribute.c and onnx_tensor.c read what their names say. Each file lists the numbers of the fields
 * that it reads, from onnx.proto. */
#ifndef FUSECL_MODEL_ONNX_H
#define FUSECL_MODEL_ONNX_H

#include "base/file.h"
#include "model/builder.h"
#include "model/wire.h"

#define LFS_MAGIC "version https://git-lfs"
#define LFS_DESCRIPTION "a Git LFS pointer: fetch the real file with `git lfs pull`"

typedef struct Reader {
    Model *model;
    Arena *scratch;
    const char *path; /* NULL for a model from memory or a descriptor */
    Names opsets;     /* domain -> int */
    Names functions;  /* domain, name and overload -> Message */
    Names files;      /* location -> MappedFile */
    int depth;        /* of subgraphs and calls */
    int64_t expanded_bytes, densified_bytes, copied_bytes;
    char subject[1000];
} Reader;

/* What the names in a node mean. */
typedef struct Context {
    Reader *reader;
    Scope *scope;
    const Names *opsets;    /* those of the function being expanded, or else the model's */
    const Names *arguments; /* the attributes of that function's call: name -> Argument */
    const char *caller;     /* the name of that call, or NULL */
} Context;

/* An AttributeProto, and the place where it was written. */
typedef struct Argument {
    Message attribute;
    const Context *context;
} Argument;

/* Fills in an empty model, and finishes it. */
void onnx_read_model(Model *model, Arena *scratch, const char *path, MappedFile mapped);

/* Makes failures name the file and, unless `kind` is NULL, one thing in it. */
void onnx_blame(Reader *reader, const char *kind, const char *name);
const char *onnx_domain(Message message, int field);
Names onnx_read_opsets(Reader *reader, Message message, int field);
/* Counts bytes that are read again for each call of a function. */
void onnx_count_expansion(Reader *reader, size_t bytes);

void onnx_add_function(Reader *reader, Message function);
void onnx_read_graph(const Context *context, Message graph);

const char *onnx_attribute_name(Message attribute);
/* Follows a reference to the enclosing call's attribute. Returns false if the call left that out. */
bool onnx_resolve_attribute(const Context *context, Message attribute, Argument *argument);
/* Fills in its kind and its value, but leaves a graph unread, in `graph`. False for a kind that is dropped.
 */
bool onnx_read_attribute(Reader *reader, Message value, Attribute *attribute, Message *graph);

const char *onnx_tensor_name(Message tensor);
const char *onnx_sparse_tensor_name(Message sparse);
/* With no reader, external data is refused. */
HostTensor *onnx_read_dense_tensor(Reader *reader, Message message);
HostTensor *onnx_read_sparse_tensor(Reader *reader, Message sparse);

#endif
