/* ModelProto, and the files that people mistake for one. */
#include "model/onnx.h"

#include <string.h>

enum { MODEL_IR_VERSION = 1, MODEL_GRAPH = 7, MODEL_OPSETS = 8, MODEL_TRAINING = 20, MODEL_FUNCTIONS = 25 };
enum {
    MODEL_PRODUCER = 2,
    MODEL_PRODUCER_VERSION,
    MODEL_DOMAIN,
    MODEL_VERSION,
    MODEL_DOC,
    MODEL_METADATA = 14
};
enum { GRAPH_NAME = 2, GRAPH_DOC = 10, ENTRY_KEY = 1, ENTRY_VALUE = 2 };

typedef struct Impostor {
    size_t offset, length;
    const char *magic, *description;
} Impostor;

#define MAGIC(offset, magic) offset, sizeof(magic) - 1, magic

static const Impostor IMPOSTORS[] = {
    {MAGIC(0, LFS_MAGIC), LFS_DESCRIPTION},
    {MAGIC(4, "TFL3"), "a TFLite model: convert it, for example with tf2onnx"},
    {MAGIC(4, "ORTM"), "a model in ONNX Runtime's own format: use the .onnx file that it was made from"},
    {MAGIC(0, "PK\3\4"), "a zip archive, such as PyTorch saves: export the model with torch.onnx.export"},
    {MAGIC(0, "\x80\2"), "a pickle, such as PyTorch saves: export the model with torch.onnx.export"},
    {MAGIC(4, "\0\0\0\0{\""), "a safetensors file, which has weights but no graph: export the model"},
    {MAGIC(0, "GGUF"), "a GGUF file: export the model that it was made from"},
    {MAGIC(0, "\x89HDF"), "an HDF5 file, such as Keras saves: convert it, for example with tf2onnx"},
    {MAGIC(0, "\x93NUMPY"), "a NumPy array"},
    {MAGIC(0, "\x1f\x8b"), "a gzip archive: unpack it"},
    {MAGIC(0, "<!"), "a web page: download the file that it links to"},
};

static void check_format(Trap *trap, Message file)
{
    if (!file.size)
        fail(trap, FUSECL_INVALID_MODEL, "the file is empty");
    for (const Impostor *other = IMPOSTORS; other < IMPOSTORS + COUNT_OF(IMPOSTORS); other++)
        if (file.size >= other->offset + other->length &&
            !memcmp(file.bytes + other->offset, other->magic, other->length))
            fail(trap, FUSECL_INVALID_MODEL, "this is not an ONNX model, but %s", other->description);

    /* Every known writer puts the IR version first. */
    bool starts_well = file.bytes[0] == MODEL_IR_VERSION << 3;
    if (!wire_is_whole(file))
        fail(trap, FUSECL_INVALID_MODEL, "%s",
             starts_well ? "the model is truncated or damaged" : "this is not an ONNX model");
    if (!wire_has(file, MODEL_GRAPH))
        fail(trap, FUSECL_INVALID_MODEL, "the file has no graph: it is truncated, or is not an ONNX model");
    if (!wire_has(file, MODEL_OPSETS))
        fail(trap, FUSECL_INVALID_MODEL, "the model names no opset: it may be truncated");
    if (wire_has(file, MODEL_TRAINING))
        fail(trap, FUSECL_UNSUPPORTED, "training is not supported: export the model for inference");
}

/* No run depends on it, so a NUL is no fault. */
static const char *read_remark(Message message, int field)
{
    Message text = wire_bytes(message, field);
    const uint8_t *end = text.size ? memchr(text.bytes, 0, text.size) : NULL;
    text.size = end ? (size_t)(end - text.bytes) : text.size;
    return wire_text(text);
}

static fusecl_model_info read_info(Message file, Message graph)
{
    VEC(const char *) keys = {0}, values = {0};
    FOR_EACH (entry, file, MODEL_METADATA) {
        PUSH(file.arena, keys, read_remark(entry, ENTRY_KEY));
        PUSH(file.arena, values, read_remark(entry, ENTRY_VALUE));
    }
    return (fusecl_model_info){.producer = read_remark(file, MODEL_PRODUCER),
                               .producer_version = read_remark(file, MODEL_PRODUCER_VERSION),
                               .domain = read_remark(file, MODEL_DOMAIN),
                               .description = read_remark(file, MODEL_DOC),
                               .graph_name = read_remark(graph, GRAPH_NAME),
                               .graph_description = read_remark(graph, GRAPH_DOC),
                               .version = wire_int(file, MODEL_VERSION, -1),
                               .keys = keys.at,
                               .values = values.at,
                               .key_count = (size_t)keys.count};
}

void onnx_read_model(Model *model, Arena *scratch, const char *path, MappedFile mapped)
{
    Reader reader = {.model = model, .scratch = scratch, .path = path};
    onnx_blame(&reader, NULL, NULL);
    Message file = {&model->arena, mapped.bytes, mapped.size};
    check_format(&model->trap, file);
    PUSH(&model->arena, model->files, mapped);

    reader.opsets = onnx_read_opsets(&reader, file, MODEL_OPSETS);
    FOR_EACH (function, file, MODEL_FUNCTIONS)
        onnx_add_function(&reader, function);
    Scope scope = {.model = model, .scratch = scratch, .graph = &model->graph};
    Context context = {.reader = &reader, .scope = &scope, .opsets = &reader.opsets};
    Message graph = wire_message(file, MODEL_GRAPH);
    model->info = read_info(file, graph);
    onnx_read_graph(&context, graph);
    model_finish(model);
}
