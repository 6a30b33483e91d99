/* TensorProto and SparseTensorProto. Large data that is stored as it lies in memory is not copied. */
#include "base/system.h"
#include "model/onnx.h"

#include "base/arith.h"
#include "base/file.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are used as ONNX stores them");

enum { TENSOR_DIMS = 1, TENSOR_TYPE = 2, TENSOR_SEGMENT = 3, TENSOR_FLOATS = 4, TENSOR_INT32S = 5 };
enum { TENSOR_INT64S = 7, TENSOR_NAME = 8, TENSOR_RAW = 9, TENSOR_DOUBLES = 10, TENSOR_UINT64S = 11 };
enum { TENSOR_EXTERNAL = 13, TENSOR_LOCATION = 14, ENTRY_KEY = 1, ENTRY_VALUE = 2, LOCATION_EXTERNAL = 1 };
enum { SPARSE_VALUES = 1, SPARSE_INDICES = 2, SPARSE_DIMS = 3 };

enum { MAX_DENSIFIED_BYTES = 512 << 20, SMALL_TENSOR_BYTES = 32 << 10, MAX_COPIED_BYTES = 64 << 20 };

static HostTensor *read_shape(Message message, int field, Type type)
{
    Trap *trap = message.arena->trap;
    Numbers numbers = {.rest = message, .field = field, .encoding = VARINT};
    int64_t rank = wire_count(numbers);
    if (rank > MAX_TENSOR_RANK)
        fail(trap, FUSECL_UNSUPPORTED, "a tensor has rank %" PRId64 ", and the limit is %d", rank,
             MAX_TENSOR_RANK);
    int64_t *dims = NEW_ARRAY(message.arena, int64_t, rank), *next = dims;
    for (uint64_t bits; wire_next_number(&numbers, &bits);)
        *next++ = (int64_t)bits;
    HostTensor *tensor = NEW(message.arena, HostTensor);
    *tensor =
        (HostTensor){type, (int)rank, dims, dims_count(trap, FUSECL_INVALID_MODEL, (int)rank, dims), NULL};
    return tensor;
}

static void check_length(Arena *arena, const HostTensor *tensor, int64_t found, int64_t needed,
                         const char *unit)
{
    if (found != needed)
        fail(arena->trap, FUSECL_INVALID_MODEL, "%s needs %" PRId64 " %s of data, but has %" PRId64,
             dims_describe(arena, tensor->type, tensor->rank, tensor->dims), needed, unit, found);
}

/* ---- Typed fields ---- */

static Numbers typed_field(Message message, Type type)
{
    switch (type) {
    case FUSECL_FLOAT32: return (Numbers){message, TENSOR_FLOATS, .encoding = FIXED32};
    case FUSECL_FLOAT64: return (Numbers){message, TENSOR_DOUBLES, .encoding = FIXED64};
    case FUSECL_INT64: return (Numbers){message, TENSOR_INT64S, .encoding = VARINT};
    case FUSECL_UINT32:
    case FUSECL_UINT64: return (Numbers){message, TENSOR_UINT64S, .encoding = VARINT};
    default: return (Numbers){message, TENSOR_INT32S, .encoding = VARINT};
    }
}

/* An entry holds the bits of one element, or a byte's worth of narrower ones. */
static const void *read_typed(Message message, const HostTensor *tensor)
{
    Numbers numbers = typed_field(message, tensor->type);
    int64_t size = type_bytes(tensor->type, 1), bytes = type_bytes(tensor->type, tensor->count);
    Message packed = wire_sole_bytes(message, numbers.field);
    if (numbers.encoding != VARINT && packed.bytes && (int64_t)packed.size == bytes)
        return packed.bytes;

    check_length(message.arena, tensor, wire_count(numbers), bytes / size, "entries");
    uint64_t bits;
    char *data = arena_alloc(message.arena, (size_t)(bytes / size), (size_t)size);
    for (char *next = data; wire_next_number(&numbers, &bits); next += size) {
        bits = tensor->type == FUSECL_BOOL ? bits != 0 : bits;
        memcpy(next, &bits, (size_t)size);
    }
    return data;
}

/* ---- External data ---- */

static const char *external_entry(Message message, const char *key)
{
    const char *value = "";
    FOR_EACH (entry, message, TENSOR_EXTERNAL)
        if (!strcmp(wire_string(entry, ENTRY_KEY), key))
            value = wire_string(entry, ENTRY_VALUE);
    return value;
}

static int64_t external_number(Message message, const char *key, int64_t absent)
{
    const char *digits = external_entry(message, key);
    if (digits[strspn(digits, "0123456789")])
        fail(message.arena->trap, FUSECL_INVALID_MODEL, "the %s of its external data is '%.40s'", key,
             digits);
    int64_t number = *digits ? 0 : absent;
    for (; *digits; digits++)
        number = saturating_add(saturating_mul(number, 10), *digits - '0');
    return number;
}

/* With its last slash; "" if it has none. */
static const char *folder_of(Arena *arena, const char *path)
{
    size_t length = strlen(path);
    while (length && !system_is_separator(path[length - 1]))
        length--;
    return arena_printf(arena, "%.*s", (int)length, path);
}

/* `folder` may be NULL. */
static bool lies_in(Arena *arena, const char *real, const char *folder)
{
    const char *root = folder ? system_resolve(arena, *folder ? folder : ".") : NULL;
    size_t length = root ? strlen(root) - (root[strlen(root) - 1] == '/') : 0;
    return root && !strncmp(real, root, length) && real[length] == '/';
}

/* A link that led anywhere would let a model from an archive return any file as an output. But in a Hugging
 * Face cache the model and its data are all links into one other folder, so the model's own link vouches for
 * that one. */
static const char *confine(Reader *reader, const char *path)
{
    Arena *arena = reader->scratch;
    const char *real = system_resolve(arena, path);
    if (!real)
        file_fail(arena->trap, errno);
    const char *model = system_resolve(arena, reader->path);
    if (!lies_in(arena, real, folder_of(arena, reader->path)) &&
        !lies_in(arena, real, model ? folder_of(arena, model) : NULL))
        fail(arena->trap, FUSECL_INVALID_MODEL,
             "a symbolic link leads out of the model's folder, to %.500s: if that is meant, move the file "
             "into the folder",
             real);
    return real;
}

static const MappedFile *map_external(Reader *reader, const char *location)
{
    void **known = names_find(&reader->files, location);
    if (known)
        return *known;
    Trap *trap = &reader->model->trap;
    if (!reader->path)
        fail(trap, FUSECL_UNSUPPORTED, "its data is in another file, so load the model by its path");
    if (!*location || system_is_rooted(location) ||
        strstr(arena_printf(reader->scratch, "/%s/", location), "/../"))
        fail(trap, FUSECL_INVALID_MODEL,
             "its external data must be inside the model's folder, but the location is '%.200s'", location);

    const char *subject = trap->subject;
    const char *path =
        arena_printf(reader->scratch, "%s%s", folder_of(reader->scratch, reader->path), location);
    trap->subject = arena_printf(reader->scratch, "%s: external data %s", subject, path);
    MappedFile *file = NEW(reader->scratch, MappedFile);
    *file = file_map(&reader->model->arena, confine(reader, path));
    if (file->size >= strlen(LFS_MAGIC) && !memcmp(file->bytes, LFS_MAGIC, strlen(LFS_MAGIC)))
        fail(trap, FUSECL_INVALID_MODEL, "this is " LFS_DESCRIPTION);
    trap->subject = subject;
    PUSH(&reader->model->arena, reader->model->files, *file);
    names_add(reader->scratch, &reader->files, location, file);
    return file;
}

static const void *read_external(Reader *reader, Message message, const HostTensor *tensor)
{
    Trap *trap = message.arena->trap;
    if (!reader)
        fail(trap, FUSECL_UNSUPPORTED, "only a model's tensors can have external data");
    const char *location = external_entry(message, "location");
    const MappedFile *file = map_external(reader, location);
    int64_t bytes = type_bytes(tensor->type, tensor->count), offset = external_number(message, "offset", 0);
    check_length(message.arena, tensor, external_number(message, "length", bytes), bytes, "bytes");
    if (saturating_add(offset, bytes) > (int64_t)file->size)
        fail(trap, FUSECL_INVALID_MODEL,
             "its external data needs %" PRId64 " bytes at offset %" PRId64 ", but '%.200s' has only %zu",
             bytes, offset, location, file->size);
    return file->bytes + offset;
}

/* ---- Dense tensors ---- */

const char *onnx_tensor_name(Message tensor)
{
    return wire_string(tensor, TENSOR_NAME);
}

/* The compiler itself reads small tensors, at any time, so they must not depend on the file. */
static void copy_if_small(Reader *reader, HostTensor *tensor)
{
    Arena *arena = &reader->model->arena;
    int64_t bytes = type_bytes(tensor->type, tensor->count);
    if (bytes <= SMALL_TENSOR_BYTES && file_is_watched(arena, tensor->data) &&
        (reader->copied_bytes += bytes) <= MAX_COPIED_BYTES)
        tensor->data = arena_copy(arena, tensor->data, (size_t)bytes, 1);
}

HostTensor *onnx_read_dense_tensor(Reader *reader, Message message)
{
    int64_t type = wire_int(message, TENSOR_TYPE, FUSECL_UNDEFINED);
    type_check(message.arena->trap, type);
    if (wire_has(message, TENSOR_SEGMENT))
        fail(message.arena->trap, FUSECL_UNSUPPORTED, "tensors in segments are not supported");
    HostTensor *tensor = read_shape(message, TENSOR_DIMS, (Type)type);

    Message raw = wire_bytes(message, TENSOR_RAW);
    if (wire_int(message, TENSOR_LOCATION, 0) == LOCATION_EXTERNAL) {
        tensor->data = read_external(reader, message, tensor);
    } else if (raw.bytes) {
        check_length(message.arena, tensor, (int64_t)raw.size, type_bytes(tensor->type, tensor->count),
                     "bytes");
        tensor->data = raw.bytes;
    } else {
        tensor->data = read_typed(message, tensor);
    }
    if (reader)
        copy_if_small(reader, tensor);
    return tensor;
}

HostTensor *onnx_read_tensor(Arena *arena, const void *bytes, size_t size)
{
    return onnx_read_dense_tensor(NULL, (Message){arena, bytes, size});
}

/* ---- Sparse tensors, which are made dense ---- */

const char *onnx_sparse_tensor_name(Message sparse)
{
    return onnx_tensor_name(wire_message(sparse, SPARSE_VALUES));
}

/* The indices are positions in the flattened tensor, or rows of coordinates. */
static int64_t sparse_position(Trap *trap, const HostTensor *dense, const HostTensor *indices, int64_t entry)
{
    int width = indices->rank == 1 ? 1 : dense->rank;
    int64_t position = 0;
    for (int axis = 0; axis < width; axis++) {
        int64_t index, extent = indices->rank == 1 ? dense->count : dense->dims[axis];
        memcpy(&index, (const char *)indices->data + (entry * width + axis) * sizeof index, sizeof index);
        if (index < 0 || index >= extent || !dense->count)
            fail(trap, FUSECL_INVALID_MODEL, "the sparse index %" PRId64 " is out of range", index);
        position = position * extent + index;
    }
    return position;
}

static void place_element(uint8_t *dense, int64_t position, const uint8_t *values, int64_t entry, int bits)
{
    if (bits >= 8) {
        memcpy(dense + position * (bits / 8), values + entry * (bits / 8), (size_t)bits / 8);
    } else {
        int value = values[entry * bits / 8] >> entry * bits % 8 & ((1 << bits) - 1);
        dense[position * bits / 8] |= value << position * bits % 8;
    }
}

HostTensor *onnx_read_sparse_tensor(Reader *reader, Message sparse)
{
    Trap *trap = sparse.arena->trap;
    const HostTensor *values = onnx_read_dense_tensor(reader, wire_message(sparse, SPARSE_VALUES));
    HostTensor *dense = read_shape(sparse, SPARSE_DIMS, values->type);
    int64_t bytes = type_bytes(dense->type, dense->count);
    if ((reader->densified_bytes += bytes) > MAX_DENSIFIED_BYTES)
        fail(trap, FUSECL_UNSUPPORTED, "sparse tensors are made dense, and these pass the limit of %d MiB",
             MAX_DENSIFIED_BYTES >> 20);
    uint8_t *data = arena_alloc(sparse.arena, (size_t)bytes, 1);
    dense->data = data;
    if (!values->count)
        return dense;

    const HostTensor *indices = onnx_read_dense_tensor(reader, wire_message(sparse, SPARSE_INDICES));
    bool shaped = indices->rank == 1 || (indices->rank == 2 && indices->dims[1] == dense->rank);
    if (indices->type != FUSECL_INT64 || !shaped || indices->dims[0] != values->count)
        fail(trap, FUSECL_INVALID_MODEL,
             "the indices of a sparse tensor must be int64, a row for each value");
    for (int64_t entry = 0; entry < values->count; entry++)
        place_element(data, sparse_position(trap, dense, indices, entry), values->data, entry,
                      fusecl_type_bits(dense->type));
    return dense;
}
