#include "cli.h"

#include <errno.h>
#include <pb_encode.h>
#include <stdlib.h>
#include <string.h>

enum { TENSOR_DIMS = 1, TENSOR_TYPE = 2, TENSOR_NAME = 8, TENSOR_RAW = 9 };

/* Reads to the end, so that a pipe serves as well as a file. */
static uint8_t *read_file(const char *path, size_t *size)
{
    FILE *file = fopen(path, "rb");
    uint8_t *bytes = NULL;
    *size = 0;
    for (size_t capacity = 1 << 16; file && !feof(file) && !ferror(file); capacity *= 2) {
        uint8_t *larger = realloc(bytes, capacity);
        if (!larger)
            die("%s: the file does not fit in memory", path);
        bytes = larger;
        *size += fread(bytes + *size, 1, capacity - *size, file);
    }
    if (!file || ferror(file))
        die("%s: cannot read the file: %s", path, strerror(errno));
    fclose(file);
    return bytes;
}

fusecl_tensor *tensor_load(fusecl_device *device, const char *path)
{
    size_t size;
    uint8_t *bytes = read_file(path, &size);
    if (!size)
        die("%s: the file is empty", path);
    fusecl_tensor *tensor;
    fusecl_error error;
    if (npy_matches(bytes, size))
        tensor = npy_decode(device, path, bytes, size);
    else if (fusecl_tensor_decode(device, bytes, size, &tensor, &error))
        die("%s: not a .npy file, and not usable as an ONNX tensor: %s", path, error.message);
    free(bytes);
    return tensor;
}

static bool write_to_file(pb_ostream_t *stream, const pb_byte_t *bytes, size_t size)
{
    return fwrite(bytes, 1, size, stream->state) == size;
}

/* All of a TensorProto but the elements, which come last. A failure shows in the file's error flag. */
static void write_protobuf_header(FILE *file, const fusecl_tensor_info *info, const char *name)
{
    pb_ostream_t stream = {.callback = write_to_file, .state = file, .max_size = SIZE_MAX};
    for (int axis = 0; axis < info->rank; axis++) {
        pb_encode_tag(&stream, PB_WT_VARINT, TENSOR_DIMS);
        pb_encode_varint(&stream, (uint64_t)info->dims[axis]);
    }
    pb_encode_tag(&stream, PB_WT_VARINT, TENSOR_TYPE);
    pb_encode_varint(&stream, info->type);
    pb_encode_tag(&stream, PB_WT_STRING, TENSOR_NAME);
    pb_encode_string(&stream, (const pb_byte_t *)name, strlen(name));
    pb_encode_tag(&stream, PB_WT_STRING, TENSOR_RAW);
    pb_encode_varint(&stream, info->bytes);
}

void tensor_save(fusecl_tensor *tensor, const char *name, const char *path, bool protobuf)
{
    const fusecl_tensor_info *info = fusecl_tensor_get_info(tensor);
    if (!protobuf && !npy_has_type(info->type))
        die("the output '%s' is %s, which .npy cannot hold: use --format pb", name,
            fusecl_type_name(info->type));
    const void *data;
    fusecl_error error;
    check(fusecl_tensor_read(tensor, &data, &error), name, &error);

    FILE *file = fopen(path, "wb");
    if (!file)
        die("%s: cannot create the file: %s", path, strerror(errno));
    if (protobuf)
        write_protobuf_header(file, info, name);
    else
        npy_write_header(file, info);
    if (info->bytes)
        fwrite(data, 1, info->bytes, file);
    if (ferror(file) || fclose(file))
        die("%s: cannot write the file: %s", path, strerror(errno));
}
