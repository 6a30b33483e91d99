/* ONNX Runtime's nodes, as a ModelProto. The numbers of the fields are those of onnx.proto. */
#include "provider.h"

#include <stdlib.h>
#include <string.h>

enum { MODEL_IR_VERSION = 1, MODEL_GRAPH = 7, MODEL_OPSET = 8, OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
enum { GRAPH_NODE = 1, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12 };
enum { NODE_INPUT = 1, NODE_OUTPUT, NODE_NAME, NODE_OP, NODE_ATTRIBUTE, NODE_DOMAIN = 7 };
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_TENSOR = 5, ATTRIBUTE_GRAPH = 6, ATTRIBUTE_TYPE = 20 };
enum { TENSOR_DIM = 1, TENSOR_TYPE = 2, TENSOR_NAME = 8, TENSOR_DATA = 9 };
enum { VALUE_NAME = 1, VALUE_TYPE = 2, TYPE_TENSOR = 1, TYPE_ELEMENT = 1, TYPE_SHAPE = 2 };
enum { SHAPE_DIM = 1, DIM_SIZE = 1, DIM_NAME = 2 };
enum { VARINT = 0, DELIMITED = 2, FIXED32 = 5, LENGTH_BYTES = 5, MAX_HASHED = 1024 };

typedef struct Writer {
    Call *c;
    uint64_t hash;
} Writer;

/* ---- Protobuf ---- */

static void append(Writer *w, const void *data, size_t size)
{
    Bytes *model = &w->c->model;
    if (size > INT32_MAX - model->size)
        call_fail(w->c, ORT_EP_FAIL, "a part of the model is past ONNX's limit of 2 GiB: use fusecl.Session");
    if (size > model->capacity - model->size) {
        size_t capacity = (model->size + size) / 2 * 3 + 4096;
        uint8_t *larger = realloc(model->at, capacity);
        if (!larger)
            call_fail(w->c, ORT_EP_FAIL, "out of memory");
        *model = (Bytes){larger, model->size, capacity};
    }
    if (size)
        memcpy(model->at + model->size, data, size);
    model->size += size;
}

/* The hash is FNV-1a. */
static void put(Writer *w, const void *data, size_t size)
{
    for (size_t i = 0; size <= MAX_HASHED && i < size; i++)
        w->hash = (w->hash ^ ((const uint8_t *)data)[i]) * 0x100000001B3;
    append(w, data, size);
}

static void put_varint(Writer *w, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        put(w, &(uint8_t){(uint8_t)(value | 0x80)}, 1);
    put(w, &(uint8_t){(uint8_t)value}, 1);
}

static void put_int(Writer *w, int field, int64_t value)
{
    put_varint(w, (uint64_t)field << 3 | VARINT);
    put_varint(w, (uint64_t)value);
}

/* A length has room for any size, and is filled in at the end. */
static size_t begin(Writer *w, int field)
{
    put_varint(w, (uint64_t)field << 3 | DELIMITED);
    append(w, (uint8_t[LENGTH_BYTES]){0}, LENGTH_BYTES);
    return w->c->model.size;
}

static void end(Writer *w, size_t start)
{
    size_t length = w->c->model.size - start;
    for (int i = 0; i < LENGTH_BYTES; i++, length >>= 7)
        w->c->model.at[start - LENGTH_BYTES + i] = (uint8_t)((length & 0x7F) | (i + 1 < LENGTH_BYTES) << 7);
}

static void put_bytes(Writer *w, int field, const void *data, size_t size)
{
    size_t start = begin(w, field);
    put(w, data, size);
    end(w, start);
}

static void put_string(Writer *w, int field, const char *text)
{
    put_bytes(w, field, text, strlen(text));
}

static void put_name(Writer *w, int field, const char *name)
{
    uint64_t hash = w->hash;
    put_string(w, field, name);
    w->hash = hash + !*name;
}

/* ---- Values ---- */

static const char *name_of(Call *c, const OrtValueInfo *value)
{
    const char *name = "";
    if (value)
        must(c, ort->GetValueInfoName(value, &name));
    return name;
}

const OrtValue *constant_of(Call *c, const OrtValueInfo *value)
{
    const OrtValue *constant = NULL;
    bool is_constant = false;
    if (value)
        must(c, ort->ValueInfo_IsConstantInitializer(value, &is_constant));
    if (is_constant)
        must(c, ort->ValueInfo_GetInitializerValue(value, &constant));
    return constant;
}

static void put_tensor(Writer *w, int field, const char *name, const OrtValue *tensor)
{
    ONNXTensorElementDataType type;
    const int64_t *dims;
    const void *data;
    size_t rank, size, start = begin(w, field);
    must(w->c, ort->GetTensorElementTypeAndShapeDataReference(tensor, &type, &dims, &rank));
    must(w->c, ort->GetTensorSizeInBytes(tensor, &size));
    must(w->c, ort->GetTensorData(tensor, &data));
    for (size_t axis = 0; axis < rank; axis++)
        put_int(w, TENSOR_DIM, dims[axis]);
    put_int(w, TENSOR_TYPE, type);
    put_name(w, TENSOR_NAME, name);
    put_bytes(w, TENSOR_DATA, data, size);
    end(w, start);
}

static void put_shape(Writer *w, const OrtTensorTypeAndShapeInfo *info)
{
    size_t rank, start = begin(w, TYPE_SHAPE);
    must(w->c, ort->GetDimensionsCount(info, &rank));
    int64_t *dims = take(w->c, rank, sizeof *dims);
    const char **names = take(w->c, rank, sizeof *names);
    must(w->c, ort->GetDimensions(info, dims, rank));
    must(w->c, ort->GetSymbolicDimensions(info, names, rank));
    for (size_t axis = 0; axis < rank; axis++) {
        size_t dim = begin(w, SHAPE_DIM);
        if (dims[axis] >= 0)
            put_int(w, DIM_SIZE, dims[axis]);
        else if (names[axis] && *names[axis])
            put_name(w, DIM_NAME, names[axis]);
        end(w, dim);
    }
    end(w, start);
}

static void put_values(Writer *w, int field, Values values, bool with_shapes)
{
    for (size_t i = 0; i < values.count; i++) {
        size_t start = begin(w, field);
        put_name(w, VALUE_NAME, name_of(w->c, values.at[i]));
        const OrtTensorTypeAndShapeInfo *info = tensor_info(w->c, values.at[i]);
        if (info) {
            ONNXTensorElementDataType element;
            must(w->c, ort->GetTensorElementType(info, &element));
            size_t type = begin(w, VALUE_TYPE), tensor = begin(w, TYPE_TENSOR);
            put_int(w, TYPE_ELEMENT, element);
            if (with_shapes && ort->TensorTypeAndShape_HasShape(info))
                put_shape(w, info);
            end(w, tensor);
            end(w, type);
        }
        end(w, start);
    }
}

/* ---- Attributes ---- */

/* AttributeProto's type for each of ONNX Runtime's, and the field of its values. */
static const struct {
    int type, field;
} KINDS[] = {
    [ORT_OP_ATTR_INT] = {2, 3},
    [ORT_OP_ATTR_INTS] = {7, 8},
    [ORT_OP_ATTR_FLOAT] = {1, 2},
    [ORT_OP_ATTR_FLOATS] = {6, 7},
    [ORT_OP_ATTR_STRING] = {3, 4},
    [ORT_OP_ATTR_STRINGS] = {8, 9},
    [ORT_OP_ATTR_GRAPH] = {5, ATTRIBUTE_GRAPH},
    [ORT_OP_ATTR_TENSOR] = {4, ATTRIBUTE_TENSOR},
};

/* Asking for the size is a failure, unless that is 0. */
static void put_elements(Writer *w, const OrtOpAttr *attribute, OrtOpAttrType kind)
{
    size_t size = 0;
    ort->ReleaseStatus(ort->ReadOpAttr(attribute, kind, NULL, 0, &size));
    char *data = take(w->c, size + 1, 1);
    must(w->c, ort->ReadOpAttr(attribute, kind, data, size, &size));
    int field = KINDS[kind].field;
    if (kind == ORT_OP_ATTR_STRING)
        put_string(w, field, data);
    for (size_t at = 0; kind == ORT_OP_ATTR_STRINGS && at < size; at += strlen(data + at) + 1)
        put_string(w, field, data + at);
    for (size_t i = 0; (kind == ORT_OP_ATTR_INT || kind == ORT_OP_ATTR_INTS) && i < size / sizeof(int64_t);
         i++)
        put_int(w, field, ((const int64_t *)data)[i]);
    for (size_t at = 0; (kind == ORT_OP_ATTR_FLOAT || kind == ORT_OP_ATTR_FLOATS) && at < size;
         at += sizeof(float)) {
        put_varint(w, (uint64_t)field << 3 | FIXED32);
        put(w, data + at, sizeof(float));
    }
}

static void put_tensor_attribute(Writer *w, const OrtOpAttr *attribute)
{
    must(w->c, ort->OpAttr_GetTensorAttributeAsOrtValue(attribute, &w->c->tensor));
    put_tensor(w, ATTRIBUTE_TENSOR, "", w->c->tensor);
    ort->ReleaseValue(w->c->tensor);
    w->c->tensor = NULL;
}

static size_t begin_attribute(Writer *w, const char *name, OrtOpAttrType kind)
{
    size_t start = begin(w, NODE_ATTRIBUTE);
    put_string(w, ATTRIBUTE_NAME, name);
    put_int(w, ATTRIBUTE_TYPE, KINDS[kind].type);
    return start;
}

static void put_attributes(Writer *w, const OrtNode *node)
{
    LIST(w->c, OrtOpAttr, attributes, Node, Attributes, node);
    for (size_t i = 0; i < attributes_count; i++) {
        const char *name;
        OrtOpAttrType kind;
        must(w->c, ort->OpAttr_GetName(attributes[i], &name));
        must(w->c, ort->OpAttr_GetType(attributes[i], &kind));
        if (kind == ORT_OP_ATTR_UNDEFINED || kind == ORT_OP_ATTR_GRAPH)
            continue;
        if (kind > ORT_OP_ATTR_TENSOR)
            call_fail(w->c, ORT_NOT_IMPLEMENTED, "an attribute is of an unknown kind");
        size_t start = begin_attribute(w, name, kind);
        if (kind == ORT_OP_ATTR_TENSOR)
            put_tensor_attribute(w, attributes[i]);
        else
            put_elements(w, attributes[i], kind);
        end(w, start);
    }
}

/* ---- Graphs ---- */

static void put_node(Writer *w, const OrtNode *node);

static void put_subgraph(Writer *w, const OrtGraph *graph)
{
    LIST(w->c, OrtNode, nodes, Graph, Nodes, graph);
    LIST(w->c, OrtValueInfo, inputs, Graph, Inputs, graph);
    LIST(w->c, OrtValueInfo, outputs, Graph, Outputs, graph);
    LIST(w->c, OrtValueInfo, constants, Graph, Initializers, graph);
    for (size_t i = 0; i < nodes_count; i++)
        put_node(w, nodes[i]);
    for (size_t i = 0; i < constants_count; i++) {
        bool is_captured;
        must(w->c, ort->ValueInfo_IsFromOuterScope(constants[i], &is_captured));
        const OrtValue *constant = is_captured ? NULL : constant_of(w->c, constants[i]);
        if (constant)
            put_tensor(w, GRAPH_INITIALIZER, name_of(w->c, constants[i]), constant);
    }
    put_values(w, GRAPH_INPUT, (Values){inputs, inputs_count}, false);
    put_values(w, GRAPH_OUTPUT, (Values){outputs, outputs_count}, true);
}

static void put_subgraphs(Writer *w, const OrtNode *node)
{
    size_t count;
    must(w->c, ort->Node_GetNumSubgraphs(node, &count));
    if (!count)
        return;
    const OrtGraph **graphs = take(w->c, count, sizeof(void *));
    const char **names = take(w->c, count, sizeof *names);
    must(w->c, ort->Node_GetSubgraphs(node, graphs, count, names));
    for (size_t i = 0; i < count; i++) {
        size_t attribute = begin_attribute(w, names[i], ORT_OP_ATTR_GRAPH), graph = begin(w, ATTRIBUTE_GRAPH);
        put_subgraph(w, graphs[i]);
        end(w, graph);
        end(w, attribute);
    }
}

static void put_node(Writer *w, const OrtNode *node)
{
    const char *name, *op, *domain;
    must(w->c, ort->Node_GetName(node, &name));
    must(w->c, ort->Node_GetOperatorType(node, &op));
    must(w->c, ort->Node_GetDomain(node, &domain));
    LIST(w->c, OrtValueInfo, inputs, Node, Inputs, node);
    LIST(w->c, OrtValueInfo, outputs, Node, Outputs, node);
    size_t start = begin(w, GRAPH_NODE);
    for (size_t i = 0; i < inputs_count; i++)
        put_name(w, NODE_INPUT, name_of(w->c, inputs[i]));
    for (size_t k = 0; k < outputs_count; k++)
        put_name(w, NODE_OUTPUT, name_of(w->c, outputs[k]));
    put_name(w, NODE_NAME, name);
    put_string(w, NODE_OP, op);
    put_string(w, NODE_DOMAIN, domain);
    put_attributes(w, node);
    put_subgraphs(w, node);
    end(w, start);
}

static bool is_among(Call *c, const OrtValueInfo *value, Values values)
{
    for (size_t i = 0; i < values.count; i++)
        if (!strcmp(name_of(c, values.at[i]), name_of(c, value)))
            return true;
    return false;
}

/* Each once, where it is first read, so that the bytes are the same in every process. */
static void put_constants(Writer *w, const Piece *piece)
{
    Values *reads = take(w->c, piece->node_count, sizeof *reads), written = {0};
    size_t most = 0;
    for (size_t n = 0; n < piece->node_count; n++)
        most += (reads[n] = node_reads(w->c, piece->nodes[n])).count;
    written.at = take(w->c, most, sizeof(void *));
    for (size_t n = 0; n < piece->node_count; n++)
        for (const OrtValueInfo **value = reads[n].at; value < reads[n].at + reads[n].count; value++) {
            const OrtValue *constant = constant_of(w->c, *value);
            size_t position = 0;
            while (constant && position < written.count && written.at[position] != *value)
                position++;
            if (!constant || position < written.count || is_among(w->c, *value, piece->inputs))
                continue;
            written.at[written.count++] = *value;
            put_tensor(w, GRAPH_INITIALIZER, name_of(w->c, *value), constant);
        }
}

static void put_opsets(Writer *w, const OrtGraph *graph)
{
    size_t count;
    must(w->c, ort->Graph_GetNumOperatorSets(graph, &count));
    const char **domains = take(w->c, count, sizeof *domains);
    int64_t *versions = take(w->c, count, sizeof *versions);
    must(w->c, ort->Graph_GetOperatorSets(graph, domains, versions, count));
    for (size_t i = 0; i < count; i++) {
        size_t start = begin(w, MODEL_OPSET);
        put_string(w, OPSET_DOMAIN, domains[i]);
        put_int(w, OPSET_VERSION, versions[i]);
        end(w, start);
    }
}

uint64_t piece_write(Call *c, const Piece *piece)
{
    enum { IR_VERSION = 10 }; /* one in which a constant need not be an input too */
    Writer *w = &(Writer){.c = c, .hash = 0xCBF29CE484222325};
    c->model.size = 0;
    put_int(w, MODEL_IR_VERSION, IR_VERSION);
    put_opsets(w, piece->graph);
    size_t graph = begin(w, MODEL_GRAPH);
    for (size_t n = 0; n < piece->node_count; n++)
        put_node(w, piece->nodes[n]);
    put_constants(w, piece);
    put_values(w, GRAPH_INPUT, piece->inputs, true);
    put_values(w, GRAPH_OUTPUT, piece->outputs, false);
    end(w, graph);
    return w->hash;
}
