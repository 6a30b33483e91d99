#include "cli.h"

#include <errno.h>
#include <pb_encode.h>
#include <stdlib.h>
#include <string.h>

enum { TENSOR_DIMS = 1, TENSOR_TYPE = 2, TENSOR_NAME = 8, TENSOR_RAW = 9 };

/* Files that people take for inputs. */
static const struct {
    size_t offset;
    const char *magic, *description;
} OTHER_FILES[] = {
    {0, "GIF8", "a GIF image: convert it to JPEG or PNG"},
    {0, "BM", "a BMP image: convert it to JPEG or PNG"},
    {0, "II*", "a TIFF image: convert it to JPEG or PNG"},
    {8, "WEBP", "a WebP image: convert it to JPEG or PNG"},
    {4, "ftyp", "a HEIC or AVIF image, or a video: convert it to JPEG or PNG"},
};

static bool has_magic(const uint8_t *bytes, size_t size, size_t offset, const char *magic)
{
    return size >= offset + strlen(magic) && !memcmp(bytes + offset, magic, strlen(magic));
}

/* Reads to the end, so that a pipe serves as well as a file. */
uint8_t *read_file(const char *path, size_t *size)
{
    FILE *file = fopen(path, "rb");
    uint8_t *bytes = NULL;
    *size = 0;
    for (size_t capacity = 1 << 16; file && !feof(file) && !ferror(file); capacity *= 2) {
        uint8_t *larger = realloc(bytes, capacity + 1);
        if (!larger)
            die("%s: the file does not fit in memory", path);
        bytes = larger;
        *size += fread(bytes + *size, 1, capacity - *size, file);
    }
    if (!bytes || ferror(file))
        die("%s: cannot read the file: %s", path, strerror(errno));
    fclose(file);
    bytes[*size] = 0;
    if (!*size)
        die("%s: the file is empty", path);
    if (has_magic(bytes, *size, 0, "version https://git-lfs"))
        die("%s: this is a Git LFS pointer: fetch the real file with `git lfs pull`", path);
    return bytes;
}

_Noreturn static void die_of_format(const char *path, const uint8_t *bytes, size_t size,
                                    const fusecl_error *error)
{
    for (size_t i = 0; i < sizeof OTHER_FILES / sizeof *OTHER_FILES; i++)
        if (has_magic(bytes, size, OTHER_FILES[i].offset, OTHER_FILES[i].magic))
            die("%s: this is %s", path, OTHER_FILES[i].description);
    die("%s: not a .npy file, a .npz, a JPEG or a PNG, and not usable as an ONNX tensor: %s", path,
        error->message);
}

fusecl_tensor *tensor_load(const Job *job, size_t index, const char *path, const uint8_t *bytes, size_t size)
{
    fusecl_tensor *tensor;
    fusecl_error error;
    if (npy_matches(bytes, size)) {
        Npy array = npy_parse(path, bytes, size);
        void *data;
        check(fusecl_tensor_create(job->device, array.type, array.shape.rank, array.shape.dims, NULL, &tensor,
                                   &error),
              path, &error);
        check(fusecl_tensor_write(tensor, &data, &error), path, &error);
        npy_copy(&array, data);
    } else if (image_matches(bytes, size)) {
        Image image = image_decode(path, bytes, size);
        tensor = image_tensor(job, index, path, &image);
        free(image.samples);
    } else if (fusecl_tensor_decode(job->device, bytes, size, &tensor, &error)) {
        die_of_format(path, bytes, size, &error);
    }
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

    FILE *file = output_open(path);
    if (protobuf)
        write_protobuf_header(file, info, name);
    else
        npy_write_header(file, info);
    if (info->bytes)
        fwrite(data, 1, info->bytes, file);
    output_close(file, path);
}
