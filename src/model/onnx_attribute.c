/* AttributeProto. */
#include "model/onnx.h"

#include <limits.h>
#include <string.h>

enum { FIELD_NAME = 1, FIELD_FLOAT, FIELD_INT, FIELD_STRING, FIELD_TENSOR, FIELD_GRAPH };
enum { FIELD_FLOATS = 7, FIELD_INTS, FIELD_STRINGS, FIELD_TYPE = 20, FIELD_REFERENCE, FIELD_SPARSE_TENSOR };

/* The field that holds the value, for each AttributeType. The others (types, and lists of tensors or graphs)
 * serve only operators that fusecl refuses. They are dropped, so that the refusal can name the operator. */
static const int VALUE_FIELDS[] = {
    [1] = FIELD_FLOAT,  [2] = FIELD_INT,  [3] = FIELD_STRING,  [4] = FIELD_TENSOR,         [5] = FIELD_GRAPH,
    [6] = FIELD_FLOATS, [7] = FIELD_INTS, [8] = FIELD_STRINGS, [11] = FIELD_SPARSE_TENSOR,
};

const char *onnx_attribute_name(Message attribute)
{
    return wire_string(attribute, FIELD_NAME);
}

bool onnx_resolve_attribute(const Context *context, Message attribute, Argument *argument)
{
    const char *reference = wire_string(attribute, FIELD_REFERENCE);
    if (!*reference) {
        *argument = (Argument){attribute, context};
        return true;
    }
    if (!context->arguments)
        fail(attribute.arena->trap, FUSECL_INVALID_MODEL,
             "an attribute refers to '%.200s', but is not in a function", reference);
    void **given = names_find(context->arguments, reference);
    if (!given)
        return false;
    *argument = *(Argument *)*given;
    onnx_count_expansion(context->reader, argument->attribute.size);
    return true;
}

static int value_field(Message attribute)
{
    int64_t type = wire_int(attribute, FIELD_TYPE, 0);
    if (type)
        return type > 0 && type < COUNT_OF(VALUE_FIELDS) ? VALUE_FIELDS[type] : 0;
    /* Early files do not state the type. */
    for (int i = 0; i < COUNT_OF(VALUE_FIELDS); i++)
        if (VALUE_FIELDS[i] && wire_has(attribute, VALUE_FIELDS[i]))
            return VALUE_FIELDS[i];
    return 0;
}

/* A single number is the last that is written, or zero. */
static const void *read_numbers(Message attribute, int field, Encoding encoding, int *count)
{
    bool single = field == FIELD_FLOAT || field == FIELD_INT;
    size_t size = encoding == FIXED32 ? sizeof(float) : sizeof(int64_t);
    Numbers numbers = {.rest = attribute, .field = field, .encoding = encoding};
    int64_t length = single ? 1 : wire_count(numbers);
    if (length > INT_MAX)
        fail(attribute.arena->trap, FUSECL_UNSUPPORTED, "an attribute has more than %d entries", INT_MAX);
    *count = (int)length;
    char *values = arena_alloc(attribute.arena, (size_t)length, size), *next = values;
    for (uint64_t bits; wire_next_number(&numbers, &bits); next += single ? 0 : size)
        memcpy(next, &bits, size);
    return values;
}

static const char *const *read_strings(Message attribute, int field, int *count)
{
    VEC(const char *) strings = {0};
    if (field == FIELD_STRING)
        PUSH(attribute.arena, strings, wire_string(attribute, field));
    else
        FOR_EACH (string, attribute, field)
            PUSH(attribute.arena, strings, wire_text(string));
    *count = strings.count;
    return strings.at;
}

bool onnx_read_attribute(Reader *reader, Message value, Attribute *attribute, Message *graph)
{
    int field = value_field(value);
    switch (field) {
    case FIELD_FLOAT:
    case FIELD_FLOATS:
        attribute->kind = ATTRIBUTE_FLOATS;
        attribute->floats = read_numbers(value, field, FIXED32, &attribute->count);
        break;
    case FIELD_INT:
    case FIELD_INTS:
        attribute->kind = ATTRIBUTE_INTS;
        attribute->ints = read_numbers(value, field, VARINT, &attribute->count);
        break;
    case FIELD_STRING:
    case FIELD_STRINGS:
        attribute->kind = ATTRIBUTE_STRINGS;
        attribute->strings = read_strings(value, field, &attribute->count);
        break;
    case FIELD_TENSOR:
        attribute->kind = ATTRIBUTE_TENSOR;
        attribute->tensor = onnx_read_dense_tensor(reader, wire_message(value, field));
        break;
    case FIELD_SPARSE_TENSOR:
        attribute->kind = ATTRIBUTE_TENSOR;
        attribute->tensor = onnx_read_sparse_tensor(reader, wire_message(value, field));
        break;
    case FIELD_GRAPH:
        attribute->kind = ATTRIBUTE_GRAPH;
        *graph = wire_message(value, field);
        break;
    default: return false;
    }
    return true;
}
