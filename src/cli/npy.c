/* NumPy's .npy format: a magic string, a version, the length of the header, a header that is a Python dict
 * such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }, and the elements. */
#include "cli.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char MAGIC[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof MAGIC - 1, ALIGNMENT = 64, MAX_HEADER_BYTES = 10000 /* as in NumPy */ };

static const char *const CODES[] = {
    [FUSECL_BOOL] = "b1",   [FUSECL_INT8] = "i1",    [FUSECL_INT16] = "i2",   [FUSECL_INT32] = "i4",
    [FUSECL_INT64] = "i8",  [FUSECL_UINT8] = "u1",   [FUSECL_UINT16] = "u2",  [FUSECL_UINT32] = "u4",
    [FUSECL_UINT64] = "u8", [FUSECL_FLOAT16] = "f2", [FUSECL_FLOAT32] = "f4", [FUSECL_FLOAT64] = "f8",
};

enum { CODE_COUNT = sizeof CODES / sizeof *CODES };

bool npy_matches(const uint8_t *bytes, size_t size)
{
    return size >= MAGIC_BYTES && !memcmp(bytes, MAGIC, MAGIC_BYTES);
}

bool npy_has_type(fusecl_type type)
{
    return (size_t)type < CODE_COUNT && CODES[type];
}

static const char *find_value(const char *path, const char *dict, const char *key)
{
    const char *value = strstr(dict, key);
    if (!value || !(value = strchr(value, ':')))
        die("%s: the .npy header has no %s", path, key);
    return value + 1 + strspn(value + 1, " ");
}

static void parse_type(const char *path, const char *value, Npy *header)
{
    char order = 0, code[16] = "";
    sscanf(value, "%*1['\"]%c%15[^'\"]", &order, code);
    header->big_endian = order == '>';
    for (int type = 0; type < CODE_COUNT; type++)
        if (CODES[type] && !strcmp(code, CODES[type]) && strchr("<>|=", order))
            header->type = type;
    if (!header->type)
        die("%s: the NumPy type %.*s is not supported: only booleans, integers and real floats are", path,
            (int)strcspn(value, ",}"), value);
}

static void parse_shape(const char *path, const char *value, Shape *shape)
{
    bool opened = *value == '(';
    for (value += opened; opened && isdigit((unsigned char)*(value += strspn(value, " ")));) {
        if (shape->rank == MAX_RANK)
            die("%s: the array has too many dimensions", path);
        char *end;
        shape->dims[shape->rank++] = strtoll(value, &end, 10);
        value = end + strspn(end, "L, "); /* Python 2 wrote an L after a long */
    }
    if (!opened || *value != ')')
        die("%s: the shape in the .npy header is damaged", path);
}

/* Returns the offset of the elements. */
static size_t parse_header(const char *path, const uint8_t *bytes, size_t size, Npy *header)
{
    int version = size > MAGIC_BYTES ? bytes[MAGIC_BYTES] : 1;
    if (version < 1 || version > 3)
        die("%s: version %d of the .npy format is not supported", path, version);
    size_t width = version == 1 ? 2 : 4, start = MAGIC_BYTES + 2 + width, length = 0;
    if (size >= start)
        memcpy(&length, bytes + start - width, width);
    if (size < start || length > size - start)
        die("%s: the file is truncated, within its header", path);

    char dict[MAX_HEADER_BYTES + 1] = "";
    if (length > MAX_HEADER_BYTES)
        die("%s: the .npy header is longer than the limit of %d bytes", path, MAX_HEADER_BYTES);
    memcpy(dict, bytes + start, length);
    parse_type(path, find_value(path, dict, "descr"), header);
    parse_shape(path, find_value(path, dict, "shape"), &header->shape);
    header->fortran_order = !strncmp(find_value(path, dict, "fortran_order"), "True", 4);
    return start + length;
}

/* Where the file keeps the element that is at `index` in row-major order. */
static size_t fortran_position(const Shape *shape, size_t index)
{
    size_t position = 0;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        position = position * (size_t)shape->dims[axis] + index % (size_t)shape->dims[axis];
        index /= (size_t)shape->dims[axis];
    }
    return position;
}

void npy_copy(const Npy *header, uint8_t *to)
{
    const uint8_t *from = header->elements;
    size_t size = (size_t)fusecl_type_bits(header->type) / 8, count = header->bytes / size;
    if (count && !header->fortran_order && !header->big_endian) {
        memcpy(to, from, count * size);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const uint8_t *element =
            from + size * (header->fortran_order ? fortran_position(&header->shape, i) : i);
        for (size_t byte = 0; byte < size; byte++)
            *to++ = element[header->big_endian ? size - 1 - byte : byte];
    }
}

Npy npy_parse(const char *path, const uint8_t *bytes, size_t size)
{
    Npy header = {0};
    size_t start = parse_header(path, bytes, size, &header);
    /* A double is exact at any size that a file can have, and cannot wrap round. */
    double needed = fusecl_type_bits(header.type) / 8.0;
    for (int axis = 0; axis < header.shape.rank; axis++)
        needed = header.shape.dims[axis] ? needed * (double)header.shape.dims[axis] : 0;
    if (needed > (double)(size - start))
        die("%s: the file is truncated: its shape needs %.15g bytes, and it has %zu", path, needed,
            size - start);
    header.elements = bytes + start;
    header.bytes = (size_t)needed;
    return header;
}

void npy_write_header(FILE *file, const fusecl_tensor_info *info)
{
    char dict[64 + 24 * MAX_RANK];
    int length = sprintf(dict, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                         fusecl_type_bits(info->type) == 8 ? '|' : '<', CODES[info->type]);
    for (int axis = 0; axis < info->rank; axis++)
        length += sprintf(dict + length, "%" PRId64 ",", info->dims[axis]);
    length += sprintf(dict + length, ")}");

    int start = MAGIC_BYTES + 4, padded = (start + length + ALIGNMENT) / ALIGNMENT * ALIGNMENT - start;
    fprintf(file, "%s%c%c%c%c%-*s\n", MAGIC, 1, 0, padded & 0xFF, padded >> 8, padded - 1, dict);
}
